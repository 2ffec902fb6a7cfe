//! What a test run has when its stage was just built: the variant's copy of the sources, and Cargo's own executables.
//!
//! A stage is the directory with one variant's built libraries and compiled tests (its suite). A run's subject is what
//! it tests. A stage that was copied to another machine runs without any of this.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::cargo_tests::CargoTests;
use crate::build::Job;
use crate::build::copy::SourceCopy;
use crate::build::toolchain::Toolchain;
use crate::build::variables;
use crate::stage::Stage;
use crate::stage::evidence::History;
use crate::stage::run::{Run, SourcesRead, Subject};
use crate::stage::suite::Suite;
use crate::sys::digest::Sha256;
use crate::sys::files;

/// The file of the work directory that describes the last run in it, if no test failed in that.
const LAST_RUN: &str = "tests.fingerprint";

/// A variant's build, ready for its tests to run in.
#[derive(Debug)]
pub struct Checkout<'a, 'tree> {
    pub(super) job: &'a Job<'a>,
    pub(super) toolchain: &'a Toolchain,
    pub(super) copy: &'a mut SourceCopy<'tree>,
    pub(super) cargo_tests: CargoTests,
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
        let recorded = fs_err::read_to_string(self.last_run_path());
        recorded.is_ok_and(|recorded| self.circumstances(subject).is_ok_and(|present| present == recorded))
    }

    /// Remembers a `run` of `subject` for [`Self::was_tested`].
    pub(super) fn note_run(&self, subject: &Subject, run: &Run) -> Result<()> {
        if run.failed.is_empty() { files::write(&self.last_run_path(), self.circumstances(subject)?) } else { Ok(()) }
    }

    /// Records in the suite what is now in the sources that the runs of `history` have read.
    pub(super) fn update_sources(&self, stage: &Stage, suite: &mut Suite, history: &History) -> Result<()> {
        suite.set_sources(stage, self.copy.sources_now(history.files_read())?)
    }

    fn last_run_path(&self) -> PathBuf {
        self.toolchain.work.join(LAST_RUN)
    }

    /// Returns a digest of the subject, of all the sources and settings, and of every environment variable.
    ///
    /// That is more than a verdict depends on, as any test library may read a variable, and another run costs only time.
    fn circumstances(&self, subject: &Subject) -> Result<String> {
        let project = (self.job.tree.digests.contents, self.job.plan.settings.fingerprint);
        Ok(Sha256::of_value(&(subject.digest, project, variables::seen_with(&self.toolchain.env)))?.to_string())
    }
}
