//! Downloads files from HTTP and `file:` URLs. A download whose digest is known resumes where it was interrupted.

use std::io::{Seek, SeekFrom};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use reqwest::StatusCode;

use super::http::{self, Request, Url};
use super::retry::retry;
use crate::sys::digest::{self, Sha256};
use crate::sys::error::Help;
use crate::sys::{file_digest, files};

/// The place that a file is downloaded from. It has no `Debug`, since its URL can hold a secret.
pub struct Source {
    pub url: Url,
    /// The text that messages show in place of a URL that holds a secret.
    pub shown_as: Option<String>,
}

impl From<Url> for Source {
    fn from(url: Url) -> Self {
        Self { url, shown_as: None }
    }
}

/// How one attempt to download ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fetched {
    Complete,
    NotFound,
}

/// Downloads `source` to the file `partial`, resuming any earlier download there, and checks its digest.
///
/// A file with the wrong digest is removed. If that download had been resumed, it is then repeated from the start. The
/// caller must hold the lock that covers the file.
pub fn verified(source: &Source, partial: &Path, expected: Sha256) -> Result<()> {
    let mut was_resumed = partial.exists();
    loop {
        let fetched = retry(|earlier_attempts| {
            was_resumed |= earlier_attempts > 0;
            resume(source, partial)
        })?;
        if fetched == Fetched::NotFound {
            return Err(anyhow!("there is no file at {}", display(source)));
        }
        let found = file_digest::sha256(partial)?;
        if found == expected {
            return Ok(());
        }
        files::remove(partial)?;
        if !was_resumed {
            return Err(anyhow!("{} has sha256 {found}, but {expected} is pinned", display(source))
                .help("check the mirror, or the `sha256` that goes with this `url`"));
        }
        // The part that was already there may have been corrupt, so download again from the start.
        was_resumed = false;
    }
}

/// Downloads a file whose digest is unknown, and returns whether the URL exists. It never resumes.
pub fn unverified(url: &Url, path: &Path) -> Result<bool> {
    let source = Source::from(url.clone());
    retry(|_| {
        files::remove(path)?;
        Ok(resume(&source, path)? == Fetched::Complete)
    })
}

/// Formats a source for a message, and a `file:` URL as its path.
fn display(source: &Source) -> String {
    if let Some(text) = &source.shown_as {
        return text.clone();
    }
    match local_path(&source.url) {
        Some(path) => files::display(&path),
        None => http::display_url(&source.url),
    }
}

/// Returns the path that a `file:` URL names.
fn local_path(url: &Url) -> Option<PathBuf> {
    if url.scheme() == "file" { url.to_file_path().ok() } else { None }
}

/// Makes one attempt to complete the file `partial`, which is created if it is missing.
fn resume(source: &Source, partial: &Path) -> Result<Fetched> {
    let mut file = fs_err::OpenOptions::new().create(true).append(true).open(partial)?;
    if source.url.scheme() == "file" { copy_local(source, &mut file) } else { fetch_rest(source, &mut file) }
}

/// Replaces the contents of `file` with those at a `file:` URL.
fn copy_local(source: &Source, file: &mut fs_err::File) -> Result<Fetched> {
    let Some(path) = local_path(&source.url).filter(|path| path.is_file()) else { return Ok(Fetched::NotFound) };
    file.set_len(0)?;
    // The errors of `fs_err` name the path, which may be secret, so only their kind is kept.
    let opened =
        fs_err::File::open(path).map_err(|error| anyhow!("cannot read {}: {}", display(source), error.kind()))?;
    digest::copy(opened.into_file(), file)?;
    Ok(Fetched::Complete)
}

/// Asks the server for the bytes that `file` does not have yet, and appends them.
fn fetch_rest(source: &Source, file: &mut fs_err::File) -> Result<Fetched> {
    let size_so_far = file.seek(SeekFrom::End(0))?;
    let mut request = Request::get(source.url.clone()).shown_as(source.shown_as.clone());
    if size_so_far > 0 {
        request = request.header("range", format!("bytes={size_so_far}-"));
    }
    let response = request.send()?;
    if response.status == StatusCode::RANGE_NOT_SATISFIABLE {
        // The server has no bytes beyond those already downloaded.
        return Ok(Fetched::Complete);
    }
    let Some(response) = response.found()? else { return Ok(Fetched::NotFound) };
    if response.status != StatusCode::PARTIAL_CONTENT {
        // The server ignored the range, and sends the file from its start.
        file.set_len(0)?;
    }
    response.copy_to(file)?;
    Ok(Fetched::Complete)
}
