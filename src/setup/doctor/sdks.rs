//! Checks a variant's SDKs as far as that is possible without fetching them.
//!
//! A variant is a combination of axis values, such as CUDA 12.9. Each value's SDK is either fetched, or is a toolkit
//! that the user has installed at the value's `path`.

use std::sync::Arc;

use anyhow::Result;

use super::findings::{Findings, Level, Scope};
use crate::plan::axis_value::AxisValue;
use crate::plan::variant::Variant;
use crate::sdk::cache::Cache;
use crate::sdk::installed::Sdk;
use crate::sdk::pins::Pins;
use crate::sys::env;
use crate::sys::error::Diagnostic;

/// Checks the SDK of each of the variant's values. Installed toolkits are checked only if there is a cache.
pub(super) fn check(variant: &Variant, cache: Option<&Cache>, findings: &mut Findings) {
    let scope = Scope::Variant(variant);
    if variant.needs.gpu.is_some() && variant.settings.runtime_libs.is_empty() {
        let problem = Diagnostic::new("it is a GPU variant with no toolkit");
        findings.add(Level::Note, scope, problem.help("list a version in `cuda` of [matrix]"));
    }
    for value in &variant.values {
        check_environment_variables(value, scope, findings);
        note_incomplete_packages(value, scope, findings);
        if let Some(cache) = cache {
            findings.check(scope, check_installed(value, variant, cache));
        }
    }
}

/// Checks that each `${VARIABLE}` in the value's `env` and `url` is set.
fn check_environment_variables(value: &AxisValue, scope: Scope<'_>, findings: &mut Findings) {
    for text in value.env.values() {
        findings.check(scope, env::expand(text));
    }
    if let Some(archive) = &value.sdk.archive {
        findings.check(scope, env::expand(&archive.url));
    }
}

/// Adds a note if the value's packages are known to have less than the vendor's own installer.
fn note_incomplete_packages(value: &AxisValue, scope: Scope<'_>, findings: &mut Findings) {
    if value.sdk.packages.is_some()
        && let Some(missing) = &value.sdk.lacks
    {
        let problem = Diagnostic::new(format!("the {} that is fetched has no {missing}", value.title()))
            .help(format!("if the core needs those, give {} the `path` of a full install", value.table()));
        findings.add(Level::Note, scope, problem);
    }
}

/// If `value` relies on an installed toolkit, checks that the toolkit exists, and that it has the right version or, for
/// a value without its own `path`, the value's first run-time library.
fn check_installed(value: &Arc<AxisValue>, variant: &Variant, cache: &Cache) -> Result<()> {
    let pins = if value.sdk.path.is_some() {
        Pins::installed([value])
    } else if !value.sdk.is_fetched() && !value.runtime_libs.is_empty() {
        // It has no source of its own, so its libraries must be in the toolkit of another value.
        Pins::installed(&variant.values)
    } else {
        return Ok(());
    };
    // These pins have no packages, so nothing is fetched.
    Sdk::install(pins, variant.platform, cache)?.check(std::slice::from_ref(value))
}
