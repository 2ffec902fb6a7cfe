//! Answers a registry's `WWW-Authenticate` challenge, with a password or with a token from the server that it names.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use super::login::Login;
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Url};

/// A token server's response. Servers differ in which field they use. It has no `Debug`, since both are secrets.
#[derive(Deserialize)]
struct TokenResponse {
    token: Option<String>,
    access_token: Option<String>,
}

/// Returns the authorization that a `challenge` from `registry` asks for: a token for a `Bearer` challenge, and the
/// login's password for any other. Returns `None` if there is no password, or if the token server grants no token.
///
/// `scopes` are the permissions to ask for, such as `repository:name:pull`.
pub fn answer(challenge: &str, registry: &Url, login: Option<&Login>, scopes: &[String]) -> Result<Option<Auth>> {
    let (scheme, parameters) = challenge.split_once(' ').unwrap_or((challenge, ""));
    if !scheme.eq_ignore_ascii_case("bearer") {
        return Ok(login.and_then(Login::password).cloned());
    }
    let parameters = parse_parameters(parameters);
    // The realm is the URL of the token server.
    let realm = parameters.get("realm").and_then(|realm| registry.join(realm).ok());
    let realm =
        realm.with_context(|| format!("{} asks for a token, but names no realm", http::display_url(registry)))?;
    if login.is_some() && !may_receive_credentials(&realm, registry) {
        bail!("the registry asks for its credentials over plain HTTP, at {}", http::display_url(&realm));
    }
    let service = parameters.get("service").map(String::as_str);
    let response = token_request(realm, service, login, scopes).send()?;
    if matches!(response.status, 401 | 403) {
        return Ok(None);
    }
    let granted: TokenResponse = response.success()?.json()?;
    Ok(granted.token.or(granted.access_token).map(|token| Auth::bearer(&token)))
}

/// Checks whether sending credentials to the token server `realm` is as safe as sending them to `registry`.
fn may_receive_credentials(realm: &Url, registry: &Url) -> bool {
    let registry_is_exposed_anyway = registry.scheme() == "http" && !http::is_loopback(registry);
    realm.scheme() == "https" || http::is_loopback(realm) || registry_is_exposed_anyway
}

/// Builds the request for a token: an OAuth form for a refresh token, and otherwise a `GET` with the password, if any.
fn token_request(realm: Url, service: Option<&str>, login: Option<&Login>, scopes: &[String]) -> Request {
    let mut url = realm.clone();
    let mut query = url.query_pairs_mut();
    if let Some(service) = service {
        query.append_pair("service", service);
    }
    if let Some(Login::Identity(token)) = login {
        query
            .append_pair("grant_type", "refresh_token")
            .append_pair("refresh_token", token)
            .append_pair("client_id", "xtask-dist")
            .append_pair("scope", &scopes.join(" "));
        // A form is encoded like a query. It goes in the body, and the URL with the token in it is not used.
        let form = Blob::bytes(query.finish().query().unwrap_or_default());
        return Request::new(Method::POST, realm).within_origin().body("application/x-www-form-urlencoded", vec![form]);
    }
    for scope in scopes {
        query.append_pair("scope", scope);
    }
    Request::get(query.finish().clone()).auth(login.and_then(Login::password))
}

/// Parses the `key="value"` pairs of a challenge, with the keys in lower case. A quoted value may hold commas.
fn parse_parameters(text: &str) -> BTreeMap<String, String> {
    let mut parameters = BTreeMap::new();
    let mut rest = text;
    while let Some((key, after_key)) = rest.split_once('=') {
        let (value, after_value) = match after_key.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => after_key.split_once(',').unwrap_or((after_key, "")),
        };
        parameters.insert(key.trim_matches([',', ' ']).to_lowercase(), value.to_owned());
        rest = after_value;
    }
    parameters
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_may_be_quoted_or_bare() {
        let parameters = parse_parameters(r#"Realm="https://example.org/t?a=b", service=bare,scope="x:pull,push""#);
        assert_eq!(parameters.len(), 3);
        assert_eq!(parameters["realm"], "https://example.org/t?a=b");
        assert_eq!(parameters["service"], "bare");
        assert_eq!(parameters["scope"], "x:pull,push");
    }

    #[test]
    fn a_registry_cannot_send_credentials_over_a_less_safe_connection_than_its_own() {
        let allowed =
            |realm: &str, registry: &str| may_receive_credentials(&realm.parse().unwrap(), &registry.parse().unwrap());
        assert!(allowed("https://auth.example.org", "https://example.org"));
        assert!(allowed("http://localhost:1", "http://localhost:2"));
        assert!(allowed("http://auth.example.org", "http://example.org"));
        assert!(!allowed("http://auth.example.org", "https://example.org"));
        assert!(!allowed("http://auth.example.org", "http://localhost"));
    }

    #[test]
    fn scopes_go_in_the_query_and_a_refresh_token_does_not() {
        let realm: Url = "https://example.org/token".parse().unwrap();
        let scopes = ["a:pull".to_owned(), "b".to_owned()];
        let anonymous = token_request(realm.clone(), Some("s"), None, &scopes);
        assert_eq!(anonymous.url().query(), Some("service=s&scope=a%3Apull&scope=b"));
        let login = Login::Identity("hidden".to_owned());
        assert_eq!(token_request(realm.clone(), Some("s"), Some(&login), &scopes).url(), &realm);
    }
}
