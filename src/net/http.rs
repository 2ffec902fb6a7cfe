//! One HTTP exchange: streamed bodies, time-outs on stalls, and credentials that stay with their origin.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail};
use base64::Engine;
use reqwest::blocking::{Body, Client};
use reqwest::header::{HeaderMap, HeaderValue};
pub use reqwest::{Method, Url};

use super::retry::{Transient, setting};
use crate::archive::Blob;
use crate::sys::progress::{self, MeteredReader};
use crate::sys::{secrets, text};

/// The most that is read of an answer that is held in memory.
const ANSWER_LIMIT: u64 = 64 << 20;

/// How long a transfer may make no progress.
fn stall() -> Duration {
    Duration::from_secs(setting("XTASK_DIST_HTTP_TIMEOUT", 60).max(1).into())
}

fn client(timeout: Option<Duration>) -> Result<Client, String> {
    // An embedding program may have chosen a provider already, and then that one serves.
    #[allow(deprecated, reason = "ring builds with a C compiler alone, and in a fraction of the time")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    let builder = Client::builder().user_agent(concat!("xtask-dist/", env!("CARGO_PKG_VERSION")));
    let builder = builder.redirect(reqwest::redirect::Policy::none()).timeout(timeout).connect_timeout(stall());
    builder.build().map_err(|error| format!("cannot set up HTTP: {:#}", anyhow!(error)))
}

/// Its time-out counts for each read, and so catches a stalled download.
static READER: LazyLock<Result<Client, String>> = LazyLock::new(|| client(Some(stall())));
/// A time-out here would count for the whole upload, so `upload` watches for stalls itself.
static WRITER: LazyLock<Result<Client, String>> = LazyLock::new(|| client(None));

/// The value of an `Authorization` header. It has no `Display`, so that no message can hold it.
#[derive(Clone)]
pub struct Auth(String);

impl Auth {
    pub fn basic(user: &str, password: &str) -> Self {
        secrets::remember(password);
        Self::new("Basic", &base64::prelude::BASE64_STANDARD.encode(format!("{user}:{password}")))
    }

    pub fn bearer(token: &str) -> Self {
        Self::new("Bearer", token)
    }

    fn new(scheme: &str, secret: &str) -> Self {
        secrets::remember(secret);
        Self(format!("{scheme} {secret}"))
    }
}

#[derive(Clone)]
pub struct Request {
    method: Method,
    url: Url,
    headers: Vec<(String, String)>,
    auth: Option<Auth>,
    body: Option<Vec<Blob>>,
    leaves_origin: bool,
}

pub struct Response {
    pub status: u16,
    /// Who answered, after redirects.
    pub url: Url,
    method: Method,
    headers: HeaderMap,
    body: Box<dyn Read + Send>,
}

/// A URL as messages show it. Its user and query can hold secrets.
pub fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<std::net::IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// `base` with more segments on its path, each escaped.
pub fn below(base: &Url, path: &str) -> Url {
    let mut url = base.clone();
    if let Ok(mut segments) = url.path_segments_mut() {
        segments.pop_if_empty().extend(path.split('/'));
    }
    url
}

pub enum Field {
    Text(String),
    /// A file's name and content.
    File(String, Blob),
}

/// The content type and body of a form.
pub fn form(fields: &[(String, Field)]) -> (String, Vec<Blob>) {
    // No field can hold a digest of itself.
    let texts = fields.iter().map(|(_, field)| match field {
        Field::Text(text) | Field::File(text, _) => text,
    });
    let (boundary, mut pieces) = (crate::sys::digest::Sha256::of(text::join(texts, "\n")).to_string(), Vec::new());
    for (name, field) in fields {
        let start = format!("--{boundary}\r\nContent-Disposition: form-data; name=\"{name}\"");
        match field {
            Field::Text(text) => pieces.push(Blob::bytes(format!("{start}\r\n\r\n{text}\r\n"))),
            Field::File(name, content) => {
                let name = text::one_line(name).replace('"', "%22");
                let start = format!("{start}; filename=\"{name}\"\r\nContent-Type: application/octet-stream\r\n\r\n");
                pieces.extend([Blob::bytes(start), content.clone(), Blob::bytes("\r\n")]);
            }
        }
    }
    pieces.push(Blob::bytes(format!("--{boundary}--\r\n")));
    (format!("multipart/form-data; boundary={boundary}"), pieces)
}

impl Request {
    pub fn new(method: Method, url: Url) -> Self {
        Self { method, url, headers: Vec::new(), auth: None, body: None, leaves_origin: true }
    }

    pub fn get(url: Url) -> Self {
        Self::new(Method::GET, url)
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    pub fn auth(mut self, auth: Option<&Auth>) -> Self {
        self.auth = auth.cloned();
        self
    }

    pub fn body(mut self, content_type: &str, pieces: Vec<Blob>) -> Self {
        self.body = Some(pieces);
        self.header("content-type", content_type)
    }

    /// A redirect to another origin is then the answer.
    pub fn within_origin(self) -> Self {
        Self { leaves_origin: false, ..self }
    }

    /// One attempt, with redirects followed. A busy server or a broken connection is a `Transient` error.
    pub fn send(&self) -> Result<Response> {
        let mut request = self.clone();
        for _ in 0..10 {
            let response = request.exchange()?;
            let reads = matches!(request.method, Method::GET | Method::HEAD);
            let moved = matches!(response.status, 307 | 308) || (reads && matches!(response.status, 301..=303));
            if matches!(response.status, 408 | 429 | 500 | 502..=599) {
                let after = response.header("retry-after").and_then(retry_after);
                return Err(Transient { after, message: response.complaint() }.into());
            }
            let Some(next) = response.location().filter(|_| moved) else { return Ok(response) };
            if next.origin() != request.url.origin() {
                if !self.leaves_origin {
                    return Ok(response);
                }
                request.auth = None;
                request.headers.retain(|(name, _)| !name.starts_with("x-amz-"));
            }
            request.url = next;
        }
        bail!("{} redirects in a circle", shown(&self.url))
    }

    fn exchange(&self) -> Result<Response> {
        let what = format!("{} {}", self.method, shown(&self.url));
        progress::detail(&what);
        let client = if self.body.is_some() { &WRITER } else { &READER };
        let client = client.as_ref().map_err(|message| anyhow!("{message}"))?;
        let mut builder = client.request(self.method.clone(), self.url.clone());
        for (name, value) in &self.headers {
            builder = builder.header(name, value);
        }
        if let Some(Auth(value)) = &self.auth {
            let mut value = HeaderValue::from_str(value)
                .context("the credentials hold a line break or another control character")?;
            value.set_sensitive(true);
            builder = builder.header("authorization", value);
        }
        let (method, url) = (self.method.clone(), self.url.clone());
        let answer = move |response: reqwest::blocking::Response| Response {
            status: response.status().as_u16(),
            headers: response.headers().clone(),
            body: Box::new(response),
            method,
            url,
        };
        let result = match &self.body {
            None => builder.send().map(answer).map_err(|error| anyhow!(error.without_url())),
            Some(pieces) => upload(builder, pieces, &self.url, answer),
        };
        result.map_err(|error| Transient::error(format!("{what} failed: {}", error.root_cause())))
    }
}

/// Sends from another thread, and gives up on it when neither the body nor the answer moves.
fn upload(
    builder: reqwest::blocking::RequestBuilder,
    pieces: &[Blob],
    url: &Url,
    answer: impl FnOnce(reqwest::blocking::Response) -> Response + Send + 'static,
) -> Result<Response> {
    let size = pieces.iter().map(Blob::size).sum();
    let mut reader: Box<dyn Read + Send> = Box::new(io::empty());
    for piece in pieces.iter().rev() {
        reader = Box::new(piece.open()?.chain(reader));
    }
    let sent = Arc::new(AtomicU64::new(0));
    let name = url.path_segments().and_then(Iterator::last).unwrap_or_default();
    let body = Body::sized(Counted(MeteredReader::new(reader, name, Some(size)), Arc::clone(&sent)), size);
    let (done, outcome) = mpsc::channel();
    std::thread::spawn(move || {
        let result = builder.body(body).send().map_err(|error| anyhow!(error.without_url())).and_then(|response| {
            let mut response = answer(response);
            let mut bytes = Vec::new();
            response.body.take(ANSWER_LIMIT).read_to_end(&mut bytes)?;
            response.body = Box::new(io::Cursor::new(bytes));
            Ok(response)
        });
        let _ = done.send(result);
    });
    let (mut seen, mut since) = (0, Instant::now());
    loop {
        if let Ok(result) = outcome.recv_timeout(Duration::from_millis(100)) {
            return result;
        }
        let now = sent.load(Ordering::Relaxed);
        // A server may hash or copy a large file before it answers: allow it a second for each 10 MB.
        let patience = stall() + Duration::from_secs(if now == size { size / 10_000_000 } else { 0 });
        if now != seen {
            (seen, since) = (now, Instant::now());
        } else if since.elapsed() > patience {
            bail!("no progress for {} s", patience.as_secs());
        }
    }
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|count| {
            self.1.fetch_add(*count as u64, Ordering::Relaxed);
        })
    }
}

/// `Retry-After` gives seconds or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let date = || {
        let when = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
        Some(when.duration_since(jiff::Timestamp::now()).try_into().unwrap_or_default())
    };
    value.trim().parse().ok().map(Duration::from_secs).or_else(date)
}

impl Response {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    pub fn location(&self) -> Option<Url> {
        self.url.join(self.header("location")?).ok()
    }

    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    /// The status and the start of the body, for an error.
    pub fn complaint(self) -> String {
        let mut bytes = Vec::new();
        let _ = self.body.take(4096).read_to_end(&mut bytes);
        let body = secrets::redact(&String::from_utf8_lossy(&bytes));
        let words = text::join(body.split('<').map(|piece| piece.rsplit('>').next().unwrap_or(piece)), " ");
        let words: String = text::one_line(&words).chars().take(300).collect();
        format!("{} {} answered {} {words}", self.method, shown(&self.url), self.status).trim_end().to_owned()
    }

    pub fn success(self) -> Result<Self> {
        if self.is_success() { Ok(self) } else { Err(anyhow!(self.complaint())) }
    }

    /// `None` for 404, and an error for any other status but 2xx.
    pub fn found(self) -> Result<Option<Self>> {
        if self.status == 404 { Ok(None) } else { self.success().map(Some) }
    }

    /// Streams the body. A failure to read it is transient, and one to write it is not.
    pub fn copy_to(mut self, writer: &mut dyn io::Write) -> Result<u64> {
        let total = self.header("content-length").and_then(|length| length.parse().ok());
        let name = self.url.path_segments().and_then(Iterator::last).unwrap_or_default();
        let mut body = MeteredReader::new(&mut self.body, name, total);
        let (mut buffer, mut copied) = (vec![0; 256 << 10], 0);
        loop {
            let cut = |error: io::Error| {
                Transient::error(format!("reading {} failed: {}", shown(&self.url), anyhow!(error).root_cause()))
            };
            match body.read(&mut buffer).map_err(cut)? {
                0 => return Ok(copied),
                count => {
                    writer.write_all(&buffer[..count])?;
                    copied += count as u64;
                }
            }
        }
    }

    pub fn bytes(mut self) -> Result<Vec<u8>> {
        let (mut bytes, url) = (Vec::new(), shown(&self.url));
        self.body = Box::new(self.body.take(ANSWER_LIMIT + 1));
        if self.copy_to(&mut bytes)? > ANSWER_LIMIT {
            bail!("the answer of {url} is larger than the limit of {}", text::size(ANSWER_LIMIT));
        }
        Ok(bytes)
    }

    pub fn json<T: serde::de::DeserializeOwned>(self) -> Result<T> {
        let url = shown(&self.url);
        serde_json::from_slice(&self.bytes()?).with_context(|| format!("cannot understand the answer of {url}"))
    }
}
