//! The directories of this machine that must not appear in a library, and the fixed names that stand for them.
//!
//! With them replaced, a build gives the same bytes wherever it runs.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::cargo_home;
use super::copy::Place;
use super::job::Job;
use crate::project::core::Builder;
use crate::stage::Profile;

/// A directory `dir` that the compilers replace with `name` in the paths that they embed.
#[derive(Debug)]
pub struct Remap {
    pub dir: PathBuf,
    pub name: String,
}

impl Remap {
    fn new(dir: impl Into<PathBuf>, name: &str) -> Self {
        Self { dir: dir.into(), name: name.to_owned() }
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
/// The deepest directories come last, because compilers apply the last match. A debug build only has the variant's
/// copy of the sources renamed to the originals, so that a debugger shows the files that the user edits.
pub fn remaps(job: &Job<'_>, work: &Path) -> Result<Vec<Remap>> {
    let place = Place::in_work_dir(work);
    if job.options.profile == Profile::Debug {
        return Ok(job.tree.tops.iter().map(|top| Remap::new(place.of(top), &top.to_string_lossy())).collect());
    }
    let root = &job.plan.settings.root;
    let mut remaps = vec![Remap::new(root, "/src"), Remap::new(work, "/target"), Remap::new(job.cache, "/cache")];
    remaps.push(Remap::new(place.of(root), "/src"));
    remaps.push(Remap::new(&place.base, "/outside"));
    for sdk_root in job.sdk.roots() {
        remaps.push(Remap::new(sdk_root, "/sdk"));
    }
    remaps.push(Remap::new(job.sdk.base_root(), "/platform"));
    remaps.push(Remap::new(&job.sdk.tools.root, "/tools"));
    if let Builder::Cargo(krate) = &job.core.builder {
        if !krate.workspace.starts_with(root) {
            remaps.push(Remap::new(&krate.workspace, "/workspace"));
            remaps.push(Remap::new(place.of(&krate.workspace), "/workspace"));
        }
        // Each registry gets a remap, because its directory is named after its address, which differs for a mirror.
        for registry in cargo_home::registries()? {
            remaps.push(Remap::new(registry, "/crates"));
        }
        if let Some(home) = cargo_home::dir() {
            remaps.push(Remap::new(home, "/cargo"));
        }
    }
    let top = place.of(&job.tree.tops[0]);
    if !remaps.iter().any(|remap| remap.dir == top) {
        remaps.push(Remap::new(top, "/repository"));
    }
    remaps.sort_by_key(|remap| (remap.dir.components().count(), remap.name.clone()));
    Ok(remaps)
}

/// Replaces the directories of `remaps` in a text, as a compiler does in paths.
pub fn apply(remaps: &[Remap], text: &str) -> String {
    let mut renamed = text.to_owned();
    for remap in remaps.iter().rev() {
        renamed = renamed.replace(remap.dir.to_string_lossy().as_ref(), &remap.name);
    }
    renamed
}
