//! Words the error for a variant whose tests have failed.
//!
//! A stage is the directory with one variant's built libraries and compiled tests (its suite).

use super::case::{Case, CaseOutcome};
use super::checkout::Checkout;
use super::libtest::DOCTESTS;
use super::python::{IMPORT, PYTEST};
use super::schedule::STAGE;
use crate::stage::evidence::Evidence;
use crate::stage::suite::Suite;
use crate::stage::{Profile, Stage};
use crate::sys::error::Diagnostic;
use crate::sys::{files, process, text};

/// How many failed tests an error shows the output of.
const FAILURES_SHOWN: usize = 3;
/// How many lines of each one's output it shows.
const LINES_SHOWN: usize = 25;

/// Returns the words of the command that tests `stage` again.
pub fn rerun_command(stage: &Stage, checkout: Option<&Checkout<'_, '_>>) -> Vec<String> {
    let info = &stage.info;
    let mut words = vec!["xtask-dist".to_owned(), "test".to_owned()];
    let Some(checkout) = checkout else {
        words.extend(["--stage".to_owned(), files::display(&stage.dir)]);
        return words;
    };
    words.extend(["--variant".to_owned(), info.variant.to_string()]);
    if checkout.toolchain.is_cross() {
        words.extend(["--platform".to_owned(), info.platform.to_string()]);
    }
    words
}

/// Returns an error that names the tests whose failure stands, and shows the end of the first few's output.
///
/// `cases` are the results of this run, and `rerun` is the [`rerun_command`].
pub fn error(stage: &Stage, suite: &Suite, cases: &[Case], evidence: &Evidence, rerun: &[String]) -> anyhow::Error {
    let failed: Vec<&Case> = cases.iter().filter(|case| case.outcome == CaseOutcome::Failed).collect();
    let mut message = format!("tests failed: {}", evidence.failed.join(", "));
    for case in failed.iter().take(FAILURES_SHOWN) {
        message += &format!("\n---- {} ----\n{}", case.name, text::tail(&case.output, LINES_SHOWN));
    }
    let mut error = Diagnostic::new(message);
    let Some(first) = failed.first() else {
        let place = evidence.device.as_ref().map(|device| format!(" ({device})"));
        return error
            .help(format!("they failed in an earlier run{}, and did not run here", text::or_empty(place)))
            .help("a failure stands until the same test passes: fix it, or run it again where it failed")
            .into();
    };
    if let Some(log) = &first.log {
        error = error.help(format!("the complete output of {} is in {}", first.name, files::display(log)));
    }
    if first.group == STAGE {
        return error.help("have the tests copy what they change, and write to the working directory").into();
    }
    // Cargo cannot pick out a doctest, as its name has spaces.
    let name = if first.group == DOCTESTS { DOCTESTS } else { &first.name };
    let command = process::quote(rerun.iter().map(String::as_str).chain(["--only", name]));
    let circumstances = match first.group.as_str() {
        PYTEST => {
            "the tests see only the wheels, `test-requires` in [wheel], their own directories and `test-files` in \
             [core]"
        }
        IMPORT => {
            "the wheels were installed with their declared dependencies; to skip this check, add `dlopen` to `waive`"
        }
        _ => describe_profile(stage.info.profile, suite),
    };
    error.help(format!("to run it alone: {command}")).help(circumstances).into()
}

/// Says how the code under test was compiled, which for a crate differs from a plain `cargo test`.
fn describe_profile(profile: Profile, suite: &Suite) -> &'static str {
    match profile {
        Profile::Release if suite.programs.is_empty() => "the library was built in the release profile",
        Profile::Release => {
            "the tests were built in the release profile, as by `cargo test --release`, which by default has no debug \
             assertions or overflow checks"
        }
        Profile::Debug => "the tests were built in the debug profile",
    }
}
