//! Gets the keys of a container's role from its platform's agent, as on ECS, CodeBuild and EKS Pod Identity.

use std::path::PathBuf;

use anyhow::{Context, Result, anyhow, ensure};

use super::{KeysDocument, RoleKeys, read_token, send_for_text};
use crate::net::http::{self, Request, Url};
use crate::sys::error::Help;
use crate::sys::{env, secrets};

const RELATIVE_URI: &str = "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI";
const FULL_URI: &str = "AWS_CONTAINER_CREDENTIALS_FULL_URI";
const TOKEN: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN";
const TOKEN_FILE: &str = "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE";

/// The address of the ECS agent, which a relative URI refers to.
const ECS_HOST: &str = "169.254.170.2";
/// The hosts besides loopback that may be asked over plain HTTP: the agents of ECS and of EKS.
const AGENT_HOSTS: [&str; 3] = [ECS_HOST, "169.254.170.23", "[fd00:ec2::23]"];

/// The agent that issues a container's keys.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Container {
    url: Url,
}

impl Container {
    /// The environment variables that lead to the keys.
    pub const VARIABLES: [&str; 4] = [RELATIVE_URI, FULL_URI, TOKEN, TOKEN_FILE];

    /// Finds the agent that the environment names, if any, without connecting to it.
    pub fn from_environment() -> Result<Option<Self>> {
        Ok(agent_url(env::credential(RELATIVE_URI), env::credential(FULL_URI))?.map(|url| Self { url }))
    }

    pub(super) fn fetch_keys(&self) -> Result<RoleKeys> {
        // On ECS the path is all that one needs to get the keys, so messages leave it out.
        let shown = format!("{}/***", self.url.origin().ascii_serialization());
        let mut request = Request::get(self.url.clone()).shown_as(Some(shown));
        if let Some(token) = authorization()? {
            request = request.header("authorization", token);
        }
        KeysDocument::from_json(&send_for_text(request)?)?.into_keys()
    }
}

impl std::fmt::Debug for Container {
    /// Leaves out the path, which can be a secret.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Container({})", self.url.origin().ascii_serialization())
    }
}

/// Returns the agent's URL from the values of the two variables. As in AWS's SDKs, the relative one comes first.
fn agent_url(relative: Option<String>, full: Option<String>) -> Result<Option<Url>> {
    if let Some(path) = relative {
        // Any other start would become a part of the host name.
        ensure!(path.starts_with('/'), "{RELATIVE_URI} does not start with `/`");
        return Ok(Some(format!("http://{ECS_HOST}{path}").parse()?));
    }
    let Some(full) = full else { return Ok(None) };
    let url: Url = full.parse().with_context(|| format!("{FULL_URI} is not a valid URL"))?;
    let is_local = http::is_loopback(&url) || AGENT_HOSTS.contains(&url.host_str().unwrap_or_default());
    if url.scheme() == "https" || (url.scheme() == "http" && is_local) {
        return Ok(Some(url));
    }
    let error = anyhow!("{FULL_URI} is neither an https URL nor an agent on this machine");
    Err(error.help(format!("use https, or http with a loopback address or one of {}", AGENT_HOSTS.join(", "))))
}

/// Returns the value of the `Authorization` header, if there is one. As in AWS's SDKs, the file comes first.
fn authorization() -> Result<Option<String>> {
    let token = match (env::credential(TOKEN_FILE), env::credential(TOKEN)) {
        (Some(path), _) => read_token(&PathBuf::from(path)).with_context(|| format!("cannot read {TOKEN_FILE}"))?,
        (None, Some(token)) => token,
        (None, None) => return Ok(None),
    };
    secrets::remember(&token);
    ensure!(!token.contains(char::is_control), "its authorization token contains a line break or a control character");
    Ok(Some(token))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn url(relative: Option<&str>, full: Option<&str>) -> Result<Option<String>> {
        Ok(agent_url(relative.map(str::to_owned), full.map(str::to_owned))?.map(String::from))
    }

    #[test]
    fn a_relative_uri_is_at_the_ecs_agent_and_comes_first() {
        let found = url(Some("/v2/credentials/id?a=b"), Some("https://example.org/")).unwrap();
        assert_eq!(found.unwrap(), "http://169.254.170.2/v2/credentials/id?a=b");
        assert_eq!(url(None, None).unwrap(), None);
    }

    #[test]
    fn a_relative_uri_cannot_change_the_host() {
        for path in ["@example.org/", ".example.org/", "3/keys", ":81/"] {
            assert!(url(Some(path), None).is_err(), "{path}");
        }
        assert_eq!(url(Some("//example.org"), None).unwrap().unwrap(), "http://169.254.170.2//example.org");
    }

    #[test]
    fn plain_http_is_only_for_loopback_and_the_known_agents() {
        for host in ["localhost:1", "127.0.0.9", "[::1]", "169.254.170.2", "169.254.170.23", "[fd00:ec2:0::23]"] {
            assert!(url(None, Some(&format!("http://{host}/keys"))).is_ok(), "{host}");
        }
        assert!(url(None, Some("https://example.org/keys")).is_ok());
        for full in ["http://example.org/", "http://169.254.170.3/", "http://localhost@example.org/", "ftp://localhost"]
        {
            assert!(url(None, Some(full)).is_err(), "{full}");
        }
    }
}
