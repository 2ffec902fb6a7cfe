//! Reads the output of libtest, which is the harness of `cargo test`.

use super::case::{Case, CaseOutcome};

/// A line in the help text of libtest, and of the other harnesses that take its arguments.
const HELP_LINE: &[u8] = b"List all tests and benchmarks";
/// The group of the documentation tests.
pub const DOCTESTS: &str = "doctests";

/// Returns whether an executable takes libtest's arguments. It searches the bytes, so it works for any platform.
pub fn is_harness_of(executable: &[u8]) -> bool {
    memchr::memmem::find(executable, HELP_LINE).is_some()
}

/// Returns the names of the tests in the output of `--list --format terse`. Benchmarks are left out.
pub fn listed_tests(lines: impl Iterator<Item = String>) -> Vec<String> {
    lines.filter_map(|line| line.strip_suffix(": test").map(str::to_owned)).collect()
}

/// Sets the outcome of a `case` whose process exited successfully. A failure gets a reason, as libtest gave none.
pub fn apply_summary(case: &mut Case) {
    case.outcome = outcome_of_single_test(&case.output);
    if case.outcome == CaseOutcome::Failed {
        case.output += "\nthe process ended before the test passed";
    }
}

/// Returns the outcome of a single test whose process exited successfully, from libtest's summary line.
///
/// A test that calls `exit(0)` prints no summary, and counts as failed.
fn outcome_of_single_test(output: &str) -> CaseOutcome {
    let summary = output.lines().rfind(|line| line.contains("test result: ")).unwrap_or_default();
    if summary.contains(" 1 passed;") {
        CaseOutcome::Passed
    } else if summary.contains(" 1 ignored;") {
        CaseOutcome::Ignored
    } else {
        CaseOutcome::Failed
    }
}

/// Parses the `lines` that `cargo test --doc` printed into one case for each test.
///
/// `run` is the result of Cargo itself, whose output each failed case gets. A test that was stopped before libtest
/// printed its result has failed.
pub fn doctest_cases(lines: impl Iterator<Item = String>, run: &Case) -> Vec<Case> {
    let mut cases: Vec<Case> = lines.filter_map(|line| parse_doctest_line(&line)).collect();
    for case in &mut cases {
        if case.outcome == CaseOutcome::Failed {
            case.output = run.output.clone();
            case.log = run.log.clone();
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
    use super::*;

    fn lines(text: &str) -> impl Iterator<Item = String> {
        text.lines().map(str::to_owned)
    }

    fn failed_doctests(output: &str) -> Vec<Case> {
        let run = Case { output: "error: why".to_owned(), ..Case::new(DOCTESTS, DOCTESTS, CaseOutcome::Failed) };
        doctest_cases(lines(output), &run)
    }

    #[test]
    fn a_listing_gives_the_tests_without_the_benchmarks() {
        assert_eq!(listed_tests(lines("math::adds: test\nspeed: benchmark\nloads: test\n")), ["math::adds", "loads"]);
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
        let cases = failed_doctests(stdout);
        let outcomes: Vec<CaseOutcome> = cases.iter().map(|case| case.outcome).collect();
        assert_eq!(outcomes, [CaseOutcome::Passed, CaseOutcome::Ignored, CaseOutcome::Failed]);
        assert_eq!(cases[0].name, "a.rs - add (line 3)");
        assert_eq!(cases[0].output, "");
        assert!(cases[2].output.ends_with("error: why"));
    }

    #[test]
    fn a_doctest_that_was_stopped_fails_by_name() {
        let cases = failed_doctests("test a ... ok\ntest a.rs - hangs (line 3) ... ");
        assert_eq!((cases[1].name.as_str(), cases[1].outcome), ("a.rs - hangs (line 3)", CaseOutcome::Failed));
    }

    #[test]
    fn an_ignored_test_is_not_said_to_have_ended_early() {
        let after = |output: &str| {
            let mut case = Case { output: output.to_owned(), ..Case::new("demo", "slow", CaseOutcome::Passed) };
            apply_summary(&mut case);
            case.output
        };
        assert!(after("test result: ok. 0 passed; 0 failed; 1 ignored;").ends_with("ignored;"));
        assert!(after("running 1 test\n").ends_with("the process ended before the test passed"));
    }
}
