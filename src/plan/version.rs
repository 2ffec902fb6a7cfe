//! One semantic version as each format spells it, with the order of releases kept.

use serde::{Deserialize, Serialize};

use crate::sys::error::ConfigError;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    /// Also the version of archives and image tags.
    pub semver: semver::Version,
    pub python: String,
    pub maven: String,
}

impl Versions {
    pub fn new(semver: semver::Version) -> Result<Self, ConfigError> {
        let refuse = |why: &str, help: &str| {
            ConfigError::new(format!("the version {semver} cannot be published: {why}")).help(help)
        };
        let base = format!("{}.{}.{}", semver.major, semver.minor, semver.patch);
        if !semver.build.is_empty() {
            return Err(refuse(
                "an image tag cannot hold `+`, and Maven would sort it after the release",
                &format!("set `version = \"{base}\"` in [core], or pass --set-version"),
            ));
        }
        let pre = semver.pre.as_str();
        let word_length = pre.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(pre.len());
        let (word, digits) = pre.split_at(word_length);
        let digits = digits.strip_prefix(['.', '-']).unwrap_or(digits);
        let number = if digits.is_empty() { Some(0) } else { digits.parse::<u64>().ok() };
        let (python, maven) = match (word.to_lowercase().as_str(), number) {
            _ if pre.is_empty() => (base.clone(), base),
            ("alpha" | "a", Some(n)) => (format!("{base}a{n}"), format!("{base}-alpha.{n}")),
            ("beta" | "b", Some(n)) => (format!("{base}b{n}"), format!("{base}-beta.{n}")),
            ("rc" | "pre", Some(n)) => (format!("{base}rc{n}"), format!("{base}-rc.{n}")),
            // Maven sorts the word `dev` after the release, so it goes below the first alpha, as in Python.
            ("dev" | "nightly", Some(n)) => (format!("{base}.dev{n}"), format!("{base}-alpha-alpha.dev.{n}")),
            ("snapshot", _) if digits.is_empty() => (format!("{base}.dev0"), format!("{base}-SNAPSHOT")),
            _ => {
                return Err(refuse(
                    &format!("Python and Maven would not sort `-{pre}` before {base}"),
                    "end it in -alpha.N, -beta.N, -rc.N, -dev.N or -SNAPSHOT",
                ));
            }
        };
        Ok(Self { semver, python, maven })
    }

    pub fn is_snapshot(&self) -> bool {
        self.maven.ends_with("-SNAPSHOT")
    }

    /// The part of the version within which the ABI holds: the major, or `0.MINOR` before 1.0.
    pub fn abi(&self) -> String {
        abi_series(&self.semver)
    }
}

pub fn abi_series(version: &semver::Version) -> String {
    if version.major == 0 { format!("0.{}", version.minor) } else { version.major.to_string() }
}
