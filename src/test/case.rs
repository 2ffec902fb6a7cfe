//! The result of a single test.

use serde::Serialize;

/// How a test ended. `templates/junit.xml` compares with these names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaseOutcome {
    Passed,
    Failed,
    /// The test is marked `#[ignore]`, or it needs a GPU and the variant under test uses none.
    Ignored,
    /// The test counts as not run, because this host has no GPU that suits the variant.
    NoDevice,
}

/// One test and its result.
#[derive(Debug, Serialize)]
pub struct Case {
    /// The test program that it belongs to, or else `doctests`, `commands` or `smoke`.
    pub group: String,
    pub name: String,
    pub outcome: CaseOutcome,
    /// Whether the test needs a GPU.
    pub needs_device: bool,
    /// Whether the test used the library file that is shipped, rather than its own build of the same source.
    pub shipped: bool,
    pub seconds: f64,
    /// The end of what it printed.
    pub output: String,
}

impl Case {
    /// Creates a case that needs no GPU, took no time and printed nothing.
    pub fn new(group: &str, name: &str, outcome: CaseOutcome) -> Self {
        Self {
            group: group.to_owned(),
            name: name.to_owned(),
            outcome,
            needs_device: false,
            shipped: false,
            seconds: 0.0,
            output: String::new(),
        }
    }
}

/// Counts the `cases` that have this outcome.
pub fn count(cases: &[Case], outcome: CaseOutcome) -> usize {
    cases.iter().filter(|case| case.outcome == outcome).count()
}
