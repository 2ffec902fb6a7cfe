//! Exchanges an OpenID Connect token for a role's keys at AWS's Security Token Service (STS), as CI jobs and pods do.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;

use super::{KeysDocument, RoleKeys, read_token};
use crate::archive::Blob;
use crate::net::http::{Method, Request, Url};
use crate::net::retry::{Transient, retry};
use crate::sys::env;
use crate::sys::error::Help;

const TOKEN_FILE: &str = "AWS_WEB_IDENTITY_TOKEN_FILE";
const ROLE_ARN: &str = "AWS_ROLE_ARN";
const SESSION_NAME: &str = "AWS_ROLE_SESSION_NAME";
const DEFAULT_SESSION_NAME: &str = "xtask-dist";

/// The error codes that STS sends with the status 400, although a retry may succeed.
const TEMPORARY_ERRORS: [&str; 2] = ["IDPCommunicationError", "Throttling"];

/// A role, and the file with the token that entitles this process to it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct WebIdentity {
    /// The address of STS, which the token is sent to.
    pub endpoint: Url,
    token_file: PathBuf,
    role_arn: String,
    session_name: String,
}

/// The root element of STS's response. It has no `Debug`, since it holds secrets.
#[derive(Deserialize)]
struct AssumeRoleResponse {
    #[serde(rename = "AssumeRoleWithWebIdentityResult")]
    result: AssumeRoleResult,
}

#[derive(Deserialize)]
struct AssumeRoleResult {
    #[serde(rename = "Credentials")]
    credentials: KeysDocument,
}

impl WebIdentity {
    /// The environment variables that lead to the keys.
    pub const VARIABLES: [&str; 3] = [TOKEN_FILE, ROLE_ARN, SESSION_NAME];

    /// Finds the identity that the environment names, if any, without connecting to anything.
    pub fn from_environment(bucket_region: &str) -> Result<Option<Self>> {
        Self::from_variables(env::credential, bucket_region)
    }

    fn from_variables(lookup: impl Fn(&str) -> Option<String>, bucket_region: &str) -> Result<Option<Self>> {
        let Some(token_file) = lookup(TOKEN_FILE) else { return Ok(None) };
        let Some(role_arn) = lookup(ROLE_ARN) else {
            return Err(anyhow!("{TOKEN_FILE} is set, but {ROLE_ARN} is not").help("set both, or neither"));
        };
        let session_name = lookup(SESSION_NAME).unwrap_or_else(|| DEFAULT_SESSION_NAME.to_owned());
        let endpoint = endpoint(&lookup, bucket_region)?;
        Ok(Some(Self { endpoint, token_file: token_file.into(), role_arn, session_name }))
    }

    pub(super) fn fetch_keys(&self) -> Result<RoleKeys> {
        let token = read_token(&self.token_file).with_context(|| format!("cannot read {TOKEN_FILE}"))?;
        let request = self.request(&token);
        let xml = retry(|_| send(&request))?;
        // The parser's error is dropped because it could quote a secret.
        let response: AssumeRoleResponse =
            quick_xml::de::from_reader(xml.as_slice()).ok().context("the response contains no keys")?;
        response.result.credentials.into_keys()
    }

    /// Builds the request, which needs no signature. The token goes in the body, since servers log URLs.
    fn request(&self, token: &str) -> Request {
        // A form is encoded like a query. The URL with the token in it is not used.
        let mut form = self.endpoint.clone();
        form.query_pairs_mut()
            .clear()
            .append_pair("Action", "AssumeRoleWithWebIdentity")
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleArn", &self.role_arn)
            .append_pair("RoleSessionName", &self.session_name)
            .append_pair("WebIdentityToken", token);
        let body = vec![Blob::bytes(form.query().unwrap_or_default())];
        Request::new(Method::POST, self.endpoint.clone())
            .within_origin()
            .body("application/x-www-form-urlencoded", body)
    }
}

/// Makes one attempt at the exchange, and returns the body of the response.
fn send(request: &Request) -> Result<Vec<u8>> {
    let response = request.send()?;
    if response.is_success() {
        return response.bytes();
    }
    let description = response.describe();
    if description.split_whitespace().any(|word| TEMPORARY_ERRORS.contains(&word)) {
        return Err(Transient::error(description));
    }
    let help = format!("check that the token has not expired, and that the role in {ROLE_ARN} trusts it");
    Err(anyhow!(description).help(help))
}

/// Returns the address of STS: from AWS's variables, or else AWS's own in the region of this process or of the bucket.
fn endpoint(lookup: &impl Fn(&str) -> Option<String>, bucket_region: &str) -> Result<Url> {
    for variable in ["AWS_ENDPOINT_URL_STS", "AWS_ENDPOINT_URL"] {
        if let Some(text) = lookup(variable) {
            let url = text.parse::<Url>().ok().filter(|url| matches!(url.scheme(), "https" | "http"));
            return url.with_context(|| format!("{variable} is not a valid HTTP URL"));
        }
    }
    let region = lookup("AWS_REGION").or_else(|| lookup("AWS_DEFAULT_REGION"));
    let region = region.as_deref().unwrap_or(bucket_region);
    ensure!(region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'), "`{region}` is not a valid AWS region");
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    Ok(format!("https://sts.{region}.{domain}").parse()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn identity(variables: &[(&str, &str)]) -> Result<Option<WebIdentity>> {
        let lookup = |name: &str| variables.iter().find(|(known, _)| *known == name).map(|(_, it)| (*it).to_owned());
        WebIdentity::from_variables(lookup, "eu-west-1")
    }

    fn endpoint_with(variables: &[(&str, &str)]) -> Result<String> {
        let variables = [variables, &[(TOKEN_FILE, "token"), (ROLE_ARN, "role")]].concat();
        Ok(identity(&variables)?.unwrap().endpoint.into())
    }

    #[test]
    fn a_role_alone_is_no_identity_and_a_token_file_alone_is_an_error() {
        assert_eq!(identity(&[(ROLE_ARN, "role")]).unwrap(), None);
        assert!(identity(&[(TOKEN_FILE, "token")]).unwrap_err().to_string().contains("AWS_ROLE_ARN is not"));
    }

    #[test]
    fn the_most_specific_setting_names_the_endpoint() {
        let settings = [
            ("AWS_ENDPOINT_URL_STS", "https://sts.example.org"),
            ("AWS_ENDPOINT_URL", "https://example.org"),
            ("AWS_REGION", "cn-north-1"),
        ];
        assert_eq!(endpoint_with(&settings).unwrap(), "https://sts.example.org/");
        assert_eq!(endpoint_with(&settings[1..]).unwrap(), "https://example.org/");
        assert_eq!(endpoint_with(&settings[2..]).unwrap(), "https://sts.cn-north-1.amazonaws.com.cn/");
        assert_eq!(endpoint_with(&[]).unwrap(), "https://sts.eu-west-1.amazonaws.com/");
    }

    #[test]
    fn a_malformed_endpoint_or_region_is_an_error() {
        assert!(endpoint_with(&[("AWS_ENDPOINT_URL_STS", "localhost:9000")]).is_err());
        assert!(endpoint_with(&[("AWS_REGION", "example.org/")]).is_err());
    }
}
