//! The few requests of the S3 API that a static repository needs, signed in their URLs.

use anyhow::{Context, Result, bail};
use base64::Engine;
use md5::{Digest, Md5};
use serde::Deserialize;

use super::http::{self, Method, Request, Response, Url};
use super::retry::{Transient, retry};
use crate::archive::Blob;
use crate::sys::digest::each_chunk;
use crate::sys::{secrets, text};

/// Larger objects go in parts of this size, so that a cut costs one part.
const PART: u64 = 16 << 20;
const MOST_PARTS: u64 = 10_000;
const VALID_SECONDS: u64 = 3600;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct Keys {
    pub access_key_id: String,
    pub secret_access_key: String,
    pub token: Option<String>,
}

pub struct Bucket {
    /// Of the bucket and the prefix in it.
    pub url: Url,
    region: String,
    keys: Keys,
}

type Pairs<'a> = &'a [(&'a str, &'a str)];

impl Bucket {
    pub fn new(url: Url, region: String, keys: Keys) -> Self {
        keys.token.iter().chain([&keys.secret_access_key]).for_each(|secret| secrets::remember(secret));
        Self { url, region, keys }
    }

    /// `signed` are the `x-amz-` headers, which the signature must cover.
    pub fn request(&self, method: Method, key: &str, query: Pairs<'_>, signed: Pairs<'_>) -> Request {
        let verb = match method {
            Method::HEAD => rusty_s3::Method::Head,
            Method::PUT => rusty_s3::Method::Put,
            Method::POST => rusty_s3::Method::Post,
            Method::DELETE => rusty_s3::Method::Delete,
            _ => rusty_s3::Method::Get,
        };
        let mut url = http::below(&self.url, key);
        // The signature covers the path with all but the unreserved characters escaped.
        let escape = |c: char| {
            if c.is_ascii_alphanumeric() || "-._~/%".contains(c) { c.to_string() } else { format!("%{:02X}", c as u32) }
        };
        url.set_path(&text::join(url.path().chars().map(escape), ""));
        let Keys { access_key_id: id, secret_access_key: secret, token } = &self.keys;
        let (now, query, headers) = (jiff::Timestamp::now(), query.iter().copied(), signed.iter().copied());
        let url = rusty_s3::signing::sign(
            &now,
            verb,
            url,
            id,
            secret,
            token.as_deref(),
            &self.region,
            VALID_SECONDS,
            query,
            headers,
        );
        signed.iter().fold(Request::new(method, url), |request, (name, value)| request.header(name, *value))
    }

    /// Says whether the object was written, which it is not if `condition`, a header, fails.
    pub fn put(
        &self,
        key: &str,
        blob: &Blob,
        content_type: &str,
        metadata: Pairs<'_>,
        condition: Option<(&str, &str)>,
    ) -> Result<bool> {
        let conditional =
            |request: Request| condition.iter().fold(request, |request, (name, value)| request.header(name, *value));
        if blob.size() <= PART {
            let md5 = md5(blob)?;
            let request = || {
                self.request(Method::PUT, key, &[], metadata)
                    .header("content-md5", &md5)
                    .body(content_type, vec![blob.clone()])
            };
            return retry(|_| written(conditional(request()).send()?));
        }
        retry(|_| {
            let id = self.start(key, content_type, metadata)?;
            let result = self.parts(key, &id, blob).and_then(|parts| {
                let list = Blob::bytes(format!("<CompleteMultipartUpload>{parts}</CompleteMultipartUpload>"));
                let complete = || {
                    self.request(Method::POST, key, &[("uploadId", &id)], &[])
                        .body("application/xml", vec![list.clone()])
                };
                // If an earlier attempt completed it, the upload is gone, and the caller judges by what is there.
                retry(|_| conditional(complete()).send())
                    .and_then(|response| if response.status == 404 { Ok(false) } else { written(response) })
            });
            if !matches!(result, Ok(true)) {
                self.abort(key, &id);
            }
            result
        })
    }

    /// Opens an upload and aborts it, which shows that the keys may write.
    pub fn check_write(&self, key: &str) -> Result<()> {
        self.start(key, "text/plain", &[]).map(|id| self.abort(key, &id))
    }

    fn start(&self, key: &str, content_type: &str, metadata: Pairs<'_>) -> Result<String> {
        #[derive(Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Started {
            upload_id: String,
        }
        let bytes = retry(|_| {
            self.request(Method::POST, key, &[("uploads", "")], metadata)
                .body(content_type, Vec::new())
                .send()?
                .success()?
                .bytes()
        })?;
        Ok(quick_xml::de::from_reader::<_, Started>(bytes.as_slice()).context("the store opened no upload")?.upload_id)
    }

    fn parts(&self, key: &str, id: &str, blob: &Blob) -> Result<String> {
        let (size, mut list) = (PART.max(blob.size().div_ceil(MOST_PARTS)), String::new());
        for index in 0..blob.size().div_ceil(size) {
            let (part, number) = (blob.range(index * size, size), (index + 1).to_string());
            let md5 = md5(&part)?;
            let request = || {
                self.request(Method::PUT, key, &[("partNumber", &number), ("uploadId", id)], &[])
                    .header("content-md5", &md5)
            };
            let response = retry(|_| request().body("application/octet-stream", vec![part.clone()]).send()?.success())?;
            let tag = quick_xml::escape::escape(response.header("etag").context("the store gave a part no ETag")?);
            list += &format!("<Part><PartNumber>{number}</PartNumber><ETag>{tag}</ETag></Part>");
        }
        Ok(list)
    }

    fn abort(&self, key: &str, id: &str) {
        // Parts that stay are no object, and a lifecycle rule can drop them.
        let _ = self.request(Method::DELETE, key, &[("uploadId", id)], &[]).send();
    }
}

fn md5(blob: &Blob) -> Result<String> {
    let mut hasher = Md5::new();
    each_chunk(blob.open()?, |chunk| hasher.update(chunk))?;
    Ok(base64::prelude::BASE64_STANDARD.encode(hasher.finalize()))
}

fn written(response: Response) -> Result<bool> {
    match response.status {
        412 => Ok(false),
        409 => Err(Transient::error(response.complaint())),
        // A completion can fail after its status is sent.
        200..300 => match String::from_utf8_lossy(&response.bytes()?).split_once("<Error>") {
            Some((_, error)) => {
                Err(Transient::error(format!("the store could not complete an upload: {}", text::one_line(error))))
            }
            None => Ok(true),
        },
        _ => bail!(response.complaint()),
    }
}

impl Keys {
    /// The keys of this cloud machine's role, by version 2 of the instance metadata service.
    pub fn of_instance() -> Result<Self> {
        let endpoint =
            std::env::var("AWS_EC2_METADATA_SERVICE_ENDPOINT").unwrap_or("http://169.254.169.254".to_owned());
        let endpoint: Url = endpoint.parse().context("AWS_EC2_METADATA_SERVICE_ENDPOINT is no URL")?;
        let text = |request: Request| {
            Ok::<_, anyhow::Error>(String::from_utf8(retry(|_| request.send()?.success()?.bytes())?)?)
        };
        let session = Request::new(Method::PUT, http::below(&endpoint, "latest/api/token")).within_origin();
        let token = text(session.header("x-aws-ec2-metadata-token-ttl-seconds", "60").body("text/plain", Vec::new()))?;
        let get = |role: &str| {
            let url = http::below(&endpoint, &format!("latest/meta-data/iam/security-credentials/{role}"));
            text(Request::get(url).within_origin().header("x-aws-ec2-metadata-token", token.trim()))
        };
        serde_json::from_str(&get(get("")?.lines().next().unwrap_or_default())?)
            .ok()
            .context("the instance metadata holds no keys")
    }
}
