//! Whether each variant has been built and tested, as far as the output directory shows.
//!
//! A variant's stage is the directory of its build results, and its evidence is the record of the test runs there.
//! The manifest lists the packages of the last run, with each variant's test verdict.

use std::path::{Path, PathBuf};

use serde::Serialize;

use crate::manifest::{Artifact, Manifest};
use crate::plan::variant::Variant;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{self, Profile, Stage};

/// How far a variant has come. The order matters: a version's status is the highest of its variants'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "lowercase")]
pub enum TestStatus {
    #[strum(to_string = "not built")]
    NotBuilt,
    Failed,
    /// It is built and not fully tested. This includes a GPU variant that has passed all tests that need no GPU.
    Built,
    Tested,
}

/// The stages and the manifest of an output directory. Anything that is missing or damaged there counts as absent.
#[derive(Debug)]
pub struct TestStatuses {
    out: PathBuf,
    manifest: Option<Manifest>,
}

impl TestStatuses {
    /// Reads the manifest in the output directory `out`. Stages are read when their variant is asked for.
    pub fn read(out: &Path) -> Self {
        Self { out: out.to_owned(), manifest: Manifest::read(out).ok() }
    }

    /// Returns the status of a variant according to its stage or, if that is gone, according to the manifest.
    pub fn of(&self, variant: &Variant) -> TestStatus {
        match self.staged_verdict(variant).or_else(|| self.packaged_verdict(variant)) {
            None => TestStatus::NotBuilt,
            Some(Verdict::Failed) => TestStatus::Failed,
            Some(Verdict::Untested) => TestStatus::Built,
            Some(Verdict::Passed) => TestStatus::Tested,
        }
    }

    /// Returns the manifest's artifacts that belong to a variant.
    pub fn artifacts(&self, variant: &Variant) -> Vec<&Artifact> {
        let Some(manifest) = &self.manifest else { return Vec::new() };
        manifest.artifacts.iter().filter(|artifact| artifact.is_of(variant)).collect()
    }

    /// Returns the verdict in the variant's release stage, or `None` if there is no readable stage. A stage counts as
    /// untested if its evidence is missing, unreadable, or about other files or tests.
    fn staged_verdict(&self, variant: &Variant) -> Option<Verdict> {
        let stage = Stage::open(&stage::dir(&self.out, &variant.id(), Profile::Release)).ok()?;
        match Suite::open(&stage).and_then(|suite| Evidence::of(&stage, &suite)) {
            Ok(Some(evidence)) => Some(evidence.verdict),
            Ok(None) | Err(_) => Some(Verdict::Untested),
        }
    }

    /// Returns the verdict that the manifest records for the variant, if it lists the variant.
    fn packaged_verdict(&self, variant: &Variant) -> Option<Verdict> {
        let mut entries = self.manifest.as_ref()?.variants.iter();
        let entry = entries.find(|entry| entry.name == variant.name && entry.platform == variant.platform)?;
        Some(entry.tests)
    }
}
