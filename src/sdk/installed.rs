//! A variant's SDK as it is laid out on this machine: its directories, libraries and licence texts.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow};
use serde::Serialize;
use walkdir::WalkDir;

use super::cache::Cache;
use super::pins::{Pins, ValueKey};
use super::tree::CacheTree;
use crate::plan::axis_value::AxisValue;
use crate::plan::platform::Platform;
use crate::sys::digest::Sha256;
use crate::sys::error::{ConfigError, Help};
use crate::sys::license::{self, LicenseFile};
use crate::sys::version::NumericVersion;
use crate::sys::{env, files};

/// Where SDKs keep their libraries, in search order. `{arch}` stands for the platform's processor.
const LIB_DIRS: [&str; 5] = ["targets/{arch}-linux/lib", "lib64", "lib/{arch}-linux-gnu", "lib/intel64", "lib"];
/// Where SDKs keep their headers, in search order.
const INCLUDE_DIRS: [&str; 2] = ["targets/{arch}-linux/include", "include"];
/// The directory, below one of libraries, that has the stand-ins for the driver's libraries.
const STUBS: &str = "stubs";
/// The directories of an installed toolkit whose files go into its fingerprint.
const FINGERPRINTED_DIRS: [&str; 5] = ["bin", "include", "lib", "lib64", "targets"];
/// How many levels of each of those directories go into the fingerprint.
const FINGERPRINTED_DEPTH: usize = 4;

/// Everything that a variant is built against, ready to use: fetched into the cache, or found where it is installed.
#[derive(Debug)]
pub struct Sdk {
    pub pins: Pins,
    platform: Platform,
    /// The fetched packages of all axes but the platform, in one directory.
    sdk_packages: CacheTree,
    /// The fetched packages of the platform, in one directory.
    platform_packages: CacheTree,
    /// The fetched programs for the build host, in one directory.
    pub tools: CacheTree,
    /// The directory of each installed toolkit, with symlinks resolved.
    toolkits: BTreeMap<ValueKey, PathBuf>,
}

/// What changes when a file of an installed toolkit does.
#[derive(Debug, Serialize)]
struct ToolkitFile {
    path: String,
    size: u64,
    changed_seconds: i64,
    changed_nanoseconds: i64,
}

impl Sdk {
    /// Finds the installed toolkits that `pins` name, and fetches whichever of their packages are not in the cache.
    pub fn install(pins: Pins, platform: Platform, cache: &Cache) -> Result<Self> {
        let mut toolkits = BTreeMap::new();
        for (key, path) in &pins.paths {
            toolkits.insert(key.clone(), find_toolkit(path, &cache.project_root)?);
        }
        let sdk_packages = cache.prefix(&pins.sdk)?;
        let platform_packages = cache.prefix(&pins.sysroot)?;
        let tools = cache.prefix(&pins.tools)?;
        Ok(Self { pins, platform, sdk_packages, platform_packages, tools, toolkits })
    }

    /// The directory that `{sdk}` stands for in the definition of `value`.
    pub fn root_of(&self, value: &AxisValue) -> &Path {
        if let Some(toolkit) = self.toolkits.get(&ValueKey::of(value)) {
            toolkit
        } else if value.is_platform() {
            &self.platform_packages.root
        } else if value.sdk.is_fetched() {
            &self.sdk_packages.root
        } else {
            self.main_root()
        }
    }

    /// The directory of the fetched SDK packages or, if there are none, that of the first installed toolkit.
    pub fn main_root(&self) -> &Path {
        self.roots()[0]
    }

    /// The directories of all SDKs but the platform's, the fetched one first. There is always at least one.
    pub fn roots(&self) -> Vec<&Path> {
        let mut roots = Vec::new();
        for (key, dir) in &self.toolkits {
            if !key.is_platform() {
                roots.push(dir.as_path());
            }
        }
        if !self.pins.sdk.is_empty() || roots.is_empty() {
            roots.insert(0, &self.sdk_packages.root);
        }
        roots
    }

    /// The directory of the platform's packages, or the one that the platform's `path` names in their place.
    pub fn base_root(&self) -> &Path {
        match self.toolkits.iter().find(|(key, _)| key.is_platform()) {
            Some((_, dir)) => dir,
            None => &self.platform_packages.root,
        }
    }

    /// The platform's sysroot, given the text of its `sysroot` key. A platform without packages has none.
    pub fn sysroot(&self, pattern: Option<&str>) -> Option<PathBuf> {
        let dir = PathBuf::from(pattern?.replace("{sdk}", &self.base_root().to_string_lossy()));
        if dir.is_absolute() { fs_err::canonicalize(dir).ok() } else { None }
    }

    /// Those of the `candidates` that are directories, below each of the SDKs in turn.
    fn existing_dirs(&self, candidates: &[&str]) -> Vec<PathBuf> {
        let mut dirs = Vec::new();
        for root in self.roots() {
            for candidate in candidates {
                let dir = root.join(candidate.replace("{arch}", self.platform.names().arch));
                if dir.is_dir() {
                    dirs.push(dir);
                }
            }
        }
        dirs
    }

    /// The SDKs' directories of libraries, in search order.
    pub fn lib_dirs(&self) -> Vec<PathBuf> {
        self.existing_dirs(&LIB_DIRS)
    }

    /// The SDKs' directories of headers, in search order.
    pub fn include_dirs(&self) -> Vec<PathBuf> {
        self.existing_dirs(&INCLUDE_DIRS)
    }

    /// The SDKs' directories of programs, in search order.
    pub fn bin_dirs(&self) -> Vec<PathBuf> {
        self.existing_dirs(&["bin"])
    }

    /// The directories of the stand-ins for the driver's libraries, which are linked against and never shipped.
    pub fn stub_dirs(&self) -> Vec<PathBuf> {
        self.lib_dirs().iter().map(|dir| dir.join(STUBS)).filter(|dir| dir.is_dir()).collect()
    }

    /// The directories in which these run-time libraries are found.
    ///
    /// Those are the SDKs' own, and also the platform's if one of the libraries is there, as libgomp is.
    pub fn runtime_dirs<'a>(&self, mut libraries: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let mut dirs = self.lib_dirs();
        let platform_dir = self.base_root().join("lib");
        if libraries.any(|name| platform_dir.join(name).exists()) {
            dirs.push(platform_dir);
        }
        dirs
    }

    /// The real file that a library's name leads to, in the SDKs or else the platform's packages. It is never a stub.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let mut dirs = self.lib_dirs();
        dirs.push(self.base_root().join("lib"));
        let mut candidates = dirs.iter().filter_map(|dir| fs_err::canonicalize(dir.join(name)).ok());
        candidates.find(|path| path.is_file() && !is_stub(path))
    }

    /// The licence texts of the package or toolkit that `file` belongs to.
    pub fn licenses_of(&self, file: &Path) -> Result<Vec<LicenseFile>> {
        let mut licenses = self.sdk_packages.licenses_of(file)?;
        licenses.extend(self.platform_packages.licenses_of(file)?);
        for (key, root) in &self.toolkits {
            if !file.starts_with(root) {
                continue;
            }
            for path in license::nearest_files(&[root, &root.join("licensing"), &root.join("doc")])? {
                licenses.push(LicenseFile { name: format!("{key}/{}", files::name(&path)), path });
            }
        }
        Ok(licenses)
    }

    /// A digest that changes whenever the SDK does. For an installed toolkit it covers the sizes and times of files.
    pub fn fingerprint(&self) -> Result<Sha256> {
        let mut toolkit_files = Vec::new();
        for root in self.toolkits.values() {
            toolkit_files.extend(fingerprinted_paths(root)?.iter().filter_map(|path| ToolkitFile::at(path)));
        }
        Sha256::of_value(&(&self.pins, &self.toolkits, toolkit_files))
    }

    /// Fails if one of the `values` needs an SDK and has none, or if its installed toolkit is of another version.
    pub fn check(&self, values: &[Arc<AxisValue>]) -> Result<()> {
        for value in values {
            match self.toolkits.get(&ValueKey::of(value)) {
                Some(root) => self.check_toolkit_version(value, root)?,
                None => self.check_has_source(value)?,
            }
        }
        Ok(())
    }

    /// Fails if `value` has run-time libraries, but nothing to fetch, and no other value's SDK has the first of them.
    fn check_has_source(&self, value: &AxisValue) -> Result<()> {
        if !value.sdk.is_fetched()
            && let Some(library) = value.runtime_libs.first()
            && self.library(library).is_none()
        {
            let error = anyhow!("there is no package of {} to fetch for this variant", value.title());
            return Err(error.help(format!("set `path`, or `url` and `sha256`, in {}", value.table())));
        }
        Ok(())
    }

    /// Fails if `value` is a version, and the toolkit at `root` shows only other versions.
    fn check_toolkit_version(&self, value: &AxisValue, root: &Path) -> Result<(), ConfigError> {
        let Ok(wanted) = value.value.parse::<NumericVersion>() else { return Ok(()) };
        let found = match stated_version(root, &value.sdk.version_files) {
            Some(version) => vec![version],
            None => self.library_versions(value, root),
        };
        if found.is_empty() || found.iter().any(|version| version.refines(&wanted) || wanted.refines(version)) {
            return Ok(());
        }
        Err(ConfigError::new(format!("{} holds version {}, not {}", root.display(), found[0], value.title()))
            .help(format!("change `path` in {}, or list the version that is installed", value.table())))
    }

    /// The versions in the real file names of every release of `value`'s first run-time library below `root`.
    fn library_versions(&self, value: &AxisValue, root: &Path) -> Vec<NumericVersion> {
        let Some(soname) = value.runtime_libs.first() else { return Vec::new() };
        let Some((stem, _)) = soname.split_once(".so") else { return Vec::new() };
        let mut versions = Vec::new();
        for dir in self.lib_dirs().iter().filter(|dir| dir.starts_with(root)) {
            for path in files::glob(dir, &format!("{stem}.so.*")).unwrap_or_default() {
                if let Ok(real_path) = fs_err::canonicalize(path) {
                    versions.extend(file_version(&real_path));
                }
            }
        }
        versions
    }
}

impl ToolkitFile {
    /// Describes the file that `path` leads to. Anything but a file gives `None`.
    fn at(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        if !metadata.is_file() {
            return None;
        }
        Some(Self {
            path: path.display().to_string(),
            size: metadata.len(),
            changed_seconds: metadata.ctime(),
            changed_nanoseconds: metadata.ctime_nsec(),
        })
    }
}

/// The directory that a `path` key names, with its environment variables expanded and its symlinks resolved.
fn find_toolkit(written: &str, project_root: &Path) -> Result<PathBuf> {
    let dir = project_root.join(env::expand(written)?);
    if !dir.is_dir() {
        let error = ConfigError::new(format!("there is no SDK at {}", dir.display()));
        return Err(error.help(format!("install it there, or change `path = \"{written}\"`")).into());
    }
    Ok(fs_err::canonicalize(dir)?)
}

/// The paths of an installed toolkit that go into its fingerprint: its top level, and what a build reads below that.
fn fingerprinted_paths(root: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = files::children(root)?;
    for dir in FINGERPRINTED_DIRS {
        let walk = WalkDir::new(root.join(dir)).max_depth(FINGERPRINTED_DEPTH).sort_by_file_name();
        paths.extend(walk.into_iter().flatten().map(walkdir::DirEntry::into_path));
    }
    Ok(paths)
}

fn is_stub(library: &Path) -> bool {
    library.parent().is_some_and(|dir| dir.ends_with(STUBS))
}

/// The version at the end of a library's file name, such as 7.6.5 for `libx.so.7.6.5`.
pub fn file_version(library: &Path) -> Option<NumericVersion> {
    let name = files::name(library);
    let (_, version) = name.split_once(".so.")?;
    version.parse().ok()
}

/// The version in the first of the `version_files` below `root` that states one.
fn stated_version(root: &Path, version_files: &[String]) -> Option<NumericVersion> {
    let mut texts = version_files.iter().filter_map(|file| fs_err::read_to_string(root.join(file)).ok());
    texts.find_map(|text| first_version(&text))
}

/// The first version in `text` that has at least two parts.
fn first_version(text: &str) -> Option<NumericVersion> {
    let words = text.split(|c: char| !c.is_ascii_digit() && c != '.');
    words.filter(|word| word.contains('.')).find_map(|word| word.parse().ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_library_states_its_version_after_the_extension() {
        let version = |path| file_version(Path::new(path)).map(String::from);
        assert_eq!(version("/opt/1.0/libx.so.7.6.5").unwrap(), "7.6.5");
        assert_eq!(version("libx.so"), None);
        assert_eq!(version("libx.so.7.debug"), None);
    }

    #[test]
    fn a_version_file_states_the_first_number_with_a_dot() {
        let version = |text| first_version(text).map(String::from);
        assert_eq!(version("CUDA Version 10.1.243\n").unwrap(), "10.1.243");
        assert_eq!(version(r#"{"x86_64": {"name": "Kit.", "version": "12.9.1"}, "b": "1.0"}"#).unwrap(), "12.9.1");
        assert_eq!(version("release 12"), None);
    }
}
