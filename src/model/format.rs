//! The kinds of package that a release can have. `formats` implements them.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

/// A package format. Packages are made, listed and published in this order.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize, strum::Display, VariantArray,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Format {
    Archive,
    #[serde(alias = "maven")]
    Jar,
    Wheel,
    Image,
}

impl Format {
    /// Returns every format, in order.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::VARIANTS.iter().copied()
    }
}

/// Where the users of a package get the SDK's run-time libraries: they install them (`external`), or the package
/// contains them (`bundled`).
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(inline)]
pub enum RuntimeMode {
    External,
    Bundled,
}
