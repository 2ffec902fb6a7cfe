//! The record of what the tool has written in an output directory.
//!
//! A path is entered before it is written, and struck out after it is removed. So whenever a run is killed, the ledger
//! lists everything that is the tool's.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::state;
use crate::sys::digest::Sha256;
use crate::sys::json;

const FILE_NAME: &str = "ledger.json";

/// The paths of an output directory that cannot be recognised by their contents alone.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The files in `packages/`. While a file is being replaced, both of its versions are listed.
    pub files: BTreeSet<WrittenFile>,
    /// The names of the directories in `work/`.
    pub work_dirs: BTreeSet<String>,
    /// The names of the directories in `logs/`.
    pub log_dirs: BTreeSet<String>,
}

/// One file in `packages/`, as the tool wrote it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(super) struct WrittenFile {
    pub name: String,
    pub sha256: Sha256,
}

impl Ledger {
    /// Reads the ledger of `out`. A missing or damaged one is empty, which can only make the tool claim less.
    pub fn read(out: &Path) -> Self {
        json::read(&state::path(out, FILE_NAME)).unwrap_or_default()
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        state::write(out, FILE_NAME, self)
    }

    /// Returns whether the tool wrote a file of this name in `packages/`.
    pub fn has_file(&self, name: &str) -> bool {
        self.files.iter().any(|file| file.name == name)
    }
}
