//! An S3 bucket as a store.

use std::path::Path;

use anyhow::{Context, Result, anyhow};

use super::http::{hash_body, read_body, save_body};
use super::{Access, ListedFile, Store, StoredFile, WriteCondition, content_type};
use crate::archive::Blob;
use crate::net::http::{self, Method, Response, Url};
use crate::net::retry::retry;
use crate::net::s3::Bucket;
use crate::plan::destination::{DestinationSettings, parse_http_url};
use crate::sys::digest::Sha256;
use crate::sys::env;
use crate::sys::error::Help;

/// The header that stores an object's digest. The ETag is unsuitable, because for a multipart object it is no digest.
const DIGEST_HEADER: &str = "x-amz-meta-sha256";
const DEFAULT_REGION: &str = "us-east-1";

const MOVED_PERMANENTLY: u16 = 301;
const BAD_REQUEST: u16 = 400;
const FORBIDDEN: u16 = 403;

/// Returns the region of a destination's bucket: from `region`, from AWS's environment variables, or the default.
pub fn region(destination: &DestinationSettings) -> String {
    if let Some(region) = &destination.region {
        return region.clone();
    }
    let from_environment = env::credential("AWS_REGION").or_else(|| env::credential("AWS_DEFAULT_REGION"));
    from_environment.unwrap_or_else(|| DEFAULT_REGION.to_owned())
}

/// Returns the HTTP URL of a destination's bucket, with its prefix.
pub fn bucket_url(destination: &DestinationSettings) -> Result<Url> {
    match destination.bucket_path() {
        Some(path) => Ok(http::below(&endpoint(destination)?, path.trim_matches('/'))),
        None => Ok(destination.url()?),
    }
}

/// Returns the URL of the S3 service: from `endpoint`, from AWS's environment variables, or else AWS's own.
fn endpoint(destination: &DestinationSettings) -> Result<Url> {
    if let Some(endpoint) = &destination.endpoint {
        return Ok(endpoint.clone());
    }
    let from_environment = env::credential("AWS_ENDPOINT_URL_S3").or_else(|| env::credential("AWS_ENDPOINT_URL"));
    let address = from_environment.unwrap_or_else(|| format!("https://s3.{}.amazonaws.com", region(destination)));
    Ok(parse_http_url(&address)?)
}

/// A store whose files are the objects below a prefix of a bucket.
#[derive(Debug)]
pub struct S3Store {
    pub bucket: Bucket,
}

impl S3Store {
    /// Sends a request without a body once, and fails with help if the keys or the region are wrong.
    fn send(&self, method: Method, path: &str) -> Result<Response> {
        let response = self.bucket.request(method, path, &[], &[])?.send()?;
        match response.status {
            FORBIDDEN => {
                let error = anyhow!("the store refuses the keys: {}", response.describe());
                Err(error.help("the keys need permission to get, put and list objects"))
            }
            MOVED_PERMANENTLY | BAD_REQUEST => Err(anyhow!(response.describe()).help("check `region` and `endpoint`")),
            _ => Ok(response),
        }
    }

    /// Reads an object's digest from its metadata. An object that another tool wrote has none, and is downloaded.
    fn fetch_digest(&self, path: &str) -> Result<Option<Sha256>> {
        let Some(head) = self.send(Method::HEAD, path)?.found()? else { return Ok(None) };
        match head.header(DIGEST_HEADER).and_then(|text| text.parse().ok()) {
            Some(digest) => Ok(Some(digest)),
            None => hash_body(self.send(Method::GET, path)?),
        }
    }
}

impl Store for S3Store {
    fn read(&self, path: &str) -> Result<Option<StoredFile>> {
        retry(|_| read_body(self.send(Method::GET, path)?))
    }

    fn download(&self, path: &str, to: &Path) -> Result<()> {
        retry(|_| save_body(self.send(Method::GET, path)?, to))
    }

    fn exists(&self, path: &str) -> Result<bool> {
        retry(|_| Ok(self.send(Method::HEAD, path)?.found()?.is_some()))
    }

    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        retry(|_| self.fetch_digest(path))
    }

    fn write(&self, path: &str, blob: &Blob, digest: Sha256, condition: WriteCondition<'_>) -> Result<bool> {
        self.bucket.put(path, blob, content_type(path), &[(DIGEST_HEADER, &digest.to_string())], condition.header())
    }

    fn list(&self, dir: &str) -> Result<Option<Vec<ListedFile>>> {
        let objects = self.bucket.list(dir)?.into_iter();
        Ok(Some(objects.map(|object| ListedFile { path: object.key, size: object.size }).collect()))
    }

    fn delete(&self, path: &str) -> Result<()> {
        retry(|_| self.send(Method::DELETE, path)?.found()).help("`expire` also needs permission to delete objects")?;
        Ok(())
    }

    fn check_access(&self) -> Result<Access> {
        self.bucket.check_write("access-check").context("the keys cannot write to the bucket")
    }

    fn url(&self) -> Result<Url> {
        Ok(self.bucket.url.clone())
    }

    fn enforces_conditions(&self, path: &str, bytes: &[u8]) -> bool {
        let digest = Sha256::of(bytes).to_string();
        self.bucket.enforces_put_conditions(path, &Blob::bytes(bytes), content_type(path), &[(DIGEST_HEADER, &digest)])
    }

    /// Maps `dir/index.html` to `dir/`, which is what pip requests. A bucket does not serve index pages by itself.
    fn alias<'a>(&self, path: &'a str) -> Option<&'a str> {
        path.strip_suffix("index.html")
    }
}
