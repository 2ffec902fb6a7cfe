//! A client for the releases of one repository, in GitHub's REST API.

use anyhow::{Context, Result, anyhow, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::{Transient, retry};
use crate::plan::destination::DestinationSettings;
use crate::publish::credentials::Credentials;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;

const JSON: &str = "application/vnd.github+json";
/// The most items that a page of a list may have.
const PAGE_SIZE: &str = "100";

const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;
const UNPROCESSABLE: u16 = 422;

/// One repository. The public methods retry after transient errors, unless they say otherwise.
#[derive(Clone, Debug)]
pub struct Api {
    /// The API's address of the repository.
    url: Url,
    auth: Option<Auth>,
    /// The help for when GitHub asks for a token or refuses it.
    pub credentials_help: String,
}

/// A release as GitHub describes it.
#[derive(Clone, Debug, Deserialize)]
pub struct GithubRelease {
    pub id: u64,
    pub tag_name: String,
    pub body: Option<String>,
    pub draft: bool,
    pub prerelease: bool,
    /// Whether its assets can no longer change.
    #[serde(default)]
    pub immutable: bool,
    /// The address for uploads, which ends in the template `{?name,label}`.
    upload_url: String,
}

/// A file of a release.
#[derive(Clone, Debug, Deserialize)]
pub struct Asset {
    pub id: u64,
    pub name: String,
    pub size: u64,
    /// It is `uploaded`, unless an upload failed and left an empty asset.
    state: String,
    /// Older servers and older assets have none.
    digest: Option<String>,
}

/// A reference or an annotated tag, either of which points at a git object.
#[derive(Debug, Deserialize)]
struct Pointer {
    object: GitObject,
}

#[derive(Debug, Deserialize)]
struct GitObject {
    #[serde(rename = "type")]
    kind: String,
    sha: String,
}

impl GithubRelease {
    pub fn body(&self) -> &str {
        self.body.as_deref().unwrap_or_default()
    }
}

impl Asset {
    pub fn is_uploaded(&self) -> bool {
        self.state == "uploaded"
    }

    pub fn sha256(&self) -> Option<Sha256> {
        self.digest.as_ref()?.strip_prefix("sha256:")?.parse().ok()
    }
}

/// Returns the root of the API that belongs to a repository's web address.
fn api_root(web_url: &Url) -> Result<Url> {
    let host = web_url.host_str().unwrap_or_default();
    if host == "github.com" || host.ends_with(".ghe.com") {
        return Ok(format!("https://api.{host}").parse()?);
    }
    Ok(web_url.join("/api/v3")?)
}

impl Api {
    /// Finds the API's address and the token, and sends no request.
    pub fn new(settings: &DestinationSettings, credentials: &Credentials<'_>) -> Result<Self> {
        let web_url = settings.url()?;
        let url = http::below(&api_root(&web_url)?, &format!("repos/{}", settings.github_repository()?));
        Ok(Self { url, auth: credentials.github(&web_url)?, credentials_help: credentials.github_help() })
    }

    pub fn has_token(&self) -> bool {
        self.auth.is_some()
    }

    fn request_to(&self, method: Method, url: Url, accept: &str) -> Request {
        let request = Request::new(method, url).auth(self.auth.as_ref());
        request.header("accept", accept).header("x-github-api-version", "2022-11-28")
    }

    fn request(&self, method: Method, path: &str) -> Request {
        self.request_to(method, http::below(&self.url, path), JSON)
    }

    fn request_with(&self, method: Method, path: &str, body: &Value) -> Request {
        self.request(method, path).body("application/json", vec![Blob::bytes(body.to_string())])
    }

    /// Sends a request once, and fails if GitHub does not accept the token.
    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        // GitHub also answers 403 to a client that is too fast.
        if response.status == FORBIDDEN && response.retry_after().is_some() {
            return Err(Transient { retry_after: response.retry_after(), message: response.describe() }.into());
        }
        if matches!(response.status, UNAUTHORIZED | FORBIDDEN) {
            let problem = if self.has_token() { "refuses the token" } else { "wants a token" };
            return Err(anyhow!("GitHub {problem}: {}", response.describe()).help(&self.credentials_help));
        }
        Ok(response)
    }

    /// Reads one object. Returns `None` if it does not exist.
    fn get<T: DeserializeOwned>(&self, path: &str) -> Result<Option<T>> {
        retry(|_| self.send(&self.request(Method::GET, path))?.found()?.map(Response::json).transpose())
    }

    /// Reads all pages of a list.
    fn list<T: DeserializeOwned>(&self, path: &str) -> Result<Vec<T>> {
        let mut first = http::below(&self.url, path);
        first.query_pairs_mut().append_pair("per_page", PAGE_SIZE);
        let mut items = Vec::new();
        let mut next = Some(first);
        while let Some(url) = next.take() {
            ensure!(url.origin() == self.url.origin(), "GitHub continues a list on another server");
            let page: Vec<T> = retry(|_| {
                let response = self.send(&self.request_to(Method::GET, url.clone(), JSON))?.found()?;
                let help = format!("check `url`. For a private repository, {}", self.credentials_help);
                let response =
                    response.with_context(|| format!("there is no {}", http::display_url(&url))).help(help)?;
                next = response.next_page();
                response.json()
            })?;
            items.extend(page);
        }
        Ok(items)
    }

    /// Lists all releases. Drafts are among them only for a token that may write.
    pub fn releases(&self) -> Result<Vec<GithubRelease>> {
        self.list("releases")
    }

    /// Returns the release that `releases/latest` leads to.
    pub fn latest(&self) -> Result<Option<GithubRelease>> {
        self.get("releases/latest")
    }

    /// Makes one attempt to create a release. GitHub takes any number of drafts for one tag, so a retry must look first.
    pub fn try_create(&self, fields: &Value) -> Result<GithubRelease> {
        let response = self.send(&self.request_with(Method::POST, "releases", fields))?;
        let help = match response.status {
            UNPROCESSABLE => "push the commit or its tag to this repository first",
            _ => &self.credentials_help,
        };
        response.success().help(help)?.json()
    }

    /// Changes some fields of a release.
    pub fn update(&self, release: &GithubRelease, fields: &Value) -> Result<()> {
        let request = self.request_with(Method::PATCH, &format!("releases/{}", release.id), fields);
        retry(|_| self.send(&request)?.success())?;
        Ok(())
    }

    /// Deletes a release with its assets. Its tag stays.
    pub fn delete(&self, release: &GithubRelease) -> Result<()> {
        let path = format!("releases/{}", release.id);
        retry(|_| self.send(&self.request(Method::DELETE, &path))?.found())?;
        // To a token that may not write, GitHub can answer as if there were nothing to delete.
        if self.get::<GithubRelease>(&path)?.is_some() {
            return Err(anyhow!("GitHub has not deleted {}", release.tag_name).help(&self.credentials_help));
        }
        Ok(())
    }

    pub fn assets(&self, release: &GithubRelease) -> Result<Vec<Asset>> {
        self.list(&format!("releases/{}/assets", release.id))
    }

    /// Makes one attempt to start the download of an asset.
    pub fn try_download(&self, asset: &Asset) -> Result<Response> {
        let url = http::below(&self.url, &format!("releases/assets/{}", asset.id));
        self.send(&self.request_to(Method::GET, url, "application/octet-stream"))
    }

    /// Makes one attempt to upload an asset. Returns `None` if the name is taken.
    pub fn try_upload(
        &self,
        release: &GithubRelease,
        name: &str,
        content_type: &str,
        blob: &Blob,
    ) -> Result<Option<Asset>> {
        let mut url: Url = release.upload_url.split('{').next().unwrap_or_default().parse()?;
        ensure!(url.scheme() == self.url.scheme(), "GitHub asks for uploads at {}", http::display_url(&url));
        url.query_pairs_mut().append_pair("name", name);
        let response = self.send(&self.request_to(Method::POST, url, JSON).body(content_type, vec![blob.clone()]))?;
        if response.status != UNPROCESSABLE {
            return response.success()?.json().map(Some);
        }
        let answer = response.describe();
        if answer.contains("already_exists") { Ok(None) } else { Err(anyhow!(answer)) }
    }

    pub fn delete_asset(&self, asset: &Asset) -> Result<()> {
        let request = self.request(Method::DELETE, &format!("releases/assets/{}", asset.id));
        retry(|_| self.send(&request)?.found())?;
        Ok(())
    }

    /// Returns the commit that a tag points at, if the tag exists.
    pub fn commit_of_tag(&self, tag: &str) -> Result<Option<String>> {
        let Some(Pointer { mut object }) = self.get(&format!("git/ref/tags/{tag}"))? else { return Ok(None) };
        while object.kind == "tag" {
            let annotated: Option<Pointer> = self.get(&format!("git/tags/{}", object.sha))?;
            object = annotated.with_context(|| format!("cannot read the tag {tag}"))?.object;
        }
        Ok(Some(object.sha))
    }

    pub fn has_commit(&self, commit: &str) -> Result<bool> {
        Ok(self.get::<Value>(&format!("git/commits/{commit}"))?.is_some())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_api_is_on_a_host_of_its_own_except_on_enterprise_server() {
        let root = |url: &str| api_root(&url.parse().unwrap()).unwrap().to_string();
        assert_eq!(root("https://github.com/team/demo"), "https://api.github.com/");
        assert_eq!(root("https://github.example.org/team/demo"), "https://github.example.org/api/v3");
    }
}
