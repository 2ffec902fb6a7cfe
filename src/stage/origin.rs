//! Identifies the sources that a stage was built from, so that stages of different sources are not released together.
//!
//! A stage is the directory with one variant's built libraries.

use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};

use crate::sys::digest::Sha256;
use crate::sys::process;

/// The state of the project's checkout and of its lock file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The id of the commit. It is `None` outside a git repository, and before the first commit.
    pub commit: Option<String>,
    /// Whether a tracked file differs from the commit.
    pub dirty: bool,
    /// The digest of the SDK packages that `matrix.lock` pins.
    pub lock: Sha256,
}

impl Origin {
    /// Asks git for the state of the checkout that contains `root`. If git fails, there is no commit and no change.
    pub fn of(root: &Path, lock: Sha256) -> Self {
        let status = git(root, &["status", "--porcelain=v2", "--branch", "--untracked-files=no"]);
        Self::from_git_status(&status.unwrap_or_default(), lock)
    }

    /// Reads git's porcelain format, in which headers start with `#`, and every other line is a changed file.
    fn from_git_status(status: &str, lock: Sha256) -> Self {
        let head = status.lines().find_map(|line| line.strip_prefix("# branch.oid "));
        // Before the first commit, git prints `(initial)`.
        let commit = head.filter(|id| !id.starts_with('(')).map(str::to_owned);
        Self { commit, dirty: status.lines().any(|line| !line.starts_with('#')), lock }
    }

    /// Describes the checkout for a message, such as `commit 0123456789ab with changes`.
    pub fn describe(&self) -> String {
        let commit = match &self.commit {
            Some(id) => format!("commit {id:.12}"),
            None => "no commit".to_owned(),
        };
        if self.dirty { format!("{commit} with changes") } else { commit }
    }
}

/// Resolves a tag, a branch or a short id to a full commit id in the repository at `root`. Returns `None` on failure.
pub fn resolve(root: &Path, name: &str) -> Option<String> {
    let id = git(root, &["rev-parse", "--verify", "--quiet", "--end-of-options", &format!("{name}^{{commit}}")])?;
    Some(id.trim().to_owned())
}

/// Runs git in `root` and returns its output, or `None` if it fails or is not installed.
fn git(root: &Path, arguments: &[&str]) -> Option<String> {
    process::run(Command::new("git").arg("--no-optional-locks").args(arguments).current_dir(root)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn described(status: &str) -> String {
        Origin::from_git_status(status, Sha256::of("")).describe()
    }

    #[test]
    fn a_changed_file_makes_the_commit_dirty() {
        let clean = "# branch.oid 0123456789abcdef0123456789abcdef01234567\n# branch.head main\n";
        assert_eq!(described(clean), "commit 0123456789ab");
        assert_eq!(described(&format!("{clean}1 .M N... src/lib.rs\n")), "commit 0123456789ab with changes");
    }

    #[test]
    fn a_new_repository_has_no_commit_just_like_no_repository() {
        assert_eq!(described("# branch.oid (initial)\n# branch.head main\n"), "no commit");
        assert_eq!(described(""), "no commit");
    }
}
