//! A server that takes HTTP PUT as a store.

use std::path::Path;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Condition, Store, Stored, content_type};
use crate::archive::Blob;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::sys::digest::{HashingWriter, Sha256};

pub struct Http {
    pub url: Url,
    pub auth: Option<Auth>,
    /// Says where credentials come from.
    pub help: String,
}

impl Http {
    fn request(&self, method: Method, path: &str) -> Request {
        Request::new(method, http::below(&self.url, path)).auth(self.auth.as_ref()).header("cache-control", "no-cache")
    }

    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        if response.status == 401 {
            let state = if self.auth.is_some() { "refuses the credentials" } else { "wants credentials" };
            bail!("the server {state}: {}\n{}", response.complaint(), self.help);
        }
        Ok(response)
    }
}

/// The whole of a small file.
pub(super) fn stored(response: Response) -> Result<Option<Stored>> {
    let read =
        |response: Response| Ok(Stored { tag: response.header("etag").map(str::to_owned), bytes: response.bytes()? });
    response.found()?.map(read).transpose()
}

pub(super) fn saved(response: Response, to: &Path) -> Result<()> {
    response.success()?.copy_to(&mut fs_err::File::create(to)?).map(drop)
}

/// Reads a file only to hash it.
pub fn hashed(response: Response) -> Result<Option<Sha256>> {
    let mut sink = HashingWriter::new(std::io::sink());
    Ok(response.found()?.map(|response| response.copy_to(&mut sink)).transpose()?.map(|_| sink.finish().sha256))
}

impl Store for Http {
    fn read(&self, path: &str) -> Result<Option<Stored>> {
        retry(|_| stored(self.send(&self.request(Method::GET, path))?))
    }

    fn download(&self, path: &str, to: &Path) -> Result<()> {
        retry(|_| saved(self.send(&self.request(Method::GET, path))?, to))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        retry(|_| Ok(self.send(&self.request(Method::HEAD, path))?.found()?.is_some()))
    }

    /// The checksum file is written after the file, so where there is one it spares the download.
    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        if !self.exists(path)? {
            return Ok(None);
        }
        let stated = self
            .read(&format!("{path}.sha256"))?
            .and_then(|it| String::from_utf8_lossy(&it.bytes).split_whitespace().next()?.parse().ok());
        stated
            .map_or_else(|| retry(|_| hashed(self.send(&self.request(Method::GET, path))?)), |digest| Ok(Some(digest)))
    }

    fn write(&self, path: &str, blob: &Blob, _: Sha256, condition: Condition<'_>) -> Result<bool> {
        let request = self.request(Method::PUT, path).body(content_type(path), vec![blob.clone()]);
        let request = condition.header().iter().fold(request, |request, (name, value)| request.header(name, *value));
        let response = retry(|_| self.send(&request))?;
        if response.status == 412 { Ok(false) } else { response.success().map(|_| true) }
    }

    /// A server that lets anyone read still asks who sends any other method.
    fn check_access(&self) -> Result<()> {
        retry(|_| self.send(&self.request(Method::OPTIONS, "maven-metadata.xml"))).map(drop)
    }

    fn url(&self) -> Result<Url> {
        Ok(self.url.clone())
    }

    /// Many servers ignore conditions. A rival takes about as long from read to write as we did.
    fn settle(&self, took: Duration) {
        std::thread::sleep((took * 3).clamp(Duration::from_millis(300), Duration::from_secs(5)));
    }
}
