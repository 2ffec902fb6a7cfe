//! Finds a destination's credentials: in its own variables, or where its ecosystem keeps them.

use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::model::destination::DestinationKind;
use crate::net::http::{self, Auth, Url};
use crate::net::oci::registry::Login;
use crate::net::s3::Keys;
use crate::plan::destination::DestinationSettings;
use crate::plan::settings::Settings;
use crate::sys::env;
use crate::sys::text_file;
use crate::sys::{files, secrets};

/// Variables of other tools, and the kind of destination that reads each.
const FOREIGN: [(DestinationKind, &str); 8] = [
    (DestinationKind::Pypi, "TWINE_USERNAME"),
    (DestinationKind::Pypi, "TWINE_PASSWORD"),
    (DestinationKind::Pypi, "UV_PUBLISH_TOKEN"),
    (DestinationKind::Pypi, "ACTIONS_ID_TOKEN_REQUEST_TOKEN"),
    (DestinationKind::Pypi, "PYPI_ID_TOKEN"),
    (DestinationKind::S3, "AWS_ACCESS_KEY_ID"),
    (DestinationKind::S3, "AWS_SECRET_ACCESS_KEY"),
    (DestinationKind::S3, "AWS_SESSION_TOKEN"),
];

/// Keeps every variable that a destination could read from builds, tests and other children.
pub fn withhold(destinations: &[DestinationSettings]) {
    let own = |name: &str| {
        name.starts_with("XTASK_DIST_")
            && ["_TOKEN", "_PASSWORD", "_USERNAME", "_KEY", "_PASSPHRASE"].iter().any(|it| name.ends_with(it))
    };
    let mut names: Vec<String> =
        std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()).filter(|name| own(name)).collect();
    let uses = |kind: DestinationKind| destinations.iter().any(|table| table.kind == kind);
    // A compiler cache may need the AWS keys, so they are withheld only if they can publish.
    names.extend(
        FOREIGN
            .iter()
            .filter(|(kind, _)| *kind == DestinationKind::Pypi || uses(*kind))
            .map(|(_, name)| (*name).to_owned()),
    );
    if uses(DestinationKind::Maven) || uses(DestinationKind::Central) {
        let passwords = servers().unwrap_or_default().into_iter().filter_map(|server| server.password);
        names.extend(passwords.flat_map(|it| {
            it.split("${env.").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0.to_owned())).collect::<Vec<_>>()
        }));
    }
    secrets::withhold(names);
}

fn home_file(variable: &str, default: &str) -> Option<PathBuf> {
    std::env::var_os(variable)
        .map(PathBuf::from)
        .or_else(|| Some(std::env::home_dir()?.join(default)))
        .filter(|path| path.is_file())
}

fn read_ini(path: Option<PathBuf>) -> Result<ini::Ini> {
    let Some(path) = path else { return Ok(ini::Ini::new()) };
    let options = ini::ParseOption {
        enabled_quote: false,
        enabled_escape: false,
        enabled_indented_mutiline_value: true,
        ..Default::default()
    };
    // The parser's own message could quote a secret.
    let parsed = ini::Ini::load_from_str_opt(&text_file::read(&path)?.text, options);
    parsed.map_err(|error| anyhow::anyhow!("cannot read line {} of {}", error.line, files::display(&path)))
}

#[derive(Deserialize)]
struct Server {
    id: Option<String>,
    username: Option<String>,
    password: Option<String>,
}

/// The servers of Maven's `settings.xml`.
fn servers() -> Result<Vec<Server>> {
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Servers {
        server: Vec<Server>,
    }
    #[derive(Default, Deserialize)]
    #[serde(default)]
    struct Settings {
        servers: Servers,
    }
    let Some(path) = home_file("XTASK_DIST_MAVEN_SETTINGS", ".m2/settings.xml") else { return Ok(Vec::new()) };
    let settings: Option<Settings> = quick_xml::de::from_str(&text_file::read(&path)?.text).ok();
    Ok(settings.with_context(|| format!("{} is no well-formed XML", files::display(&path)))?.servers.server)
}

pub struct Credentials<'a> {
    target: &'a DestinationSettings,
    /// Starts the destination's own variables.
    pub prefix: String,
    /// No other destination is of its kind, so a variable that names no destination can only mean this one.
    is_only: bool,
}

impl<'a> Credentials<'a> {
    pub fn new(settings: &Settings, target: &'a DestinationSettings) -> Self {
        let is_only = settings.destinations.iter().filter(|table| table.kind == target.kind).count() == 1;
        Self { target, prefix: target.variable_prefix(), is_only }
    }

    fn own(&self, suffix: &str) -> Option<String> {
        env::credential(&format!("{}_{suffix}", self.prefix))
    }

    fn own_pair(&self) -> Result<Option<(String, String)>> {
        match (self.own("USERNAME"), self.own("PASSWORD")) {
            (Some(user), Some(password)) => Ok(Some((user, password))),
            (None, None) => Ok(None),
            _ => bail!("only one of {0}_USERNAME and {0}_PASSWORD is set\nhelp: set both", self.prefix),
        }
    }

    /// Passes on `found`, unless anyone on the way to `url` could read it.
    pub fn guarded<T>(&self, url: &Url, found: Option<T>) -> Result<Option<T>> {
        if found.is_some() && url.scheme() == "http" && !http::is_loopback(url) && !self.target.allow_http {
            bail!(
                "its credentials would go over plain HTTP, to {}\nhelp: use https, or set `allow-http = true` in [publish.{}]",
                http::shown(url),
                self.target.name
            );
        }
        Ok(found)
    }

    fn server_id(&self) -> &str {
        &self.target.server_id
    }

    pub fn maven_help(&self) -> String {
        format!(
            "help: set {0}_USERNAME and {0}_PASSWORD, or give settings.xml a server with the id `{1}`",
            self.prefix,
            self.server_id()
        )
    }

    pub fn maven(&self, url: &Url) -> Result<Option<Auth>> {
        if let Some(token) = self.own("TOKEN") {
            return self.guarded(url, Some(Auth::bearer(&token)));
        }
        let auth = |(user, password): (String, String)| {
            let encoded = || base64::Engine::encode(&base64::prelude::BASE64_STANDARD, format!("{user}:{password}"));
            secrets::remember(&password);
            if self.target.kind == DestinationKind::Central {
                Auth::bearer(&encoded())
            } else {
                Auth::basic(&user, &password)
            }
        };
        self.guarded(url, self.own_pair()?.map_or_else(|| self.of_settings(), |pair| Ok(Some(pair)))?.map(auth))
    }

    fn of_settings(&self) -> Result<Option<(String, String)>> {
        let id = self.server_id();
        let server = servers()?.into_iter().find(|server| server.id.as_deref().map(str::trim) == Some(id));
        let Some((user, password)) = server.and_then(|server| server.username.zip(server.password)) else {
            return Ok(None);
        };
        if password.trim().starts_with('{') && password.trim().ends_with('}') {
            bail!(
                "the password of the server `{id}` in settings.xml is encrypted\nhelp: write it as ${{env.NAME}}, or set {}_PASSWORD",
                self.prefix
            );
        }
        let fill = |text: &str| -> Result<String> {
            let mut pieces = text.trim().split("${env.");
            let start = pieces.next().unwrap_or_default().to_owned();
            pieces.try_fold(start, |filled, piece| {
                let (name, rest) = piece
                    .split_once('}')
                    .with_context(|| format!("the server `{id}` in settings.xml has a `${{` with no `}}`"))?;
                Ok(filled
                    + &env::credential(name)
                        .with_context(|| format!("the server `{id}` in settings.xml needs the variable {name}"))?
                    + rest)
            })
        };
        Ok(Some((fill(&user)?, fill(&password)?)))
    }

    pub fn pypi(&self, url: &Url) -> Result<Option<Auth>> {
        let by_token = |token: String| ("__token__".to_owned(), token);
        let twine = || {
            Some((
                env::credential("TWINE_USERNAME").unwrap_or("__token__".to_owned()),
                env::credential("TWINE_PASSWORD")?,
            ))
        };
        let foreign = || twine().or_else(|| env::credential("UV_PUBLISH_TOKEN").map(by_token)).filter(|_| self.is_only);
        let mut pair = self.own("TOKEN").map(by_token).or(self.own_pair()?).or_else(foreign);
        if pair.is_none() {
            let file = read_ini(home_file("XTASK_DIST_PYPIRC", ".pypirc"))?;
            let repository =
                |section: &ini::Properties| section.get("repository").and_then(|it| it.trim().parse::<Url>().ok());
            let by_url = |section: &&ini::Properties| {
                repository(section)
                    .is_some_and(|it| it.as_str().trim_end_matches('/') == url.as_str().trim_end_matches('/'))
            };
            let by_name = file
                .section(Some(&self.target.name))
                .filter(|section| repository(section).is_none_or(|it| it.origin() == url.origin()));
            let section = by_name.or_else(|| file.iter().map(|(_, section)| section).find(by_url));
            pair = section.and_then(|it| {
                Some((it.get("username").unwrap_or("__token__").to_owned(), it.get("password")?.to_owned()))
            });
        }
        self.guarded(url, pair.map(|(user, password)| Auth::basic(&user, &password)))
    }

    pub fn oci(&self, url: &Url) -> Result<Option<Login>> {
        let own = self.own_pair()?.map(|(user, password)| Login::Password(Auth::basic(&user, &password)));
        self.guarded(url, own.map_or_else(|| Login::from_docker(url.authority()), |login| Ok(Some(login)))?)
    }

    pub fn s3(&self, url: &Url) -> Result<Keys> {
        let keys = |pair: Option<(String, String)>, token| {
            pair.map(|(access_key_id, secret_access_key)| Keys { access_key_id, secret_access_key, token })
        };
        let of_aws = || {
            keys(
                env::credential("AWS_ACCESS_KEY_ID").zip(env::credential("AWS_SECRET_ACCESS_KEY")),
                env::credential("AWS_SESSION_TOKEN"),
            )
        };
        let mut found = keys(self.own_pair()?, self.own("TOKEN")).or_else(of_aws);
        if found.is_none() {
            let file = read_ini(home_file("AWS_SHARED_CREDENTIALS_FILE", ".aws/credentials"))?;
            let get = |key: &str| {
                file.get_from(Some(env::credential("AWS_PROFILE").unwrap_or("default".to_owned())), key)
                    .map(str::to_owned)
            };
            found = keys(get("aws_access_key_id").zip(get("aws_secret_access_key")), get("aws_session_token"));
        }
        if found.is_none() && self.target.instance_metadata {
            found = Some(Keys::of_instance().context("cannot get keys from the instance metadata")?);
        }
        self.guarded(url, found)?.context(
            "it has no credentials\nhelp: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or on a cloud machine `instance-metadata = true`",
        )
    }
}
