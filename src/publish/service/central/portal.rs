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

/// The response of the `deployments` endpoint.
#[derive(Debug, Deserialize)]
struct DeploymentList {
    #[serde(default)]
    deployments: Vec<ListedDeployment>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct ListedDeployment {
    deployment_id: String,
    #[serde(default)]
    deployment_name: String,
    deployment_state: DeploymentState,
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

    /// Finds the id of a deployment with this name that has not failed.
    pub fn find(&self, name: &str) -> Result<Option<String>> {
        let list: Option<DeploymentList> =
            self.fetch_json(&self.request(Method::GET, "deployments", &[("deploymentName", name)]))?;
        let mut deployments = list.into_iter().flat_map(|list| list.deployments);
        let found = deployments.find(|it| it.deployment_name == name && it.deployment_state != DeploymentState::Failed);
        Ok(found.map(|deployment| deployment.deployment_id))
    }

    /// Has the Portal publish a deployment that it has validated. That cannot be taken back.
    pub fn publish(&self, id: &str) -> Result<()> {
        let request = self.request(Method::POST, &format!("deployment/{id}"), &[]).body("application/json", Vec::new());
        retry(|_| self.send(&request)?.success())?;
        Ok(())
    }

    /// Uploads a bundle as a deployment called `name`, and returns its id. The Portal validates it, and then waits.
    pub fn upload(&self, bundle: &Path, name: &str) -> Result<String> {
        let file = Field::File("bundle.zip".to_owned(), Blob::file(bundle)?);
        let (content_type, body) = http::form(&[("bundle".to_owned(), file)]);
        let query = [("name", name), ("publishingType", "USER_MANAGED")];
        let request = self.request(Method::POST, "upload", &query).body(&content_type, body);
        let id = retry(|_| self.send(&request)?.success()?.bytes())?;
        Ok(String::from_utf8_lossy(&id).trim().to_owned())
    }

    fn request(&self, method: Method, endpoint: &str, query: &[(&str, &str)]) -> Request {
        let mut url = http::below(&self.api_url, endpoint);
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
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
    fn states_are_spelled_as_in_the_api() {
        let state = |json| serde_json::from_str::<DeploymentStatus>(json).unwrap().state;
        assert_eq!(state(r#"{"deploymentState": "FAILED"}"#), DeploymentState::Failed);
        assert_eq!(state(r#"{"deploymentState": "VALIDATING"}"#), DeploymentState::InProgress);
    }
}
