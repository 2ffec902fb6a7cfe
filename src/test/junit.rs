//! Formats test results as JUnit XML, which CI services show.

use anyhow::Result;
use serde::Serialize;

use super::case::{Case, CaseOutcome, count};
use crate::sys::template;

/// The values of the template `junit.xml`.
#[derive(Debug, Serialize)]
struct JunitValues<'a> {
    name: &'a str,
    cases: &'a [Case],
    failures: usize,
    skipped: usize,
}

/// Formats `cases` as one test suite called `name`.
pub fn render(name: &str, cases: &[Case]) -> Result<String> {
    let failures = count(cases, CaseOutcome::Failed);
    let skipped = count(cases, CaseOutcome::Ignored) + count(cases, CaseOutcome::NoDevice);
    template::render("junit.xml", &JunitValues { name, cases, failures, skipped })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_without_a_gpu_are_skipped_and_a_failures_output_is_escaped() {
        let cases = [
            Case::new("lib", "adds", CaseOutcome::Passed),
            Case { output: "1 < 2".to_owned(), ..Case::new("lib", "compares", CaseOutcome::Failed) },
            Case::new("lib", "slow", CaseOutcome::Ignored),
            Case::new("lib", "on_gpu", CaseOutcome::NoDevice),
        ];
        let xml = render("cpu", &cases).unwrap();
        assert!(xml.contains(r#"tests="4" failures="1" errors="0" skipped="2""#), "{xml}");
        assert!(xml.contains(">1 &lt; 2</failure>"), "{xml}");
        assert!(xml.contains("not run: it needs a GPU"), "{xml}");
    }
}
