//! Reads the output of libtest, which is the harness of `cargo test`.

use super::case::{Case, CaseOutcome};
use crate::sys::process::Finished;

/// A line in the help text of libtest, and of the other harnesses that take its arguments.
const HELP_LINE: &[u8] = b"List all tests and benchmarks";
/// The group of the documentation tests.
const DOCTESTS: &str = "doctests";

/// Returns whether an executable takes libtest's arguments. It searches the bytes, so it works for any platform.
pub fn is_harness_of(executable: &[u8]) -> bool {
    memchr::memmem::find(executable, HELP_LINE).is_some()
}

/// Returns the names of the tests in the output of `--list --format terse`. Benchmarks are left out.
pub fn listed_tests(stdout: &str) -> Vec<String> {
    stdout.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect()
}

/// Sets the outcome of a `case` whose process exited successfully. A failure gets a reason, as libtest gave none.
pub fn apply_summary(case: &mut Case, stdout: &str) {
    case.outcome = outcome_of_single_test(stdout);
    if case.outcome == CaseOutcome::Failed {
        case.output += "\nthe process ended before the test passed";
    }
}

/// Returns the outcome of a single test whose process exited successfully, from libtest's summary line.
///
/// A test that calls `exit(0)` prints no summary, and counts as failed.
fn outcome_of_single_test(stdout: &str) -> CaseOutcome {
    if stdout.contains(" 1 passed;") {
        CaseOutcome::Passed
    } else if stdout.contains(" 1 ignored;") {
        CaseOutcome::Ignored
    } else {
        CaseOutcome::Failed
    }
}

/// Parses the output of `cargo test --doc` into one case for each test. Each failed case gets the whole run's output.
///
/// If Cargo failed but no test did, a failed case is added for the run itself.
pub fn doctest_cases(finished: &Finished) -> Vec<Case> {
    let mut cases: Vec<Case> = finished.stdout.lines().filter_map(parse_doctest_line).collect();
    if !finished.status.success() && cases.iter().all(|case| case.outcome != CaseOutcome::Failed) {
        cases.push(Case::new(DOCTESTS, DOCTESTS, CaseOutcome::Failed));
    }
    for case in &mut cases {
        if case.outcome == CaseOutcome::Failed {
            case.output = finished.output();
        }
    }
    cases
}

/// Reads a line such as `test src/lib.rs - add (line 3) ... ok`.
fn parse_doctest_line(line: &str) -> Option<Case> {
    let (name, result) = line.strip_prefix("test ")?.rsplit_once(" ... ")?;
    let outcome = if result.starts_with("ok") {
        CaseOutcome::Passed
    } else if result.starts_with("ignored") {
        CaseOutcome::Ignored
    } else {
        CaseOutcome::Failed
    };
    Some(Case::new(DOCTESTS, name, outcome))
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;
    use std::process::ExitStatus;

    use super::*;

    fn failed_run(stdout: &str) -> Finished {
        Finished { status: ExitStatus::from_raw(1 << 8), stdout: stdout.to_owned(), stderr: "error: why".to_owned() }
    }

    #[test]
    fn a_listing_gives_the_tests_without_the_benchmarks() {
        assert_eq!(listed_tests("math::adds: test\nspeed: benchmark\nloads: test\n"), ["math::adds", "loads"]);
    }

    #[test]
    fn a_test_passes_only_if_the_summary_says_so() {
        assert_eq!(outcome_of_single_test("test result: ok. 1 passed; 0 failed; 0 ignored;"), CaseOutcome::Passed);
        assert_eq!(outcome_of_single_test("test result: ok. 0 passed; 0 failed; 1 ignored;"), CaseOutcome::Ignored);
        assert_eq!(outcome_of_single_test("test result: ok. 0 passed; 0 failed; 0 ignored;"), CaseOutcome::Failed);
        assert_eq!(outcome_of_single_test("running 1 test\n"), CaseOutcome::Failed);
    }

    #[test]
    fn each_doctest_has_its_own_outcome_and_only_failures_keep_the_output() {
        let stdout =
            "test a.rs - add (line 3) ... ok\ntest b ... ignored, slow\ntest c ... FAILED\ntest result: FAILED.\n";
        let cases = doctest_cases(&failed_run(stdout));
        let outcomes: Vec<CaseOutcome> = cases.iter().map(|case| case.outcome).collect();
        assert_eq!(outcomes, [CaseOutcome::Passed, CaseOutcome::Ignored, CaseOutcome::Failed]);
        assert_eq!(cases[0].name, "a.rs - add (line 3)");
        assert_eq!(cases[0].output, "");
        assert!(cases[2].output.ends_with("error: why"));
    }

    #[test]
    fn doctests_that_cannot_start_count_as_one_failure() {
        let cases = doctest_cases(&failed_run(""));
        assert_eq!(cases.len(), 1);
        assert_eq!(cases[0].outcome, CaseOutcome::Failed);
        assert_eq!(cases[0].output, "error: why");
    }

    #[test]
    fn an_ignored_test_is_not_said_to_have_ended_early() {
        let mut case = Case::new("demo", "slow", CaseOutcome::Passed);
        apply_summary(&mut case, "test result: ok. 0 passed; 0 failed; 1 ignored;");
        assert_eq!(case.output, "");
        apply_summary(&mut case, "running 1 test\n");
        assert!(case.output.ends_with("the process ended before the test passed"));
    }
}
