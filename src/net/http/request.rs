//! Builds and sends an HTTP request, and follows redirects without taking credentials to another origin.

use std::fmt;

use anyhow::{Result, bail};
use reqwest::blocking::RequestBuilder;
use reqwest::{Method, Url};

use super::auth::Auth;
use super::response::Response;
use super::url::display_url;
use super::{failure, transport};
use crate::archive::Blob;
use crate::net::retry::Transient;
use crate::sys::{progress, secrets};

/// More redirects than this count as a loop.
const MOST_REDIRECTS: usize = 10;
const TOO_MANY_REQUESTS: u16 = 429;
/// The headers of an S3 request start with this. They belong to its signature, and so to its origin.
const S3_HEADER_PREFIX: &str = "x-amz-";

/// An HTTP request that can be sent any number of times.
#[derive(Clone)]
pub struct Request {
    method: Method,
    url: Url,
    headers: Vec<RequestHeader>,
    auth: Option<Auth>,
    /// The pieces of the body, which are streamed in order.
    body: Option<Vec<Blob>>,
    /// Whether a redirect to another origin is followed.
    may_leave_origin: bool,
    /// Whether a 429 without `Retry-After` is returned, rather than being an error that is worth retrying.
    returns_quota_errors: bool,
    /// The text that messages show in place of the URL, and of any that it redirects to.
    shown_as: Option<String>,
}

/// One header. It has no `Debug`, since its value can be a token.
#[derive(Clone)]
struct RequestHeader {
    name: String,
    value: String,
}

impl Request {
    /// Starts a request without headers, credentials or a body.
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            method,
            url,
            headers: Vec::new(),
            auth: None,
            body: None,
            may_leave_origin: true,
            returns_quota_errors: false,
            shown_as: None,
        }
    }

    /// Starts a `GET` request.
    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    /// The URL that the request goes to first.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Adds a header, whose name must be in lower case.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push(RequestHeader { name: name.to_owned(), value: value.into() });
        self
    }

    /// Sets or removes the credentials. They are only ever sent to the origin of the request's own URL.
    pub fn auth(mut self, auth: Option<&Auth>) -> Self {
        self.auth = auth.cloned();
        self
    }

    /// Sets the body to these pieces, one after the other.
    pub fn body(mut self, content_type: &str, pieces: Vec<Blob>) -> Self {
        self.body = Some(pieces);
        self.header("content-type", content_type)
    }

    /// Makes [`Self::send`] return a redirect to another origin instead of following it.
    pub fn within_origin(self) -> Self {
        Self { may_leave_origin: false, ..self }
    }

    /// Makes [`Self::send`] return a 429 that names no time to wait. Such a quota may last for a day.
    pub fn returning_quota_errors(self) -> Self {
        Self { returns_quota_errors: true, ..self }
    }

    /// Sets the text that messages show in place of a URL that holds a secret. They then omit the response body.
    pub fn shown_as(self, text: Option<String>) -> Self {
        Self { shown_as: text, ..self }
    }

    /// Formats the URL for a message.
    fn display_url(&self) -> String {
        self.shown_as.clone().unwrap_or_else(|| display_url(&self.url))
    }

    /// Makes one attempt, and follows redirects.
    ///
    /// A busy server or a broken connection is a [`Transient`] error, which is worth retrying. A response with any
    /// other status is returned as `Ok`, even a 4xx.
    pub fn send(&self) -> Result<Response> {
        let mut request = self.clone();
        for _ in 0..MOST_REDIRECTS {
            let response = request.send_once()?;
            if self.returns_quota_errors && response.status == TOO_MANY_REQUESTS && response.retry_after().is_none() {
                return Ok(response);
            }
            if is_temporary_failure(response.status) {
                return Err(Transient { retry_after: response.retry_after(), message: response.describe() }.into());
            }
            if !is_redirect_to_follow(response.status, &request.method) {
                return Ok(response);
            }
            let Some(target) = response.location() else { return Ok(response) };
            if target.origin() != request.url.origin() {
                if !self.may_leave_origin {
                    return Ok(response);
                }
                request.remove_credentials();
            }
            request.url = target;
        }
        bail!("{} redirects in a loop", self.display_url())
    }

    /// Removes the `Authorization` value and the S3 headers, before a redirect to another origin.
    fn remove_credentials(&mut self) {
        self.auth = None;
        self.headers.retain(|header| !header.name.starts_with(S3_HEADER_PREFIX));
    }

    /// Sends the request once, and returns the response whatever its status.
    fn send_once(&self) -> Result<Response> {
        let description = format!("{} {}", self.method, self.display_url());
        progress::detail(&description);
        let builder = self.builder()?;
        let result = match &self.body {
            Some(pieces) => transport::upload(builder, pieces, &self.method, &self.url),
            None => transport::fetch(builder, &self.method, &self.url),
        };
        match result {
            Ok(response) => Ok(response.shown_as(self.shown_as.clone())),
            Err(error) => {
                self.hide_secret_url();
                // DNS and certificate errors are permanent. All others become `Transient`.
                Err(failure::classify(&description, &error))
            }
        }
    }

    /// Hides a secret URL and its host in all output, because the errors of the HTTP and TLS libraries may quote them.
    fn hide_secret_url(&self) {
        let Some(shown) = &self.shown_as else { return };
        secrets::remember(self.url.as_str());
        if let Some(host) = self.url.host_str()
            && !shown.contains(host)
        {
            secrets::remember(host);
        }
    }

    /// Converts the request, apart from its body, into the HTTP library's type.
    fn builder(&self) -> Result<RequestBuilder> {
        let client = if self.body.is_some() { transport::upload_client()? } else { transport::fetch_client()? };
        let mut builder = client.request(self.method.clone(), self.url.clone());
        for header in &self.headers {
            builder = builder.header(&header.name, &header.value);
        }
        if let Some(auth) = &self.auth {
            builder = builder.header("authorization", auth.header_value()?);
        }
        Ok(builder)
    }
}

impl fmt::Debug for Request {
    /// Leaves out the query and the headers, which can hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Request({} {})", self.method, self.display_url())
    }
}

/// Checks whether a retry may get a better status: after a timeout, a rate limit, or any server error except 501 Not
/// Implemented.
fn is_temporary_failure(status: u16) -> bool {
    matches!(status, 408 | 429 | 500 | 502..=599)
}

/// Checks whether a status asks for the same request at another URL. 301 to 303 count only for reads, since following
/// them would turn a write into a `GET`.
fn is_redirect_to_follow(status: u16, method: &Method) -> bool {
    match status {
        307 | 308 => true,
        301..=303 => matches!(*method, Method::GET | Method::HEAD),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_write_follows_only_the_redirects_that_keep_its_method() {
        let followed = |method| (300..400).filter(|status| is_redirect_to_follow(*status, &method)).collect::<Vec<_>>();
        assert_eq!(followed(Method::GET), [301, 302, 303, 307, 308]);
        assert_eq!(followed(Method::PUT), [307, 308]);
    }

    #[test]
    fn debug_output_holds_no_secret() {
        let auth = Auth::bearer("hidden-token");
        let request = Request::get("https://example.org/a?signature=hidden".parse().unwrap());
        let request = request.header("x-token", "hidden").auth(Some(&auth));
        assert_eq!(format!("{request:?} {auth:?}"), "Request(GET https://example.org/a) Auth(..)");
    }
}
