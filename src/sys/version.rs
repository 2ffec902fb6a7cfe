//! Versions that are only numbers and dots, such as glibc 2.17 or driver 580.65.06.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::text::{self, serde_as_text};

/// A version such as `2.17` or `580.65.06`, which is not semver.
///
/// It compares part by part, with a missing part counting as zero, and prints as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct NumericVersion {
    parts: Vec<u64>,
    text: String,
}

impl NumericVersion {
    /// Makes a version from its parts, the major first.
    pub fn new(parts: &[u64]) -> Self {
        Self { parts: parts.to_vec(), text: text::join(parts, ".") }
    }

    /// Returns the part at `index`, where 0 is the major. A missing part is zero.
    pub fn part(&self, index: usize) -> u64 {
        self.parts.get(index).copied().unwrap_or(0)
    }

    /// Returns whether this is `other` or a more exact form of it, as 10.1.243 is of 10.1.
    pub fn refines(&self, other: &Self) -> bool {
        (0..other.parts.len()).all(|index| self.part(index) == other.part(index))
    }

    /// Returns the first three parts as a semantic version, so that semver ranges can match it.
    pub fn to_semver(&self) -> semver::Version {
        semver::Version::new(self.part(0), self.part(1), self.part(2))
    }
}

impl FromStr for NumericVersion {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut parts = Vec::new();
        for part in text.split('.') {
            match part.parse() {
                // `parse` also accepts a leading plus sign.
                Ok(number) if !part.starts_with('+') => parts.push(number),
                _ => return Err(format!("`{text}` is not a valid version: write numbers and dots, such as 2.17")),
            }
        }
        Ok(Self { parts, text: text.to_owned() })
    }
}

impl fmt::Display for NumericVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

serde_as_text!(NumericVersion);

impl Hash for NumericVersion {
    /// Leaves out the zeros at the end, as equal versions may differ in those.
    fn hash<H: Hasher>(&self, state: &mut H) {
        let length = self.parts.iter().rposition(|part| *part != 0).map_or(0, |last| last + 1);
        self.parts[..length].hash(state);
    }
}

impl Ord for NumericVersion {
    fn cmp(&self, other: &Self) -> Ordering {
        for index in 0..self.parts.len().max(other.parts.len()) {
            let order = self.part(index).cmp(&other.part(index));
            if order.is_ne() {
                return order;
            }
        }
        Ordering::Equal
    }
}

impl PartialOrd for NumericVersion {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for NumericVersion {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for NumericVersion {}

#[cfg(test)]
mod tests {
    use super::*;

    fn version(text: &str) -> NumericVersion {
        text.parse().unwrap()
    }

    #[test]
    fn parts_compare_as_numbers_and_print_as_written() {
        assert!(version("2.9") < version("2.17"));
        assert_eq!(version("10"), version("10.0.0"));
        assert_eq!(version("580.65.06").to_string(), "580.65.06");
    }

    #[test]
    fn a_version_refines_its_own_prefixes() {
        assert!(version("10.1.243").refines(&version("10.1")));
        assert!(!version("10.10").refines(&version("10.1")));
        assert!(!version("10.1").refines(&version("10.1.243")));
    }

    #[test]
    fn anything_but_digits_and_dots_is_refused() {
        for text in ["", "2.", "v2", "+2", "2.x", "2 .1"] {
            assert!(text.parse::<NumericVersion>().is_err(), "{text}");
        }
    }
}
