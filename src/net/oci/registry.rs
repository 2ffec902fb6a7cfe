//! Pulls manifests and blobs from one repository of an OCI registry, and pushes them to it.
//!
//! A blob is a layer or a config. To mount a blob is to have the registry link it from another of its repositories,
//! which saves the upload. A challenge is the `WWW-Authenticate` header of a 401, which says how to authenticate.

use std::fmt;
use std::io::Write;
use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow, bail, ensure};
use oci_spec::distribution::Reference;
use reqwest::StatusCode;

use super::auth;
pub use super::auth::Login;
use super::documents::{Descriptor, INDEX, MANIFEST};
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::{Transient, retry};
use crate::sys::digest::{HashingWriter, Sha256};
use crate::sys::error::Help;
use crate::sys::{files, jobs};

/// Docker's older media types for an index and a manifest, which many base images still have.
const DOCKER_INDEX: &str = "application/vnd.docker.distribution.manifest.list.v2+json";
const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
const BINARY: &str = "application/octet-stream";

/// A client for one repository of a registry. Its public methods retry after transient errors.
pub struct RegistryClient {
    /// The registry's URL, without the `/v2` of its API.
    registry: Url,
    name: String,
    login: Option<Login>,
    /// The permissions that a token is requested for.
    scopes: Vec<String>,
    /// Other repositories of this registry, from which a blob can be mounted instead of being uploaded.
    mount_sources: Vec<String>,
    /// The answer to the registry's last challenge, which is sent until the registry refuses it.
    authorization: Mutex<Option<Auth>>,
}

impl RegistryClient {
    /// Parses an image reference. Returns a client that can pull from its repository, with Docker's stored credentials,
    /// and the reference's digest, or else its tag, or else `latest`.
    pub fn of_reference(text: &str) -> Result<(Self, String)> {
        let reference: Reference =
            text.parse().with_context(|| format!("`{text}` is neither an image reference nor an OCI layout"))?;
        let host = reference.resolve_registry();
        let name = reference.repository();
        let repository = Self {
            registry: registry_url(host)?,
            name: name.to_owned(),
            login: Login::from_docker(host)?,
            scopes: vec![format!("repository:{name}:pull")],
            mount_sources: Vec::new(),
            authorization: Mutex::default(),
        };
        let version = reference.digest().or(reference.tag()).unwrap_or("latest");
        Ok((repository, version.to_owned()))
    }

    /// Creates a client for pushing. Blobs may be mounted from `mount_sources`, which are on the same registry.
    pub fn for_push(registry: Url, name: String, login: Option<Login>, mount_sources: Vec<String>) -> Self {
        let mut scopes = vec![format!("repository:{name}:pull,push")];
        for source in &mount_sources {
            scopes.push(format!("repository:{source}:pull"));
        }
        Self { registry, name, login, scopes, mount_sources, authorization: Mutex::default() }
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

    /// Starts an upload and cancels it, which shows that the credentials have permission to push.
    pub fn check_push(&self) -> Result<()> {
        let upload = retry(|_| self.start_upload(self.uploads_url()))?;
        self.cancel_upload(&upload);
        Ok(())
    }

    /// Makes sure that the repository has a blob, by mounting it or else by uploading it.
    ///
    /// Registries differ in the status that they give for each step, so only a lookup of the digest counts as success.
    pub fn push_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        retry(
            |_| if self.has_blob(digest)? || self.try_mount(digest)? { Ok(()) } else { self.try_upload(digest, blob) },
        )
    }

    /// Downloads a blob to `path`, which appears only if the contents match the digest.
    pub fn pull_blob(&self, digest: Sha256, path: &Path) -> Result<()> {
        let request = Request::get(self.blob_url(digest));
        retry(|_| {
            let response = self.send(&request)?.success()?;
            files::write_with(path, |writer| copy_verified(response, writer, digest))
        })
    }

    /// Makes one attempt to download a manifest or index. Returns `None` on a 404.
    fn try_manifest(&self, reference: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        let accepted = [INDEX, MANIFEST, DOCKER_INDEX, DOCKER_MANIFEST].join(", ");
        let request = Request::get(self.manifest_url(reference)).header("accept", accepted);
        let Some(response) = self.send(&request)?.found()? else { return Ok(None) };
        let media_type = response.header("content-type").unwrap_or(MANIFEST).to_owned();
        let bytes = response.bytes()?;
        Ok(Some((Descriptor::of(&media_type, &bytes), bytes)))
    }

    fn has_blob(&self, digest: Sha256) -> Result<bool> {
        let response = self.send(&Request::new(Method::HEAD, self.blob_url(digest)))?;
        Ok(response.found()?.is_some())
    }

    /// Asks the registry to mount a blob from each mount source in turn, and returns whether any attempt worked.
    fn try_mount(&self, digest: Sha256) -> Result<bool> {
        for source in &self.mount_sources {
            let mut url = self.uploads_url();
            url.query_pairs_mut().append_pair("mount", &format!("sha256:{digest}")).append_pair("from", source);
            let response = self.start_upload(url)?;
            if self.has_blob(digest)? {
                return Ok(true);
            }
            // A registry that cannot mount the blob starts an ordinary upload instead.
            self.cancel_upload(&response);
        }
        Ok(false)
    }

    /// Makes one attempt to upload a blob in a single request.
    fn try_upload(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        let upload = self.start_upload(self.uploads_url())?;
        let mut url = upload.location().context("the registry started an upload, but gave no Location")?;
        url.query_pairs_mut().append_pair("digest", &format!("sha256:{digest}"));
        let response = self.send(&Request::new(Method::PUT, url).body(BINARY, vec![blob.clone()]))?;
        if self.has_blob(digest)? {
            return Ok(());
        }
        match response.status {
            // The registry has lost the upload, or a part of it.
            200..300 | 404 | 416 => Err(Transient::error(format!("the blob did not arrive: {}", response.describe()))),
            _ => bail!(response.describe()),
        }
    }

    /// Posts to the URL for new uploads. The `Location` of the response is where the upload continues.
    fn start_upload(&self, url: Url) -> Result<Response> {
        self.send(&Request::new(Method::POST, url).body(BINARY, Vec::new()))?.success()
    }

    /// Cancels an upload. A failure is ignored, since a registry eventually drops an upload that was left open.
    fn cancel_upload(&self, upload: &Response) {
        if let Some(url) = upload.location() {
            let _ = self.send(&Request::new(Method::DELETE, url));
        }
    }

    /// Makes one attempt at a request, with credentials if it goes to the registry itself.
    ///
    /// After a challenge, it authenticates and repeats the request once, which also renews an expired token. A 401 or
    /// 403 that remains is an error.
    pub(super) fn send(&self, request: &Request) -> Result<Response> {
        if request.url().origin() != self.registry.origin() {
            return request.send();
        }
        let authorization = jobs::lock(&self.authorization).clone();
        let mut response = request.clone().auth(authorization.as_ref()).send()?;
        if response.status == StatusCode::UNAUTHORIZED
            && response.url.origin() == self.registry.origin()
            && let Some(challenge) = response.header("www-authenticate")
            && let Some(answer) = auth::answer(challenge, &self.registry, self.login.as_ref(), &self.scopes)?
        {
            *jobs::lock(&self.authorization) = Some(answer.clone());
            response = request.clone().auth(Some(&answer)).send()?;
        }
        if response.status == StatusCode::UNAUTHORIZED || response.status == StatusCode::FORBIDDEN {
            let problem = if self.login.is_some() { "refuses the credentials" } else { "wants credentials" };
            return Err(anyhow!("the registry {problem}: {}", response.describe())
                .help(format!("run `docker login {}`", self.registry.authority())));
        }
        Ok(response)
    }

    pub(super) fn manifest_url(&self, reference: &str) -> Url {
        self.url(&format!("manifests/{reference}"))
    }

    fn blob_url(&self, digest: Sha256) -> Url {
        self.url(&format!("blobs/sha256:{digest}"))
    }

    fn uploads_url(&self) -> Url {
        self.url("blobs/uploads/")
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
