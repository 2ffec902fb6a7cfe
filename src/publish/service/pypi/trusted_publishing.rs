//! Trusted publishing: exchanges the CI service's OpenID Connect token for a short-lived API token of the index.

use std::collections::BTreeMap;

use anyhow::{Context, Result};

use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Url};
use crate::net::retry::retry;
use crate::sys::{env, secrets};

/// The environment variable with the URL at which GitHub Actions issues identity tokens.
const ISSUER_URL: &str = "ACTIONS_ID_TOKEN_REQUEST_URL";
/// The environment variable with the credentials for that URL.
const ISSUER_TOKEN: &str = "ACTIONS_ID_TOKEN_REQUEST_TOKEN";
/// The environment variable in which other services, such as GitLab, pass the identity token itself.
const IDENTITY_TOKEN: &str = "PYPI_ID_TOKEN";

/// Returns whether the environment offers a CI service's identity token.
pub fn is_available() -> bool {
    env::credential(ISSUER_URL).is_some() || env::credential(IDENTITY_TOKEN).is_some()
}

/// Gets new credentials for uploads from the server of `index_url`.
pub fn log_in(index_url: &Url) -> Result<Auth> {
    let token = mint_token(index_url).context("trusted publishing failed")?;
    Ok(Auth::basic("__token__", &token))
}

/// Sends the identity token to the index, and returns the API token that the index issues.
fn mint_token(index_url: &Url) -> Result<String> {
    let identity = identity_token(index_url)?;
    // This hides the token in all output.
    secrets::remember(&identity);
    let body = serde_json::to_vec(&BTreeMap::from([("token", identity)]))?;
    // The body is a secret, so it must not follow a redirect to another server.
    let request = Request::new(Method::POST, index_url.join("/_/oidc/mint-token")?).within_origin();
    fetch_field(&request.body("application/json", vec![Blob::bytes(body)]), "token")
}

/// Gets the CI service's identity token: from GitHub Actions if that is available, or else from `PYPI_ID_TOKEN`.
fn identity_token(index_url: &Url) -> Result<String> {
    let Some(issuer) = env::credential(ISSUER_URL) else {
        return env::credential(IDENTITY_TOKEN).with_context(|| format!("{IDENTITY_TOKEN} is empty"));
    };
    let mut issuer: Url = issuer.parse().with_context(|| format!("{ISSUER_URL} is not a valid URL"))?;
    let audience = fetch_field(&Request::get(index_url.join("/_/oidc/audience")?), "audience")?;
    issuer.query_pairs_mut().append_pair("audience", &audience);
    let token = env::credential(ISSUER_TOKEN).with_context(|| format!("{ISSUER_TOKEN} is not set"))?;
    fetch_field(&Request::get(issuer).auth(Some(&Auth::bearer(&token))), "value")
}

/// Sends a request, and returns one string field of the JSON object in the response.
fn fetch_field(request: &Request, name: &str) -> Result<String> {
    let answer: serde_json::Value = retry(|_| request.send()?.success()?.json())?;
    let value = answer[name].as_str();
    value
        .map(str::to_owned)
        .with_context(|| format!("the response of {} has no `{name}`", http::display_url(request.url())))
}
