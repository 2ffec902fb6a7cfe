//! The services that issue temporary S3 keys for a role.

mod container;
mod instance;
mod web_identity;

use std::path::Path;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use serde::Deserialize;

pub use self::container::Container;
pub use self::web_identity::WebIdentity;
use super::keys::Keys;
use crate::net::http::Request;
use crate::net::retry::retry;
use crate::sys::{files, secrets, text_file};

/// A role, and the way to get its keys.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    WebIdentity(WebIdentity),
    Container(Container),
    /// The role of this cloud machine.
    Instance,
}

impl Role {
    /// Asks the role's service for new keys.
    pub(super) fn fetch_keys(&self) -> Result<RoleKeys> {
        match self {
            Self::WebIdentity(identity) => identity.fetch_keys().context("cannot get keys for the web identity"),
            Self::Container(container) => container.fetch_keys().context("cannot get the container's keys"),
            Self::Instance => instance::fetch_keys().context("cannot get keys from the instance metadata"),
        }
    }
}

/// The keys that a service has issued.
#[derive(Clone, Debug)]
pub(super) struct RoleKeys {
    pub keys: Keys,
    pub expires_at: Option<Timestamp>,
}

/// Keys as all three services write them, in JSON or in XML. It has no `Debug`, since it holds secrets.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct KeysDocument {
    access_key_id: String,
    secret_access_key: String,
    #[serde(alias = "SessionToken")]
    token: Option<String>,
    expiration: Option<String>,
}

impl KeysDocument {
    fn from_json(json: &str) -> Result<Self> {
        // The parser's error is dropped because it could quote a secret.
        serde_json::from_str(json).ok().context("the response contains no keys")
    }

    fn into_keys(self) -> Result<RoleKeys> {
        let Self { access_key_id, secret_access_key, token, expiration } = self;
        let parse = |text: String| text.trim().parse().with_context(|| format!("`{text}` is not a valid expiry time"));
        let expires_at = expiration.map(parse).transpose()?;
        Ok(RoleKeys { keys: Keys { access_key_id, secret_access_key, token }, expires_at })
    }
}

/// Reads a token, and hides it in all output. Its file is read for each request, because the platform replaces it.
fn read_token(path: &Path) -> Result<String> {
    let token = text_file::read(path)?.text.trim().to_owned();
    ensure!(!token.is_empty(), "the token file {} is empty", files::display(path));
    secrets::remember(&token);
    Ok(token)
}

/// Sends a request, with retries, and returns the body of its response. No redirect may take it to another origin.
fn send_for_text(request: Request) -> Result<String> {
    let request = request.within_origin();
    let bytes = retry(|_| request.send()?.success()?.bytes())?;
    Ok(String::from_utf8(bytes)?)
}
