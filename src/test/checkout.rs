//! What a test run has when its stage was just built: the variant's copy of the sources, and Cargo's own executables.
//!
//! A stage is the directory with one variant's built libraries and compiled tests (its suite). A run's subject is what
//! it tests. A stage that was copied to another machine runs without any of this.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::cargo_tests::CargoTests;
use crate::build::Job;
use crate::build::copy::SourceCopy;
use crate::build::toolchain::Toolchain;
use crate::build::variables::{self, Variables};
use crate::stage::Stage;
use crate::stage::digests::Digests;
use crate::stage::evidence::History;
use crate::stage::run::{Run, SourcesRead, Subject};
use crate::stage::suite::Suite;
use crate::sys::digest::Sha256;
use crate::sys::{files, json};

/// The file of the work directory that holds the [`LastRun`].
const LAST_RUN: &str = "last-test-run.json";

/// A variant's build, ready for its tests to run in.
#[derive(Debug)]
pub struct Checkout<'a, 'tree> {
    pub(super) job: &'a Job<'a>,
    pub(super) toolchain: &'a Toolchain,
    pub(super) copy: &'a mut SourceCopy<'tree>,
    pub(super) cargo_tests: CargoTests,
}

/// The circumstances of the last run in this work directory, if no test failed in it.
///
/// These are stricter than a verdict needs: running the tests again costs only time.
#[derive(Debug, Serialize, Deserialize)]
struct LastRun {
    subject: Sha256,
    /// The digest of all the sources and of the configuration.
    project: Sha256,
    variables: Variables,
    /// The sources that the tests read.
    files: Digests,
}

impl Checkout<'_, '_> {
    /// Calls `run_tests` with the command for the doctests, and returns its result with the sources that it read.
    pub(super) fn watch<T>(&mut self, run_tests: impl FnOnce(Option<Command>) -> T) -> Result<(T, SourcesRead)> {
        files::remove(&self.last_run_path())?;
        let doctests = self.cargo_tests.doctests.take();
        self.copy.watch_tests(|| run_tests(doctests))
    }

    /// Returns whether the tests have run here on `subject` without a failure, and nothing has changed since.
    pub(super) fn was_tested(&self, subject: &Subject) -> bool {
        let Ok(last) = json::read::<LastRun>(&self.last_run_path()) else { return false };
        let changed = self.variables().changed_since(&last.variables);
        let tests = &self.job.plan.settings.core.tests;
        let mut command_words = tests.command.iter().chain(&tests.device_command).flatten();
        last.subject == subject.digest
            && last.project == self.project_digest()
            && !command_words.any(|word| changed.are_in(word.as_bytes()))
            && !self.copy.mentions(&changed, &last.files)
    }

    /// Remembers a `run` of `subject` for [`Self::was_tested`].
    pub(super) fn note_run(&self, subject: &Subject, run: &Run) -> Result<()> {
        if !run.failed.is_empty() {
            return Ok(());
        }
        let files = run.sources.as_ref().map(|sources| sources.files.clone()).unwrap_or_default();
        let last =
            LastRun { subject: subject.digest, project: self.project_digest(), variables: self.variables(), files };
        json::write(&self.last_run_path(), &last)
    }

    /// Records in the suite what is now in the sources that the runs of `history` have read.
    pub(super) fn update_sources(&self, stage: &Stage, suite: &mut Suite, history: &History) -> Result<()> {
        suite.set_sources(stage, self.copy.sources_now(history.files_read())?)
    }

    fn last_run_path(&self) -> PathBuf {
        self.toolchain.work.join(LAST_RUN)
    }

    fn project_digest(&self) -> Sha256 {
        Sha256::of(format!("{} {}", self.job.tree.digests.contents, self.job.plan.settings.fingerprint))
    }

    fn variables(&self) -> Variables {
        Variables::of(&variables::seen_with(&self.toolchain.env))
    }
}
