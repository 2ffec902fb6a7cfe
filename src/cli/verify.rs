//! The `verify` command.

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::formats::trial::CheckResult;
use crate::pipeline::packaged;
use crate::pipeline::session::{Session, lock_out_dir};
use crate::sys::error::Diagnostic;
use crate::verify::Check;

/// The JSON document of `verify`, and of a `release` whose verification failed.
#[derive(Debug, Serialize)]
pub struct VerifyJson<'a> {
    pub checks: &'a [Check],
}

/// Installs and runs each package that `manifest.json` lists, prints the results, and fails if any package failed.
pub fn run(shared: &Shared) -> Result<()> {
    let matrix = shared.load_matrix()?;
    let _out = lock_out_dir(&matrix.out)?;
    let packaged = shared.packaged_project(matrix)?;
    let checks = packaged::verify(&Session::open(&packaged.project)?, &packaged.manifest)?;
    show_failures(&checks);
    if shared.json {
        output::json(&VerifyJson { checks: &checks })?;
    } else {
        show_table(&checks);
    }
    packaged::check_all(&checks)
}

/// Prints an error for each package that failed.
pub fn show_failures(checks: &[Check]) {
    for check in checks {
        if let CheckResult::Failed(reason) = &check.outcome {
            let subject = format!("the {} of {}", check.format, check.variant);
            output::one_of_several_errors(&Diagnostic::new(reason).about(subject));
        }
    }
}

/// Prints a row for each package.
pub fn show_table(checks: &[Check]) {
    output::line("");
    output::table(["variant", "platform", "package", "result"], checks.iter().map(row));
}

fn row(check: &Check) -> [String; 4] {
    let result = match &check.outcome {
        CheckResult::Passed => "passed".to_owned(),
        CheckResult::Failed(_) => "FAILED".to_owned(),
        CheckResult::NotChecked(reason) => format!("not checked: {reason}"),
    };
    [check.variant.to_string(), check.platform.to_string(), check.format.to_string(), result]
}
