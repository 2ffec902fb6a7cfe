//! A client for the publisher API of Maven Central's Portal.

use std::path::Path;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::archive::Blob;
use crate::formats::maven::repository::layout::MavenModule;
use crate::net::http::{self, Auth, Field, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::sys::error::Help;

const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;

/// The Portal, with the credentials to use it. Its public methods retry after transient errors.
#[derive(Debug)]
pub struct Portal {
    /// The root of the publisher API.
    pub api_url: Url,
    auth: Auth,
    /// The help for when the Portal refuses the credentials.
    credentials_help: String,
}

/// What the Portal does with a bundle once it has validated it.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
pub enum PublishingType {
    /// The Portal publishes it.
    Automatic,
    /// The Portal waits for the user to publish it.
    UserManaged,
}

/// The status of a deployment, which is the Portal's name for an uploaded bundle.
#[derive(Debug, Deserialize)]
pub struct DeploymentStatus {
    #[serde(rename = "deploymentState")]
    pub state: DeploymentState,
    /// Why the deployment failed. It is only shown to the user.
    #[serde(default)]
    pub errors: serde_json::Value,
}

/// How far the Portal has got with a deployment.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum DeploymentState {
    Validated,
    Publishing,
    Published,
    Failed,
    /// Any other state, such as `PENDING` or `VALIDATING`.
    #[serde(other)]
    InProgress,
}

/// The response of the `published` endpoint.
#[derive(Debug, Deserialize)]
struct PublishedResponse {
    published: Option<bool>,
}

impl Portal {
    /// Makes a client from the URL of either the Portal or its API.
    pub fn new(url: Url, auth: Auth, credentials_help: String) -> Self {
        let api_url = if url.path().contains("/api/") { url } else { http::below(&url, "api/v1/publisher") };
        Self { api_url, auth, credentials_help }
    }

    /// Returns whether Central has published a module, with any contents.
    pub fn is_published(&self, module: &MavenModule) -> Result<bool> {
        let query = [("namespace", &*module.group), ("name", &module.artifact), ("version", &module.version)];
        let response: Option<PublishedResponse> = self.fetch_json(&self.request(Method::GET, "published", &query))?;
        Ok(response.is_some_and(|response| response.published == Some(true)))
    }

    /// Fetches the status of a deployment. Returns `None` if the Portal does not know the id.
    pub fn status(&self, id: &str) -> Result<Option<DeploymentStatus>> {
        self.fetch_json(&self.request(Method::POST, "status", &[("id", id)]).body("application/json", Vec::new()))
    }

    /// Uploads a bundle as a deployment that the Portal shows under `name`, and returns its id.
    pub fn upload(&self, bundle: &Path, name: &str, publishing_type: PublishingType) -> Result<String> {
        let file = Field::File("bundle.zip".to_owned(), Blob::file(bundle)?);
        let (content_type, body) = http::form(&[("bundle".to_owned(), file)]);
        let query = [("name", name), ("publishingType", publishing_type.into())];
        let request = self.request(Method::POST, "upload", &query).body(&content_type, body);
        let id = retry(|_| self.send(&request)?.success()?.bytes())?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    fn request(&self, method: Method, endpoint: &str, query: &[(&str, &str)]) -> Request {
        let mut url = http::below(&self.api_url, endpoint);
        url.query_pairs_mut().extend_pairs(query);
        Request::new(method, url).auth(Some(&self.auth))
    }

    /// Sends a request, with retries, and parses its response. Returns `None` for a 404.
    fn fetch_json<T: DeserializeOwned>(&self, request: &Request) -> Result<Option<T>> {
        retry(|_| self.send(request)?.found()?.map(Response::json).transpose())
    }

    /// Sends a request once, and fails if the Portal does not accept the credentials.
    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        if matches!(response.status, UNAUTHORIZED | FORBIDDEN) {
            let error = anyhow!("the Portal refuses the credentials: {}", response.describe());
            return Err(error.help(&self.credentials_help));
        }
        Ok(response)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_and_publishing_types_are_spelled_as_in_the_api() {
        let state = |json| serde_json::from_str::<DeploymentStatus>(json).unwrap().state;
        assert_eq!(state(r#"{"deploymentState": "FAILED"}"#), DeploymentState::Failed);
        assert_eq!(state(r#"{"deploymentState": "VALIDATING"}"#), DeploymentState::InProgress);
        assert_eq!(<&str>::from(PublishingType::UserManaged), "USER_MANAGED");
    }
}
