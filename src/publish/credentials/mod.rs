//! Finds a destination's credentials: in its own environment variables, or else where its ecosystem keeps them.
//!
//! A destination is a `[publish.NAME]` table of `matrix.toml`, such as a Maven server or a bucket.

mod config_files;
mod github;
mod maven_settings;
mod user_password;
mod withheld;

use anyhow::{Context, Result, anyhow};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use self::user_password::{PYPI_TOKEN_USER, UserPassword};
pub use self::withheld::withhold;
use crate::net::http::{self, Auth, Url};
use crate::net::oci::registry::Login;
use crate::net::s3::{Container, KeySource, Keys, Role, WebIdentity};
use crate::plan::destination::DestinationSettings;
use crate::plan::settings::Settings;
use crate::sys::error::Help;
use crate::sys::{env, secrets};

/// Looks up the credentials of one destination. It holds no secret itself.
///
/// Each lookup is given the URL that the credentials are for, and fails if they would be sent there unencrypted.
#[derive(Debug)]
pub struct Credentials<'a> {
    destination: &'a DestinationSettings,
    /// What the names of the destination's own environment variables start with, such as `XTASK_DIST_RELEASES`.
    prefix: String,
    /// Whether no other destination is of this kind, so that a variable such as `TWINE_PASSWORD` must mean this one.
    is_only_of_its_kind: bool,
}

impl<'a> Credentials<'a> {
    pub fn new(settings: &Settings, destination: &'a DestinationSettings) -> Self {
        let same_kind_count = settings.destinations.iter().filter(|other| other.kind == destination.kind).count();
        Self { destination, prefix: destination.variable_prefix(), is_only_of_its_kind: same_kind_count == 1 }
    }

    /// Returns the value of the destination's environment variable `<prefix>_<suffix>`.
    fn variable(&self, suffix: &str) -> Option<String> {
        env::credential(&format!("{}_{suffix}", self.prefix))
    }

    /// Returns the user name and password in the destination's own environment variables.
    fn user_password(&self) -> Result<Option<UserPassword>> {
        let prefix = &self.prefix;
        match (self.variable("USERNAME"), self.variable("PASSWORD")) {
            (Some(user), Some(password)) => Ok(Some(UserPassword { user, password })),
            (None, None) => Ok(None),
            _ => Err(anyhow!("only one of {prefix}_USERNAME and {prefix}_PASSWORD is set").help("set both")),
        }
    }

    /// Fails if `url` is plain HTTP to another machine, unless the destination sets `allow-http`.
    pub fn check_transport(&self, url: &Url) -> Result<()> {
        if url.scheme() != "http" || http::is_loopback(url) || self.destination.allow_http {
            return Ok(());
        }
        let error = anyhow!("its credentials would go over plain HTTP, to {}", http::display_url(url));
        Err(error.help(format!("use https, or set `allow-http = true` in [publish.{}]", self.destination.name)))
    }

    /// Returns `found` unchanged, but fails if it has credentials that must not be sent to `url`.
    fn checked<T>(&self, url: &Url, found: Option<T>) -> Result<Option<T>> {
        if found.is_some() {
            self.check_transport(url)?;
        }
        Ok(found)
    }

    /// Finds a Maven server's token, or else its user name and password.
    pub fn maven(&self, url: &Url) -> Result<Option<Auth>> {
        self.maven_auth(url, UserPassword::basic_auth)
    }

    /// Finds the credentials of Maven Central's Portal, in the same places as those of a Maven server.
    pub fn central(&self, url: &Url) -> Result<Option<Auth>> {
        self.maven_auth(url, portal_auth)
    }

    /// Looks for the destination's token, then its user name and password, and last in Maven's `settings.xml`.
    ///
    /// `encode` turns a user name and password into the form that the server expects.
    fn maven_auth(&self, url: &Url, encode: fn(&UserPassword) -> Auth) -> Result<Option<Auth>> {
        if let Some(token) = self.variable("TOKEN") {
            return self.checked(url, Some(Auth::bearer(&token)));
        }
        let mut login = self.user_password()?;
        if login.is_none() {
            login = maven_settings::login(self.destination)?;
        }
        self.checked(url, login.as_ref().map(encode))
    }

    /// Returns the help that says where the credentials of a Maven server or of Central are looked for.
    pub fn maven_help(&self) -> String {
        let prefix = &self.prefix;
        let id = &self.destination.server_id;
        format!("set {prefix}_USERNAME and {prefix}_PASSWORD, or give settings.xml a server with the id `{id}`")
    }

    /// Finds a Python index's credentials: in its own variables, in those of twine or uv, or in `.pypirc`.
    pub fn pypi(&self, url: &Url) -> Result<Option<Auth>> {
        let mut login = self.user_password()?;
        if let Some(token) = self.variable("TOKEN") {
            login = Some(UserPassword::pypi_token(token));
        }
        if login.is_none() && self.is_only_of_its_kind {
            login = twine_or_uv_login();
        }
        if login.is_none() {
            login = config_files::pypirc_login(&self.destination.name, url)?;
        }
        self.checked(url, login.as_ref().map(UserPassword::basic_auth))
    }

    /// Returns the help that says where the credentials of a Python index are looked for.
    pub fn pypi_help(&self) -> String {
        let name = &self.destination.name;
        format!("set {}_TOKEN, add a [{name}] section to .pypirc, or use trusted publishing", self.prefix)
    }

    /// Finds a registry's credentials: in its own variables, or among the logins of Docker and Podman.
    pub fn oci(&self, url: &Url, repository: &str) -> Result<Option<Login>> {
        let login = match self.user_password()? {
            Some(login) => Some(Login::Password(login.basic_auth())),
            None => Login::stored(url.authority(), repository)?,
        };
        self.checked(url, login)
    }

    /// Finds the source of the keys for a bucket in `region`, and fails if there is none. It connects to nothing.
    pub fn s3(&self, url: &Url, region: &str) -> Result<KeySource> {
        let source = self.checked(url, self.find_s3_keys(region)?)?;
        source.context("it has no credentials").help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN, \
             or on a cloud machine `instance-metadata = true`",
        )
    }

    /// Looks in the destination's own variables, and then in the places of AWS's SDKs, in their order.
    ///
    /// The first source that is set up is used, even if it then fails, so that no run goes on under another identity.
    fn find_s3_keys(&self, region: &str) -> Result<Option<KeySource>> {
        if let Some(UserPassword { user, password }) = self.user_password()? {
            let keys = Keys { access_key_id: user, secret_access_key: password, token: self.variable("TOKEN") };
            return Ok(Some(KeySource::Fixed(keys)));
        }
        if let Some(keys) = aws_environment_keys() {
            return Ok(Some(KeySource::Fixed(keys)));
        }
        if let Some(identity) = WebIdentity::from_environment(region)? {
            self.check_transport(&identity.endpoint)?;
            return Ok(Some(KeySource::Role(Role::WebIdentity(identity))));
        }
        if let Some(keys) = config_files::aws_keys()? {
            return Ok(Some(KeySource::Fixed(keys)));
        }
        if let Some(container) = Container::from_environment()? {
            return Ok(Some(KeySource::Role(Role::Container(container))));
        }
        if self.destination.instance_metadata {
            return Ok(Some(KeySource::Role(Role::Instance)));
        }
        Ok(None)
    }
}

/// Encodes a user name and password for Central's Portal: as in Basic authentication, but sent as a bearer token.
fn portal_auth(UserPassword { user, password }: &UserPassword) -> Auth {
    // This hides the password in all output.
    secrets::remember(password);
    Auth::bearer(&BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Reads the credentials in twine's environment variables, or else the token in uv's.
fn twine_or_uv_login() -> Option<UserPassword> {
    let Some(password) = env::credential("TWINE_PASSWORD") else {
        return env::credential("UV_PUBLISH_TOKEN").map(UserPassword::pypi_token);
    };
    let user = env::credential("TWINE_USERNAME").unwrap_or_else(|| PYPI_TOKEN_USER.to_owned());
    Some(UserPassword { user, password })
}

fn aws_environment_keys() -> Option<Keys> {
    Some(Keys {
        access_key_id: env::credential("AWS_ACCESS_KEY_ID")?,
        secret_access_key: env::credential("AWS_SECRET_ACCESS_KEY")?,
        token: env::credential("AWS_SESSION_TOKEN"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    fn is_allowed(url: &str, more_keys: &str) -> bool {
        let plan = plan(&format!("[publish.to]\nkind = 'maven'\nurl = '{url}'\n{more_keys}"));
        Credentials::new(&plan.settings, &plan.settings.destinations[0]).check_transport(&url.parse().unwrap()).is_ok()
    }

    #[test]
    fn plain_http_is_allowed_only_on_loopback_or_when_the_matrix_says_so() {
        assert!(is_allowed("https://example.org", ""));
        assert!(is_allowed("http://127.0.0.1:8080", ""));
        assert!(is_allowed("http://example.org", "allow-http = true"));
        assert!(!is_allowed("http://example.org", ""));
    }
}
