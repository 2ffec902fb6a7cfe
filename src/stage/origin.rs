//! The sources that a stage was built from.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::sys::digest::Sha256;
use crate::sys::process;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// `None` outside a git repository.
    pub commit: Option<String>,
    /// A tracked file differs from the commit.
    pub dirty: bool,
    /// Of the pins in `matrix.lock`.
    pub lock: Sha256,
}

fn git(root: &Path, arguments: &[&str]) -> Option<String> {
    process::run(Command::new("git").arg("--no-optional-locks").args(arguments).current_dir(root)).ok()
}

/// The whole id of a commit that the repository at `root` knows by this name.
pub fn resolve(root: &Path, name: &str) -> Option<String> {
    git(root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])
        .map(|id| id.trim().to_owned())
}

impl Origin {
    pub fn of(root: &Path, lock: Sha256) -> Self {
        let status = git(root, &["status", "--porcelain=v2", "--branch", "--untracked-files=no"]).unwrap_or_default();
        let commit =
            status.lines().find_map(|line| line.strip_prefix("# branch.oid ")).filter(|id| !id.starts_with('('));
        Self { commit: commit.map(str::to_owned), dirty: status.lines().any(|line| !line.starts_with('#')), lock }
    }

    pub fn describe(&self) -> String {
        let commit = self.commit.as_ref().map_or("no commit".to_owned(), |id| format!("commit {id:.12}"));
        commit + if self.dirty { " with changes" } else { "" }
    }
}
