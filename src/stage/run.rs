//! One run of a stage's tests, as its evidence records it: what was tested, and how each test ended.
//!
//! A stage is the directory with one variant's built libraries and compiled tests. A device test is one that needs a
//! GPU. These types are stored, so later releases must still read them.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::digests::Digests;
use crate::sys::digest::Sha256;
use crate::sys::version::NumericVersion;

/// What a verdict is about: the shipped files, the SDK's run-time libraries, the tests and their data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Subject {
    /// The digest of the stage's files, of its staged tests and how they are run, and of the run-time libraries.
    pub digest: Sha256,
    /// The digest of the stage's files alone.
    pub shipped: Sha256,
    /// The sources that a run in the checkout may have read. The oldest stages do not say.
    pub sources: Option<SourcesNow>,
}

/// The project's sources at the time when the tests were staged.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourcesNow {
    /// The digests of the files that recorded runs have read, by their paths from the directory of `matrix.toml`.
    pub files: Digests,
    /// The digest of the names of all the files, and of whether they are empty or executable.
    pub names: Sha256,
    /// The digest of their names and contents.
    pub contents: Sha256,
}

/// The sources that a run in the checkout depended on.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SourcesRead {
    /// The digests of the files that the tests read.
    pub files: Digests,
    /// [`SourcesNow::names`], since a test may depend on which files exist. Where reads could not be seen, it is
    /// [`SourcesNow::contents`].
    pub listing: Sha256,
}

/// The results of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    /// The digest of its [`Subject`].
    pub subject: Sha256,
    /// The digest of the shipped files alone, by which packages find the runs that concern them.
    pub shipped: Sha256,
    /// What it read besides the stage. A run of a copied stage has nothing else to read.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sources: Option<SourcesRead>,
    /// The tests that passed, and the groups that could be started.
    pub passed: BTreeSet<TestId>,
    pub failed: Vec<TestId>,
    /// The device tests that could not run.
    pub not_run: BTreeSet<TestId>,
    pub counts: Counts,
    /// Whether a device test passed.
    pub passed_on_device: bool,
    /// Why the host could not run some or all of the tests, worded to follow "it": "needs a CPU with avx2".
    pub obstacle: Option<String>,
    /// The driver and the GPUs, if a device test ran.
    pub device: Option<String>,
    /// The run-time libraries, if they were the machine's own and not those of the stage's SDK.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub installed: Vec<InstalledLibrary>,
    /// The program that started the tests, such as `wine`, if they ran on a host of another platform.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub runner: Option<String>,
}

/// A run-time library that a run took from the machine.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InstalledLibrary {
    /// The SONAME that the stage needs.
    pub name: String,
    pub path: PathBuf,
    pub version: Option<NumericVersion>,
    pub sha256: Sha256,
    /// Whether it is the very file that the stage was built with, and that packages bundle.
    pub is_as_built: bool,
}

/// How many tests of a run ended in each way other than by failing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Counts {
    /// How many passed with the staged libraries loaded or linked.
    pub passed_on_shipped: usize,
    /// How many passed without the staged libraries, such as Cargo tests that link their own copy of the code.
    pub passed_on_source: usize,
    pub ignored: usize,
    /// How many device tests did not run because there was no suitable GPU.
    pub not_run: usize,
}

impl Counts {
    pub fn passed(&self) -> usize {
        self.passed_on_shipped + self.passed_on_source
    }
}

/// A test, as `group/name`. The group is its test program, or else `doctests`, `commands` or `smoke`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct TestId(String);

impl TestId {
    /// Names a test. The oldest evidence has no groups, and an empty one stands for any.
    pub fn new(group: &str, name: &str) -> Self {
        Self(format!("{group}/{name}"))
    }

    pub fn name(&self) -> &str {
        self.0.split_once('/').map_or(&self.0, |(_, name)| name)
    }
}

impl fmt::Display for TestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl Run {
    /// Returns whether it used any other run-time library than the ones that packages bundle.
    pub fn used_other_libraries(&self) -> bool {
        self.installed.iter().any(|library| !library.is_as_built)
    }

    /// Returns whether the run tested `subject`: the same stage, and the same contents of each file that it read.
    pub fn is_of(&self, subject: &Subject) -> bool {
        if self.subject != subject.digest {
            return false;
        }
        let Some(read) = &self.sources else { return true };
        let Some(now) = &subject.sources else { return true };
        // Evidence that was copied in may name files that were not looked up. Those can only keep a failure alive.
        read.files.iter().all(|(name, digest)| now.files.get(name).is_none_or(|present| present == digest))
    }

    /// Returns whether the run tested `subject`, and nothing that it could have depended on unseen has changed.
    ///
    /// A failure counts by [`Self::is_of`], and a pass only by this stricter rule, so that doubt never gives a pass.
    pub fn vouches_for(&self, subject: &Subject) -> bool {
        let has_same_sources = match (&self.sources, &subject.sources) {
            (None, _) => true,
            (Some(read), Some(now)) => {
                [now.names, now.contents].contains(&read.listing)
                    && read.files.keys().all(|it| now.files.contains_key(it))
            }
            (Some(_), None) => false,
        };
        has_same_sources && self.is_of(subject)
    }

    /// Returns the subject as this run found it.
    pub fn subject(&self) -> Subject {
        let as_read =
            |read: &SourcesRead| SourcesNow { files: read.files.clone(), names: read.listing, contents: read.listing };
        Subject { digest: self.subject, shipped: self.shipped, sources: self.sources.as_ref().map(as_read) }
    }

    /// Returns whether `test` passed in this run.
    pub fn has_passed(&self, test: &TestId) -> bool {
        if !test.0.starts_with('/') {
            return self.passed.contains(test);
        }
        let has_name = |other: &TestId| other.name() == test.name();
        self.passed.iter().any(has_name) && !self.failed.iter().chain(&self.not_run).any(has_name)
    }
}
