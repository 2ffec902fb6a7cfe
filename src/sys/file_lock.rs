//! Locks that keep two runs from using one directory at the same time.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};

use super::{files, progress};

/// An advisory lock on a file. The kernel releases it when the process ends, however that happens.
///
/// Each function takes `what`, the thing that the lock protects, for the message that is shown while it waits.
#[derive(Debug)]
pub struct FileLock {
    file: File,
}

impl FileLock {
    /// Waits until no other run holds the lock at `path`, and takes it.
    pub fn exclusive(path: &Path, what: &str) -> Result<Self> {
        let file = open(path)?;
        if file.try_lock().is_err() {
            announce_wait(what);
            file.lock().with_context(|| format!("cannot lock {}", files::display(path)))?;
        }
        Ok(Self { file })
    }

    /// Waits until no other run holds the lock at `path` exclusively, and takes a share of it.
    pub fn shared(path: &Path, what: &str) -> Result<Self> {
        Self::share(open(path)?, path, what)
    }

    /// Works like [`Self::shared`] in a directory that cannot be written. Returns `None` if that has no lock file.
    pub fn shared_if_present(path: &Path, what: &str) -> Result<Option<Self>> {
        fs_err::File::open(path).ok().map(|file| Self::share(file.into_file(), path, what)).transpose()
    }

    fn share(file: File, path: &Path, what: &str) -> Result<Self> {
        if file.try_lock_shared().is_err() {
            announce_wait(what);
            file.lock_shared().with_context(|| format!("cannot lock {}", files::display(path)))?;
        }
        Ok(Self { file })
    }

    /// Turns a shared lock into an exclusive one, once the other runs have released their shares.
    pub fn upgrade(&self, what: &str) -> Result<()> {
        if self.file.try_lock().is_err() {
            progress::status("Waiting", format!("for other runs to finish with {what}"));
            self.file.lock()?;
        }
        Ok(())
    }
}

/// Opens the lock file, after creating it and its directory if they are missing.
fn open(path: &Path) -> Result<File> {
    files::create_parent(path)?;
    Ok(fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into_file())
}

fn announce_wait(what: &str) {
    progress::status("Waiting", format!("for another run to finish with {what}"));
}
