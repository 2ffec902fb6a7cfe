//! The access keys for an S3 bucket, and how a cloud machine gets those of its role.

use std::fmt;

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::net::http::{self, Method, Request, Url};
use crate::net::retry::retry;

/// The address of the instance metadata service on a cloud machine, and the environment variable that replaces it.
const DEFAULT_ENDPOINT: &str = "http://169.254.169.254";
const ENDPOINT_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
/// This path lists the machine's roles, and has the keys of each below it.
const ROLES_PATH: &str = "latest/meta-data/iam/security-credentials/";
/// How long a session with the metadata service lasts.
const SESSION_SECONDS: &str = "60";

/// The credentials that sign S3 requests. The field names in JSON are those of the instance metadata service.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    /// The session token, which temporary keys have.
    pub token: Option<String>,
}

impl Keys {
    /// Gets the keys of this cloud machine's role, through version 2 of the instance metadata service.
    pub fn of_instance() -> Result<Self> {
        // An empty value is an error here, so that a failed override never reaches the real service.
        let endpoint = std::env::var(ENDPOINT_VARIABLE).unwrap_or(DEFAULT_ENDPOINT.to_owned());
        let endpoint: Url = endpoint.parse().with_context(|| format!("{ENDPOINT_VARIABLE} is not a valid URL"))?;
        let session = start_session(&endpoint)?;
        let roles = read_metadata(&endpoint, &session, ROLES_PATH)?;
        // A machine has at most one role.
        let role = roles.lines().next().unwrap_or_default();
        let json = read_metadata(&endpoint, &session, &format!("{ROLES_PATH}{role}"))?;
        // The parser's error is dropped because it could quote a secret.
        serde_json::from_str(&json).ok().context("the instance metadata contains no keys")
    }
}

impl fmt::Debug for Keys {
    /// Leaves out the secret key and the token.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("access_key_id", &self.access_key_id).finish_non_exhaustive()
    }
}

/// Asks the metadata service for the token that its other requests need.
fn start_session(endpoint: &Url) -> Result<String> {
    let request = Request::new(Method::PUT, http::below(endpoint, "latest/api/token"))
        .header("x-aws-ec2-metadata-token-ttl-seconds", SESSION_SECONDS)
        .body("text/plain", Vec::new());
    Ok(send_for_text(request)?.trim().to_owned())
}

/// Reads one path of the metadata service, with the `session` token.
fn read_metadata(endpoint: &Url, session: &str, path: &str) -> Result<String> {
    send_for_text(Request::get(http::below(endpoint, path)).header("x-aws-ec2-metadata-token", session))
}

/// Sends a request, with retries, and returns the body of its response. No redirect may take it to another origin.
fn send_for_text(request: Request) -> Result<String> {
    let request = request.within_origin();
    let bytes = retry(|_| request.send()?.success()?.bytes())?;
    Ok(String::from_utf8(bytes)?)
}
