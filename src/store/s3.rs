//! A bucket as a store.

use anyhow::{Context, Result, bail};

use super::http::{hashed, saved, stored};
use super::{Condition, Store, Stored, content_type};
use crate::archive::Blob;
use crate::net::http::{self, Method, Response, Url};
use crate::net::retry::retry;
use crate::net::s3::Bucket;
use crate::plan::destination::DestinationSettings;
use crate::sys::digest::Sha256;
use crate::sys::env;

/// An ETag is no digest of the content once an object has parts.
const DIGEST: &str = "x-amz-meta-sha256";

pub struct S3(pub Bucket);

/// The URL of the bucket with its prefix, and the region.
pub fn address(table: &DestinationSettings) -> Result<(Url, String)> {
    let region = table
        .region
        .clone()
        .or_else(|| env::credential("AWS_REGION"))
        .or_else(|| env::credential("AWS_DEFAULT_REGION"));
    let region = region.unwrap_or("us-east-1".to_owned());
    let Some(path) = table.bucket_path() else { return Ok((table.url()?, region)) };
    let endpoint = table
        .endpoint
        .as_ref()
        .map(Url::to_string)
        .or_else(|| env::credential("AWS_ENDPOINT_URL_S3"))
        .or_else(|| env::credential("AWS_ENDPOINT_URL"));
    let endpoint =
        crate::plan::destination::parse_http_url(&endpoint.unwrap_or(format!("https://s3.{region}.amazonaws.com")))?;
    Ok((http::below(&endpoint, path.trim_matches('/')), region))
}

impl S3 {
    fn send(&self, method: Method, path: &str) -> Result<Response> {
        let response = self.0.request(method, path, &[], &[]).send()?;
        match response.status {
            403 => bail!(
                "the store refuses the keys: {}\nhelp: they must be allowed to get, put and list objects",
                response.complaint()
            ),
            301 | 400 => bail!("{}\nhelp: check `region` and `endpoint`", response.complaint()),
            _ => Ok(response),
        }
    }
}

impl Store for S3 {
    fn read(&self, path: &str) -> Result<Option<Stored>> {
        retry(|_| stored(self.send(Method::GET, path)?))
    }

    fn download(&self, path: &str, to: &std::path::Path) -> Result<()> {
        retry(|_| saved(self.send(Method::GET, path)?, to))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        retry(|_| Ok(self.send(Method::HEAD, path)?.found()?.is_some()))
    }

    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        retry(|_| {
            let Some(head) = self.send(Method::HEAD, path)?.found()? else { return Ok(None) };
            head.header(DIGEST)
                .and_then(|it| it.parse().ok())
                .map_or_else(|| hashed(self.send(Method::GET, path)?), |digest| Ok(Some(digest)))
        })
    }

    fn write(&self, path: &str, blob: &Blob, digest: Sha256, condition: Condition<'_>) -> Result<bool> {
        self.0.put(path, blob, content_type(path), &[(DIGEST, &digest.to_string())], condition.header())
    }

    fn check_access(&self) -> Result<()> {
        self.0.check_write("access-check").context("the keys cannot write to the bucket")
    }

    fn url(&self) -> Result<Url> {
        Ok(self.0.url.clone())
    }

    /// A bucket serves no index page for a folder, but a key may end in a slash.
    fn alias<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_suffix("index.html")
    }
}
