//! Reads an HTTP response: its status, its headers, and its body as a stream, as bytes or as JSON.

use std::fmt;
use std::io::{self, Read, Write};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use jiff::Timestamp;
use reqwest::header::HeaderMap;
use reqwest::{Method, StatusCode, Url};
use serde::de::DeserializeOwned;

use super::url::{display_url, file_name};
use crate::net::retry::Transient;
use crate::sys::progress::MeteredReader;
use crate::sys::{secrets, text};

/// The most bytes of a body that are held in memory.
const MEMORY_LIMIT: u64 = 64 << 20;
const COPY_BUFFER_SIZE: usize = 256 << 10;
/// An error message quotes at most this many characters, taken from at most this many bytes of the body.
const EXCERPT_CHARS: usize = 300;
const EXCERPT_BYTES: u64 = 4096;

/// A server's response, whose body has not been read yet.
pub struct Response {
    pub status: u16,
    /// The URL that answered, after any redirects.
    pub url: Url,
    /// The text that messages show in place of a URL that holds a secret.
    shown_as: Option<String>,
    method: Method,
    headers: HeaderMap,
    body: Box<dyn Read + Send>,
}

impl Response {
    /// Wraps the HTTP library's response to a request with this method and URL.
    pub(super) fn new(raw: reqwest::blocking::Response, method: Method, url: Url) -> Self {
        let headers = raw.headers().clone();
        Self { status: raw.status().as_u16(), url, shown_as: None, method, headers, body: Box::new(raw) }
    }

    /// Sets the text that messages show in place of the URL.
    pub(super) fn shown_as(self, text: Option<String>) -> Self {
        Self { shown_as: text, ..self }
    }

    /// Formats the URL for a message.
    fn display_url(&self) -> String {
        self.shown_as.clone().unwrap_or_else(|| display_url(&self.url))
    }

    /// Reads the body into memory now, so that no later read can stall. Bytes beyond [`MEMORY_LIMIT`] are discarded.
    pub(super) fn buffered(mut self) -> io::Result<Self> {
        let mut bytes = Vec::new();
        self.body.take(MEMORY_LIMIT).read_to_end(&mut bytes)?;
        self.body = Box::new(io::Cursor::new(bytes));
        Ok(self)
    }

    /// Returns the value of a header, unless it is missing or is not ASCII.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// The `Location` header as an absolute URL.
    pub fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    /// The URL of a list's next page, which the `Link` header gives as `<URL>; rel="next"`.
    pub fn next_page(&self) -> Option<Url> {
        let mut links = self.header("link")?.split('<').filter_map(|link| link.split_once('>'));
        let (target, _) = links.find(|(_, parameters)| parameters.replace('"', "").contains("rel=next"))?;
        self.url.join(target).ok()
    }

    /// How long the `Retry-After` header asks the client to wait.
    pub fn retry_after(&self) -> Option<Duration> {
        parse_retry_after(self.header("retry-after")?, Timestamp::now())
    }

    /// Whether the status is 2xx.
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// Describes the response for an error message: the request, the status, and the start of the body.
    pub fn describe(self) -> String {
        let summary = format!("{} {} answered {}", self.method, self.display_url(), self.status);
        // The body may quote a secret URL, in any encoding.
        if self.shown_as.is_some() {
            return summary;
        }
        let mut bytes = Vec::new();
        // The status is worth reporting even if the body cannot be read.
        let _ = self.body.take(EXCERPT_BYTES).read_to_end(&mut bytes);
        let excerpt = excerpt(&secrets::redact(&String::from_utf8_lossy(&bytes)));
        format!("{summary} {excerpt}").trim_end().to_owned()
    }

    /// Turns any status but 2xx into an error.
    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(anyhow!(self.describe())) }
    }

    /// Turns 404 into `None`, and any other status but 2xx into an error.
    pub fn found(self) -> Result<Option<Self>> {
        if self.status == StatusCode::NOT_FOUND { Ok(None) } else { self.success().map(Some) }
    }

    /// Streams the body into `writer`, and returns its size. A read error is [`Transient`], so it can be retried. A
    /// write error is not.
    pub fn copy_to(mut self, writer: &mut dyn Write) -> Result<u64> {
        let total = self.header("content-length").and_then(|length| length.parse().ok());
        let url = self.display_url();
        let name = self.shown_as.as_deref().unwrap_or(file_name(&self.url));
        let mut body = MeteredReader::new(&mut self.body, name, total);
        let mut buffer = vec![0; COPY_BUFFER_SIZE];
        let mut copied = 0;
        loop {
            let count = body.read(&mut buffer).map_err(|error| read_failure(&url, error))?;
            if count == 0 {
                return Ok(copied);
            }
            writer.write_all(&buffer[..count])?;
            copied += count as u64;
        }
    }

    /// Reads the body into memory. A body larger than the limit is an error.
    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let url = self.display_url();
        self.body = Box::new(self.body.take(MEMORY_LIMIT + 1));
        let mut bytes = Vec::new();
        if self.copy_to(&mut bytes)? > MEMORY_LIMIT {
            bail!("the response from {url} is larger than the limit of {}", text::size(MEMORY_LIMIT));
        }
        Ok(bytes)
    }

    /// Parses the body as JSON.
    pub fn json<T: DeserializeOwned>(self) -> Result<T> {
        let url = self.display_url();
        serde_json::from_slice(&self.bytes()?).with_context(|| format!("cannot parse the response from {url}"))
    }
}

impl fmt::Debug for Response {
    /// Leaves out the query and the headers, which can hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Response({} to {} {})", self.status, self.method, self.display_url())
    }
}

/// Returns the transient error for a connection that broke or stalled in the middle of a body.
fn read_failure(url: &str, error: io::Error) -> anyhow::Error {
    Transient::error(format!("reading {url} failed: {}", anyhow!(error).root_cause()))
}

/// Returns the first words of a body on one line, without its HTML or XML tags.
fn excerpt(body: &str) -> String {
    let between_tags = body.split('<').map(|piece| piece.rsplit('>').next().unwrap_or(piece));
    text::one_line(&text::join(between_tags, " ")).chars().take(EXCERPT_CHARS).collect()
}

/// Parses the value of `Retry-After`, which is a number of seconds or a date. A date in the past means no wait.
fn parse_retry_after(value: &str, now: Timestamp) -> Option<Duration> {
    if let Ok(seconds) = value.trim().parse() {
        return Some(Duration::from_secs(seconds));
    }
    let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
    Some(date.duration_since(now).try_into().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date() {
        let now = "2001-09-09T01:46:40Z".parse().unwrap();
        let seconds = |value| parse_retry_after(value, now).map(|wait| wait.as_secs());
        assert_eq!(seconds(" 30"), Some(30));
        assert_eq!(seconds("Sun, 09 Sep 2001 01:47:00 GMT"), Some(20));
        assert_eq!(seconds("Sat, 08 Sep 2001 00:00:00 GMT"), Some(0));
        assert_eq!(seconds("soon"), None);
    }

    #[test]
    fn an_excerpt_is_one_short_line_without_tags() {
        assert_eq!(excerpt("<Error>\n<Code>Denied</Code><Text>No\nentry</Text></Error>"), "Denied No entry");
        assert_eq!(excerpt(&"é".repeat(1000)), "é".repeat(300));
    }
}
