//! Decides which packages must be compiled again although Cargo might consider them up to date.
//!
//! Cargo goes by file times and by what build scripts declare. Scripts and procedural macros often read more than that.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Message;
use serde::{Deserialize, Serialize};

use super::cargo_messages;
use super::copy::{Changes, Update, Written};
use super::variables::Names;
use crate::project::cargo::Crate;
use crate::project::identity::CargoManifest;
use crate::sys::{files, text, tree_digest};

/// The file of the work directory that lists the directories of the dependencies that have a build script.
const SCRIPTED: &str = "build-scripts.json";

/// The parts of `Cargo.lock` that tell local packages from others.
#[derive(Debug, Default, Deserialize)]
struct CargoLock {
    package: Vec<LockedPackage>,
}

#[derive(Debug, Deserialize)]
struct LockedPackage {
    name: String,
    /// Its registry or repository. A local package has none.
    source: Option<String>,
}

/// The dependencies from registries and repositories that have a build script.
#[derive(Debug, Default, Serialize, Deserialize)]
struct ScriptedPackages {
    dirs: BTreeSet<PathBuf>,
}

/// Says how much of a crate's last build can be kept after `changes`.
pub fn decide(changes: Changes, written: Written) -> Changes {
    match changes.trusting(&["rs"]) {
        // What a build script wrote from the old code is only removed with everything else.
        Changes::Edited(_) if written != Written::Nothing => Changes::Any,
        changes => changes,
    }
}

/// Returns the names of the packages to clean after an `update` of the sources. `work` is the work directory.
pub fn stale_packages(krate: &Crate, update: &Update, work: &Path) -> BTreeSet<String> {
    let mut names = packages_that_mention(&update.variables, work);
    match &update.changes {
        Changes::None => {}
        Changes::Edited(paths) => {
            // The core's build script may read any Rust source, as cbindgen does.
            let mut owners = BTreeSet::from([krate.name.clone()]);
            owners.extend(text::unique(paths.iter().filter_map(|path| path.parent())).into_iter().filter_map(owner));
            names.extend(local_packages(krate).intersection(&owners).cloned());
        }
        Changes::Any => names.extend(local_packages(krate)),
    }
    names
}

/// Returns the names of the core's crate, and of all other packages of its lock file that are not downloaded.
fn local_packages(krate: &Crate) -> BTreeSet<String> {
    let text = fs_err::read_to_string(krate.workspace.join("Cargo.lock")).unwrap_or_default();
    let lock: CargoLock = toml::from_str(&text).unwrap_or_default();
    let local = lock.package.into_iter().filter(|package| package.source.is_none());
    local.map(|package| package.name).chain([krate.name.clone()]).collect()
}

/// Returns the name of the package that the directory `dir` belongs to.
fn owner(dir: &Path) -> Option<String> {
    let manifest = dir.ancestors().map(|ancestor| ancestor.join("Cargo.toml")).find(|path| path.is_file())?;
    CargoManifest::read(&manifest).ok()?.package_field("name").ok()?
}

/// Returns the names of the downloaded packages that have a build script, and mention one of the changed `variables`.
fn packages_that_mention(variables: &Names, work: &Path) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    if variables.is_empty() {
        return names;
    }
    let spelled = variables.as_in_code();
    for dir in ScriptedPackages::read(work).dirs {
        if tree_digest::files_below(&dir, &[]).iter().any(|file| spelled.are_in_file(&file.path)) {
            names.extend(owner(&dir));
        }
    }
    names
}

/// Records the downloaded packages that have a build script, according to the `messages` of a build.
pub fn record_scripts(messages: &[Message], work: &Path) -> Result<()> {
    let mut scripted = ScriptedPackages::default();
    for artifact in cargo_messages::artifacts(messages) {
        if artifact.target.is_custom_build() && !artifact.package_id.repr.starts_with("path+") {
            scripted.dirs.extend(artifact.manifest_path.parent().map(PathBuf::from));
        }
    }
    files::write(&work.join(SCRIPTED), serde_json::to_vec(&scripted)?)
}

impl ScriptedPackages {
    fn read(work: &Path) -> Self {
        serde_json::from_slice(&fs_err::read(work.join(SCRIPTED)).unwrap_or_default()).unwrap_or_default()
    }
}
