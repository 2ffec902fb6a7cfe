//! The top level of `matrix.toml`, and its smaller tables. The doc comments of fields are their descriptions in the
//! JSON Schema.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};

use super::ci::CiTable;
use super::core::CoreTable;
use super::definition::{Conditions, Definition};
use super::destination::DestinationTable;
use super::formats::{ArchiveTable, ImageTable, MavenTable, SharedKeys, WheelTable};
use super::spanned::{OneOrMany, Spanned};
use super::support::SupportTable;
use crate::model::format::Format;
use crate::sys::error::{ConfigError, Source};

/// The version of this file format. A file without `format` has version 1.
const FORMAT: u32 = 1;

/// The `[variants]` table: definitions by axis, then by value.
pub type Overlays = BTreeMap<Spanned<String>, BTreeMap<Spanned<String>, Definition>>;

/// The configuration of xtask-dist.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(title = "matrix.toml")]
pub struct MatrixFile {
    /// The version of this file format, which is 1.
    format: Option<Spanned<u32>>,
    pub core: Spanned<CoreTable>,
    #[serde(default)]
    pub matrix: MatrixTable,
    /// Changes to built-in axis values, and new values, by axis and value.
    #[serde(default)]
    pub variants: Overlays,
    #[serde(default)]
    pub sdk: SdkTable,
    #[serde(default)]
    pub archive: ArchiveTable,
    #[serde(default)]
    pub maven: MavenTable,
    #[serde(default)]
    pub wheel: WheelTable,
    #[serde(default)]
    pub image: ImageTable,
    /// The project's own packages that are built on top of the loaders, by name.
    #[serde(default)]
    pub frontend: BTreeMap<String, FrontendTable>,
    #[serde(default)]
    pub support: SupportTable,
    pub ci: Option<CiTable>,
    pub sign: Option<SignTable>,
    /// The destinations, by name.
    #[serde(default)]
    pub publish: BTreeMap<Spanned<String>, DestinationTable>,
}

impl MatrixFile {
    /// Fails if the file declares a `format` other than the one that this release reads.
    pub(super) fn check_format(&self, source: &Arc<Source>) -> Result<(), ConfigError> {
        match &self.format {
            Some(format) if format.value != FORMAT => {
                let error = ConfigError::new(format!("this xtask-dist reads format {FORMAT} of matrix.toml"));
                let help = if format.value > FORMAT {
                    "upgrade xtask-dist".to_owned()
                } else {
                    format!("write `format = {FORMAT}`, or remove the line")
                };
                Err(error.at(&source.at(format.span.clone())).help(help))
            }
            _ => Ok(()),
        }
    }

    /// Returns the keys that all package formats have in common, from the table of `format`.
    pub fn shared_keys(&self, format: Format) -> SharedKeys<'_> {
        match format {
            Format::Archive => self.archive.shared_keys(),
            Format::Jar => self.maven.shared_keys(),
            Format::Wheel => self.wheel.shared_keys(),
            Format::Image => self.image.shared_keys(),
        }
    }
}

/// The `[matrix]` table: `exclude`, and a list of values for each other key.
#[derive(Debug, Default)]
pub struct MatrixTable {
    pub axes: Vec<AxisList>,
    pub exclude: OneOrMany<Spanned<Conditions>>,
}

/// One line of `[matrix]`, such as `cuda = ["12.9", "13.0"]`.
#[derive(Debug)]
pub struct AxisList {
    pub axis: Spanned<String>,
    pub values: Vec<Spanned<String>>,
}

// Written by hand, because `#[serde(flatten)]` loses spans.
impl<'de> Deserialize<'de> for MatrixTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(MatrixVisitor)
    }
}

#[derive(Debug)]
struct MatrixVisitor;

impl<'de> Visitor<'de> for MatrixVisitor {
    type Value = MatrixTable;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of axes")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<MatrixTable, A::Error> {
        let mut table = MatrixTable::default();
        while let Some(key) = map.next_key::<Spanned<String>>()? {
            if key.value == "exclude" {
                table.exclude = map.next_value()?;
            } else if is_misspelt_exclude(&key.value) {
                return Err(A::Error::unknown_field(&key.value, &["exclude"]));
            } else {
                let OneOrMany(values) = map.next_value()?;
                table.axes.push(AxisList { axis: key, values });
            }
        }
        Ok(table)
    }
}

/// Returns whether a key is close to `exclude`. `include` is close too, but suggesting its opposite would mislead.
fn is_misspelt_exclude(key: &str) -> bool {
    key != "include" && strsim::damerau_levenshtein(key, "exclude") <= 2
}

/// Where conda packages come from.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct SdkTable {
    /// A URL or a directory that holds the channels.
    pub mirror: Option<String>,
    /// The channel of a package spec that names none. Default: `conda-forge`.
    pub channel: Option<String>,
}

/// OpenPGP signatures for the published files.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct SignTable {
    /// The gpg key that signs. Default: gpg's default key.
    pub key: Option<String>,
}

/// One of the project's own packages.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct FrontendTable {
    /// The command that builds it.
    pub command: Vec<String>,
    /// Globs of the wheels, jars and POMs that the command makes.
    pub artifacts: Vec<String>,
}
