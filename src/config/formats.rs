//! The tables of the package formats. The doc comments of their fields are their descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::spanned::OneOrMany;
use super::spanned::Spanned;
use crate::model::format::RuntimeMode;

/// The keys that the tables of all formats have.
#[derive(Debug)]
pub struct SharedKeys<'a> {
    pub enabled: Option<bool>,
    pub variants: Option<&'a [Spanned<String>]>,
    pub name: Option<&'a Spanned<String>>,
    pub variant_name: Option<&'a Spanned<String>>,
    pub runtime: Option<RuntimeMode>,
}

/// Declares a format's table: the shared keys, then its own.
///
/// This is a macro because `#[serde(flatten)]` loses spans and accepts unknown keys.
macro_rules! format_table {
    ($(#[$doc:meta])* $table:ident { $($(#[$key_doc:meta])* $key:ident: $type:ty,)* }) => {
        $(#[$doc])*
        #[derive(Debug, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
        #[schemars(inline)]
        pub struct $table {
            /// Whether packages of this format are made. Default: true.
            enabled: Option<bool>,
            /// Globs of the variants that get a package of this format. Default: all.
            variants: Option<Vec<Spanned<String>>>,
            /// A pattern for the name that the packages share.
            name: Option<Spanned<String>>,
            /// A pattern for the name of each variant's package.
            variant_name: Option<Spanned<String>>,
            /// Whether the packages contain the SDK's run-time libraries.
            runtime: Option<RuntimeMode>,
            $($(#[$key_doc])* pub $key: $type,)*
        }

        impl $table {
            pub fn shared_keys(&self) -> SharedKeys<'_> {
                SharedKeys {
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

format_table! {
    /// C archives.
    ArchiveTable {}
}

format_table! {
    /// Maven jars.
    MavenTable {
        /// The Maven group.
        group: Option<Spanned<String>>,
        /// The Java package of the loader. Default: the group, then the core's name.
        package: Option<Spanned<String>>,
    }
}

format_table! {
    /// Python wheels.
    WheelTable {
        /// The variant, or variants, that a plain `pip install` brings.
        default: Option<OneOrMany<Spanned<String>>>,
        /// The directory with the project's own Python packages, which are shipped in the loader's wheel.
        source: Option<Spanned<String>>,
        /// The name of the extension module that the core is, such as `demo._core`.
        module: Option<Spanned<String>>,
        /// The files and directories that pytest runs. Default: its `testpaths`, or else those that have tests.
        tests: Option<Vec<Spanned<String>>>,
        /// What the Python tests need besides the wheels and pytest. Default: the project's group or extra `test`.
        test_requires: Option<Vec<String>>,
        /// Makes the vendor's wheels a requirement, rather than the extra `sdk`.
        require_sdk: bool,
        /// PyPI's classifiers, such as `Topic :: Database`. Default: those that match the crate's categories.
        classifiers: Option<Vec<Spanned<String>>>,
    }
}

format_table! {
    /// Runtime images.
    ImageTable {
        /// The base image, or a table of base images by variant glob.
        base: Option<BaseImages>,
        /// The program of the core that a container starts. Default: the only one, if the core has no library.
        entrypoint: Option<Spanned<String>>,
    }
}

/// The value of `[image] base`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected an image, or a table of images by variant")]
#[schemars(inline)]
pub enum BaseImages {
    All(String),
    ByVariant(BTreeMap<String, String>),
}
