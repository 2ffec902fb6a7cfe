//! The checked settings of a destination, a place that releases are published to, with defaults filled in.

use super::core::located;
use super::selection::Located;
use crate::config::Config;
use crate::config::destination::DestinationTable;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::net::http::{self, Url};
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

/// The name of the built-in destination, a preview in the output directory.
pub const LOCAL: &str = "local";

/// A place that releases are published to.
#[derive(Clone, Debug)]
pub struct DestinationSettings {
    pub name: String,
    pub kind: DestinationKind,
    /// Its `path` or `url` as it was written. A path may have `${VARIABLE}`s in it, and a bucket may be `s3://…`.
    pub address: String,
    /// The patterns of the variants that it takes. `None` means all.
    pub variants: Option<Vec<Located>>,
    /// The formats that it takes.
    pub formats: Vec<Format>,
    /// The address at which users read it, as it was written.
    pub public_url: Option<String>,
    /// What stands in place of the version in the image tags that follow the newest release.
    pub floating_tag: String,
    /// The size in bytes of the largest file that it accepts, if the matrix says.
    pub max_size: Option<u64>,
    /// Whether it accepts variants whose device tests have not run.
    pub allow_untested: bool,
    /// Whether it refuses a release that was not built from a commit without changes.
    pub require_clean: bool,
    /// Whether credentials may be sent to it over plain HTTP.
    pub allow_http: bool,
    /// The id of its server in Maven's `settings.xml`.
    pub server_id: String,
    /// Whether Maven Central publishes a release as soon as it has validated it.
    pub auto_publish: bool,
    /// The address of a Python index's Simple API, if it does not follow from the upload address.
    pub index_url: Option<Url>,
    /// Other repositories of an OCI registry from which layers may be mounted.
    pub mount_from: Vec<String>,
    /// The address of an S3 service, if the matrix says.
    pub endpoint: Option<Url>,
    /// The region of an S3 bucket, if the matrix says.
    pub region: Option<String>,
    /// Whether S3 keys may be taken from a cloud machine's instance metadata.
    pub instance_metadata: bool,
    /// The pattern of a GitHub release's tag, if the matrix says.
    pub tag: Option<String>,
}

impl DestinationSettings {
    /// Returns the built-in destination. It is a `dir` without an address, because that depends on `--out`.
    pub fn local() -> Self {
        Self { allow_untested: true, ..Self::with_defaults(LOCAL, DestinationKind::Dir, "") }
    }

    fn with_defaults(name: &str, kind: DestinationKind, address: &str) -> Self {
        Self {
            name: name.to_owned(),
            kind,
            address: address.to_owned(),
            variants: None,
            formats: kind.formats(),
            public_url: None,
            floating_tag: "latest".to_owned(),
            max_size: None,
            allow_untested: false,
            require_clean: false,
            allow_http: false,
            server_id: name.to_owned(),
            auto_publish: true,
            index_url: None,
            mount_from: Vec::new(),
            endpoint: None,
            region: None,
            instance_metadata: false,
            tag: None,
        }
    }

    /// Reads the table `[publish.<name>]`, whose header is at `at`.
    pub(super) fn new(
        config: &Config,
        name: &str,
        table: &DestinationTable,
        at: &Location,
    ) -> Result<Self, ConfigError> {
        // This check comes first, and its error has no location: a location would quote the line with the password.
        refuse_credentials(name, table)?;
        Self::read(config, name, table).map_err(|error| error.at(at))
    }

    /// Applies the table's keys over the defaults, and validates the result.
    fn read(config: &Config, name: &str, table: &DestinationTable) -> Result<Self, ConfigError> {
        if name == LOCAL {
            return Err(ConfigError::new("`local` is the built-in destination").help("give this one another name"));
        }
        check_keys(table)?;
        let Some(address) = table.path.as_ref().or(table.url.as_ref()) else {
            let error = ConfigError::new(format!("the destination `{name}` has no `{}`", address_key(table.kind)));
            return Err(error.help(format!("add `{} = \"...\"` to say where it is", address_key(table.kind))));
        };
        let defaults = Self::with_defaults(name, table.kind, address);
        let settings = Self {
            variants: table.variants.as_ref().map(|globs| globs.iter().map(|glob| located(config, glob)).collect()),
            formats: table.formats.clone().unwrap_or(defaults.formats),
            public_url: table.public_url.clone(),
            floating_tag: table.floating_tag.clone().unwrap_or(defaults.floating_tag),
            max_size: table.max_size.map(|size| size.0),
            allow_untested: table.allow_untested,
            require_clean: table.require_clean,
            allow_http: table.allow_http,
            server_id: table.server_id.clone().unwrap_or(defaults.server_id),
            auto_publish: table.auto_publish.unwrap_or(defaults.auto_publish),
            index_url: table.index_url.as_deref().map(parse_http_url).transpose()?,
            mount_from: table.mount_from.clone().unwrap_or_default(),
            endpoint: table.endpoint.as_deref().map(parse_http_url).transpose()?,
            region: table.region.clone(),
            instance_metadata: table.instance_metadata.unwrap_or(defaults.instance_metadata),
            tag: table.tag.clone(),
            ..defaults
        };
        settings.check()?;
        Ok(settings)
    }

    /// Rejects formats, tags and addresses that cannot work.
    fn check(&self) -> Result<(), ConfigError> {
        let kind = self.kind;
        if let Some(format) = self.formats.iter().find(|format| !kind.formats().contains(format)) {
            let error = ConfigError::new(format!("a destination of the kind `{kind}` cannot hold {format}s"));
            return Err(error.help("remove it from `formats`"));
        }
        if !self.floating_tag.is_empty() && !text::is_plain_name(&self.floating_tag) {
            let error = ConfigError::new(format!("`{}` is not a valid start of an image tag", self.floating_tag));
            return Err(error.help(text::PLAIN_NAME_HELP));
        }
        // Any address other than a directory or an `s3://` bucket must be an HTTP URL.
        if kind != DestinationKind::Dir && self.bucket_path().is_none() {
            self.url()?;
        }
        if kind == DestinationKind::Github {
            self.github_repository()?;
            self.tag.as_deref().map(check_tag_pattern).transpose()?;
        }
        // These are the destinations that link to it, or read from it.
        if kind == DestinationKind::Central || self.formats.contains(&Format::Archive) {
            self.parsed_public_url()?;
        }
        Ok(())
    }

    pub fn is_local(&self) -> bool {
        self.name == LOCAL
    }

    /// Whether it is PyPI or its test instance, which are told from other Python indexes by their upload API's path.
    pub fn is_warehouse(&self) -> bool {
        self.kind == DestinationKind::Pypi && self.address.trim_end_matches('/').ends_with("/legacy")
    }

    /// Returns the address of a Python index's Simple API: `index-url`, or what follows from the upload API's.
    ///
    /// PyPI takes uploads at `upload.HOST/legacy/`, and serves `HOST/simple/`. Others serve `simple/` below the same URL.
    pub fn simple_api(&self) -> Result<Url, ConfigError> {
        if let Some(url) = &self.index_url {
            return Ok(url.clone());
        }
        let upload_url = self.url()?;
        let mut base = upload_url.clone();
        if let Some(parent) = upload_url.path().trim_end_matches('/').strip_suffix("/legacy") {
            base.set_path(parent);
            if let Some(host) = upload_url.host_str().and_then(|host| host.strip_prefix("upload.")) {
                base.set_host(Some(host)).map_err(|_| invalid_url(&self.address))?;
            }
        }
        Ok(http::below(&base, "simple"))
    }

    /// Returns `OWNER/REPOSITORY` of a `github` destination.
    pub fn github_repository(&self) -> Result<String, ConfigError> {
        let url = self.url()?;
        let path = url.path().trim_matches('/');
        let path = path.strip_suffix(".git").unwrap_or(path);
        if path.split('/').count() != 2 {
            let error = ConfigError::new(format!("`{}` is not the address of a GitHub repository", self.address));
            return Err(error.help("write it as https://github.example.org/OWNER/REPOSITORY"));
        }
        Ok(path.to_owned())
    }

    /// Returns the bucket and prefix of an `s3` destination whose address is `s3://BUCKET/PREFIX`.
    pub fn bucket_path(&self) -> Option<&str> {
        if self.kind == DestinationKind::S3 { self.address.strip_prefix("s3://") } else { None }
    }

    /// The address as an HTTP URL. It fails for a `dir`, and for a bucket that has a [`Self::bucket_path`].
    pub fn url(&self) -> Result<Url, ConfigError> {
        self.parse_address(&self.address)
    }

    /// Returns the address at which users read it, if the matrix gives one. Unlike the others it may be a `file:` URL.
    pub fn parsed_public_url(&self) -> Result<Option<Url>, ConfigError> {
        let Some(text) = &self.public_url else { return Ok(None) };
        match text.trim().parse::<Url>() {
            Ok(url) if url.scheme() == "file" => Ok(Some(url)),
            _ => self.parse_address(text).map(Some),
        }
    }

    /// Parses an HTTP URL. A registry's may lack its scheme, as in Docker: it is then HTTPS, or HTTP on loopback.
    fn parse_address(&self, text: &str) -> Result<Url, ConfigError> {
        if self.kind != DestinationKind::Oci || text.contains("://") {
            return parse_http_url(text);
        }
        let secure: Url = format!("https://{text}").parse().map_err(|_| invalid_url(text))?;
        if http::is_loopback(&secure) { parse_http_url(&format!("http://{text}")) } else { Ok(secure) }
    }

    /// Returns the prefix of the environment variables that hold its credentials, such as `XTASK_DIST_RELEASES`.
    pub fn variable_prefix(&self) -> String {
        variable_prefix(&self.name)
    }
}

fn variable_prefix(name: &str) -> String {
    format!("XTASK_DIST_{}", name.to_uppercase().replace(|c: char| !c.is_ascii_alphanumeric(), "_"))
}

/// Rejects a pattern of tags that lacks the version, or that git would refuse.
fn check_tag_pattern(pattern: &str) -> Result<(), ConfigError> {
    let example = pattern.replace("{version}", "1").replace("{name}", "a");
    if pattern.matches("{version}").count() != 1 || !example.split('/').all(text::is_plain_name) {
        let error = ConfigError::new(format!("`{pattern}` is not a valid pattern for a tag"));
        return Err(error.help("write it as \"v{version}\" or \"{name}-v{version}\""));
    }
    Ok(())
}

/// Parses an `https://` or `http://` URL.
pub fn parse_http_url(text: &str) -> Result<Url, ConfigError> {
    match text.trim().parse::<Url>() {
        Ok(url) if matches!(url.scheme(), "https" | "http") => Ok(url),
        _ => Err(invalid_url(text)),
    }
}

fn invalid_url(text: &str) -> ConfigError {
    ConfigError::new(format!("`{text}` is not a valid URL for a destination"))
        .help("write it as https://repo.example.org/releases")
}

/// Rejects a `user:password@` in any URL, since `matrix.toml` is committed.
fn refuse_credentials(name: &str, table: &DestinationTable) -> Result<(), ConfigError> {
    for url in [&table.url, &table.public_url, &table.index_url, &table.endpoint].into_iter().flatten() {
        let without_scheme = url.rsplit("://").next().unwrap_or(url);
        let authority = without_scheme.split('/').next().unwrap_or(without_scheme);
        if authority.contains('@') {
            let prefix = variable_prefix(name);
            return Err(ConfigError::new(format!("a URL of the destination `{name}` contains credentials"))
                .help(format!("remove them from matrix.toml, and set {prefix}_USERNAME and {prefix}_PASSWORD")));
        }
    }
    Ok(())
}

/// Returns the key that says where a destination of this kind is.
fn address_key(kind: DestinationKind) -> &'static str {
    if kind == DestinationKind::Dir { "path" } else { "url" }
}

/// Rejects a key that belongs to another kind of destination.
fn check_keys(table: &DestinationTable) -> Result<(), ConfigError> {
    use DestinationKind::{Central, Dir, Github, Maven, Oci, Pypi, S3};
    let kind = table.kind;
    let check = |key: &str, is_given: bool, kinds: &[DestinationKind]| {
        if !is_given || kinds.contains(&kind) {
            return Ok(());
        }
        let help =
            if matches!(key, "path" | "url") { format!("write `{}`", address_key(kind)) } else { "remove it".into() };
        Err(ConfigError::new(format!("a destination of the kind `{kind}` has no key `{key}`")).help(help))
    };
    check("path", table.path.is_some(), &[Dir])?;
    check("url", table.url.is_some(), &[Maven, Central, Pypi, Oci, S3, Github])?;
    check("server-id", table.server_id.is_some(), &[Maven, Central])?;
    check("auto-publish", table.auto_publish.is_some(), &[Central])?;
    check("index-url", table.index_url.is_some(), &[Pypi])?;
    check("mount-from", table.mount_from.is_some(), &[Oci])?;
    check("endpoint", table.endpoint.is_some(), &[S3])?;
    check("region", table.region.is_some(), &[S3])?;
    check("tag", table.tag.is_some(), &[Github])?;
    check("instance-metadata", table.instance_metadata.is_some(), &[S3])
}

#[cfg(test)]
mod tests {
    use crate::plan::test_util::{plan, plan_error};

    fn url_of(kind: &str, url: &str) -> String {
        let plan = plan(&format!("[publish.to]\nkind = '{kind}'\nurl = '{url}'"));
        plan.settings.destinations[0].url().unwrap().to_string()
    }

    #[test]
    fn a_registry_without_a_scheme_is_https_except_on_loopback() {
        assert_eq!(url_of("oci", "registry.example.org/team"), "https://registry.example.org/team");
        assert_eq!(url_of("oci", "localhost:5000/team"), "http://localhost:5000/team");
    }

    #[test]
    fn the_simple_api_follows_from_the_upload_url() {
        let index = |url: &str| {
            let plan = plan(&format!("[publish.to]\nkind = 'pypi'\nurl = '{url}'"));
            plan.settings.destinations[0].simple_api().unwrap().to_string()
        };
        assert_eq!(index("https://upload.example.org/legacy/"), "https://example.org/simple");
        assert_eq!(index("https://test.example.org/legacy"), "https://test.example.org/simple");
        assert_eq!(index("https://upload.example.org/team/"), "https://upload.example.org/team/simple");
    }

    #[test]
    fn credentials_in_a_url_are_refused_without_being_shown() {
        let error =
            plan_error("[publish.my-repo]\nkind = 'maven'\nurl = 'https://me:hunter2@example.org'\nregion = 'x'");
        assert!(error.contains("XTASK_DIST_MY_REPO_PASSWORD") && !error.contains("hunter2"), "{error}");
    }

    #[test]
    fn settings_that_do_not_fit_the_kind_are_refused() {
        let cases = [
            ("kind = 'dir'\nurl = 'https://example.org'", "write `path`"),
            ("kind = 'maven'", "has no `url`"),
            ("kind = 'github'\nurl = 'https://example.org/team'", "not the address of a GitHub repository"),
            ("kind = 'github'\nurl = 'https://example.org/a/b'\ntag = 'latest'", "not a valid pattern for a tag"),
            ("kind = 'maven'\nurl = 'example.org'", "not a valid URL"),
            ("kind = 'maven'\nurl = 'https://example.org'\nregion = 'x'", "has no key `region`"),
            ("kind = 'pypi'\nurl = 'https://example.org'\nformats = ['jar']", "cannot hold jars"),
        ];
        for (table, expected) in cases {
            let error = plan_error(&format!("[publish.to]\n{table}"));
            assert!(error.contains(expected), "{error}");
        }
    }
}
