//! Identifies the sources that a stage was built from, so that stages of different sources are not released together.
//!
//! A stage is the directory with one variant's built libraries.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::digests::Digests;
use crate::sys::digest::Sha256;
use crate::sys::text;

/// The state of the project's sources and of its lock file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// The id of the commit. It is `None` outside a git repository, before the first commit, and if git failed.
    pub commit: Option<String>,
    /// Whether a tracked file differs from the commit.
    pub dirty: bool,
    /// The digest of the SDK packages that `matrix.lock` pins.
    pub lock: Sha256,
    /// The digest of the files that git tracks or, without git, of all source files. The oldest stages lack it.
    #[serde(default)]
    pub sources: Option<Sha256>,
    /// The digests of the files that the build read and that `sources` leaves out, such as ignored ones.
    #[serde(default, skip_serializing_if = "Digests::is_empty")]
    pub other_files: Digests,
    /// Those of the `other_files` that git neither tracks nor ignores, and that are therefore uncommitted changes.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub untracked: BTreeSet<String>,
    /// Whether the sources are in a repository that git could not read.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub git_failed: bool,
}

impl Origin {
    /// Describes the checkout for a message, such as `commit 0123456789ab with changes`.
    pub fn describe(&self) -> String {
        match &self.commit {
            Some(id) if self.dirty => format!("commit {id:.12} with changes"),
            Some(id) => format!("commit {id:.12}"),
            None if self.git_failed => "a repository that git could not read".to_owned(),
            None => "no commit".to_owned(),
        }
    }

    /// Says how these sources differ from those of `other`, which messages call `other_name`, if they do.
    ///
    /// The text is a sentence without its subject, such as `was built from commit 01ab, but cpu from commit 23cd`.
    pub fn mismatch(&self, other: &Self, other_name: &str) -> Option<String> {
        let digests = self.sources.zip(other.sources);
        // With digests to compare, a checkout and an export of the same files are the same sources.
        let can_compare_commits = digests.is_none() || (self.commit.is_some() && other.commit.is_some());
        if can_compare_commits && (self.commit != other.commit || self.dirty != other.dirty) {
            return Some(format!("was built from {}, but {other_name} from {}", self.describe(), other.describe()));
        }
        if let Some((own, others)) = digests
            && own != others
        {
            return Some(format!(
                "was built from different sources than {other_name}: digest {} ({}), against {} ({})",
                own.short(),
                self.describe(),
                others.short(),
                other.describe()
            ));
        }
        for (path, digest) in &self.other_files {
            if other.other_files.get(path).is_some_and(|others| others != digest) {
                return Some(format!("was built from a different {path} than {other_name}"));
            }
        }
        if self.lock != other.lock {
            return Some(format!("was built with a different matrix.lock than {other_name}"));
        }
        None
    }

    /// Adds what the build of another variant of the same release read, so that `self` describes both.
    pub fn merge(&mut self, other: &Self) {
        self.dirty |= other.dirty;
        self.git_failed |= other.git_failed;
        self.other_files.extend(other.other_files.clone());
        self.untracked.extend(other.untracked.clone());
    }

    /// Describes the changes that the commit does not hold, if there are any or git could not tell.
    pub fn uncommitted_changes(&self) -> Option<String> {
        if self.git_failed {
            Some("git could not read the repository, so it may have uncommitted changes".to_owned())
        } else if self.dirty {
            Some(format!("the sources have uncommitted changes ({})", self.describe()))
        } else if self.untracked.is_empty() {
            None
        } else {
            Some(format!("the build read uncommitted files: {}", text::join(&self.untracked, ", ")))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn origin(commit: Option<&str>, sources: Option<&str>) -> Origin {
        Origin {
            commit: commit.map(str::to_owned),
            dirty: false,
            lock: Sha256::of(""),
            sources: sources.map(Sha256::of),
            other_files: Digests::new(),
            untracked: BTreeSet::new(),
            git_failed: false,
        }
    }

    #[test]
    fn different_sources_are_a_mismatch_with_or_without_git() {
        for commit in [None, Some("01ab")] {
            assert_eq!(origin(commit, Some("1")).mismatch(&origin(commit, Some("1")), "cpu"), None);
            assert!(origin(commit, Some("1")).mismatch(&origin(commit, Some("2")), "cpu").is_some());
        }
    }

    #[test]
    fn an_export_matches_its_commit_only_by_the_digest() {
        assert_eq!(origin(None, Some("1")).mismatch(&origin(Some("01ab"), Some("1")), "cpu"), None);
        assert!(origin(None, None).mismatch(&origin(Some("01ab"), Some("1")), "cpu").is_some());
    }

    #[test]
    fn an_ignored_file_is_a_mismatch_if_both_builds_read_it_and_it_differs() {
        let reading = |name: &str, text: &str| Origin {
            other_files: [(name.to_owned(), Sha256::of(text))].into(),
            ..origin(Some("01ab"), Some("1"))
        };
        assert_eq!(reading("a.mk", "1").mismatch(&reading("b.mk", "2"), "cpu"), None);
        let mismatch = reading("a.mk", "1").mismatch(&reading("a.mk", "2"), "cpu");
        assert_eq!(mismatch.unwrap(), "was built from a different a.mk than cpu");
    }
}
