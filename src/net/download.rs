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

/// How one attempt to download ended, if it did not fail.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Fetched {
    Complete,
    NotFound,
}

/// Downloads `url` to the file `partial`, resuming any earlier download there, and checks its digest.
///
/// A file with the wrong digest is removed. If that download had been resumed, it is then repeated from the start. The
/// caller must hold the lock that covers the file.
pub fn verified(url: &Url, partial: &Path, expected: Sha256) -> Result<()> {
    let mut was_resumed = partial.exists();
    loop {
        let fetched = retry(|earlier_attempts| {
            was_resumed |= earlier_attempts > 0;
            resume(url, partial)
        })?;
        if fetched == Fetched::NotFound {
            return Err(anyhow!("there is no file at {}", display(url)));
        }
        let found = file_digest::sha256(partial)?;
        if found == expected {
            return Ok(());
        }
        files::remove(partial)?;
        if !was_resumed {
            return Err(anyhow!("{} has sha256 {found}, but {expected} is pinned", display(url))
                .help("check the mirror, or the `sha256` that goes with this `url`"));
        }
        // The part that was already there may have been corrupt, so download again from the start.
        was_resumed = false;
    }
}

/// Downloads a file whose digest is unknown, and returns whether the URL exists. It never resumes.
pub fn unverified(url: &Url, path: &Path) -> Result<bool> {
    retry(|_| {
        files::remove(path)?;
        Ok(resume(url, path)? == Fetched::Complete)
    })
}

/// Formats a URL for a message, and a `file:` URL as its path.
fn display(url: &Url) -> String {
    match local_path(url) {
        Some(path) => files::display(&path),
        None => http::display_url(url),
    }
}

/// Returns the path that a `file:` URL names.
fn local_path(url: &Url) -> Option<PathBuf> {
    if url.scheme() == "file" { url.to_file_path().ok() } else { None }
}

/// Makes one attempt to complete the file `partial`, which is created if it is missing.
fn resume(url: &Url, partial: &Path) -> Result<Fetched> {
    let mut file = fs_err::OpenOptions::new().create(true).append(true).open(partial)?;
    if url.scheme() == "file" { copy_local(url, &mut file) } else { fetch_rest(url, &mut file) }
}

/// Replaces the contents of `file` with those at a `file:` URL.
fn copy_local(url: &Url, file: &mut fs_err::File) -> Result<Fetched> {
    let Some(source) = local_path(url).filter(|path| path.is_file()) else { return Ok(Fetched::NotFound) };
    file.set_len(0)?;
    digest::copy(fs_err::File::open(source)?, file)?;
    Ok(Fetched::Complete)
}

/// Asks the server for the bytes that `file` does not have yet, and appends them.
fn fetch_rest(url: &Url, file: &mut fs_err::File) -> Result<Fetched> {
    let size_so_far = file.seek(SeekFrom::End(0))?;
    let mut request = Request::get(url.clone());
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
