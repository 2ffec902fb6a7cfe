//! A glob of the names of symbols or libraries, as `exports`, `extra-exports` and `opens` list them.

use std::collections::{BTreeMap, BTreeSet};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};

/// A valid glob, such as `demo_cuda_*`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline, with = "String")]
pub struct SymbolGlob(pub glob::Pattern);

impl TryFrom<String> for SymbolGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        glob::Pattern::new(&text).map(Self).map_err(|error| format!("`{text}` is not a valid glob: {}", error.msg))
    }
}

impl Serialize for SymbolGlob {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// Globs, of which there may be one for each of thousands of symbols. A name is only compared with those that start as
/// it does.
#[derive(Debug, Default)]
pub struct GlobSet<'a> {
    by_start: BTreeMap<&'a str, Vec<&'a glob::Pattern>>,
    start_lengths: BTreeSet<usize>,
}

impl<'a> GlobSet<'a> {
    pub fn new(patterns: impl IntoIterator<Item = &'a glob::Pattern>) -> Self {
        let mut set = Self::default();
        for pattern in patterns {
            let start = fixed_start(pattern);
            set.by_start.entry(start).or_default().push(pattern);
            set.start_lengths.insert(start.len());
        }
        set
    }

    /// Returns the globs that match `name`.
    pub fn matching(&self, name: &str) -> impl Iterator<Item = &'a glob::Pattern> {
        let starts = self.start_lengths.range(..=name.len()).filter_map(|length| name.get(..*length));
        starts.filter_map(|start| self.by_start.get(start)).flatten().copied().filter(|pattern| pattern.matches(name))
    }

    pub fn matches(&self, name: &str) -> bool {
        self.matching(name).next().is_some()
    }
}

/// Returns the part of a glob before its first wildcard.
fn fixed_start(pattern: &glob::Pattern) -> &str {
    pattern.as_str().split(['*', '?', '[']).next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_set_matches_what_any_of_its_globs_does() {
        let patterns =
            ["demo_add", "demo_s?b", "*_free", "é[ab]*", "demo"].map(|text| glob::Pattern::new(text).unwrap());
        let set = GlobSet::new(&patterns);
        for name in ["demo_add", "demo_adder", "demo_sub", "x_free", "éa", "éc", "aé", "dem", "demo", ""] {
            assert_eq!(set.matches(name), patterns.iter().any(|pattern| pattern.matches(name)), "{name}");
        }
    }
}
