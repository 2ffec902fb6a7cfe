//! The directories of this machine that must not appear in a library, and the fixed names that stand for them.
//!
//! With them replaced, a build gives the same bytes wherever it runs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo_home;
use super::job::Job;
use crate::project::core::Builder;
use crate::stage::Profile;

/// A directory `dir` that the compilers replace with `name` in the paths that they embed.
#[derive(Debug)]
pub struct Remap {
    pub dir: PathBuf,
    pub name: &'static str,
}

impl Remap {
    fn new(dir: impl Into<PathBuf>, name: &'static str) -> Self {
        Self { dir: dir.into(), name }
    }

    /// Returns the flag for gcc and clang.
    pub fn c_flag(&self) -> String {
        format!("-ffile-prefix-map={}={}", self.dir.display(), self.name)
    }

    /// Returns the flag for rustc.
    pub fn rust_flag(&self) -> String {
        format!("--remap-path-prefix={}={}", self.dir.display(), self.name)
    }
}

/// Returns the remaps for a build whose work directory is `work`.
///
/// The deepest directories come last, because compilers apply the last match. A debug build has no remaps, so that a
/// debugger finds the sources.
pub fn remaps(job: &Job<'_>, work: &Path) -> Result<Vec<Remap>> {
    if job.options.profile == Profile::Debug {
        return Ok(Vec::new());
    }
    let root = &job.plan.settings.root;
    let mut remaps = vec![Remap::new(root, "/src"), Remap::new(work, "/target"), Remap::new(job.cache, "/cache")];
    for sdk_root in job.sdk.roots() {
        remaps.push(Remap::new(sdk_root, "/sdk"));
    }
    remaps.push(Remap::new(job.sdk.base_root(), "/platform"));
    remaps.push(Remap::new(&job.sdk.tools.root, "/tools"));
    if let Builder::Cargo(krate) = &job.core.builder {
        if !krate.workspace.starts_with(root) {
            remaps.push(Remap::new(&krate.workspace, "/workspace"));
        }
        // Each registry gets a remap, because its directory is named after its address, which differs for a mirror.
        for registry in cargo_home::registries()? {
            remaps.push(Remap::new(registry, "/crates"));
        }
        if let Some(home) = cargo_home::dir() {
            remaps.push(Remap::new(home, "/cargo"));
        }
    }
    remaps.sort_by_key(|remap| (remap.dir.components().count(), remap.name));
    Ok(remaps)
}
