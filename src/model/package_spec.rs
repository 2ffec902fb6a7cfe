//! Requests for conda packages.

use std::sync::Arc;

use rattler_conda_types::{MatchSpec, ParseStrictness};
use serde::Deserialize;

use crate::sys::text;

/// A conda match spec that names one package, such as `libzlib 1.3.2`, with an optional `channel::` before it.
///
/// Clones are cheap, because thousands of variants may share a spec.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PackageSpec {
    text: Arc<str>,
    name: Arc<str>,
}

impl PackageSpec {
    /// The spec as it was written, which is also its key in the lock.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The package's name, in lower case.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The channel that the spec names, if it names one.
    pub fn channel(&self) -> Option<&str> {
        self.text.split_once("::").map(|(channel, _)| channel)
    }

    /// Parses the whole spec. This is slow, and needed only for a spec that the lock does not have yet.
    pub fn matcher(&self) -> Result<MatchSpec, String> {
        let without_channel = self.text.split_once("::").map_or(self.text(), |(_, spec)| spec);
        MatchSpec::from_str(without_channel, ParseStrictness::Lenient)
            .map_err(|error| format!("`{}` is not a valid conda package spec: {error}", self.text))
    }
}

impl TryFrom<String> for PackageSpec {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (channel, spec) = text.split_once("::").unwrap_or(("", &text));
        if !channel.chars().all(|c| text::is_name_char(c) || c == '/') {
            return Err(format!("`{channel}` is not a valid channel name; a host belongs in `[sdk] mirror`"));
        }
        let name: String = spec.trim().chars().take_while(|&c| text::is_name_char(c)).collect();
        if name.is_empty() {
            return Err(format!("`{text}` does not name a package: write it as \"name version build\""));
        }
        Ok(Self { name: name.to_lowercase().into(), text: text.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_spec_gives_its_channel_and_name() {
        let spec = PackageSpec::try_from("vendor/label/dev::LibFoo>=1.2".to_owned()).unwrap();
        assert_eq!(spec.channel(), Some("vendor/label/dev"));
        assert_eq!(spec.name(), "libfoo");
    }

    #[test]
    fn a_url_as_the_channel_and_a_missing_name_are_refused() {
        for text in ["https://example.org/main::zlib", ">=1.2", ""] {
            assert!(PackageSpec::try_from(text.to_owned()).is_err(), "{text}");
        }
    }
}
