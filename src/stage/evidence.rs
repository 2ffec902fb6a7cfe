//! Evidence: the record of a test run, tied by digests to the exact libraries that were tested.
//!
//! It is stored in the stage, the directory with one variant's built libraries and tests. A device test is a test that
//! needs a GPU, and the core is the project's native library.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::sys::digest::Sha256;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::json;

/// The file in a stage that has its evidence.
pub const EVIDENCE: &str = "evidence.json";
/// The file in a stage that has the result of each test.
pub const JUNIT: &str = "junit.xml";

/// The overall result of a stage's tests.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    /// No test failed and at least one passed. For a GPU variant, at least one device test passed.
    Passed,
    /// No test failed, but none that ran shows that the variant works.
    Untested,
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Passed => "passed",
            Self::Untested => "untested",
            Self::Failed => "failed",
        })
    }
}

/// The contents of `evidence.json`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Evidence {
    pub verdict: Verdict,
    /// The digests of the libraries that were tested, by their paths in the stage.
    pub libraries: BTreeMap<String, Sha256>,
    /// The fingerprint of the tests that ran.
    pub suite: Sha256,
    /// How many tests passed with the staged libraries loaded or linked.
    pub passed_on_shipped: usize,
    /// How many tests passed without the staged libraries, such as Cargo tests that link their own copy of the code.
    pub passed_on_source: usize,
    /// The names of the tests that failed.
    pub failed: Vec<String>,
    pub ignored: usize,
    /// How many device tests did not run because there was no suitable GPU.
    pub not_run: usize,
    /// Why the host could not run some or all of the tests, worded to follow "it": "needs a CPU with avx2".
    pub obstacle: Option<String>,
    /// The driver and the GPUs on which device tests ran.
    pub device: Option<String>,
}

impl Evidence {
    /// Reads a stage's evidence. Returns `None` if there is none, or if its digests differ from the stage's libraries.
    pub fn read(stage: &Stage) -> Result<Option<Self>> {
        let path = stage.dir.join(EVIDENCE);
        if !path.is_file() {
            return Ok(None);
        }
        let evidence: Self = json::read(&path).map_err(with_repair_help)?;
        Ok(if evidence.libraries == stage.libraries() { Some(evidence) } else { None })
    }

    /// Returns how many tests passed in all.
    pub fn passed(&self) -> usize {
        self.passed_on_shipped + self.passed_on_source
    }

    /// Returns the result in a few words, such as `21 passed` or `untested: 14 passed, 7 need a GPU`.
    pub fn summary(&self) -> String {
        match self.verdict {
            Verdict::Passed => format!("{} passed", self.passed()),
            Verdict::Failed => format!("{} FAILED, {} passed", self.failed.len(), self.passed()),
            Verdict::Untested => format!("untested: {}", self.why_untested()),
        }
    }

    /// Explains an `Untested` verdict, for [`Self::summary`].
    fn why_untested(&self) -> String {
        let passed = self.passed();
        if self.not_run > 0 {
            return format!("{passed} passed, {} need a GPU", self.not_run);
        }
        if passed > 0 {
            return format!("{passed} passed, and none is a device test");
        }
        match &self.obstacle {
            Some(obstacle) => format!("it {obstacle}"),
            None => "the core has no tests".to_owned(),
        }
    }
}

/// Adds help on replacing unreadable evidence, unless the error already has help, as for a file from a later release.
fn with_repair_help(error: anyhow::Error) -> anyhow::Error {
    if Diagnostic::of(&error).help.is_empty() {
        error.help("copy it again from where the tests ran, or delete it to run the tests again")
    } else {
        error
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn empty(verdict: Verdict) -> Evidence {
        Evidence {
            verdict,
            libraries: BTreeMap::new(),
            suite: Sha256::of(""),
            passed_on_shipped: 0,
            passed_on_source: 0,
            failed: Vec::new(),
            ignored: 0,
            not_run: 0,
            obstacle: None,
            device: None,
        }
    }

    #[test]
    fn a_summary_counts_both_kinds_of_pass() {
        let passed = Evidence { passed_on_shipped: 2, passed_on_source: 3, ..empty(Verdict::Passed) };
        assert_eq!(passed.summary(), "5 passed");
        let failed = Evidence { verdict: Verdict::Failed, failed: vec!["adds".to_owned()], ..passed };
        assert_eq!(failed.summary(), "1 FAILED, 5 passed");
    }

    #[test]
    fn a_summary_says_why_a_stage_is_untested() {
        let mut evidence = empty(Verdict::Untested);
        assert_eq!(evidence.summary(), "untested: the core has no tests");
        evidence.obstacle = Some("needs avx2".to_owned());
        assert_eq!(evidence.summary(), "untested: it needs avx2");
        evidence.passed_on_source = 4;
        assert_eq!(evidence.summary(), "untested: 4 passed, and none is a device test");
        evidence.not_run = 7;
        assert_eq!(evidence.summary(), "untested: 4 passed, 7 need a GPU");
    }

    #[test]
    fn nobody_is_told_to_delete_evidence_from_a_later_release() {
        let help = |text: &str| {
            let error = json::parse::<Evidence>(text.as_bytes(), EVIDENCE).unwrap_err();
            Diagnostic::of(&with_repair_help(error)).help.join("\n")
        };
        assert_eq!(help(r#"{"schema": 99}"#), "upgrade xtask-dist");
        assert!(help("{").contains("delete it"));
    }
}
