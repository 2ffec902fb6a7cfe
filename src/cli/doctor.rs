//! `doctor`

use anyhow::{Result, bail};

use super::output;
use super::shared::Shared;
use crate::setup::doctor::{self, Level};

pub fn run(shared: &Shared) -> Result<()> {
    let project = shared.project()?;
    let findings = doctor::examine(&project, &shared.variants(&project)?)?;
    let missing = findings.iter().filter(|finding| finding.level == Level::Missing).count();
    if shared.json {
        output::json(&serde_json::json!({ "ready": missing == 0, "findings": findings }))?;
    }
    for finding in findings.iter().filter(|_| !shared.json) {
        let whose =
            if finding.variants.is_empty() { String::new() } else { format!(" ({})", finding.variants.join(", ")) };
        let fix = if finding.fix.is_empty() { String::new() } else { format!("\n  fix: {}", finding.fix) };
        output::line(format!(
            "{}{whose}: {}{fix}",
            if finding.level == Level::Missing { "missing" } else { "note" },
            finding.problem
        ));
    }
    if missing > 0 {
        bail!("a release would fail, as {missing} of the things that it needs are missing");
    }
    if !shared.json {
        output::line("Nothing is missing.");
    }
    Ok(())
}
