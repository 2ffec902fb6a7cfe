//! `.xtask-dist/`, the directory below the output directory in which one run leaves records for the next.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use crate::sys::{files, json};

const STATE_DIR: &str = ".xtask-dist";

/// Returns the path of the record `name` of the output directory `out`. It may not exist.
pub fn path(out: &Path, name: &str) -> PathBuf {
    out.join(STATE_DIR).join(name)
}

/// Creates or replaces a record.
pub fn write(out: &Path, name: &str, record: &impl Serialize) -> Result<()> {
    // The output directory may be one that git tracks.
    files::write(&path(out, ".gitignore"), "*\n")?;
    files::remove_leftovers(&out.join(STATE_DIR))?;
    json::write(&path(out, name), record)
}

/// Returns the directory for what a read-only cache cannot take.
pub fn spare_cache(out: &Path) -> Result<PathBuf> {
    files::write(&path(out, ".gitignore"), "*\n")?;
    Ok(path(out, "cache"))
}
