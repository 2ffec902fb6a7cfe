//! Downloads that resume where they were cut, and count only once their hash is right.

use std::io::Seek;
use std::path::Path;

use anyhow::{Result, anyhow, bail};

use super::http::{self, Request, Url};
use super::retry::retry;
use crate::sys::digest::{self, Sha256};
use crate::sys::file_digest;
use crate::sys::files;

/// Completes `partial`, which an earlier run may have begun. The caller holds the lock that covers it.
pub fn verified(url: &Url, partial: &Path, expected: Sha256) -> Result<()> {
    let mut resumed = partial.exists();
    loop {
        retry(|attempt| {
            resumed |= attempt > 0;
            append(url, partial)?.ok_or_else(|| anyhow!("there is no file at {}", shown(url)))
        })?;
        let found = file_digest::sha256(partial)?;
        if found == expected {
            return Ok(());
        }
        files::remove(partial)?;
        // What was there before may have been the damaged part, so one clean download is due.
        if !std::mem::take(&mut resumed) {
            bail!(
                "{} has sha256 {found}, but {expected} is pinned\nhelp: check the mirror, or the `sha256` that goes with this `url`",
                shown(url)
            );
        }
    }
}

/// Downloads a file that has no known hash. Says whether it exists.
pub fn unverified(url: &Url, path: &Path) -> Result<bool> {
    retry(|_| {
        files::remove(path)?;
        Ok(append(url, path)?.is_some())
    })
}

fn shown(url: &Url) -> String {
    url.to_file_path()
        .ok()
        .filter(|_| url.scheme() == "file")
        .map_or_else(|| http::shown(url), |path| files::display(&path))
}

fn append(url: &Url, partial: &Path) -> Result<Option<()>> {
    let mut file = fs_err::OpenOptions::new().create(true).append(true).open(partial)?;
    if url.scheme() == "file" {
        let Some(source) = url.to_file_path().ok().filter(|path| path.is_file()) else { return Ok(None) };
        file.set_len(0)?;
        digest::copy(fs_err::File::open(source)?, &mut file)?;
        return Ok(Some(()));
    }
    let have = file.seek(std::io::SeekFrom::End(0))?;
    let request = Request::get(url.clone());
    let response = if have > 0 { request.header("range", format!("bytes={have}-")) } else { request }.send()?;
    if response.status == 416 {
        return Ok(Some(()));
    }
    let Some(response) = response.found()? else { return Ok(None) };
    if response.status != 206 {
        file.set_len(0)?;
    }
    response.copy_to(&mut file)?;
    Ok(Some(()))
}
