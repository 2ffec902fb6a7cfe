//! Gets the keys of a cloud machine's role, through version 2 of the instance metadata service.

use anyhow::{Context, Result};

use super::{KeysDocument, RoleKeys, send_for_text};
use crate::net::http::{self, Method, Request, Url};

/// The address of the instance metadata service on a cloud machine, and the environment variable that replaces it.
const DEFAULT_ENDPOINT: &str = "http://169.254.169.254";
const ENDPOINT_VARIABLE: &str = "AWS_EC2_METADATA_SERVICE_ENDPOINT";
/// This path lists the machine's roles, and has the keys of each below it.
const ROLES_PATH: &str = "latest/meta-data/iam/security-credentials/";
/// How long a session with the metadata service lasts.
const SESSION_SECONDS: &str = "60";

pub(super) fn fetch_keys() -> Result<RoleKeys> {
    // An empty value is an error here, so that a failed override never reaches the real service.
    let endpoint = std::env::var(ENDPOINT_VARIABLE).unwrap_or(DEFAULT_ENDPOINT.to_owned());
    let endpoint: Url = endpoint.parse().with_context(|| format!("{ENDPOINT_VARIABLE} is not a valid URL"))?;
    let session = start_session(&endpoint)?;
    let roles = read_metadata(&endpoint, &session, ROLES_PATH)?;
    // A machine has at most one role.
    let role = roles.lines().next().unwrap_or_default();
    KeysDocument::from_json(&read_metadata(&endpoint, &session, &format!("{ROLES_PATH}{role}"))?)?.into_keys()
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
