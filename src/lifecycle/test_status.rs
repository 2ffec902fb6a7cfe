//! Whether each variant has been built and tested, as far as the output directory shows.
//!
//! A variant's stage is the directory of its build results, and its evidence is the record of the test runs there.
//! The manifest lists the packages of the last run, with each variant's test verdict.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use semver::Version;
use serde::Serialize;

use super::published::PublishedReleases;
use crate::manifest::Manifest;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{self, Profile, Stage};
use crate::store::release::{Release, StoredArtifact};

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
    /// The packages of the last run or, in a report on a published version, of that release.
    release: Option<Release>,
    /// The only version whose stages count, if not all do.
    version: Option<Version>,
}

impl TestStatuses {
    /// Reads the manifest in the output directory `out`. Stages are read when their variant is asked for.
    pub fn read(out: &Path) -> Self {
        let release = Manifest::read(out).ok().map(|manifest| {
            let artifacts = manifest.artifacts.iter().map(|it| StoredArtifact::of(it, it.file_name())).collect();
            Release::of_run(&manifest, artifacts)
        });
        Self { out: out.to_owned(), release, version: None }
    }

    /// Chooses the version that a report describes, and returns it with the statuses of that version alone.
    ///
    /// It is the one that was `asked` for; or that of the last build or packages in `out`; or the last published release;
    /// or else the plan's.
    pub fn for_report(
        plan: &Plan,
        out: &Path,
        asked: Option<&Version>,
        published: &PublishedReleases<'_>,
    ) -> (Version, Self) {
        let mut statuses = Self::read(out);
        let stages = plan.variants.iter().filter_map(|variant| statuses.stage(variant));
        let built: BTreeSet<Version> = stages.map(|stage| stage.info.version).collect();
        // Packages that no stage goes with any more are left over from before the last build.
        let packaged = statuses.release.as_ref().map(|release| &release.version);
        let local = packaged.filter(|version| built.is_empty() || built.contains(version)).or(built.last());
        let last_release = published.last_release(|_| true).map(|release| &release.version);
        let version = asked.or(local).or(last_release).unwrap_or(&plan.versions.semver).clone();
        if packaged != Some(&version) {
            let usable = published.destinations.iter().flat_map(|found| found.usable());
            let parts = usable.filter(|release| release.version == version && (asked.is_some() || built.is_empty()));
            statuses.release = parts.max_by_key(|release| release.artifacts.len()).cloned();
        }
        statuses.version = Some(version.clone());
        (version, statuses)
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
    pub fn artifacts(&self, variant: &Variant) -> Vec<&StoredArtifact> {
        self.release.iter().flat_map(Release::stored).filter(|artifact| artifact.is_of(variant)).collect()
    }

    fn stage(&self, variant: &Variant) -> Option<Stage> {
        let stage = Stage::open(&stage::dir(&self.out, &variant.id(), Profile::Release)).ok()?;
        self.version.as_ref().is_none_or(|version| *version == stage.info.version).then_some(stage)
    }

    /// Returns the verdict in the variant's release stage, or `None` if there is no readable stage. A stage counts as
    /// untested if its evidence is missing, unreadable, or about other files or tests.
    fn staged_verdict(&self, variant: &Variant) -> Option<Verdict> {
        let stage = self.stage(variant)?;
        match Suite::open(&stage).and_then(|suite| Evidence::of(&stage, &suite)) {
            Ok(Some(evidence)) => Some(evidence.verdict),
            Ok(None) | Err(_) => Some(Verdict::Untested),
        }
    }

    /// Returns the verdict that the manifest records for the variant, if it lists the variant.
    fn packaged_verdict(&self, variant: &Variant) -> Option<Verdict> {
        let release = self.release.as_ref()?;
        let id = variant.id();
        // Only its packages know the verdict of a release on a server, and none that failed is ever published.
        release.tests_of(&id).or(release.variant_ids().contains(&id).then_some(Verdict::Untested))
    }
}
