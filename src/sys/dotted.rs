//! Dotted version numbers, such as glibc 2.17 or driver 580.65.06.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// Compares part by part, a missing part being zero, and prints as it was written.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Dotted {
    parts: Vec<u64>,
    text: String,
}

impl Dotted {
    pub fn new(parts: &[u64]) -> Self {
        let text = parts.iter().map(u64::to_string).collect::<Vec<_>>().join(".");
        Self { parts: parts.to_vec(), text }
    }

    pub fn part(&self, index: usize) -> u64 {
        self.parts.get(index).copied().unwrap_or(0)
    }

    /// Whether this is `other` or a more exact form of it, as 10.1.243 is of 10.1.
    pub fn refines(&self, other: &Self) -> bool {
        (0..other.parts.len()).all(|index| self.part(index) == other.part(index))
    }

    pub fn to_semver(&self) -> semver::Version {
        semver::Version::new(self.part(0), self.part(1), self.part(2))
    }
}

impl FromStr for Dotted {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let number = |part: &str| part.bytes().all(|b| b.is_ascii_digit()).then(|| part.parse().ok())?;
        let parts = text.split('.').map(number).collect::<Option<_>>();
        let parts = parts.ok_or_else(|| format!("`{text}` is no version: write numbers and dots, such as 2.17"))?;
        Ok(Self { parts, text: text.to_owned() })
    }
}

impl fmt::Display for Dotted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

crate::sys::text::serde_as_text!(Dotted);

impl Ord for Dotted {
    fn cmp(&self, other: &Self) -> Ordering {
        (0..self.parts.len().max(other.parts.len()))
            .map(|index| self.part(index).cmp(&other.part(index)))
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }
}

impl PartialOrd for Dotted {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Dotted {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for Dotted {}
