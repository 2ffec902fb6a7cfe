//! `[publish.NAME]`: where a release goes.

use std::fmt;

use serde::Deserialize;

use super::matrix::{Format, Text};
use crate::net::http::{self, Url};
use crate::sys::error::{ConfigError, Location};

/// The built-in destination, a preview in the output folder.
pub const LOCAL: &str = "local";

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Dir,
    Maven,
    Central,
    Pypi,
    Oci,
    S3,
}

impl Kind {
    pub fn formats(self) -> &'static [Format] {
        match self {
            Self::Dir | Self::S3 => &Format::ALL,
            Self::Maven | Self::Central => &[Format::Jar],
            Self::Pypi => &[Format::Wheel],
            Self::Oci => &[Format::Image],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["dir", "maven", "central", "pypi", "oci", "s3"][*self as usize])
    }
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct DestinationTable {
    pub kind: Kind,
    pub path: Option<String>,
    pub url: Option<String>,
    pub variants: Option<Vec<Text>>,
    pub formats: Option<Vec<Format>>,
    pub public_url: Option<String>,
    pub floating_tag: Option<String>,
    pub max_size: Option<Size>,
    #[serde(default)]
    pub allow_untested: bool,
    #[serde(default)]
    pub allow_http: bool,
    pub server_id: Option<String>,
    pub auto_publish: Option<bool>,
    pub index_url: Option<String>,
    pub mount_from: Option<Vec<String>>,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub instance_metadata: Option<bool>,
}

/// A number of bytes, written as `104857600`, `100 MiB` or `1.5GB`.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let units = [
            ("", 1.0),
            ("b", 1.0),
            ("kb", 1e3),
            ("mb", 1e6),
            ("gb", 1e9),
            ("kib", 1024.0),
            ("mib", 1_048_576.0),
            ("gib", 1_073_741_824.0),
        ];
        let unit = units.iter().find(|(name, _)| unit.trim().eq_ignore_ascii_case(name));
        let number = number.trim().replace('_', "").parse::<f64>().ok().filter(|number| *number > 0.0);
        let size = number.zip(unit).map(|(number, (_, unit))| Self((number * unit) as u64));
        size.ok_or_else(|| format!("`{text}` is no size: write it as \"100 MiB\" or \"1 GB\""))
    }
}

impl DestinationTable {
    pub(super) fn check(&self, name: &str, at: &Location) -> Result<(), ConfigError> {
        let (kind, error) = (self.kind, |message: String| ConfigError::new(message).at(at));
        // Before any error that quotes the file.
        let urls = [&self.url, &self.public_url, &self.index_url, &self.endpoint];
        if urls.iter().copied().flatten().any(|url| {
            url.split("://").last().is_some_and(|rest| rest.split('/').next().is_some_and(|host| host.contains('@')))
        }) {
            return Err(ConfigError::new(format!("a URL of the destination `{name}` holds credentials")).help(
                format!("remove them from matrix.toml, and set {0}_USERNAME and {0}_PASSWORD", variable_prefix(name)),
            ));
        }
        if name == LOCAL {
            return Err(error("`local` is the built-in destination".to_owned()).help("give this one another name"));
        }
        let own: [(&str, bool, &[Kind]); 9] = [
            ("path", self.path.is_some(), &[Kind::Dir]),
            ("url", self.url.is_some(), &[Kind::Maven, Kind::Central, Kind::Pypi, Kind::Oci, Kind::S3]),
            ("server-id", self.server_id.is_some(), &[Kind::Maven, Kind::Central]),
            ("auto-publish", self.auto_publish.is_some(), &[Kind::Central]),
            ("index-url", self.index_url.is_some(), &[Kind::Pypi]),
            ("mount-from", self.mount_from.is_some(), &[Kind::Oci]),
            ("endpoint", self.endpoint.is_some(), &[Kind::S3]),
            ("region", self.region.is_some(), &[Kind::S3]),
            ("instance-metadata", self.instance_metadata.is_some(), &[Kind::S3]),
        ];
        let place = if kind == Kind::Dir { "path" } else { "url" };
        if let Some((key, ..)) = own.iter().find(|(_, given, kinds)| *given && !kinds.contains(&kind)) {
            let help = if ["path", "url"].contains(key) { format!("write `{place}`") } else { "remove it".to_owned() };
            return Err(error(format!("a destination of the kind `{kind}` has no key `{key}`")).help(help));
        }
        if self.path.is_none() && self.url.is_none() {
            return Err(error(format!("the destination `{name}` has no `{place}`")).help("say where it is"));
        }
        if let Some(format) = self.formats.iter().flatten().find(|format| !kind.formats().contains(format)) {
            return Err(error(format!("a destination of the kind `{kind}` cannot hold a {format}"))
                .help("remove it from `formats`"));
        }
        if let Some(tag) = self.floating_tag.as_ref().filter(|tag| {
            tag.starts_with(['.', '-']) || !tag.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
        }) {
            return Err(
                error(format!("`{tag}` cannot start an image's tag")).help("use letters, digits, `.`, `_` and `-`")
            );
        }
        let is_bucket = |url: &&String| kind == Kind::S3 && url.starts_with("s3://");
        urls.into_iter()
            .flatten()
            .filter(|url| !is_bucket(url))
            .try_for_each(|url| self.parse_url(url).map(drop).map_err(|it| it.at(at)))
    }

    /// A registry may be written with no scheme, as Docker has it.
    pub fn parse_url(&self, text: &str) -> Result<Url, ConfigError> {
        let bare = || {
            let secure: Url = format!("https://{text}").parse().ok()?;
            if http::is_loopback(&secure) { format!("http://{text}").parse().ok() } else { Some(secure) }
        };
        let url = if self.kind == Kind::Oci && !text.contains("://") { bare() } else { text.trim().parse().ok() };
        let is_public = Some(text) == self.public_url.as_deref();
        let known =
            url.filter(|url: &Url| matches!(url.scheme(), "https" | "http") || (is_public && url.scheme() == "file"));
        known.ok_or_else(|| {
            ConfigError::new(format!("`{text}` is no URL of a destination"))
                .help("write it as https://repo.example.org/releases")
        })
    }

    pub fn takes(&self, format: Format) -> bool {
        self.formats.as_deref().unwrap_or(self.kind.formats()).contains(&format)
    }
}

/// Starts the variables that hold a destination's credentials.
pub fn variable_prefix(name: &str) -> String {
    format!("XTASK_DIST_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}
