//! Uploads objects to an S3 bucket, with presigned URLs. "The store" is the server, which may be any S3-compatible one.

use std::fmt;

use anyhow::{Context, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};
use reqwest::StatusCode;
use serde::Deserialize;

use super::keys::Keys;
use crate::archive::Blob;
use crate::net::http::{self, Method, Request, Response, Url};
use crate::net::retry::{Transient, retry};
use crate::sys::{digest, secrets, text};

/// Larger objects are uploaded in parts of this size, so that a broken connection costs only one part.
const PART_SIZE: u64 = 16 << 20;
/// S3 accepts no more parts than this, so the parts of a huge object are larger.
const MOST_PARTS: u64 = 10_000;
/// How long a signed URL is valid.
const SIGNATURE_SECONDS: u64 = 3600;

/// The name and the value of a header or of a query parameter.
type Parameter<'a> = (&'a str, &'a str);

/// A prefix in an S3 bucket, with the keys to use it.
pub struct Bucket {
    /// The URL of the bucket and of the prefix in it. Object keys are relative to it.
    pub url: Url,
    region: String,
    keys: Keys,
}

/// An object that is to be written.
#[derive(Debug)]
struct NewObject<'a> {
    key: &'a str,
    blob: &'a Blob,
    content_type: &'a str,
    /// The `x-amz-meta-` headers that are stored with it.
    metadata: &'a [Parameter<'a>],
    /// A header, such as `If-None-Match`, that must hold for the object to be written.
    condition: Option<Parameter<'a>>,
}

impl NewObject<'_> {
    /// Adds the condition to the request that creates the object: the only `PUT`, or the multipart completion.
    fn with_condition(&self, request: Request) -> Request {
        match self.condition {
            Some((name, value)) => request.header(name, value),
            None => request,
        }
    }
}

/// The store's response to the start of a multipart upload.
#[derive(Debug, Deserialize)]
#[serde(rename_all = "PascalCase")]
struct StartedUpload {
    upload_id: String,
}

impl Bucket {
    /// Describes a bucket, and registers the secret keys so that they are redacted from all output.
    pub fn new(url: Url, region: String, keys: Keys) -> Self {
        if let Some(token) = &keys.token {
            secrets::remember(token);
        }
        secrets::remember(&keys.secret_access_key);
        Self { url, region, keys }
    }

    /// Builds a signed request for the object `key`. The signature must cover all `x-amz-` headers, so they go here.
    ///
    /// The signature expires, so each attempt should build its request anew.
    pub fn request(&self, method: Method, key: &str, query: &[Parameter<'_>], headers: &[Parameter<'_>]) -> Request {
        self.request_to(method, http::below(&self.url, key), query, headers)
    }

    /// Works like [`Self::request`], for any URL of the store.
    pub(super) fn request_to(
        &self,
        method: Method,
        mut url: Url,
        query: &[Parameter<'_>],
        headers: &[Parameter<'_>],
    ) -> Request {
        url.set_path(&escape_for_signing(url.path()));
        let signed_url = rusty_s3::signing::sign(
            &jiff::Timestamp::now(),
            signing_method(&method),
            url,
            &self.keys.access_key_id,
            &self.keys.secret_access_key,
            self.keys.token.as_deref(),
            &self.region,
            SIGNATURE_SECONDS,
            query.iter().copied(),
            headers.iter().copied(),
        );
        let mut request = Request::new(method, signed_url);
        for (name, value) in headers {
            request = request.header(name, *value);
        }
        request
    }

    /// Uploads an object, with retries, and returns whether it was written.
    ///
    /// `condition` is a header such as `If-None-Match`. The result is `false` if that condition fails, or if a
    /// multipart upload no longer exists when it is to be completed.
    pub fn put(
        &self,
        key: &str,
        blob: &Blob,
        content_type: &str,
        metadata: &[Parameter<'_>],
        condition: Option<Parameter<'_>>,
    ) -> Result<bool> {
        let object = NewObject { key, blob, content_type, metadata, condition };
        if blob.size() > PART_SIZE {
            return retry(|_| self.put_in_parts(&object));
        }
        let md5 = content_md5(blob)?;
        retry(|_| self.put_at_once(&object, &md5))
    }

    /// Starts an upload and aborts it, which shows that the keys have permission to write.
    pub fn check_write(&self, key: &str) -> Result<()> {
        let upload_id = self.start_upload(key, "text/plain", &[])?;
        self.abort_upload(key, &upload_id);
        Ok(())
    }

    /// Makes one attempt to upload an object in a single request, and returns whether it was written.
    fn put_at_once(&self, object: &NewObject<'_>, md5: &str) -> Result<bool> {
        let request = self
            .request(Method::PUT, object.key, &[], object.metadata)
            .header("content-md5", md5)
            .body(object.content_type, vec![object.blob.clone()]);
        was_written(object.with_condition(request).send()?)
    }

    /// Runs one multipart upload, and returns whether the object was written. If not, the parts are discarded.
    fn put_in_parts(&self, object: &NewObject<'_>) -> Result<bool> {
        let upload_id = self.start_upload(object.key, object.content_type, object.metadata)?;
        let result =
            self.upload_parts(object, &upload_id).and_then(|parts| self.complete_upload(object, &upload_id, &parts));
        if !matches!(result, Ok(true)) {
            self.abort_upload(object.key, &upload_id);
        }
        result
    }

    /// Starts a multipart upload, and returns its ID.
    fn start_upload(&self, key: &str, content_type: &str, metadata: &[Parameter<'_>]) -> Result<String> {
        let xml = retry(|_| {
            let request = self.request(Method::POST, key, &[("uploads", "")], metadata);
            request.body(content_type, Vec::new()).send()?.success()?.bytes()
        })?;
        let started: StartedUpload =
            quick_xml::de::from_reader(xml.as_slice()).context("the store did not start an upload")?;
        Ok(started.upload_id)
    }

    /// Uploads all parts, and returns the XML document that lists them.
    fn upload_parts(&self, object: &NewObject<'_>, upload_id: &str) -> Result<Blob> {
        let part_size = PART_SIZE.max(object.blob.size().div_ceil(MOST_PARTS));
        let mut parts = String::new();
        for index in 0..object.blob.size().div_ceil(part_size) {
            let number = index + 1;
            let part = object.blob.range(index * part_size, part_size);
            let etag = quick_xml::escape::escape(self.upload_part(object.key, upload_id, number, &part)?);
            parts += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{etag}</ETag></Part>");
        }
        Ok(Blob::bytes(format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>")))
    }

    /// Uploads one part, with retries, and returns its ETag. Parts are numbered from 1.
    fn upload_part(&self, key: &str, upload_id: &str, number: u64, part: &Blob) -> Result<String> {
        let md5 = content_md5(part)?;
        let number = number.to_string();
        let query = [("partNumber", number.as_str()), ("uploadId", upload_id)];
        let response = retry(|_| {
            let request = self.request(Method::PUT, key, &query, &[]).header("content-md5", &md5);
            request.body("application/octet-stream", vec![part.clone()]).send()?.success()
        })?;
        let etag = response.header("etag").context("the store returned no ETag for a part")?;
        Ok(etag.to_owned())
    }

    /// Joins the parts that the XML document `parts` lists, and returns whether that wrote the object.
    fn complete_upload(&self, object: &NewObject<'_>, upload_id: &str, parts: &Blob) -> Result<bool> {
        let response = retry(|_| {
            let request = self.request(Method::POST, object.key, &[("uploadId", upload_id)], &[]);
            object.with_condition(request.body("application/xml", vec![parts.clone()])).send()
        })?;
        // A 404 can mean that an earlier attempt completed the upload and its response was lost. The caller finds out
        // by checking the stored object.
        if response.status == StatusCode::NOT_FOUND { Ok(false) } else { was_written(response) }
    }

    /// Discards a multipart upload. A failure is ignored: leftover parts form no object, and a lifecycle rule can
    /// delete them.
    fn abort_upload(&self, key: &str, upload_id: &str) {
        let _ = self.request(Method::DELETE, key, &[("uploadId", upload_id)], &[]).send();
    }
}

impl fmt::Debug for Bucket {
    /// Leaves out the keys, and any credentials in the URL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bucket({} in {})", http::display_url(&self.url), self.region)
    }
}

/// Returns the signing library's name for an HTTP method.
fn signing_method(method: &Method) -> rusty_s3::Method {
    match *method {
        Method::HEAD => rusty_s3::Method::Head,
        Method::PUT => rusty_s3::Method::Put,
        Method::POST => rusty_s3::Method::Post,
        Method::DELETE => rusty_s3::Method::Delete,
        _ => rusty_s3::Method::Get,
    }
}

/// Percent-encodes the reserved characters that URL parsing leaves in a path, since the signature covers the fully
/// encoded form.
fn escape_for_signing(path: &str) -> String {
    let mut escaped = String::new();
    for byte in path.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~/%".contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped += &format!("%{byte:02X}");
        }
    }
    escaped
}

/// Returns the value of the `Content-MD5` header, with which the store checks that a body arrived intact.
fn content_md5(blob: &Blob) -> Result<String> {
    let mut hasher = Md5::new();
    digest::each_chunk(blob.open()?, |chunk| hasher.update(chunk))?;
    Ok(BASE64_STANDARD.encode(hasher.finalize()))
}

/// Interprets the response to a write: `true` if the object was written, and `false` if its condition failed.
fn was_written(response: Response) -> Result<bool> {
    if response.status == StatusCode::PRECONDITION_FAILED {
        return Ok(false);
    }
    if response.status == StatusCode::CONFLICT {
        // Another write to this key was under way.
        return Err(Transient::error(response.describe()));
    }
    if !response.is_success() {
        bail!(response.describe());
    }
    // S3 can report a failed multipart completion in the body of a 200 response.
    match String::from_utf8_lossy(&response.bytes()?).split_once("<Error>") {
        Some((_, error)) => {
            Err(Transient::error(format!("the store could not complete an upload: {}", text::one_line(error))))
        }
        None => Ok(true),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_signed_url_has_every_reserved_character_of_the_key_escaped_once() {
        let keys = Keys { access_key_id: "id".to_owned(), secret_access_key: "hidden-key".to_owned(), token: None };
        let bucket = Bucket::new("https://example.org/bucket/".parse().unwrap(), "region".to_owned(), keys);
        let request = bucket.request(Method::GET, "dir/a-1.0+cpu é~.whl", &[], &[]);
        assert_eq!(request.url().path(), "/bucket/dir/a-1.0%2Bcpu%20%C3%A9~.whl");
        assert!(request.url().query().unwrap().contains("X-Amz-Signature="));
        assert!(!format!("{} {bucket:?} {:?}", request.url(), bucket.keys).contains("hidden-key"));
    }

    #[test]
    fn content_md5_is_in_base64() {
        assert_eq!(content_md5(&Blob::bytes("")).unwrap(), "1B2M2Y8AsgTpgAmY7PhCfg==");
    }
}
