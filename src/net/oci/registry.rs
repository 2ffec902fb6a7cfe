//! The client for one repository of an OCI registry: its requests, its manifests, and downloads of its blobs.
//!
//! A blob is a layer or a config. A challenge is the `WWW-Authenticate` header of a 401, which says how to log in.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, ensure};
use oci_spec::distribution::Reference;
use reqwest::StatusCode;
use serde::Deserialize;

use super::documents::{Descriptor, INDEX, MANIFEST};
pub use super::login::Login;
use super::{auth, hub};
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::sys::digest::{HashingWriter, Sha256};
use crate::sys::error::Help;
use crate::sys::{files, jobs};

/// Docker's older media types for an index and a manifest, which many base images still have.
const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// A client for one repository of a registry. Its public methods retry after transient errors.
pub struct RegistryClient {
    /// The registry's URL, without the `/v2` of its API.
    registry: Url,
    name: String,
    login: Option<Login>,
    pub(super) grant: Grant,
    /// Deleting has a token of its own, since a token server may refuse all scopes for one that it does not allow.
    pub(super) delete_grant: Grant,
    pub(super) mount_sources: Vec<MountSource>,
}

/// A set of permissions, and the authorization that the registry has given for them.
#[derive(Debug)]
pub(super) struct Grant {
    /// The permissions that a token is requested for.
    scopes: Vec<String>,
    /// The answer to the registry's last challenge, which is sent until the registry refuses it.
    authorization: Mutex<Option<Auth>>,
}

impl Grant {
    fn new(scopes: Vec<String>) -> Self {
        Self { scopes, authorization: Mutex::default() }
    }
}

/// Another repository of the registry, from which a blob can be mounted instead of being uploaded.
#[derive(Debug)]
pub(super) struct MountSource {
    pub name: String,
    /// Each source has a token of its own, since a token server may refuse all scopes for one that it does not allow.
    pub grant: Grant,
}

/// One page of a repository's tags. A repository without any may have `null` in place of the list.
#[derive(Debug, Deserialize)]
pub(super) struct TagPage {
    pub tags: Option<Vec<String>>,
}

impl RegistryClient {
    /// Parses an image reference. Returns a client that can pull from its repository, with the user's stored login,
    /// and the reference's digest, or else its tag, or else `latest`.
    pub fn of_reference(text: &str) -> Result<(Self, String)> {
        let reference: Reference =
            text.parse().with_context(|| format!("`{text}` is neither an image reference nor an OCI layout"))?;
        let host = hub::api_host(reference.registry());
        let name = reference.repository();
        let repository = Self {
            registry: registry_url(host)?,
            name: name.to_owned(),
            login: Login::stored(host, name)?,
            grant: Grant::new(vec![format!("repository:{name}:pull")]),
            delete_grant: Grant::new(Vec::new()),
            mount_sources: Vec::new(),
        };
        let version = reference.digest().or(reference.tag()).unwrap_or("latest");
        Ok((repository, version.to_owned()))
    }

    /// Creates a client for pushing. Blobs may be mounted from `mount_sources`, which are on the same registry.
    pub fn for_push(registry: Url, name: String, login: Option<Login>, mount_sources: Vec<String>) -> Self {
        let push_scope = format!("repository:{name}:pull,push");
        let mount_source = |name: String| {
            let grant = Grant::new(vec![push_scope.clone(), format!("repository:{name}:pull")]);
            MountSource { name, grant }
        };
        let mount_sources = mount_sources.into_iter().map(mount_source).collect();
        let delete_grant = Grant::new(vec![format!("{push_scope},delete")]);
        Self { registry, name, login, grant: Grant::new(vec![push_scope]), delete_grant, mount_sources }
    }

    /// Downloads the manifest or index under a tag or digest, if there is one. Returns its descriptor and its bytes.
    pub fn manifest(&self, reference: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        retry(|_| self.try_manifest(reference))
    }

    /// Uploads a manifest or index under a tag or digest.
    pub fn put_manifest(&self, reference: &str, media_type: &str, bytes: &[u8]) -> Result<()> {
        let request =
            Request::new(Method::PUT, self.manifest_url(reference)).body(media_type, vec![Blob::bytes(bytes)]);
        retry(|_| self.send(&request)?.success())?;
        Ok(())
    }

    /// Downloads a blob to `path`, which appears only if the contents match the digest.
    pub fn pull_blob(&self, digest: Sha256, path: &Path) -> Result<()> {
        let request = Request::get(self.blob_url(digest));
        retry(|_| {
            let response = self.send(&request)?.success()?;
            files::write_with(path, |writer| copy_verified(response, writer, digest))
        })
    }

    /// Makes one attempt to download a manifest or index. Returns `None` if there is none.
    fn try_manifest(&self, reference: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        let accepted = [INDEX, MANIFEST, DOCKER_INDEX, DOCKER_MANIFEST].join(", ");
        let request = Request::get(self.manifest_url(reference)).header("accept", accepted);
        let response = self.send_with(&self.grant, &request)?;
        // Artifactory can answer 403 for a tag that does not exist. A digest has a colon, and no list would show it.
        if response.status == StatusCode::FORBIDDEN && !reference.contains(':') && self.lacks_tag(reference)? {
            return Ok(None);
        }
        let Some(response) = self.unless_refused(response)?.found()? else { return Ok(None) };
        let media_type = response.header("content-type").unwrap_or(MANIFEST).to_owned();
        let bytes = response.bytes()?;
        Ok(Some((Descriptor::of(&media_type, &bytes), bytes)))
    }

    /// Checks that a tag whose manifest was refused is missing, so that one that is only unreadable is not overwritten.
    ///
    /// The list of tags decides. An empty repository has no list, and must then be shown to be readable.
    fn lacks_tag(&self, tag: &str) -> Result<bool> {
        let mut pages = vec![self.url("tags/list")];
        while let Some(url) = pages.last() {
            let response = self.send_with(&self.grant, &Request::get(url.clone()))?;
            if !response.is_success() {
                return Ok(pages.len() == 1 && self.may_read_blobs()?);
            }
            let next = response.next_page();
            if response.json::<TagPage>()?.tags.unwrap_or_default().iter().any(|listed| listed == tag) {
                return Ok(false);
            }
            let Some(next) = next else { break };
            ensure!(!pages.contains(&next), "the pages of the registry's list of tags form a loop");
            pages.push(next);
        }
        Ok(true)
    }

    /// Checks whether the registry tells that a blob is missing, which it does only for those who may read.
    fn may_read_blobs(&self) -> Result<bool> {
        let request = Request::new(Method::HEAD, self.blob_url(Sha256::of("a blob that is never pushed")));
        Ok(self.send_with(&self.grant, &request)?.status == StatusCode::NOT_FOUND)
    }

    pub(super) fn has_blob(&self, digest: Sha256) -> Result<bool> {
        let response = self.send(&Request::new(Method::HEAD, self.blob_url(digest)))?;
        Ok(response.found()?.is_some())
    }

    /// Makes one attempt at a request, with credentials if it goes to the registry itself. A 401 or 403 is an error.
    pub(super) fn send(&self, request: &Request) -> Result<Response> {
        let response = self.send_with(&self.grant, request)?;
        if request.url().origin() == self.registry.origin() { self.unless_refused(response) } else { Ok(response) }
    }

    /// Makes one attempt at a request with the permissions of `grant`, and returns even a 401 or 403.
    ///
    /// After a challenge, it authenticates and repeats the request once, which also renews an expired token.
    pub(super) fn send_with(&self, grant: &Grant, request: &Request) -> Result<Response> {
        if request.url().origin() != self.registry.origin() {
            return request.send();
        }
        let authorization = jobs::lock(&grant.authorization).clone();
        let response = request.clone().auth(authorization.as_ref()).send()?;
        if response.status == StatusCode::UNAUTHORIZED
            && response.url.origin() == self.registry.origin()
            && let Some(challenge) = response.header("www-authenticate")
            && let Some(answer) = auth::answer(challenge, &self.registry, self.login.as_ref(), &grant.scopes)?
        {
            *jobs::lock(&grant.authorization) = Some(answer.clone());
            return request.clone().auth(Some(&answer)).send();
        }
        Ok(response)
    }

    /// Turns a 401 or 403 into an error that says how to log in.
    pub(super) fn unless_refused(&self, response: Response) -> Result<Response> {
        if response.status != StatusCode::UNAUTHORIZED && response.status != StatusCode::FORBIDDEN {
            return Ok(response);
        }
        let problem = if self.login.is_some() { "refuses the credentials" } else { "wants credentials" };
        let host = hub::login_name(self.registry.authority());
        Err(anyhow!("the registry {problem}: {}", response.describe())
            .help(format!("run `docker login {host}` or `podman login {host}`")))
    }

    pub(super) fn manifest_url(&self, reference: &str) -> Url {
        self.url(&format!("manifests/{reference}"))
    }

    fn blob_url(&self, digest: Sha256) -> Url {
        self.url(&format!("blobs/sha256:{digest}"))
    }

    pub(super) fn url(&self, path: &str) -> Url {
        http::below(&self.registry, &format!("v2/{}/{path}", self.name))
    }
}

impl fmt::Debug for RegistryClient {
    /// Leaves out all credentials, including any in the URL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "RegistryClient({} at {})", self.name, http::display_url(&self.registry))
    }
}

/// Returns the URL of the registry at `host`. As with Docker, a registry on this machine uses plain HTTP.
fn registry_url(host: &str) -> Result<Url> {
    let secure: Url = format!("https://{host}").parse()?;
    if http::is_loopback(&secure) { Ok(format!("http://{host}").parse()?) } else { Ok(secure) }
}

/// Streams the body of a response into `writer`, and fails if it does not have this digest.
fn copy_verified(response: Response, writer: &mut dyn Write, digest: Sha256) -> Result<()> {
    let mut hashing = HashingWriter::new(writer);
    response.copy_to(&mut hashing)?;
    ensure!(hashing.finish().sha256 == digest, "the blob that the registry sent does not match sha256:{digest}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Is set in the copy of the test process that has the credential helper on its `PATH`.
    const IN_CHILD: &str = "XTASK_DIST_TEST_HAS_HELPER";

    /// The library finds a helper through `PATH`, so the test runs itself again with another one. It sends nothing.
    #[test]
    fn a_credential_helper_is_asked_for_the_hubs_login_under_dockers_key() {
        let hub = hub::name();
        if std::env::var_os(IN_CHILD).is_some() {
            for image in ["ubuntu:24.04", &format!("{hub}/library/ubuntu"), &format!("index.{hub}/library/ubuntu")] {
                let (client, _) = RegistryClient::of_reference(image).unwrap();
                assert_eq!(client.url("").as_str(), format!("https://index.{hub}/v2/library/ubuntu/"));
                assert!(client.login.is_some(), "{image}");
            }
            assert!(Login::stored(hub, "team/demo").unwrap().is_some());
            assert!(Login::stored("example.org", "team/demo").unwrap().is_none());
            return;
        }
        let dir = files::private_temp_dir().unwrap();
        let dockers_key = format!("https://index.{hub}/v1/");
        let config = serde_json::json!({"auths": {&dockers_key: {}}, "credsStore": "hub"}).to_string();
        files::write(&dir.path().join("config.json"), config).unwrap();
        let output = Command::new(std::env::current_exe().unwrap())
            .arg("a_credential_helper_is_asked_for_the_hubs_login_under_dockers_key")
            .env(IN_CHILD, "1")
            .env("HUB_LOGIN_KEY", &dockers_key)
            .env("PATH", concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/publish/helpers"))
            .env("DOCKER_CONFIG", dir.path())
            .env("REGISTRY_AUTH_FILE", dir.path().join("none"))
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("1 passed"), "{report}");
    }
}
