//! Trusted publishing: exchanges the CI service's OpenID Connect token for a short-lived API token of the index.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;

use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Url};
use crate::net::retry::retry;
use crate::plan::destination::DestinationSettings;
use crate::sys::digest::Sha256;
use crate::sys::{env, jobs, secrets};

/// The environment variable with the URL at which GitHub Actions issues identity tokens.
const ISSUER_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
/// The environment variable with the credentials for that URL.
const ISSUER_TOKEN: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
/// The environment variable in which other services, such as GitLab, pass the identity token itself.
const IDENTITY_TOKEN: &str = "PYPI_ID_TOKEN";

/// How many seconds an API token lasts, if the index does not say.
const DEFAULT_LIFETIME: i64 = 900;
/// A token is renewed this many seconds before it expires, since the index judges it after a wheel has arrived.
const RENEWAL_MARGIN: i64 = 300;

/// The API tokens that have been issued, by a digest of the index and the identity. Destinations may share one.
static MINTED: Mutex<BTreeMap<Sha256, Minted>> = Mutex::new(BTreeMap::new());

/// Where the CI service's identity comes from. An index exchanges each identity token only once.
#[derive(Debug)]
pub enum Identity {
    /// GitHub Actions issues any number of tokens.
    Issuer,
    /// The environment variable with this name holds the job's only token.
    Variable(String),
}

/// An API token of the index.
#[derive(Debug)]
struct Minted {
    auth: Auth,
    /// When it expires, in seconds since 1970.
    expires: i64,
}

/// The index's answer to an exchange. It has no `Debug`, since it holds a secret.
#[derive(Deserialize)]
struct MintResponse {
    token: String,
    expires: Option<i64>,
}

impl Identity {
    /// Returns the identity that the environment offers a destination, if any.
    pub fn of_environment(destination: &DestinationSettings) -> Option<Self> {
        let own = format!("{}_ID_TOKEN", destination.variable_prefix());
        if env::credential(&own).is_some() {
            Some(Self::Variable(own))
        } else if env::credential(ISSUER_URL).is_some() {
            Some(Self::Issuer)
        } else {
            env::credential(IDENTITY_TOKEN).map(|_| Self::Variable(IDENTITY_TOKEN.to_owned()))
        }
    }

    /// Returns the credentials for an upload to the server of `index_url`. One token serves all the projects.
    pub fn log_in(&self, index_url: &Url) -> Result<Auth> {
        let source = match self {
            Self::Issuer => env::credential(ISSUER_URL),
            Self::Variable(name) => env::credential(name),
        };
        let key = Sha256::of_value(&(index_url.origin().ascii_serialization(), source))?;
        let mut minted = jobs::lock(&MINTED);
        let is_due = |token: &Minted| {
            matches!(self, Self::Issuer) && token.expires - Timestamp::now().as_second() < RENEWAL_MARGIN
        };
        if minted.get(&key).is_none_or(is_due) {
            minted.insert(key, self.mint(index_url).context("trusted publishing failed")?);
        }
        Ok(minted[&key].auth.clone())
    }

    /// Says what to do when the index refuses the token that it has issued.
    pub fn refusal_help(&self) -> &'static str {
        match self {
            Self::Issuer => "add this workflow as a trusted publisher to each of the projects",
            Self::Variable(_) => {
                "add this pipeline as a trusted publisher to each of the projects. A job's token lasts 15 minutes, \
                 so if that has passed, retry the job"
            }
        }
    }

    /// Sends an identity token to the index, and returns the API token that the index issues.
    fn mint(&self, index_url: &Url) -> Result<Minted> {
        let response: MintResponse = retry(|_| {
            let identity = self.token(index_url)?;
            // This hides the token in all output.
            secrets::remember(&identity);
            let body = serde_json::to_vec(&BTreeMap::from([("token", identity)]))?;
            // The body is a secret, so it must not follow a redirect to another server.
            let request = Request::new(Method::POST, index_url.join("/_/oidc/mint-token")?).within_origin();
            request.body("application/json", vec![Blob::bytes(body)]).send()?.success()?.json()
        })?;
        let expires = response.expires.unwrap_or(Timestamp::now().as_second() + DEFAULT_LIFETIME);
        Ok(Minted { auth: Auth::basic("__token__", &response.token), expires })
    }

    /// Gets an identity token.
    fn token(&self, index_url: &Url) -> Result<String> {
        if let Self::Variable(name) = self {
            return env::credential(name).with_context(|| format!("{name} is empty"));
        }
        let issuer = env::credential(ISSUER_URL).unwrap_or_default();
        let mut issuer: Url = issuer.parse().with_context(|| format!("{ISSUER_URL} is not a valid URL"))?;
        let audience = fetch_field(&Request::get(index_url.join("/_/oidc/audience")?), "audience")?;
        issuer.query_pairs_mut().append_pair("audience", &audience);
        let token = env::credential(ISSUER_TOKEN).with_context(|| format!("{ISSUER_TOKEN} is not set"))?;
        fetch_field(&Request::get(issuer).auth(Some(&Auth::bearer(&token))), "value")
    }
}

/// Sends a request, and returns one string field of the JSON object in the response.
fn fetch_field(request: &Request, name: &str) -> Result<String> {
    let answer: serde_json::Value = retry(|_| request.send()?.success()?.json())?;
    let value = answer[name].as_str();
    value
        .map(str::to_owned)
        .with_context(|| format!("the response of {} has no `{name}`", http::display_url(request.url())))
}
