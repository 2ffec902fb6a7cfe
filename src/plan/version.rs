//! One semantic version as each ecosystem spells it, such that releases sort in the same order everywhere.

use serde::{Deserialize, Serialize};

use crate::sys::error::ConfigError;

/// The version of a release, in each spelling.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Versions {
    /// This is also the version in the names of archives and in image tags.
    pub semver: semver::Version,
    /// The PEP 440 form.
    pub python: String,
    pub maven: String,
}

impl Versions {
    /// Derives the other spellings, and rejects a version that one of the ecosystems would sort wrongly.
    pub fn new(semver: semver::Version) -> Result<Self, ConfigError> {
        let base = format!("{}.{}.{}", semver.major, semver.minor, semver.patch);
        let refused = |reason: &str| ConfigError::new(format!("the version {semver} cannot be published: {reason}"));
        if !semver.build.is_empty() {
            let error = refused("an image tag cannot hold `+`, and Maven would sort it after the release");
            return Err(error.help(format!("set `version = \"{base}\"` in [core], or pass --set-version")));
        }
        let Some(suffixes) = Suffixes::of(&semver.pre) else {
            let error = refused(&format!("Python and Maven would not sort `-{}` before {base}", semver.pre));
            return Err(error.help("end it in -alpha.N, -beta.N, -rc.N, -dev.N or -SNAPSHOT"));
        };
        Ok(Self { python: format!("{base}{}", suffixes.python), maven: format!("{base}{}", suffixes.maven), semver })
    }

    /// Finds the version that Maven spells as `text`, if this tool could have published it.
    pub fn from_maven(text: &str) -> Option<Self> {
        let versions = Self::new(text.replace("-alpha-alpha.dev.", "-dev.").parse().ok()?).ok()?;
        (versions.maven == text).then_some(versions)
    }

    /// Finds the version that Python spells as `text`. A SNAPSHOT is spelt like `-dev.0`, and is taken for that.
    pub fn from_python(text: &str) -> Option<Self> {
        let words = [(".dev", "-dev."), ("rc", "-rc."), ("a", "-alpha."), ("b", "-beta.")];
        let semver = match words.into_iter().find(|(python, _)| text.contains(python)) {
            Some((python, semver)) => text.replace(python, semver),
            None => text.to_owned(),
        };
        let versions = Self::new(semver.parse().ok()?).ok()?;
        (versions.python == text).then_some(versions)
    }

    /// Whether it is a Maven SNAPSHOT, which unlike a release may be published again with different contents.
    pub fn is_snapshot(&self) -> bool {
        self.maven.ends_with("-SNAPSHOT")
    }
}

/// What follows `MAJOR.MINOR.PATCH` in each ecosystem.
#[derive(Debug, Default)]
struct Suffixes {
    python: String,
    maven: String,
}

impl Suffixes {
    /// Translates a prerelease such as `rc.1`, `rc1` or `rc`. Returns `None` if it has no equivalent.
    fn of(prerelease: &str) -> Option<Self> {
        if prerelease.is_empty() {
            return Some(Self::default());
        }
        let word_length = prerelease.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(prerelease.len());
        let (word, rest) = prerelease.split_at(word_length);
        let digits = rest.strip_prefix(['.', '-']).unwrap_or(rest);
        let number: u64 = if digits.is_empty() { 0 } else { digits.parse().ok()? };
        let numbered =
            |python: &str, maven: &str| Self { python: format!("{python}{number}"), maven: format!("{maven}{number}") };
        match word.to_lowercase().as_str() {
            "alpha" | "a" => Some(numbered("a", "-alpha.")),
            "beta" | "b" => Some(numbered("b", "-beta.")),
            "rc" | "pre" => Some(numbered("rc", "-rc.")),
            // Maven sorts the word `dev` after the release. This spelling sorts below the first alpha, as in Python.
            "dev" | "nightly" => Some(numbered(".dev", "-alpha-alpha.dev.")),
            "snapshot" if digits.is_empty() => Some(Self { python: ".dev0".to_owned(), maven: "-SNAPSHOT".to_owned() }),
            _ => None,
        }
    }
}

/// Returns a key that sorts versions as pip does, however their prereleases are spelt: dev, alpha, beta, rc, release.
pub fn precedence(version: &semver::Version) -> impl Ord + use<> {
    let python = Suffixes::of(&version.pre).unwrap_or_default().python;
    let word = python.trim_end_matches(|c: char| c.is_ascii_digit());
    let rank = [".dev", "a", "b", "rc", ""].iter().position(|known| *known == word);
    let number = python[word.len()..].parse::<u64>().ok();
    (version.major, version.minor, version.patch, rank, number, version.pre.clone())
}

/// Parses a semantic version as a user types it, with or without a leading `v`.
pub fn parse(text: &str) -> Result<semver::Version, ConfigError> {
    text.trim().trim_start_matches('v').parse().map_err(|error| {
        ConfigError::new(format!("`{text}` is not a valid version: {error}")).help("write it as 1.5.0 or 1.5.0-rc.1")
    })
}

/// Returns whether what follows `VERSION-` in a Maven version or file name starts with the mark of a prerelease.
///
/// It could also be a classifier. So words that are common as one, such as `dev`, count only with a number.
pub fn is_maven_prerelease(suffix: &str) -> bool {
    let (word, rest) = suffix.split_at(suffix.find(|c: char| !c.is_ascii_alphabetic()).unwrap_or(suffix.len()));
    let is_numbered = rest.trim_start_matches(['.', '-']).starts_with(|c: char| c.is_ascii_digit());
    match word.to_lowercase().as_str() {
        "alpha" | "beta" | "milestone" | "rc" | "cr" | "pre" | "preview" | "nightly" | "snapshot" => true,
        "a" | "b" | "dev" => is_numbered,
        // `M1` is a milestone, and `m1` is Apple's processor.
        _ => word == "M" && is_numbered,
    }
}

/// Returns the part of a version within which the ABI is stable: the major, or `0.MINOR` before 1.0.
pub fn abi_series(version: &semver::Version) -> String {
    if version.major == 0 { format!("0.{}", version.minor) } else { version.major.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_prerelease_gets_the_spelling_that_sorts_it_before_its_release() {
        let cases = [
            ("v1.5.0", "1.5.0", "1.5.0"),
            ("1.5.0-alpha", "1.5.0a0", "1.5.0-alpha.0"),
            ("1.5.0-b2", "1.5.0b2", "1.5.0-beta.2"),
            ("1.5.0-RC.1", "1.5.0rc1", "1.5.0-rc.1"),
            ("1.5.0-nightly-20190619", "1.5.0.dev20190619", "1.5.0-alpha-alpha.dev.20190619"),
            ("1.5.0-SNAPSHOT", "1.5.0.dev0", "1.5.0-SNAPSHOT"),
        ];
        for (typed, python, maven) in cases {
            let versions = Versions::new(parse(typed).unwrap()).unwrap();
            assert_eq!([versions.python, versions.maven], [python, maven]);
        }
    }

    #[test]
    fn a_version_with_no_such_spelling_is_refused() {
        for typed in ["1.0.0-1", "1.0.0+abc", "1.0.0-post.1", "1.0.0-rc.1.2", "1.0.0-snapshot.1"] {
            assert!(Versions::new(parse(typed).unwrap()).is_err(), "{typed}");
        }
    }

    #[test]
    fn a_version_is_found_again_from_its_other_spellings() {
        for typed in ["1.5.0", "1.5.0-alpha.1", "1.5.0-beta.2", "1.5.0-rc.10", "1.5.0-dev.20190619"] {
            let versions = Versions::new(parse(typed).unwrap()).unwrap();
            assert_eq!(Versions::from_python(&versions.python).unwrap().semver, versions.semver);
            assert_eq!(Versions::from_maven(&versions.maven).unwrap().semver, versions.semver);
        }
        assert!(Versions::from_python("1.5.0.post1").is_none() && Versions::from_maven("1.5.0-rc1").is_none());
    }

    #[test]
    fn prereleases_sort_by_their_meaning() {
        let sorted =
            ["1.0.0-SNAPSHOT", "1.0.0-nightly.9", "1.0.0-dev.10", "1.0.0-a1", "1.0.0-rc9", "1.0.0-rc10", "1.0.0"];
        assert!(sorted.is_sorted_by_key(|typed| precedence(&parse(typed).unwrap())));
    }

    #[test]
    fn before_1_0_each_minor_is_its_own_abi_series() {
        assert_eq!(abi_series(&semver::Version::new(0, 3, 7)), "0.3");
        assert_eq!(abi_series(&semver::Version::new(2, 3, 7)), "2");
    }
}
