//! The result of a single test.

use serde::Serialize;

/// How a test ended. `templates/junit.xml` compares with these names.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum CaseOutcome {
    Passed,
    Failed,
    /// It is marked `#[ignore]`, or is a device test of a variant that uses no GPU.
    Ignored,
    /// It did not run, because this host has no GPU that suits the variant.
    NoDevice,
}

/// One test and its result.
#[derive(Debug, Serialize)]
pub struct Case {
    /// The test program that it belongs to, or else `doctests`, `commands` or `smoke`.
    pub group: String,
    pub name: String,
    pub outcome: CaseOutcome,
    pub needs_device: bool,
    /// Whether it ran the staged library, rather than a build of its own.
    pub shipped: bool,
    pub seconds: f64,
    /// The end of what it printed.
    pub output: String,
}

impl Case {
    /// A case that needs no GPU, took no time and printed nothing.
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

/// How many of `cases` have this outcome.
pub fn count(cases: &[Case], outcome: CaseOutcome) -> usize {
    cases.iter().filter(|case| case.outcome == outcome).count()
}
