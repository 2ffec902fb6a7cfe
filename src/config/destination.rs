//! A `[publish.NAME]` table. The doc comments of its fields are their descriptions in the JSON Schema.

use schemars::JsonSchema;
use serde::Deserialize;

use super::spanned::Spanned;
use crate::model::destination::{ByteSize, DestinationKind};
use crate::model::format::Format;

/// A place that releases are published to.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
pub struct DestinationTable {
    pub kind: DestinationKind,
    /// The directory of a `dir` destination.
    pub path: Option<String>,
    /// The address of any other destination.
    pub url: Option<String>,
    /// Globs of the variants that are published there. Default: all.
    pub variants: Option<Vec<Spanned<String>>>,
    /// The formats that are published there. Default: all that it can hold.
    pub formats: Option<Vec<Format>>,
    /// The address at which users read it.
    pub public_url: Option<String>,
    /// What stands in place of the version in the image tags that follow the newest release. Default: `latest`.
    pub floating_tag: Option<String>,
    /// The size of the largest file that it accepts.
    pub max_size: Option<ByteSize>,
    /// Whether it accepts variants whose device tests have not run.
    #[serde(default)]
    pub allow_untested: bool,
    /// Whether it refuses a release that was not built from a commit without changes. Otherwise changes give a warning.
    #[serde(default)]
    pub require_clean: bool,
    /// Whether credentials may be sent to it over plain HTTP.
    #[serde(default)]
    pub allow_http: bool,
    /// The id of its server in Maven's `settings.xml`. Default: the destination's name.
    pub server_id: Option<String>,
    /// Whether Maven Central publishes a release as soon as it has validated it. Default: true.
    pub auto_publish: Option<bool>,
    /// The address of a Python index's Simple API.
    pub index_url: Option<String>,
    /// Other repositories of the registry from which image layers may be mounted.
    pub mount_from: Option<Vec<String>>,
    /// The address of an S3 service other than Amazon's.
    pub endpoint: Option<String>,
    /// The region of the S3 bucket.
    pub region: Option<String>,
    /// Whether S3 keys may be taken from a cloud machine's instance metadata.
    pub instance_metadata: Option<bool>,
    /// The git tag of a GitHub release, with `{version}` and maybe `{name}`. Default: `v{version}`.
    pub tag: Option<String>,
}
