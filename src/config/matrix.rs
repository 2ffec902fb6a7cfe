//! The tables of `matrix.toml`.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use toml::Spanned;

use super::definition::{Conditions, Count, Definition, LibraryName};
use crate::sys::error::{ConfigError, Source};

pub type Text = Spanned<String>;
pub type Overlays = BTreeMap<Text, BTreeMap<Text, Definition>>;

/// The version of this format. A file without `format` has version 1.
const FORMAT: u32 = 1;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct MatrixFile {
    format: Option<Spanned<Count>>,
    pub core: Spanned<CoreTable>,
    #[serde(default)]
    pub matrix: MatrixTable,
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
    #[serde(default)]
    pub frontend: BTreeMap<Text, FrontendTable>,
    #[serde(default)]
    pub support: super::support::SupportTable,
    #[serde(default)]
    pub ci: CiTable,
    pub sign: Option<SignTable>,
    #[serde(default)]
    pub publish: BTreeMap<Text, super::destination::DestinationTable>,
}

impl MatrixFile {
    pub(super) fn check(&self, source: &Arc<Source>) -> Result<(), ConfigError> {
        if let Some(format) = self.format.as_ref().filter(|format| format.get_ref().0 != FORMAT) {
            let error = ConfigError::new(format!("this xtask-dist reads format {FORMAT} of matrix.toml"));
            return Err(error.at(&source.at(format.span())).help("upgrade xtask-dist"));
        }
        self.publish.iter().try_for_each(|(name, table)| table.check(name.get_ref(), &source.at(name.span())))
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CoreTable {
    #[serde(rename = "crate")]
    pub krate: Option<Text>,
    pub command: Option<Vec<String>>,
    pub inputs: Vec<Text>,
    pub name: Option<Text>,
    pub lib_name: Option<Text>,
    pub version: Option<Text>,
    pub license: Option<String>,
    pub license_files: Vec<Text>,
    pub description: Option<String>,
    pub authors: Option<Vec<String>>,
    pub repository: Option<String>,
    pub headers: Vec<Text>,
    pub exports: Option<Vec<Text>>,
    pub features: Vec<String>,
    pub host_libs: Vec<LibraryName>,
    pub smoke: Option<Text>,
    pub device_tests: Option<String>,
    pub test_command: Option<Vec<String>>,
    pub device_test_command: Option<Vec<String>>,
    pub test_files: Vec<Text>,
    pub abi: Option<String>,
    pub gdb_script: Option<Text>,
}

/// `exclude`, and a list of values for each other key.
#[derive(Default)]
pub struct MatrixTable {
    pub axes: Vec<(Text, Vec<Text>)>,
    pub exclude: Vec<Spanned<Conditions>>,
}

// By hand, because `#[serde(flatten)]` loses spans.
impl<'de> Deserialize<'de> for MatrixTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for MatrixTable {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table of axes")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(key) = map.next_key::<Text>()? {
            if key.get_ref() == "exclude" {
                self.exclude = map.next_value()?;
            } else if strsim::damerau_levenshtein(key.get_ref(), "exclude") <= 2 && key.get_ref() != "include" {
                return Err(serde::de::Error::unknown_field(key.get_ref(), &["exclude"]));
            } else {
                self.axes.push((key, map.next_value()?));
            }
        }
        Ok(self)
    }
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SdkTable {
    pub mirror: Option<String>,
    pub channel: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Archive,
    #[serde(alias = "maven")]
    Jar,
    Wheel,
    Image,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Archive, Self::Jar, Self::Wheel, Self::Image];
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["archive", "jar", "wheel", "image"][*self as usize])
    }
}

/// Where a package's users get the SDK's run-time libraries.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Runtime {
    External,
    Bundled,
}

/// The keys that all formats share.
pub struct FormatKeys<'a> {
    pub enabled: Option<bool>,
    pub variants: Option<&'a [Text]>,
    pub name: Option<&'a Text>,
    pub variant_name: Option<&'a Text>,
    pub runtime: Option<Runtime>,
}

// A macro, because `#[serde(flatten)]` loses spans and accepts unknown keys.
macro_rules! format_table {
    ($table:ident { $($key:ident: $type:ty),* }) => {
        #[derive(Default, Deserialize)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        pub struct $table {
            enabled: Option<bool>,
            variants: Option<Vec<Text>>,
            name: Option<Text>,
            variant_name: Option<Text>,
            runtime: Option<Runtime>,
            $(pub $key: $type,)*
        }

        impl $table {
            pub fn keys(&self) -> FormatKeys<'_> {
                FormatKeys {
                    enabled: self.enabled,
                    variants: self.variants.as_deref(),
                    name: self.name.as_ref(),
                    variant_name: self.variant_name.as_ref(),
                    runtime: self.runtime,
                }
            }
        }
    };
}

format_table!(ArchiveTable {});
format_table!(MavenTable { group: Option<Text>, package: Option<Text> });
format_table!(WheelTable { require_sdk: bool });
format_table!(ImageTable { base: Option<Base> });

#[derive(Deserialize)]
#[serde(untagged, expecting = "an image, or a table of images by variant")]
pub enum Base {
    All(String),
    ByVariant(BTreeMap<String, String>),
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct CiTable {
    pub install: Vec<String>,
    pub setup: Vec<String>,
    pub image: Option<String>,
    pub runner: Option<Vec<String>>,
    pub gpu_runner: Option<Labels>,
    pub to: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "a list of labels, or a table of such lists by variant")]
pub enum Labels {
    One(String),
    All(Vec<String>),
    ByVariant(BTreeMap<String, Vec<String>>),
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SignTable {
    /// Names a key of gpg's. Without it, gpg's default key signs.
    pub key: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FrontendTable {
    pub command: Vec<String>,
    pub artifacts: Vec<String>,
}
