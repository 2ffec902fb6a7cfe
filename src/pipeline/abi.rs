//! Compares the C API of a build with the baseline, a committed record of an earlier version's API, or updates it.

use std::path::Path;

use anyhow::Result;

use crate::abi::Api;
use crate::abi::compare::{Comparison, compare, compare_exports};
use crate::build::toolchain::Toolchain;
use crate::stage::{API, Stage};
use crate::sys::error::ConfigError;
use crate::sys::{files, progress, timings};

/// Fails if there is no baseline to compare with, so that this is known before a build.
pub fn require_baseline(baseline: &Path) -> Result<(), ConfigError> {
    if baseline.exists() {
        return Ok(());
    }
    let error = ConfigError::new(format!("there is no baseline at {}", files::display(baseline)));
    Err(error.help("run `xtask-dist abi update`, and commit the file"))
}

/// Returns the API of a stage, which is read from its headers only once, and then kept in the stage.
pub(super) fn record(stage: &Stage, toolchain: &Toolchain) -> Result<Api> {
    let path = stage.dir.join(API);
    if let Ok(api) = Api::read(&path) {
        return Ok(api);
    }
    let api = timings::step("abi", &stage.info.variant, || Api::of(stage, toolchain))?;
    api.write(&path)?;
    Ok(api)
}

/// Compares the `api` of a variant with the baseline. A breaking change is part of the result, and is not an error
/// here.
///
/// Warns if the baseline is of an older major version, since any change is then allowed.
pub fn check(api: &Api, variant: &str, baseline: &Path) -> Result<Comparison> {
    let mut old = Api::read(baseline)?;
    old.narrow(variant, |name| api.types.contains_key(name));
    let comparison = compare(&old, api);
    warn_if_outdated(&comparison, baseline);
    Ok(comparison)
}

fn warn_if_outdated(comparison: &Comparison, baseline: &Path) {
    if comparison.breaks_allowed {
        progress::warn(format!(
            "the baseline {} is of an older major version, {}, so nothing guards the C API of {}; run `xtask-dist abi \
             update`, and commit the file",
            files::display(baseline),
            comparison.baseline,
            comparison.version
        ));
    }
}

/// Fails on a breaking change to the C API that the version number does not allow.
pub(super) fn guard(api: &Api, variant: &str, baseline: &Path) -> Result<()> {
    Ok(check(api, variant, baseline)?.check()?)
}

/// Works like [`guard`] for a stage that was built elsewhere. If it has no recorded API, only its exports are compared.
pub(super) fn guard_stage(stage: &Stage, baseline: &Path) -> Result<()> {
    let path = stage.dir.join(API);
    if path.exists() {
        return guard(&Api::read(&path)?, &stage.info.variant, baseline);
    }
    progress::warn(format!(
        "{} does not record its C API, so only the names of its exports are compared with the baseline; to compare \
         their types too, run `xtask-dist abi check` where it is built",
        files::display(&stage.dir)
    ));
    let mut old = Api::read(baseline)?;
    old.narrow(&stage.info.variant, |_| true);
    let comparison = compare_exports(&old, &stage.info.version, &stage.info.audit.exports);
    warn_if_outdated(&comparison, baseline);
    Ok(comparison.check()?)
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
