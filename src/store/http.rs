//! A [`Store`] on a server that accepts HTTP PUT, and the helpers with which other clients read responses too.

use std::io;
use std::path::Path;

use anyhow::{Result, anyhow};

use super::sidecar::SHA256;
use super::{Access, ListedFile, Store, StoredFile, WriteCondition, content_type};
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::sys::digest::{HashingWriter, Sha256};
use crate::sys::error::Help;

const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;
const PRECONDITION_FAILED: u16 = 412;

/// The path that access is checked on. The servers are Maven repositories, which may refuse other names.
const ACCESS_CHECK_PATH: &str = "maven-metadata.xml";

/// A store whose files are read with GET and written with PUT, below one URL.
#[derive(Debug)]
pub struct HttpStore {
    pub url: Url,
    pub auth: Option<Auth>,
    /// The help for when the server asks for credentials or refuses them.
    pub credentials_help: String,
}

impl HttpStore {
    fn request(&self, method: Method, path: &str) -> Request {
        Request::new(method, http::below(&self.url, path)).auth(self.auth.as_ref()).header("cache-control", "no-cache")
    }

    /// Sends a request once, and fails if the server does not accept the credentials.
    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        if response.status == UNAUTHORIZED {
            let problem = if self.auth.is_some() { "refuses the credentials" } else { "wants credentials" };
            return Err(anyhow!("the server {problem}: {}", response.describe()).help(&self.credentials_help));
        }
        Ok(response)
    }

    fn get(&self, path: &str) -> Result<Response> {
        self.send(&self.request(Method::GET, path))
    }

    /// Reads the digest in the `.sha256` file next to `path`. Returns `None` if that file is missing or invalid.
    fn stated_digest(&self, path: &str) -> Result<Option<Sha256>> {
        let Some(sidecar) = self.read(&format!("{path}.{SHA256}"))? else { return Ok(None) };
        let text = String::from_utf8_lossy(&sidecar.bytes);
        Ok(text.split_whitespace().next().and_then(|word| word.parse().ok()))
    }
}

impl Store for HttpStore {
    fn read(&self, path: &str) -> Result<Option<StoredFile>> {
        retry(|_| read_body(self.get(path)?))
    }

    fn download(&self, path: &str, to: &Path) -> Result<()> {
        retry(|_| save_body(self.get(path)?, to))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        let request = self.request(Method::HEAD, path);
        retry(|_| Ok(self.send(&request)?.found()?.is_some()))
    }

    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        if !self.exists(path)? {
            return Ok(None);
        }
        // The checksum file is written after the file itself, so it can be trusted, which avoids a download.
        match self.stated_digest(path)? {
            Some(digest) => Ok(Some(digest)),
            None => retry(|_| hash_body(self.get(path)?)),
        }
    }

    fn write(&self, path: &str, blob: &Blob, _: Sha256, condition: WriteCondition<'_>) -> Result<bool> {
        let mut request = self.request(Method::PUT, path).body(content_type(path), vec![blob.clone()]);
        if let Some((name, value)) = condition.header() {
            request = request.header(name, value);
        }
        let response = retry(|_| self.send(&request))?;
        if response.status == PRECONDITION_FAILED {
            return Ok(false);
        }
        response.success()?;
        Ok(true)
    }

    fn list(&self, _: &str) -> Result<Option<Vec<ListedFile>>> {
        Ok(None)
    }

    fn delete(&self, path: &str) -> Result<()> {
        let request = self.request(Method::DELETE, path);
        retry(|_| self.send(&request)?.found())
            .help("the server must allow DELETE, and the account must have that right")?;
        Ok(())
    }

    /// Sends OPTIONS, which shows a wrong login. It cannot show more: to Nexus that is a read, which anyone may do.
    fn check_access(&self) -> Result<Access> {
        let request = self.request(Method::OPTIONS, ACCESS_CHECK_PATH);
        let response = retry(|_| self.send(&request))?;
        if self.auth.is_none() {
            let reason = format!("it has no credentials. If it needs any, {}", self.credentials_help);
            return Ok(Access::NotChecked(reason));
        }
        // A firewall that forbids the method itself forbids it without credentials too.
        if response.status == FORBIDDEN && retry(|_| request.clone().auth(None).send())?.status != FORBIDDEN {
            let error = anyhow!("the server refuses the credentials: {}", response.describe());
            return Err(error.help(&self.credentials_help));
        }
        Ok(Access::NotChecked("a Maven server shows only at the first upload whether an account may write".to_owned()))
    }

    fn url(&self) -> Result<Url> {
        Ok(self.url.clone())
    }

    /// Many servers ignore conditions, as nginx does, and nothing harmless tells which.
    fn enforces_conditions(&self, _: &str, _: &[u8]) -> bool {
        false
    }
}

/// Reads a small file from the response to a GET. Returns `None` for a 404.
pub fn read_body(response: Response) -> Result<Option<StoredFile>> {
    let Some(response) = response.found()? else { return Ok(None) };
    let etag = response.header("etag").map(str::to_owned);
    Ok(Some(StoredFile { bytes: response.bytes()?, etag }))
}

/// Saves the response to a GET at the local path `to`.
pub fn save_body(response: Response, to: &Path) -> Result<()> {
    response.success()?.copy_to(&mut fs_err::File::create(to)?)?;
    Ok(())
}

/// Hashes the response to a GET without storing it. Returns `None` for a 404.
pub fn hash_body(response: Response) -> Result<Option<Sha256>> {
    let Some(response) = response.found()? else { return Ok(None) };
    let mut hasher = HashingWriter::new(io::sink());
    response.copy_to(&mut hasher)?;
    Ok(Some(hasher.finish().sha256))
}
