//! Moves the bytes of one request and its response, and gives up when they stall.
//!
//! No transfer has a limit on its total time, since files of several gigabytes pass through here.

use std::io::{self, Read};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use reqwest::blocking::{Body, Client, ClientBuilder, RequestBuilder};
use reqwest::{Method, Url};

use super::response::Response;
use super::url::file_name;
use crate::archive::Blob;
use crate::net::settings;
use crate::sys::error::Diagnostic;
use crate::sys::progress::MeteredReader;

/// How often an upload is checked for progress.
const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// A server may hash or copy a large file before it answers. It gets one extra second per this many bytes.
const SERVER_BYTES_PER_SECOND: u64 = 10_000_000;

/// Returns the client for requests without a body. Its timeout applies to each read, and so catches a stalled download.
pub fn fetch_client() -> Result<Client> {
    static CLIENT: LazyLock<Result<Client, Diagnostic>> =
        LazyLock::new(|| build_client(Some(settings::stall_timeout())));
    Ok(CLIENT.clone()?)
}

/// Returns the client for requests with a body. A timeout would apply to all of an upload, so [`upload`] watches for
/// stalls.
pub fn upload_client() -> Result<Client> {
    static CLIENT: LazyLock<Result<Client, Diagnostic>> = LazyLock::new(|| build_client(None));
    Ok(CLIENT.clone()?)
}

fn build_client(timeout: Option<Duration>) -> Result<Client, Diagnostic> {
    client_builder().timeout(timeout).build().context("cannot set up HTTP").map_err(|error| Diagnostic::of(&error))
}

/// Returns the settings that all clients share. Redirects are off, since the caller decides where credentials go.
pub fn client_builder() -> ClientBuilder {
    // A program that embeds this one may already have installed a TLS crypto provider, which is then kept.
    #[allow(deprecated, reason = "ring builds with a C compiler alone, and in a fraction of the time")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("xtask-dist/", env!("CARGO_PKG_VERSION")))
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(settings::stall_timeout())
}

/// Sends a request, and returns as soon as the response's headers arrive.
pub fn fetch(request: RequestBuilder, method: &Method, url: &Url) -> Result<Response> {
    // The URL is removed from the error because its query can hold a secret.
    let raw = request.send().map_err(reqwest::Error::without_url)?;
    Ok(Response::new(raw, method.clone(), url.clone()))
}

/// Sends a request with `pieces` as its body, and reads the response into memory.
///
/// This happens on another thread, which is abandoned if neither the body nor the response makes progress.
pub fn upload(request: RequestBuilder, pieces: &[Blob], method: &Method, url: &Url) -> Result<Response> {
    let size = pieces.iter().map(Blob::size).sum();
    let bytes_sent = Arc::new(AtomicU64::new(0));
    let metered = MeteredReader::new(open_all(pieces)?, file_name(url), Some(size));
    let counted = CountingReader { inner: metered, count: Arc::clone(&bytes_sent) };
    let request = request.body(Body::sized(counted, size));

    let (sender, receiver) = mpsc::channel();
    let method = method.clone();
    let url = url.clone();
    std::thread::spawn(move || {
        let result = fetch(request, &method, &url).and_then(|response| Ok(response.buffered()?));
        // The receiver is gone if the upload was abandoned.
        let _ = sender.send(result);
    });
    wait_unless_stalled(&receiver, &bytes_sent, size)
}

/// Opens one reader that yields all the pieces in order.
fn open_all(pieces: &[Blob]) -> io::Result<Box<dyn Read + Send>> {
    let mut reader: Box<dyn Read + Send> = Box::new(io::empty());
    for piece in pieces.iter().rev() {
        reader = Box::new(piece.open()?.chain(reader));
    }
    Ok(reader)
}

/// Waits for the result of an upload of `size` bytes, and fails if `bytes_sent` stops growing for too long. Once all
/// bytes are sent, the server gets extra time in proportion to `size`.
fn wait_unless_stalled(result: &Receiver<Result<Response>>, bytes_sent: &AtomicU64, size: u64) -> Result<Response> {
    let mut last_count = 0;
    let mut last_progress = Instant::now();
    loop {
        if let Ok(result) = result.recv_timeout(POLL_INTERVAL) {
            return result;
        }
        let count = bytes_sent.load(Ordering::Relaxed);
        let mut timeout = settings::stall_timeout();
        if count == size {
            timeout += Duration::from_secs(size / SERVER_BYTES_PER_SECOND);
        }
        if count != last_count {
            last_count = count;
            last_progress = Instant::now();
        } else if last_progress.elapsed() > timeout {
            bail!("no progress for {} s", timeout.as_secs());
        }
    }
}

/// A reader that lets another thread see how many bytes have been read from it.
#[derive(Debug)]
struct CountingReader<R> {
    inner: R,
    count: Arc<AtomicU64>,
}

impl<R: Read> Read for CountingReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        self.count.fetch_add(count as u64, Ordering::Relaxed);
        Ok(count)
    }
}
