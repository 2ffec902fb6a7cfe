//! What the output folder shows of each variant.

use std::fmt;
use std::path::Path;

use serde::Serialize;

use crate::manifest::Artifact;
use crate::manifest::Manifest;
use crate::plan::variant::Variant;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::{self, Profile, Stage};

/// Ordered so that a version's is the highest of its variants'.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum TestStatus {
    NotBuilt,
    Failed,
    /// For a GPU variant, also when all but its device tests have passed.
    Built,
    Tested,
}

impl fmt::Display for TestStatus {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["not built", "failed", "built", "tested"][*self as usize])
    }
}

pub struct TestStatuses<'a> {
    out: &'a Path,
    manifest: Option<Manifest>,
}

impl<'a> TestStatuses<'a> {
    pub fn read(out: &'a Path) -> Self {
        Self { out, manifest: Manifest::read(out).ok() }
    }

    /// By its stage, or where that is gone by the manifest.
    pub fn of(&self, variant: &Variant) -> TestStatus {
        let staged = Stage::open(&stage::dir(self.out, &variant.id(), Profile::Release)).ok();
        let staged = staged
            .map(|stage| Evidence::read(&stage).ok().flatten().map_or(Verdict::Untested, |evidence| evidence.verdict));
        let packaged = || {
            self.manifest
                .iter()
                .flat_map(|it| &it.variants)
                .find(|it| it.name == variant.name && it.platform == variant.platform)
        };
        match staged.or_else(|| Some(packaged()?.tests)) {
            None => TestStatus::NotBuilt,
            Some(Verdict::Failed) => TestStatus::Failed,
            Some(Verdict::Untested) => TestStatus::Built,
            Some(Verdict::Passed) => TestStatus::Tested,
        }
    }

    pub fn artifacts(&self, variant: &Variant) -> Vec<&Artifact> {
        self.manifest.iter().flat_map(|it| &it.artifacts).filter(|artifact| artifact.is_of(variant)).collect()
    }
}
