//! What is remembered about a variant's copy of the sources between runs.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::place::{Key, Present};
use crate::build::variables::Variables;
use crate::project::scan::EntryKind;
use crate::project::tree::SourceFile;
use crate::sys::digest::Sha256;
use crate::sys::files;

/// A part of a build.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Step {
    /// Compiling the tests.
    Tests,
    Library,
}

/// The copy as the last build left it, and what that build saw.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct State {
    /// The digest of how the build was started, such as its command and version.
    pub recipe: Option<Sha256>,
    pub variables: Variables,
    /// The digest of the commit and the tags that the copy's `.git` stands for.
    pub git: Option<Sha256>,
    pub git_was_read: bool,
    /// The digests of the files and directories outside the copy that the build has used.
    pub outside: BTreeMap<PathBuf, Sha256>,
    /// The digests of the programs on `PATH` that the build's scripts mention, by their names.
    pub programs: BTreeMap<String, Sha256>,
    /// The names of the sources that tests have ever read here. A test command with a cache of its own, such as
    /// `cargo test`, depends on a file without reading it each time.
    pub read_by_tests: BTreeSet<String>,
    /// Each file and symlink.
    pub files: HashMap<Key, Record>,
}

/// One file or symlink of the copy.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// The source that it was copied from. A file that the build created has none.
    pub source: Option<Source>,
    /// The digest of what the build wrote into it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub written: Option<Sha256>,
    /// The token of its `stat`. While that stays, the file need not be read.
    pub token: u64,
    /// The step that read it. If both did, that is the library's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub read: Option<Step>,
}

/// A source file as it was when it was copied.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Source {
    pub digest: Sha256,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_executable: bool,
    /// Whether it may come and go without that being a change, as a log may.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_bystander: bool,
}

impl Source {
    pub fn of(file: &SourceFile) -> Self {
        let is_executable = file.kind == EntryKind::File { is_executable: true };
        Self { digest: file.digest, is_executable, is_bystander: file.is_bystander() }
    }

    /// Returns whether it differs from `now` in a way that a build may have depended on without leaving a trace:
    /// neither reading an empty file nor asking whether a file is executable moves its access time.
    pub fn may_have_been_used_unseen(self, now: &SourceFile) -> bool {
        let new = Self::of(now);
        let has_been_filled = self.digest != new.digest && self.digest == Sha256::of("");
        !self.is_bystander && (has_been_filled || self.is_executable != new.is_executable)
    }
}

impl Record {
    /// Returns the digest that the file should have.
    pub fn expected(&self) -> Option<Sha256> {
        self.written.or(self.source.map(|source| source.digest))
    }

    /// Returns whether `present` is this file as it was recorded. A restored CI cache changes its `stat` alone.
    pub fn describes(&self, present: Option<&Present>) -> bool {
        let Some(present) = present else { return false };
        if present.token == self.token {
            return true;
        }
        let has_lost_permission =
            self.source.is_some_and(|source| source.is_executable) && !files::is_executable(&present.path);
        !has_lost_permission && Some(present.digest()) == self.expected()
    }
}

impl State {
    /// Reads the file at `path`. If it is missing or damaged, nothing is known, and everything counts as changed.
    pub fn read(path: &Path) -> Self {
        let bytes = fs_err::read(path).unwrap_or_default();
        serde_json::from_slice(&bytes).unwrap_or_default()
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        files::write_with(path, |writer| Ok(writer.write_all(&serde_json::to_vec(self)?)?))
    }

    /// Returns whether the build has written any file.
    pub fn has_writes(&self) -> bool {
        self.files.values().any(|record| record.written.is_some())
    }
}
