//! `[support]`: how long versions are kept, and the records of those that are on their way out.

use std::collections::BTreeMap;
use std::fmt;

use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::definition::{Arch, Count, Day};
use super::matrix::Text;
use crate::sys::version::NumericVersion;

/// The axes to which the policy applies.
pub const AXES: [&str; 2] = ["cuda", "cudnn"];
const KEYS: &[&str] = &["majors", "latest-minor", "transition-months", "notice-months", AXES[0], AXES[1]];

#[derive(Clone, Copy, Default)]
pub struct Policy {
    pub majors: Option<Count>,
    pub latest_minor: Option<bool>,
    pub transition_months: Option<Count>,
    pub notice_months: Option<Count>,
}

/// `[support]`, whose other keys are axes, or `[support.AXIS]`, whose other keys are versions.
#[derive(Default)]
pub struct SupportTable {
    own: Policy,
    axes: BTreeMap<String, SupportTable>,
    records: Vec<(Text, Record)>,
    is_axis: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Record {
    pub deprecated: Option<Day>,
    pub removal: Option<Day>,
    pub dropped: Option<Day>,
    pub last_release: Option<semver::Version>,
    /// As they were in the last release, which later definitions do not change.
    pub variants: Vec<DroppedVariant>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DroppedVariant {
    pub name: String,
    pub platform: String,
    pub glibc: NumericVersion,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub cpu_features: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub native: Vec<Arch>,
    pub ptx: Option<Arch>,
    pub newest_gpu: Option<Arch>,
    pub driver: NumericVersion,
    pub native_driver: Option<NumericVersion>,
}

impl SupportTable {
    /// The axis's own keys, and for the rest those of `[support]`.
    pub fn policy(&self, axis: &str) -> Policy {
        let (own, shared) = (self.axes.get(axis).map(|table| table.own).unwrap_or_default(), self.own);
        Policy {
            majors: own.majors.or(shared.majors),
            latest_minor: own.latest_minor.or(shared.latest_minor),
            transition_months: own.transition_months.or(shared.transition_months),
            notice_months: own.notice_months.or(shared.notice_months),
        }
    }

    /// Each with its version as it was typed.
    pub fn records(&self, axis: &str) -> &[(Text, Record)] {
        self.axes.get(axis).map_or(&[], |table| &table.records)
    }
}

// By hand, because `#[serde(flatten)]` loses spans.
impl<'de> Deserialize<'de> for SupportTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> serde::de::DeserializeSeed<'de> for SupportTable {
    type Value = Self;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(self)
    }
}

/// Reads a key inside the parser's call, so that an error about it has its span.
struct Key {
    is_axis: bool,
}

impl<'de> serde::de::DeserializeSeed<'de> for Key {
    type Value = Text;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Text, D::Error> {
        let (key, known) = (Text::deserialize(deserializer)?, if self.is_axis { &KEYS[..4] } else { KEYS });
        let is_version = self.is_axis && key.get_ref().contains(|c: char| c.is_ascii_digit());
        if is_version || known.contains(&key.get_ref().as_str()) {
            Ok(key)
        } else {
            Err(D::Error::unknown_field(key.get_ref(), known))
        }
    }
}

impl<'de> Visitor<'de> for SupportTable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of rules")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key_seed(Key { is_axis: self.is_axis })? {
            match key.get_ref().as_str() {
                "majors" => self.own.majors = map.next_value()?,
                "latest-minor" => self.own.latest_minor = map.next_value()?,
                "transition-months" => self.own.transition_months = map.next_value()?,
                "notice-months" => self.own.notice_months = map.next_value()?,
                _ if self.is_axis => self.records.push((key, map.next_value()?)),
                axis => drop(
                    self.axes.insert(axis.to_owned(), map.next_value_seed(Self { is_axis: true, ..Self::default() })?),
                ),
            }
        }
        Ok(self)
    }
}
