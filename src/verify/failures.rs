//! Remembers the packages that failed `verify`, so that `publish` and `release` refuse them.
//!
//! A package is known by its sha256. Packaging the same bytes again therefore does not clear a failure, and a fixed
//! package starts without one.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::formats::trial::CheckResult;
use crate::manifest::{Artifact, Manifest};
use crate::ownership::state;
use crate::sys::digest::Sha256;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::json;

const FILE_NAME: &str = "verify.json";

/// The packages that have failed `verify` in one output directory, and have not passed it since.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Failures {
    failed: BTreeSet<Sha256>,
}

impl Failures {
    pub(super) fn read(out: &Path) -> Result<Self> {
        let path = state::path(out, FILE_NAME);
        if !path.exists() {
            return Ok(Self::default());
        }
        json::read(&path).help("delete it, and run `xtask-dist verify` again")
    }

    /// Records the outcome of trying a package, at once, so that it is kept if the run is interrupted.
    pub(super) fn record(&mut self, out: &Path, package: &Artifact, outcome: &CheckResult) -> Result<()> {
        if self.apply(package.sha256, outcome) {
            state::write(out, FILE_NAME, self)?;
        }
        Ok(())
    }

    /// Applies an outcome, and returns whether that changed anything.
    fn apply(&mut self, package: Sha256, outcome: &CheckResult) -> bool {
        match outcome {
            CheckResult::Failed(_) => self.failed.insert(package),
            CheckResult::Passed => self.failed.remove(&package),
            CheckResult::NotChecked(_) => false,
        }
    }
}

/// Fails if any package of the manifest has failed `verify` in `out`, and has not passed it since.
pub fn refuse_failed(manifest: &Manifest, out: &Path) -> Result<()> {
    let failures = Failures::read(out)?;
    let mut problems = Vec::new();
    for artifact in &manifest.artifacts {
        if failures.failed.contains(&artifact.sha256) {
            problems.push(Diagnostic::new(format!("{} failed `verify`", artifact.file_name())));
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    let help = "fix the package and run `xtask-dist package` again, or run `xtask-dist verify` until it passes";
    Err(Diagnostic::list("nothing was published:", problems).help(help).into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_stands_until_the_same_package_passes() {
        let package = Sha256::of("package");
        let mut failures = Failures::default();
        failures.apply(package, &CheckResult::Failed("it crashed".to_owned()));
        failures.apply(package, &CheckResult::missing_client("pip"));
        failures.apply(Sha256::of("another package"), &CheckResult::Passed);
        assert_eq!(failures.failed, BTreeSet::from([package]));
        failures.apply(package, &CheckResult::Passed);
        assert!(failures.failed.is_empty());
    }
}
