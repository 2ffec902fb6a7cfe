//! Asks Cargo which crates a build of the core compiles, and guesses from their build scripts what those need.
//!
//! The guesses only fill in a first matrix and the advice of `doctor`. No build depends on them.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{Dependency, DependencyKind, Metadata, Package};
use walkdir::{DirEntry, WalkDir};

use super::cargo;
use crate::sys::{files, process};

/// What a build script contains if it compiles or links C++.
const CXX_SIGNS: [&str; 3] = [".cpp(true)", "stdc++", "cxx_build"];
/// The crates that compile CUDA kernels for the one architecture in `CUDA_COMPUTE_CAP`.
const KERNEL_BUILDERS: [&str; 2] = ["bindgen_cuda", "cudaforge"];

/// Which features of a crate are on.
#[derive(Clone, Debug, PartialEq)]
pub struct Features {
    pub default: bool,
    pub named: Vec<String>,
}

/// The crates of one build, the core's own included.
#[derive(Debug, Default)]
pub struct Dependencies(Vec<UsedCrate>);

/// A crate, as one build uses it.
#[derive(Debug)]
pub struct UsedCrate {
    pub package: Package,
    pub features: BTreeSet<String>,
    /// The text of its build script, and of the modules beside that.
    pub script: String,
}

impl Dependencies {
    /// Resolves the dependencies of `package` for these `features`. Cargo also gets `flags`, such as `--offline`.
    pub fn read(package: &Package, features: &Features, flags: &[&str]) -> Result<Self> {
        let run = |words: &[&str]| {
            let mut command = cargo::command();
            command.current_dir(package.manifest_path.parent().unwrap_or(&package.manifest_path));
            command.args(words).args(flags).args(features.named.iter().flat_map(|name| ["--features", name]));
            process::run(command.args((!features.default).then_some("--no-default-features")))
        };
        // Only `tree` leaves out every optional crate that is off, and only `metadata` says where each one is.
        let tree = run(&["tree", "--edges=normal,build", "--prefix=none", "--no-dedupe", "--format={f} {p}"])?;
        let host = format!("--filter-platform={}-unknown-linux-gnu", std::env::consts::ARCH);
        let metadata: Metadata = serde_json::from_str(&run(&["metadata", "--format-version=1", &host])?)?;

        let lines: BTreeSet<&str> = tree.lines().collect();
        let mut used = Vec::new();
        for package in metadata.packages {
            let title = [package.name.to_string(), format!("v{}", package.version)];
            let own = lines.iter().filter(|line| line.split(' ').skip(1).take(2).eq(&title));
            let lists: Vec<&str> = own.filter_map(|line| line.split(' ').next()).collect();
            if !lists.is_empty() {
                let features = lists.iter().flat_map(|list| list.split(',')).map(str::to_owned).collect();
                used.push(UsedCrate { script: script_of(&package), package, features });
            }
        }
        Ok(Self(used))
    }

    /// Returns what is known without resolving anything: `package`, and the local crates that it always depends on.
    pub fn local(package: &Package) -> Self {
        let mut used: Vec<UsedCrate> = Vec::new();
        let mut pending = vec![package.clone()];
        while let Some(package) = pending.pop() {
            if used.iter().any(|known| known.package.id == package.id) {
                continue;
            }
            let is_always_used = |used: &&Dependency| !used.optional && used.kind != DependencyKind::Development;
            for dir in package.dependencies.iter().filter(is_always_used).filter_map(|used| used.path.as_ref()) {
                let manifest = dir.join("Cargo.toml");
                let members = cargo::metadata_of(manifest.as_ref()).map(|found| found.packages).unwrap_or_default();
                pending.extend(members.into_iter().filter(|member| member.manifest_path == manifest));
            }
            used.push(UsedCrate { script: script_of(&package), package, features: BTreeSet::new() });
        }
        Self(used)
    }

    pub fn all(&self) -> &[UsedCrate] {
        &self.0
    }

    pub fn get(&self, name: &str) -> Option<&UsedCrate> {
        self.0.iter().find(|used| used.package.name == name)
    }

    /// Returns the name of a crate that compiles or links C++.
    pub fn cxx_user(&self) -> Option<&str> {
        let found = self.0.iter().find(|used| {
            let is_own_with_script = used.package.source.is_none() && !used.script.is_empty();
            let dir = used.package.manifest_path.parent().filter(|_| is_own_with_script);
            CXX_SIGNS.iter().any(|sign| used.script.contains(sign))
                || dir.is_some_and(|dir| first_cxx_file(dir.as_ref()).is_some())
        });
        found.map(|used| used.package.name.as_str())
    }

    /// Returns whether OpenMP is linked. A downloaded crate's script may only offer that, so there a feature must say
    /// so.
    pub fn use_openmp(&self) -> bool {
        self.0.iter().any(|used| {
            let is_own = used.package.source.is_none();
            used.package.name == "openmp-sys"
                || used.features.contains("openmp")
                || (is_own && (used.script.contains("gomp") || used.script.contains("-fopenmp")))
        })
    }

    /// Returns whether a crate compiles kernels for one architecture only.
    pub fn have_kernel_builder(&self) -> bool {
        KERNEL_BUILDERS.iter().any(|name| self.get(name).is_some())
    }
}

/// Finds a C++ file below `dir`. Tests, examples and build directories are not searched.
pub fn first_cxx_file(dir: &Path) -> Option<PathBuf> {
    const EXTENSIONS: [&str; 4] = ["cc", "cpp", "cxx", "c++"];
    const SKIPPED: [&str; 5] = [".git", "benches", "examples", "test", "tests"];
    const DEPTH: usize = 4;
    let is_searched =
        |path: &Path| !SKIPPED.contains(&files::name(path).as_str()) && !path.join("CACHEDIR.TAG").exists();
    let walk = WalkDir::new(dir).min_depth(1).max_depth(DEPTH).sort_by_file_name().into_iter();
    let mut paths = walk.filter_entry(|entry| is_searched(entry.path())).flatten().map(DirEntry::into_path);
    paths.find(|path| EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref())))
}

fn script_of(package: &Package) -> String {
    let Some(target) = package.targets.iter().find(|target| target.is_custom_build()) else { return String::new() };
    let main: &Path = target.src_path.as_std_path();
    let mut paths = vec![main.to_owned()];
    if let Some(dir) = main.parent().filter(|dir| !dir.join("Cargo.toml").exists()) {
        paths = files::glob(dir, "**/*.rs").unwrap_or_default();
    }
    paths.iter().filter_map(|path| fs_err::read_to_string(path).ok()).collect()
}
