//! The directories of this machine that must not appear in a library, and the fixed names that stand for them.
//!
//! With them replaced, a build gives the same bytes wherever it runs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo_home;
use super::job::Job;
use crate::project::core::Builder;
use crate::stage::Profile;

/// A directory that the compilers call by another name in their output.
#[derive(Debug)]
pub struct Remap {
    pub dir: PathBuf,
    pub name: &'static str,
}

impl Remap {
    fn new(dir: impl Into<PathBuf>, name: &'static str) -> Self {
        Self { dir: dir.into(), name }
    }

    /// The flag for gcc and clang.
    pub fn c_flag(&self) -> String {
        format!("-ffile-prefix-map={}={}", self.dir.display(), self.name)
    }

    /// The flag for rustc.
    pub fn rust_flag(&self) -> String {
        format!("--remap-path-prefix={}={}", self.dir.display(), self.name)
    }
}

/// The remaps of a build in the directory `work`. The most specific come last, because the last match wins.
///
/// A debug build has none, so that a debugger finds the sources.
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
        // A registry's directory is named after its address, which a mirror changes.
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
