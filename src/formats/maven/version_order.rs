//! The order of Maven versions, as far as it decides which one is the newest.

use std::cmp::Ordering;

/// One number or word of a version. Each kind sorts before the next.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum VersionPart {
    Qualifier(Qualifier),
    /// A word that has no meaning to Maven. These sort alphabetically.
    OtherWord(String),
    Number(u64),
}

/// The words that Maven knows, from the oldest to the newest.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Qualifier {
    Alpha,
    Beta,
    Milestone,
    ReleaseCandidate,
    Snapshot,
    /// The end of a version also counts as this when it is compared with a word.
    Release,
    ServicePack,
}

const ZERO: VersionPart = VersionPart::Number(0);
const RELEASE: VersionPart = VersionPart::Qualifier(Qualifier::Release);

impl VersionPart {
    fn from_word(word: &str) -> Self {
        Self::Qualifier(match word {
            "alpha" | "a" => Qualifier::Alpha,
            "beta" | "b" => Qualifier::Beta,
            "milestone" | "m" => Qualifier::Milestone,
            "rc" | "cr" => Qualifier::ReleaseCandidate,
            "snapshot" => Qualifier::Snapshot,
            "ga" | "final" | "release" => Qualifier::Release,
            "sp" => Qualifier::ServicePack,
            _ => return Self::OtherWord(word.to_owned()),
        })
    }

    /// Compares this part with the missing part of a shorter version, which counts as 0 or as `Release`.
    fn compare_with_end(&self) -> Ordering {
        match self {
            Self::Number(_) => self.cmp(&ZERO),
            Self::Qualifier(_) | Self::OtherWord(_) => self.cmp(&RELEASE),
        }
    }
}

/// Compares two versions. The older one is less.
pub fn compare(left: &str, right: &str) -> Ordering {
    let left = parse(left);
    let right = parse(right);
    for index in 0..left.len().max(right.len()) {
        let order = match (left.get(index), right.get(index)) {
            (Some(left), Some(right)) => left.cmp(right),
            (Some(left), None) => left.compare_with_end(),
            (None, Some(right)) => right.compare_with_end().reverse(),
            (None, None) => Ordering::Equal,
        };
        if order.is_ne() {
            return order;
        }
    }
    Ordering::Equal
}

/// Returns whether a version is an alpha, a beta, a milestone, a release candidate or a SNAPSHOT.
pub fn is_prerelease(version: &str) -> bool {
    parse(version).iter().any(|part| *part < RELEASE)
}

/// Splits a version into numbers and words, and drops its separators.
fn parse(version: &str) -> Vec<VersionPart> {
    let lowercase = version.to_lowercase();
    let mut parts = Vec::new();
    for run in lowercase.as_bytes().chunk_by(is_same_class) {
        let run = String::from_utf8_lossy(run);
        if let Ok(number) = run.parse() {
            parts.push(VersionPart::Number(number));
        } else if run.starts_with(char::is_alphabetic) {
            // Zeros before a word do not count: 1.0-rc is the same as 1-rc.
            drop_trailing_zeros(&mut parts);
            parts.push(VersionPart::from_word(&run));
        }
    }
    drop_trailing_zeros(&mut parts);
    parts
}

/// Returns whether two bytes are both digits, both letters, or both neither.
fn is_same_class(a: &u8, b: &u8) -> bool {
    a.is_ascii_digit() == b.is_ascii_digit() && a.is_ascii_alphabetic() == b.is_ascii_alphabetic()
}

fn drop_trailing_zeros(parts: &mut Vec<VersionPart>) {
    while parts.last() == Some(&ZERO) {
        parts.pop();
    }
}

#[cfg(test)]
mod tests {
    use super::compare;

    #[test]
    fn versions_sort_as_maven_sorts_them() {
        let sorted = [
            "0.9",
            "1.0.0-alpha-alpha.dev.3",
            "1.0.0-alpha.1",
            "1.0-beta2",
            "1.0.0-rc.2",
            "1.0.0-rc.10",
            "1.0.0-SNAPSHOT",
            "1.0.0",
            "1.0-sp1",
            "1.0-cuda12",
            "1.0.1",
            "1.9.0",
            "1.10.0",
        ];
        for (index, older) in sorted.iter().enumerate() {
            for newer in &sorted[index + 1..] {
                assert!(compare(older, newer).is_lt() && compare(newer, older).is_gt(), "{older} < {newer}");
            }
        }
        assert!(compare("1", "1.0.0-final").is_eq());
    }
}
