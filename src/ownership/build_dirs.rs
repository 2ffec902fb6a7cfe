//! Claims the directories that a build replaces: a variant's stage, work directory and logs, and `debug`'s loader.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::ledger::Ledger;
use super::refuse_collisions;
use crate::plan::variant::VariantId;
use crate::project::core::Builder;
use crate::stage::{self, Profile};
use crate::sys::files;

/// The files that mark a stage. There are several, so that a stage that has lost its `stage.json` is still repaired.
const STAGE_MARKERS: [&str; 3] = [stage::INFO, stage::JNI_PROBE, "tests/suite.json"];
/// The file that marks a work directory.
const WORK_MARKERS: [&str; 1] = ["toolchain.fingerprint"];
/// The file that marks a directory of logs.
const LOG_MARKERS: [&str; 1] = ["build.log"];
/// The file that marks the package of the Python loader.
const LOADER_MARKERS: [&str; 1] = ["_release.py"];

/// Fails if a directory that building these variants would replace is the user's.
pub fn claim(out: &Path, builder: &Builder, variants: &[VariantId], profile: Profile) -> Result<()> {
    let mut collisions = foreign_stages(out, variants, profile)?;
    // A run that is killed while it empties a work directory may leave it without its marker, so the ledger has it too.
    let mut ledger = Ledger::read(out);
    let mut is_news = false;
    for id in variants {
        let name = match profile {
            Profile::Release => id.to_string(),
            Profile::Debug => format!("{id}.debug"),
        };
        let log_dir = out.join("logs").join(&name);
        if !ledger.log_dirs.contains(&name) && is_foreign(&log_dir, &LOG_MARKERS)? {
            collisions.push(log_dir);
        }
        is_news |= ledger.log_dirs.insert(name.clone());
        // A crate is built below Cargo's target directory, and not in the output directory.
        if builder.krate().is_none() {
            let work_dir = out.join("work").join(&name);
            if !ledger.work_dirs.contains(&name) && is_foreign(&work_dir, &WORK_MARKERS)? {
                collisions.push(work_dir);
            }
            is_news |= ledger.work_dirs.insert(name);
        }
    }
    refuse_collisions(&collisions)?;
    if is_news { ledger.write(out) } else { Ok(()) }
}

/// Fails if a directory into which these variants' stages would be pulled is the user's.
pub fn claim_stages(out: &Path, variants: &[VariantId]) -> Result<()> {
    refuse_collisions(&foreign_stages(out, variants, Profile::Release)?)
}

/// Fails if `dir`, into which the Python loader's files would be written, is the user's.
pub fn claim_python_loader(dir: &Path) -> Result<()> {
    if is_foreign(dir, &LOADER_MARKERS)? {
        return refuse_collisions(&[dir.to_owned()]);
    }
    Ok(())
}

fn foreign_stages(out: &Path, variants: &[VariantId], profile: Profile) -> Result<Vec<PathBuf>> {
    let mut foreign = Vec::new();
    for id in variants {
        let dir = stage::dir(out, id, profile);
        if is_foreign(&dir, &STAGE_MARKERS)? {
            foreign.push(dir);
        }
    }
    Ok(foreign)
}

/// Returns whether something is at `dir` other than an empty directory, or a directory that has one of the `markers`.
fn is_foreign(dir: &Path, markers: &[&str]) -> Result<bool> {
    if !dir.is_dir() {
        return Ok(dir.symlink_metadata().is_ok());
    }
    let is_marked = markers.iter().any(|marker| dir.join(marker).is_file());
    Ok(!is_marked && !files::children(dir)?.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_missing_empty_or_marked_directory_may_be_replaced() {
        let root = files::private_temp_dir().unwrap();
        for path in ["marked/stage.json", "marked/other", "unmarked/notes.txt", "file"] {
            files::write(&root.path().join(path), "").unwrap();
        }
        fs_err::create_dir(root.path().join("empty")).unwrap();
        let is_users = |name: &str| is_foreign(&root.path().join(name), &STAGE_MARKERS).unwrap();
        assert!(!is_users("missing") && !is_users("empty") && !is_users("marked"));
        assert!(is_users("unmarked") && is_users("file"));
    }
}
