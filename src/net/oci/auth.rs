//! Answers a registry's challenge, with basic credentials or with a token from its realm.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use docker_credential::{CredentialRetrievalError, DockerCredential};
use serde::Deserialize;

use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Url};

#[derive(Clone)]
pub enum Login {
    Password(Auth),
    /// A refresh token, which Docker's config calls an identity token.
    Identity(String),
}

impl Login {
    /// What Docker's config file, or a credential helper that it names, has for `host`.
    pub fn from_docker(host: &str) -> Result<Option<Self>> {
        match docker_credential::get_credential(host) {
            Ok(DockerCredential::UsernamePassword(user, password)) => {
                Ok(Some(Self::Password(Auth::basic(&user, &password))))
            }
            Ok(DockerCredential::IdentityToken(token)) => {
                crate::sys::secrets::remember(&token);
                Ok(Some(Self::Identity(token)))
            }
            Err(CredentialRetrievalError::HelperFailure { stdout, .. }) if stdout.contains("credentials not found") => {
                Ok(None)
            }
            Err(CredentialRetrievalError::HelperFailure { helper, .. }) => {
                bail!("Docker's credential helper `{helper}` failed for {host}\nhelp: run `docker login {host}`")
            }
            Err(
                CredentialRetrievalError::HelperCommunicationError | CredentialRetrievalError::MalformedHelperResponse,
            ) => {
                bail!(
                    "the credential helper that Docker's config names for {host} does not answer\nhelp: put it on PATH"
                )
            }
            Err(_) => Ok(None),
        }
    }
}

/// The `key="value"` pairs of a challenge. Quoted values may hold commas.
fn parameters(text: &str) -> BTreeMap<String, String> {
    let (mut found, mut rest) = (BTreeMap::new(), text);
    while let Some((key, after)) = rest.split_once('=') {
        let (value, next) = match after.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => after.split_once(',').unwrap_or((after, "")),
        };
        found.insert(key.trim_matches([',', ' ']).to_lowercase(), value.to_owned());
        rest = next;
    }
    found
}

/// The authorization that `challenge` asks for, if it can be had. `registry` made the challenge.
pub fn answer(challenge: &str, registry: &Url, login: Option<&Login>, scopes: &[String]) -> Result<Option<Auth>> {
    #[derive(Deserialize)]
    struct Granted {
        token: Option<String>,
        access_token: Option<String>,
    }
    let password = login.and_then(|login| if let Login::Password(auth) = login { Some(auth) } else { None });
    let (scheme, rest) = challenge.split_once(' ').unwrap_or((challenge, ""));
    if !scheme.eq_ignore_ascii_case("bearer") {
        return Ok(password.cloned());
    }
    let parameters = parameters(rest);
    let realm = parameters.get("realm").and_then(|realm| registry.join(realm).ok());
    let realm = realm.with_context(|| format!("{} asks for a token, and names no realm", http::shown(registry)))?;
    let stays_here = http::is_loopback(&realm) || (registry.scheme() == "http" && !http::is_loopback(registry));
    if login.is_some() && realm.scheme() != "https" && !stays_here {
        bail!("the registry asks for its credentials over plain HTTP, at {}", http::shown(&realm));
    }
    let mut query = realm.clone();
    query.query_pairs_mut().extend_pairs(parameters.get_key_value("service"));
    let request = if let Some(Login::Identity(token)) = login {
        let pairs = [
            ("grant_type", "refresh_token"),
            ("refresh_token", token),
            ("client_id", "xtask-dist"),
            ("scope", &scopes.join(" ")),
        ];
        query.query_pairs_mut().extend_pairs(pairs);
        let form = Blob::bytes(query.query().unwrap_or_default());
        Request::new(Method::POST, realm).within_origin().body("application/x-www-form-urlencoded", vec![form])
    } else {
        query.query_pairs_mut().extend_pairs(scopes.iter().map(|scope| ("scope", scope)));
        Request::get(query).auth(password)
    };
    let response = request.send()?;
    if matches!(response.status, 401 | 403) {
        return Ok(None);
    }
    let granted: Granted = response.success()?.json()?;
    Ok(granted.token.or(granted.access_token).map(|token| Auth::bearer(&token)))
}
