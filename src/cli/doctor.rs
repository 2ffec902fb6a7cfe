//! The `doctor` command.

use anyhow::{Result, bail};
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::model::variant_name::VariantName;
use crate::setup::doctor::{self, Finding, Level};
use crate::sys::text;

/// The JSON document of `doctor`.
#[derive(Debug, Serialize)]
struct DoctorJson<'a> {
    /// Whether nothing is missing.
    ready: bool,
    findings: Vec<ShownFinding<'a>>,
}

/// One finding, in the text and in the JSON document.
#[derive(Debug, Serialize)]
struct ShownFinding<'a> {
    level: Level,
    problem: String,
    /// What the user can do about it. It is empty if there is nothing to do.
    fix: String,
    /// The affected variants. An empty list means all variants.
    variants: &'a [VariantName],
}

impl<'a> ShownFinding<'a> {
    fn new(finding: &'a Finding) -> Self {
        Self {
            level: finding.level,
            problem: finding.problem.to_string(),
            fix: finding.problem.help.join("; "),
            variants: &finding.variants,
        }
    }

    /// Prints `level (variants): problem`, with the fix on a line below.
    fn print(&self) {
        if self.variants.is_empty() {
            output::line(format!("{}: {}", self.level, self.problem));
        } else {
            output::line(format!("{} ({}): {}", self.level, text::join(self.variants, ", "), self.problem));
        }
        if !self.fix.is_empty() {
            output::line(format!("  fix: {}", self.fix));
        }
    }
}

/// Reports what this host lacks to release the selected variants. Fails if any finding would make a release fail.
pub fn run(shared: &Shared) -> Result<()> {
    let project = shared.project()?;
    let findings = doctor::examine(&project, &shared.variants(&project)?)?;
    let missing = findings.iter().filter(|finding| finding.level == Level::Missing).count();
    let report = DoctorJson { ready: missing == 0, findings: findings.iter().map(ShownFinding::new).collect() };
    if shared.json {
        output::json(&report)?;
    } else {
        show(&report);
    }
    if !report.ready {
        let verb = if missing == 1 { "is" } else { "are" };
        bail!("a release would fail, as {missing} of the things that it needs {verb} missing");
    }
    Ok(())
}

fn show(report: &DoctorJson<'_>) {
    for finding in &report.findings {
        finding.print();
    }
    if report.ready {
        output::line("Nothing is missing.");
    }
}
