//! NVIDIA GPU architectures, and the kinds of code that run on them.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sys::text::serde_as_text;

/// A GPU's compute capability, as ten times the major plus the minor: 75 is 7.5, or `sm_75`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ComputeCapability(pub u32);

impl ComputeCapability {
    /// Returns whether native code for this capability runs on `gpu`. Code for X.y runs on X.z if z is at least y.
    pub fn runs_on(self, gpu: Self) -> bool {
        self.0 / 10 == gpu.0 / 10 && self <= gpu
    }
}

impl FromStr for ComputeCapability {
    type Err = String;

    /// Parses `7.5`, `75`, `sm_75`, `sm75` or `compute_75`.
    fn from_str(text: &str) -> Result<Self, String> {
        let digits = text.trim().trim_start_matches("sm_").trim_start_matches("sm").trim_start_matches("compute_");
        let number = match digits.split_once('.') {
            Some((major, minor)) if minor.len() == 1 => format!("{major}{minor}").parse().ok(),
            Some(_) => None,
            None => digits.parse().ok(),
        };
        match number {
            Some(number @ 20..1000) => Ok(Self(number)),
            _ => Err(format!("`{text}` is not a valid compute capability: write it as 7.5 or 75")),
        }
    }
}

impl fmt::Display for ComputeCapability {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0 / 10, self.0 % 10)
    }
}

serde_as_text!(ComputeCapability);

/// A kind of GPU code: `native` runs as it is, and `ptx` is compiled by the driver when it is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum GpuCodeKind {
    Native,
    Ptx,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_usual_spelling_gives_the_same_capability() {
        for text in ["7.5", "75", "sm_75", "sm75", " compute_75"] {
            assert_eq!(text.parse(), Ok(ComputeCapability(75)), "{text}");
        }
        for text in ["7", "7.50", "gfx90a", "1000"] {
            assert!(text.parse::<ComputeCapability>().is_err(), "{text}");
        }
    }

    #[test]
    fn native_code_runs_only_on_later_minors_of_its_major() {
        let code = ComputeCapability(86);
        assert!(code.runs_on(ComputeCapability(89)));
        assert!(!code.runs_on(ComputeCapability(80)));
        assert!(!code.runs_on(ComputeCapability(90)));
    }
}
