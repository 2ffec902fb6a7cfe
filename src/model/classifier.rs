//! The classifiers by which a Python package index files a package, such as `Topic :: Database`.

use std::fmt;

use crate::sys::error::ConfigError;

/// Every classifier that PyPI accepts, one on a line. It refuses a wheel that has any other.
const KNOWN: &str = include_str!("classifiers.txt");

/// How a classifier starts that is meant to be refused by PyPI, so that a package stays on a private index.
const PRIVATE: &str = "Private :: ";

/// A classifier that PyPI knows, or a private one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Classifier(String);

impl Classifier {
    /// Checks a classifier, and suggests the most similar known one if it is not valid.
    pub fn parse(text: &str) -> Result<Self, ConfigError> {
        let known = || KNOWN.lines().filter(|line| !line.starts_with('#'));
        let is_private = text.starts_with(PRIVATE) && !text.contains(char::is_control);
        if is_private || known().any(|classifier| classifier == text) {
            return Ok(Self(text.to_owned()));
        }
        let nearest = known().min_by_key(|classifier| strsim::levenshtein(classifier, text)).unwrap_or_default();
        Err(ConfigError::new(format!("`{text}` is not a classifier that PyPI accepts")).help(format!(
            "did you mean `{nearest}`? If PyPI has added yours recently, leave it out or update xtask-dist"
        )))
    }

    /// Returns whether it says how mature the package is.
    pub fn is_development_status(&self) -> bool {
        self.0.starts_with("Development Status :: ")
    }
}

impl fmt::Display for Classifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
