//! The names of variants, and the patterns that select them.

use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::sys::error::ConfigError;
use crate::sys::text::{self, serde_as_text};

/// The name of a variant, such as `gpu-cu101-mkl`. It is the same on every platform, and safe in a path or a URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct VariantName(String);

impl VariantName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns the word of the name that looks like a CUDA version's label, such as `cu101`. A project may have
    /// its own labels, so without such a word it is the first that follows the backend's and ends in a digit.
    fn cuda_word(&self) -> Option<&str> {
        let is_numbered = |word: &&str| word.ends_with(|c: char| c.is_ascii_digit());
        let built_in = self.0.split('-').filter(is_numbered).find(|word| word.starts_with("cu"));
        built_in.or_else(|| self.0.split('-').skip(1).find(is_numbered))
    }
}

impl FromStr for VariantName {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        if text::is_plain_name(name) && !name.starts_with('_') {
            Ok(Self(name.to_owned()))
        } else {
            Err(format!("`{name}` is not a valid variant name"))
        }
    }
}

impl Deref for VariantName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for VariantName {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for VariantName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

serde_as_text!(VariantName);

/// A name, glob or short form that selects variants, as in `--variant` and in the `variants` keys. It ignores case.
#[derive(Clone, Debug)]
pub struct VariantGlob(glob::Pattern);

impl VariantGlob {
    /// Parses a pattern as the user typed it.
    pub fn new(typed: &str) -> Result<Self, ConfigError> {
        match glob::Pattern::new(&typed.trim().to_lowercase()) {
            Ok(pattern) => Ok(Self(pattern)),
            Err(error) => Err(ConfigError::new(format!("`{typed}` is not a valid glob: {}", error.msg))),
        }
    }

    /// Returns whether the pattern matches a variant's name or one of its short forms.
    ///
    /// Only a CUDA variant has short forms. They start at `cuda_label`, and may leave out the hyphens:
    /// those of `gpu-cu101-mkl` are `cu101-mkl` and `cu101mkl`.
    pub fn matches(&self, name: &VariantName, cuda_label: Option<&str>) -> bool {
        let name = name.to_lowercase();
        if self.0.matches(&name) {
            return true;
        }
        let Some(start) = cuda_label.and_then(|label| name.find(label)) else { return false };
        let short = &name[start..];
        self.0.matches(short) || self.0.matches(&short.replace('-', ""))
    }

    /// Works like [`Self::matches`] when only the variant's name is known. The CUDA label is guessed from the name.
    pub fn matches_name(&self, name: &VariantName) -> bool {
        self.matches(name, name.cuda_word())
    }

    /// The number of characters other than `*`. Of several patterns that match, the one with the highest count wins.
    pub fn specificity(&self) -> usize {
        self.0.as_str().replace('*', "").len()
    }
}

impl fmt::Display for VariantGlob {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn selects(pattern: &str, name: &str) -> bool {
        VariantGlob::new(pattern).unwrap().matches_name(&name.parse().unwrap())
    }

    #[test]
    fn a_variant_with_a_toolkit_has_short_forms() {
        for pattern in ["gpu-cu101-mkl", "GPU-*", "cu101-mkl", "cu101mkl", "cu10?mkl"] {
            assert!(selects(pattern, "gpu-cu101-mkl"), "{pattern}");
        }
        assert!(!selects("cu101", "gpu-cu101-mkl"));
        assert!(selects("nv92", "gpu-nv92"));
    }

    #[test]
    fn a_variant_without_a_toolkit_has_none() {
        assert!(!selects("mkl", "gpu-mkl"));
        assert!(!selects("dynamic", "mkl-dynamic"));
        assert!(!VariantGlob::new("avx2").unwrap().matches(&"cpu-avx2".parse().unwrap(), None));
    }

    #[test]
    fn a_name_cannot_leave_its_directory() {
        for name in ["", "..", "a/b", "-rf", "a b"] {
            assert!(name.parse::<VariantName>().is_err(), "{name}");
        }
    }
}
