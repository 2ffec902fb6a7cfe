//! What `exclude`, `requires` and `when` match: a value, one of its aliases, or a range of versions.

use crate::config::catalog::{Axis, Catalog};
use crate::config::definition::Conditions;
use crate::sys::error::{ConfigError, Location};
use crate::sys::version::NumericVersion;

pub enum Pattern<'a> {
    Value(&'a str),
    /// A version with no operator, which means its more exact forms too.
    Prefix(NumericVersion),
    Range(semver::VersionReq),
}

impl<'a> Pattern<'a> {
    pub fn parse(text: &str, axis: Option<&'a Axis>) -> Option<Self> {
        let value = axis.and_then(|axis| axis.find(text)).map(Self::Value);
        value.or_else(|| text.parse().ok().map(Self::Prefix)).or_else(|| text.parse().ok().map(Self::Range))
    }

    pub fn matches(&self, value: &str) -> bool {
        match self {
            Self::Value(wanted) => *wanted == value,
            Self::Prefix(prefix) => value.parse::<NumericVersion>().is_ok_and(|version| version.refines(prefix)),
            Self::Range(range) if *range == semver::VersionReq::STAR => true,
            Self::Range(range) => {
                value.parse::<NumericVersion>().is_ok_and(|version| range.matches(&version.to_semver()))
            }
        }
    }
}

/// One axis of a condition, with its patterns worked out to the known values that they match.
pub struct Allowed<'a> {
    pub axis: &'a str,
    pub values: Vec<&'a str>,
}

/// `origin` is anywhere in the file that holds `conditions`.
pub fn allowed<'a>(
    conditions: &'a Conditions,
    catalog: &'a Catalog,
    origin: &Location,
) -> Result<Vec<Allowed<'a>>, ConfigError> {
    let mut all = Vec::new();
    for (name, patterns) in conditions {
        let axis = catalog.axis(name.get_ref(), &origin.source.at(name.span()))?;
        let mut values = Vec::new();
        for text in patterns {
            let pattern = Pattern::parse(text.get_ref(), Some(axis));
            let matched =
                axis.values().into_iter().filter(|value| pattern.as_ref().is_some_and(|it| it.matches(value)));
            let before = values.len();
            values.extend(matched);
            if values.len() == before && !matches!(pattern, Some(Pattern::Range(_))) {
                axis.value(name.get_ref(), text.get_ref(), &origin.source.at(text.span()))?;
            }
        }
        all.push(Allowed { axis: name.get_ref(), values });
    }
    Ok(all)
}
