//! `verify`

use anyhow::{Result, bail};
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::package::manifest::Manifest;
use crate::pipeline::project::{Project, claim};
use crate::plan::variant::Variant;
use crate::sdk::installed::Sdk;
use crate::verify::{Check, Outcome, verify};

pub fn run(shared: &Shared) -> Result<()> {
    let mut project = shared.project()?;
    let (out, _claim) = claim(&project.out)?;
    let manifest = shared.manifest(&mut project)?;
    let shop = project.workshop(&out, project.lock_mode())?;
    let checks = check(shared, &project, &manifest, |variant| shop.sdk(variant))?;
    if shared.json { output::json(&json!({ "checks": checks })) } else { Ok(()) }
}

/// Shows the checks as a table, and as JSON only if one failed.
pub fn check(
    shared: &Shared,
    project: &Project,
    manifest: &Manifest,
    sdk_of: impl Fn(&Variant) -> Result<Sdk>,
) -> Result<Vec<Check>> {
    let checks = verify(&project.config, &project.plan, manifest, &project.out, sdk_of)?;
    let mut failed = 0;
    for check in &checks {
        if let Outcome::Failed(reason) = &check.outcome {
            output::error(&format!("the {} of {}: {reason}\n", check.format, check.variant));
            failed += 1;
        }
    }
    if !shared.json {
        let result = |check: &Check| match &check.outcome {
            Outcome::Passed => "passed".to_owned(),
            Outcome::Failed(_) => "FAILED".to_owned(),
            Outcome::NotChecked(reason) => format!("not checked: {reason}"),
        };
        let row = |check: &Check| {
            [check.variant.clone(), check.platform.to_string(), check.format.to_string(), result(check)]
        };
        output::line("");
        output::table(["variant", "platform", "package", "result"], checks.iter().map(row));
    } else if failed > 0 {
        output::json(&json!({ "checks": checks }))?;
    }
    if failed > 0 {
        bail!("{failed} of {} packages failed", checks.len());
    }
    Ok(checks)
}
