//! NVIDIA GPU architectures, and the kinds of code that run on them.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::sys::text::serde_as_text;

/// A number above that of any compute capability.
const NO_SUCH_GPU: u32 = 1000;
const FIRST_SPECIFIC: ComputeCapability = ComputeCapability(90);
const FIRST_FAMILY: ComputeCapability = ComputeCapability(100);

/// A GPU's compute capability, as ten times the major plus the minor: 75 is 7.5, or `sm_75`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct ComputeCapability(pub u32);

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
            Some(number @ 20..NO_SUCH_GPU) => Ok(Self(number)),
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

/// What GPU code is compiled for, such as `sm_80` or `sm_90a`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GpuArch {
    pub capability: ComputeCapability,
    pub features: FeatureSet,
}

/// Which instructions code may use, and so how far it is portable. The most portable comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum FeatureSet {
    /// Those that all later GPUs have too.
    Baseline,
    /// Those of its major version. The suffix is `f`.
    Family,
    /// Those of exactly one compute capability. The suffix is `a`.
    Specific,
}

impl GpuArch {
    pub fn baseline(capability: u32) -> Self {
        Self { capability: ComputeCapability(capability), features: FeatureSet::Baseline }
    }

    /// Returns the GPUs that run its native code. Code for X.y runs on X.z if z is at least y.
    pub fn native_gpus(self) -> RangeInclusive<ComputeCapability> {
        match self.features {
            FeatureSet::Specific => self.capability..=self.capability,
            FeatureSet::Baseline | FeatureSet::Family => {
                self.capability..=ComputeCapability(self.capability.0 / 10 * 10 + 9)
            }
        }
    }

    /// Returns the GPUs for which a driver can compile its PTX.
    pub fn ptx_gpus(self) -> RangeInclusive<ComputeCapability> {
        match self.features {
            FeatureSet::Baseline => self.capability..=ComputeCapability(NO_SUCH_GPU - 1),
            FeatureSet::Family | FeatureSet::Specific => self.native_gpus(),
        }
    }

    /// Returns what follows `sm_` in its name for nvcc, such as `90a`.
    pub fn code(self) -> String {
        format!("{}{}", self.capability.0, self.suffix())
    }

    fn suffix(self) -> &'static str {
        match self.features {
            FeatureSet::Baseline => "",
            FeatureSet::Family => "f",
            FeatureSet::Specific => "a",
        }
    }
}

impl FromStr for GpuArch {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, features, oldest) = if let Some(number) = text.strip_suffix('a') {
            (number, FeatureSet::Specific, FIRST_SPECIFIC)
        } else if let Some(number) = text.strip_suffix('f') {
            (number, FeatureSet::Family, FIRST_FAMILY)
        } else {
            return Ok(Self { capability: text.parse()?, features: FeatureSet::Baseline });
        };
        match number.parse() {
            Ok(capability) if capability >= oldest => Ok(Self { capability, features }),
            _ => Err(format!("`{text}` is not a valid GPU architecture: `a` exists from 90a on, and `f` from 100f on")),
        }
    }
}

impl fmt::Display for GpuArch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.capability, self.suffix())
    }
}

serde_as_text!(GpuArch);

/// The GPUs that a library of the SDK works on.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct GpuRange {
    pub oldest: Option<ComputeCapability>,
    pub newest: Option<ComputeCapability>,
    /// Whether it is from a built-in definition, and so gives way to the project's own.
    #[serde(skip)]
    pub is_built_in: bool,
}

/// A kind of GPU code: `native` runs as it is, and `ptx` is compiled by the driver when it is loaded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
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
    fn code_runs_on_the_gpus_of_nvidias_table() {
        let gpus = [80, 86, 89, 90, 100, 103, 110, 120, 121];
        let served = |range: RangeInclusive<ComputeCapability>| -> Vec<u32> {
            gpus.into_iter().filter(|gpu| range.contains(&ComputeCapability(*gpu))).collect()
        };
        let table: [(&str, &[u32], &[u32]); 6] = [
            ("86", &[86, 89], &gpus[1..]),
            ("90a", &[90], &[90]),
            ("sm_100a", &[100], &[100]),
            ("10.0f", &[100, 103], &[100, 103]),
            ("103f", &[103], &[103]),
            ("120f", &[120, 121], &[120, 121]),
        ];
        for (text, native, ptx) in table {
            let arch: GpuArch = text.parse().unwrap();
            assert_eq!(served(arch.native_gpus()), native, "{text}");
            assert_eq!(served(arch.ptx_gpus()), ptx, "{text}");
            assert_eq!(arch.to_string().parse(), Ok(arch));
        }
        for text in ["80a", "90f", "gfx90a", "a"] {
            assert!(text.parse::<GpuArch>().is_err(), "{text}");
        }
    }
}
