//! What the tests showed of exactly these libraries.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, anyhow};
use serde::{Deserialize, Serialize};

use super::Stage;
use crate::sys::digest::Sha256;
use crate::sys::json;

pub const EVIDENCE: &str = "evidence.json";
pub const JUNIT: &str = "junit.xml";

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Verdict {
    Passed,
    Untested,
    Failed,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["passed", "untested", "failed"][*self as usize])
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Evidence {
    pub verdict: Verdict,
    pub libraries: BTreeMap<String, Sha256>,
    /// The fingerprint of the tests that ran.
    pub suite: Sha256,
    /// Tests that passed with the staged libraries loaded or linked.
    pub passed_on_shipped: usize,
    /// Tests that passed on a build of their own from the same source.
    pub passed_on_source: usize,
    pub failed: Vec<String>,
    pub ignored: usize,
    /// Device tests for which there was no device.
    pub not_run: usize,
    /// What kept this host from running some tests, or any.
    pub obstacle: Option<String>,
    /// The driver and GPUs on which device tests ran.
    pub device: Option<String>,
}

impl Evidence {
    /// The stage's evidence, while it is about the stage's libraries.
    pub fn read(stage: &Stage) -> Result<Option<Self>> {
        let path = stage.dir.join(EVIDENCE);
        let helped = |error: anyhow::Error| match format!("{error:#}") {
            message if message.contains("\nhelp:") => error,
            message => anyhow!("{message}\nhelp: copy it again from where the tests ran, or delete it to test anew"),
        };
        let evidence: Option<Self> = path.is_file().then(|| json::read(&path).map_err(helped)).transpose()?;
        Ok(evidence.filter(|evidence| evidence.libraries == stage.libraries()))
    }

    pub fn passed(&self) -> usize {
        self.passed_on_shipped + self.passed_on_source
    }

    pub fn summary(&self) -> String {
        let passed = self.passed();
        match (self.verdict, &self.obstacle) {
            (Verdict::Passed, _) => format!("{passed} passed"),
            (Verdict::Failed, _) => format!("{} FAILED, {passed} passed", self.failed.len()),
            (Verdict::Untested, _) if self.not_run > 0 => {
                format!("untested: {passed} passed, {} need a GPU", self.not_run)
            }
            (Verdict::Untested, Some(obstacle)) if passed == 0 => format!("untested: it {obstacle}"),
            (Verdict::Untested, _) if passed == 0 => "untested: the core has no tests".to_owned(),
            (Verdict::Untested, _) => format!("untested: {passed} passed, and none is a device test"),
        }
    }
}
