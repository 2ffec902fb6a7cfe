//! One repository of an OCI registry.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, bail, ensure};

pub use super::auth::Login;
use super::{Descriptor, INDEX, MANIFEST, auth};
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::{Transient, retry};
use crate::sys::digest::{HashingWriter, Sha256};
use crate::sys::{files, jobs};

const DOCKER_TYPES: &str =
    "application/vnd.docker.distribution.manifest.list.v2+json, application/vnd.docker.distribution.manifest.v2+json";

pub struct Repository {
    registry: Url,
    name: String,
    login: Option<Login>,
    scopes: Vec<String>,
    sources: Vec<String>,
    granted: Mutex<Option<Auth>>,
}

impl Repository {
    /// The repository of an image reference, to pull from, and the reference's tag or digest.
    pub fn of_reference(text: &str) -> Result<(Self, String)> {
        let reference: oci_spec::distribution::Reference =
            text.parse().with_context(|| format!("`{text}` is neither an image reference nor an OCI layout"))?;
        let host = reference.resolve_registry();
        let secure: Url = format!("https://{host}").parse()?;
        // As with Docker, a registry on this machine speaks plain HTTP.
        let registry = if http::is_loopback(&secure) { format!("http://{host}").parse()? } else { secure };
        let name = reference.repository().to_owned();
        let scopes = vec![format!("repository:{name}:pull")];
        let repository = Self {
            registry,
            name,
            login: Login::from_docker(host)?,
            scopes,
            sources: Vec::new(),
            granted: Mutex::default(),
        };
        Ok((repository, reference.digest().or(reference.tag()).unwrap_or("latest").to_owned()))
    }

    /// A repository to push to. Blobs may be mounted from `sources`, which are on the same registry.
    pub fn for_push(registry: Url, name: String, login: Option<Login>, sources: Vec<String>) -> Self {
        let pulls = sources.iter().map(|source| format!("repository:{source}:pull"));
        let scopes = [format!("repository:{name}:pull,push")].into_iter().chain(pulls).collect();
        Self { registry, name, login, scopes, sources, granted: Mutex::default() }
    }

    fn url(&self, path: &str) -> Url {
        http::below(&self.registry, &format!("v2/{}/{path}", self.name))
    }

    /// One attempt. A 401 is answered once, which also renews a token that has expired.
    fn send(&self, request: &Request) -> Result<Response> {
        if request.url().origin() != self.registry.origin() {
            return request.send();
        }
        let granted = || jobs::lock(&self.granted);
        let held = granted().clone();
        let mut response = request.clone().auth(held.as_ref()).send()?;
        let challenge = response.header("www-authenticate").filter(|_| response.url.origin() == self.registry.origin());
        if let Some(challenge) = challenge.filter(|_| response.status == 401)
            && let Some(auth) = auth::answer(challenge, &self.registry, self.login.as_ref(), &self.scopes)?
        {
            *granted() = Some(auth.clone());
            response = request.clone().auth(Some(&auth)).send()?;
        }
        if matches!(response.status, 401 | 403) {
            let state = if self.login.is_some() { "refuses the credentials" } else { "wants credentials" };
            bail!(
                "the registry {state}: {}\nhelp: run `docker login {}`",
                response.complaint(),
                self.registry.authority()
            );
        }
        Ok(response)
    }

    /// The manifest or index under a tag or digest.
    pub fn manifest(&self, reference: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        let request = Request::get(self.url(&format!("manifests/{reference}")));
        let request = request.header("accept", format!("{INDEX}, {MANIFEST}, {DOCKER_TYPES}"));
        retry(|_| {
            let Some(response) = self.send(&request)?.found()? else { return Ok(None) };
            let media_type = response.header("content-type").unwrap_or(MANIFEST).to_owned();
            let bytes = response.bytes()?;
            Ok(Some((Descriptor::of(&media_type, &bytes), bytes)))
        })
    }

    pub fn put_manifest(&self, reference: &str, media_type: &str, bytes: &[u8]) -> Result<()> {
        let request = Request::new(Method::PUT, self.url(&format!("manifests/{reference}")))
            .body(media_type, vec![Blob::bytes(bytes)]);
        retry(|_| self.send(&request)?.success().map(drop))
    }

    fn has_blob(&self, digest: Sha256) -> Result<bool> {
        Ok(self.send(&Request::new(Method::HEAD, self.url(&format!("blobs/sha256:{digest}"))))?.found()?.is_some())
    }

    /// Opens an upload, or with `mount` asks for that blob of that repository.
    fn start_upload(&self, mount: Option<(Sha256, &str)>) -> Result<Response> {
        let mut url = self.url("blobs/uploads/");
        if let Some((digest, source)) = mount {
            url.query_pairs_mut().extend_pairs([("mount", format!("sha256:{digest}").as_str()), ("from", source)]);
        }
        self.send(&Request::new(Method::POST, url).body("application/octet-stream", Vec::new()))?.success()
    }

    fn cancel(&self, upload: &Response) {
        // A registry drops an upload that was left open by itself, in the end.
        let _ = upload.location().map(|url| self.send(&Request::new(Method::DELETE, url)));
    }

    /// Opens an upload and cancels it, which shows that the credentials may push.
    pub fn check_push(&self) -> Result<()> {
        retry(|_| self.start_upload(None).map(|upload| self.cancel(&upload)))
    }

    /// Registries differ in the status of each step, so only the digest says whether a blob arrived.
    pub fn push_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        retry(|_| {
            if self.has_blob(digest)? {
                return Ok(());
            }
            for source in &self.sources {
                let answer = self.start_upload(Some((digest, source)))?;
                if self.has_blob(digest)? {
                    return Ok(());
                }
                self.cancel(&answer);
            }
            let mut url =
                self.start_upload(None)?.location().context("the registry opened an upload and gave no Location")?;
            url.query_pairs_mut().append_pair("digest", &format!("sha256:{digest}"));
            let response =
                self.send(&Request::new(Method::PUT, url).body("application/octet-stream", vec![blob.clone()]))?;
            match response.status {
                _ if self.has_blob(digest)? => Ok(()),
                // The registry has lost the upload, or a part of it.
                200..300 | 404 | 416 => {
                    Err(Transient::error(format!("the blob did not arrive: {}", response.complaint())))
                }
                _ => bail!(response.complaint()),
            }
        })
    }

    pub fn pull_blob(&self, digest: Sha256, path: &Path) -> Result<()> {
        let request = Request::get(self.url(&format!("blobs/sha256:{digest}")));
        retry(|_| {
            let response = self.send(&request)?.success()?;
            files::write_with(path, |writer| {
                let mut hashing = HashingWriter::new(writer);
                response.copy_to(&mut hashing)?;
                ensure!(hashing.finish().sha256 == digest, "the registry sent other bytes for sha256:{digest}");
                Ok(())
            })
        })
    }
}
