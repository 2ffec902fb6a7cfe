//! Compares the C API of a build with the baseline, a committed record of an earlier version's API, or updates it.

use std::path::Path;

use anyhow::{Context, Result};

use super::variants::VariantOutcome;
use crate::abi::Api;
use crate::abi::compare::{Comparison, compare};
use crate::sys::error::ConfigError;
use crate::sys::{files, progress};

/// Fails if there is no baseline to compare with, so that this is known before a build.
pub fn require_baseline(baseline: &Path) -> Result<(), ConfigError> {
    if baseline.exists() {
        return Ok(());
    }
    let error = ConfigError::new(format!("there is no baseline at {}", files::display(baseline)));
    Err(error.help("run `xtask-dist abi update`, and commit the file"))
}

/// Returns the API that a run with `Goal::ReadApi` found. All variants have the same API, so the first is used.
pub fn api_of(outcomes: Vec<VariantOutcome<'_>>) -> Result<Api> {
    outcomes.into_iter().find_map(|outcome| outcome.api).context("no variant was built")
}

/// Compares `api` with the baseline. A breaking change is part of the result, and is not an error here.
pub fn check(api: &Api, baseline: &Path) -> Result<Comparison> {
    Ok(compare(&Api::read(baseline)?, api))
}

/// Replaces the baseline with `api`, and warns if that hides a break that the version does not allow.
pub fn update(api: &Api, baseline: &Path) -> Result<()> {
    if let Ok(old) = Api::read(baseline) {
        let comparison = compare(&old, api);
        if comparison.check().is_err() {
            let breaks = comparison.breaks.join("; ");
            progress::warn(format!("the new baseline breaks that of {}: {breaks}", comparison.baseline));
        }
    }
    api.write(baseline)
}
