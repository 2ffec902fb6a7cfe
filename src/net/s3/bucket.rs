//! Signs requests to an S3 bucket, as presigned URLs. "The store" is the server, which may be any S3-compatible one.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::{Mutex, OnceLock};

use anyhow::Result;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use md5::{Digest, Md5};

use super::keys::KeySource;
use crate::archive::Blob;
use crate::net::http::{self, Method, Request, Url};
use crate::sys::{digest, secrets};

/// How long a signed URL is valid.
const SIGNATURE_SECONDS: u64 = 3600;

/// The name and the value of a header or of a query parameter.
pub(super) type Parameter<'a> = (&'a str, &'a str);

/// A prefix in an S3 bucket, with the keys to use it.
pub struct Bucket {
    /// The URL of the bucket and of the prefix in it. Object keys are relative to it.
    pub url: Url,
    region: String,
    keys: KeySource,
    /// The names of the conditional headers that the store has answered with `NotImplemented`, for each kind of write.
    pub(super) unsupported_conditions: Mutex<BTreeSet<(WriteKind, String)>>,
    /// Whether it has refused a `PUT` for each kind of condition, once it has been tried.
    pub(super) enforces_put_conditions: OnceLock<bool>,
}

/// The requests that create an object. A store may support a condition on only one of them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum WriteKind {
    Put,
    MultipartCompletion,
}

/// The body of a request, with its media type.
#[derive(Clone, Copy, Debug)]
pub(super) struct Body<'a> {
    pub content_type: &'a str,
    pub blob: &'a Blob,
}

impl Bucket {
    /// Describes a bucket, without connecting to it.
    pub fn new(url: Url, region: String, keys: KeySource) -> Self {
        Self { url, region, keys, unsupported_conditions: Mutex::default(), enforces_put_conditions: OnceLock::new() }
    }

    /// Builds a signed request for the object `key`. The parameters may be in any order.
    ///
    /// Amazon S3 refuses a `content-md5` or an `x-amz-` header that is not signed, so headers go here, with their names
    /// in lower case. The signature expires, as may the keys, so each attempt should build its request anew. This fails
    /// only if temporary keys have expired and cannot be renewed.
    pub fn request(
        &self,
        method: Method,
        key: &str,
        query: &[Parameter<'_>],
        headers: &[Parameter<'_>],
    ) -> Result<Request> {
        let url = self.signed_url(&method, http::below(&self.url, key), query, headers)?;
        Ok(with_headers(Request::new(method, url), headers))
    }

    /// Works like [`Self::request`], and adds a body whose media type is signed too.
    pub(super) fn request_with_body(
        &self,
        method: Method,
        key: &str,
        query: &[Parameter<'_>],
        headers: &[Parameter<'_>],
        body: Body<'_>,
    ) -> Result<Request> {
        let signed_headers = [headers, &[("content-type", body.content_type)]].concat();
        let url = self.signed_url(&method, http::below(&self.url, key), query, &signed_headers)?;
        Ok(with_headers(Request::new(method, url), headers).body(body.content_type, vec![body.blob.clone()]))
    }

    /// Signs a URL with the current keys, and registers their secrets so that they are redacted from all output.
    pub(super) fn signed_url(
        &self,
        method: &Method,
        mut url: Url,
        query: &[Parameter<'_>],
        headers: &[Parameter<'_>],
    ) -> Result<Url> {
        let keys = self.keys.current()?;
        secrets::remember(&keys.secret_access_key);
        if let Some(token) = &keys.token {
            secrets::remember(token);
            // A store that refuses a signature quotes the query, which has the token in this form.
            secrets::remember(&escape(token, b""));
        }
        // URL parsing leaves some reserved characters in a path, but the signature covers the fully encoded form.
        url.set_path(&escape(url.path(), b"/%"));
        Ok(rusty_s3::signing::sign(
            &jiff::Timestamp::now(),
            signing_method(method),
            url,
            &keys.access_key_id,
            &keys.secret_access_key,
            keys.token.as_deref(),
            &self.region,
            SIGNATURE_SECONDS,
            sorted(query).into_iter(),
            sorted(headers).into_iter(),
        ))
    }
}

impl fmt::Debug for Bucket {
    /// Leaves out the keys, and any credentials in the URL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Bucket({} in {})", http::display_url(&self.url), self.region)
    }
}

fn with_headers(mut request: Request, headers: &[Parameter<'_>]) -> Request {
    for (name, value) in headers {
        request = request.header(name, *value);
    }
    request
}

/// Sorts parameters by name. The signing library needs that, and makes an invalid signature otherwise.
fn sorted<'a>(parameters: &[Parameter<'a>]) -> Vec<Parameter<'a>> {
    let mut parameters = parameters.to_vec();
    parameters.sort_unstable();
    parameters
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

/// Percent-encodes every reserved character but those in `kept`.
fn escape(text: &str, kept: &[u8]) -> String {
    let mut escaped = String::new();
    for byte in text.bytes() {
        if byte.is_ascii_alphanumeric() || b"-._~".contains(&byte) || kept.contains(&byte) {
            escaped.push(byte.into());
        } else {
            escaped += &format!("%{byte:02X}");
        }
    }
    escaped
}

/// Returns the value of the `Content-MD5` header, with which the store checks that a body arrived intact.
pub(super) fn content_md5(blob: &Blob) -> Result<String> {
    let mut hasher = Md5::new();
    digest::each_chunk(blob.open()?, |chunk| hasher.update(chunk))?;
    Ok(BASE64_STANDARD.encode(hasher.finalize()))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::net::s3::Keys;

    fn bucket(token: Option<&str>) -> Bucket {
        let token = token.map(str::to_owned);
        let keys = Keys { access_key_id: "id".to_owned(), secret_access_key: "hidden-key".to_owned(), token };
        Bucket::new("https://example.org/bucket/".parse().unwrap(), "region".to_owned(), KeySource::Fixed(keys))
    }

    #[test]
    fn a_signed_url_has_every_reserved_character_of_the_key_escaped_once() {
        let bucket = bucket(None);
        let request = bucket.request(Method::GET, "dir/a-1.0+cpu é~.whl", &[], &[]).unwrap();
        assert_eq!(request.url().path(), "/bucket/dir/a-1.0%2Bcpu%20%C3%A9~.whl");
        assert!(request.url().query().unwrap().contains("X-Amz-Signature="));
        assert!(!format!("{} {bucket:?} {:?}", request.url(), bucket.keys).contains("hidden-key"));
    }

    #[test]
    fn parameters_are_signed_in_the_order_of_their_names() {
        let query = [("prefix", "a"), ("list-type", "2")];
        let headers = [("x-amz-meta-a", "1"), ("if-match", "2"), ("content-md5", "3")];
        let body = Body { content_type: "text/plain", blob: &Blob::bytes("") };
        let request = bucket(None).request_with_body(Method::PUT, "a", &query, &headers, body).unwrap();
        let expected =
            "SignedHeaders=content-md5%3Bcontent-type%3Bhost%3Bif-match%3Bx-amz-meta-a&list-type=2&prefix=a&";
        assert!(request.url().as_str().contains(expected), "{}", request.url());
    }

    #[test]
    fn a_session_token_is_hidden_as_a_url_has_it() {
        let request = bucket(Some("session/token+==")).request(Method::GET, "a", &[], &[]).unwrap();
        assert!(secrets::redact(request.url().as_str()).contains("X-Amz-Security-Token=***&"));
    }

    #[test]
    fn content_md5_is_in_base64() {
        assert_eq!(content_md5(&Blob::bytes("")).unwrap(), "1B2M2Y8AsgTpgAmY7PhCfg==");
    }
}
