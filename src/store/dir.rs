//! A local directory as a [`Store`], which is a place that files are published to.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::{Access, ListedFile, Store, StoredFile, WriteCondition};
use crate::archive::Blob;
use crate::net::http::Url;
use crate::os;
use crate::sys::digest::Sha256;
use crate::sys::file_digest::{self, FileDigest};
use crate::sys::{files, jobs};

/// What a directory holds while it is locked, on a system that cannot lock the directory itself.
const LOCK_FILE: &str = ".xtask-dist-lock";

/// A store whose files are below a directory of this machine.
#[derive(Debug)]
pub struct DirStore {
    root: PathBuf,
    /// Whether packages are hard-linked rather than copied.
    ///
    /// An edit of either file then changes both, so only the `local` preview does this.
    uses_hard_links: bool,
    /// The directories from which this run has removed what killed ones left.
    cleaned: Mutex<BTreeSet<PathBuf>>,
}

impl DirStore {
    pub fn new(root: PathBuf, uses_hard_links: bool) -> Self {
        Self { root, uses_hard_links, cleaned: Mutex::default() }
    }
    /// Creates or replaces `file` atomically.
    fn write_file(&self, blob: &Blob, file: &Path) -> Result<()> {
        if let Blob::Bytes(bytes) = blob {
            return files::write(file, bytes);
        }
        if self.uses_hard_links
            && let Blob::Digested(source, digest) = blob
            && files::hard_link(source, file).is_ok()
        {
            // This caches the known digest for the link, so that the file is not hashed again.
            digest.moved_to(file);
            return Ok(());
        }
        FileDigest::write(file, |writer| blob.write_to(writer))?;
        Ok(())
    }
}

impl Store for DirStore {
    fn read(&self, path: &str) -> Result<Option<StoredFile>> {
        if !self.exists(path)? {
            return Ok(None);
        }
        Ok(Some(StoredFile { bytes: fs_err::read(self.root.join(path))?, etag: None }))
    }

    fn download(&self, path: &str, to: &Path) -> Result<()> {
        files::copy(&self.root.join(path), to)
    }

    fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.root.join(path).is_file())
    }

    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        if !self.exists(path)? {
            return Ok(None);
        }
        Ok(Some(file_digest::sha256(&self.root.join(path))?))
    }

    fn write(&self, path: &str, blob: &Blob, _: Sha256, condition: WriteCondition<'_>) -> Result<bool> {
        let file = self.root.join(path);
        let dir = file.parent().unwrap_or(&self.root);
        fs_err::create_dir_all(dir)?;
        // Some network file systems have no locks. Temporary files are then kept, as they may be those of a publisher
        // that is still running.
        let dir_lock = os::lock_dir(dir, LOCK_FILE)?;
        if dir_lock.is_some() && jobs::lock(&self.cleaned).insert(dir.to_owned()) {
            files::remove_leftovers(dir)?;
        }
        let may_write = match condition {
            WriteCondition::Always => true,
            WriteCondition::IfAbsent => !file.exists(),
            WriteCondition::IfUnchanged(old) => self.read(path)?.is_some_and(|current| current.bytes == old.bytes),
        };
        if may_write {
            self.write_file(blob, &file)?;
        }
        Ok(may_write)
    }

    fn list(&self, dir: &str) -> Result<Option<Vec<ListedFile>>> {
        let mut listed = Vec::new();
        for entry in walkdir::WalkDir::new(self.root.join(dir)).follow_links(true).sort_by_file_name() {
            let (metadata, entry) = match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
                Ok(found) => found,
                // The directory may not exist, and other publishers rename and delete files meanwhile.
                Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => continue,
                Err(error) => return Err(error.into()),
            };
            let path = os::with_slashes(entry.path().strip_prefix(&self.root)?.to_owned()).display().to_string();
            let is_temporary = |name: &str| name.starts_with(files::TEMP_PREFIX) || name == LOCK_FILE;
            if metadata.is_file() && !path.split('/').any(is_temporary) {
                listed.push(ListedFile { path, size: metadata.len() });
            }
        }
        Ok(Some(listed))
    }

    /// Deletes a file, and the directories above it that are then empty.
    fn delete(&self, path: &str) -> Result<()> {
        let file = self.root.join(path);
        match fs_err::remove_file(&file) {
            Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
            _ => {}
        }
        for dir in file.ancestors().skip(1) {
            if dir == self.root || fs_err::remove_dir(dir).is_err() {
                break;
            }
        }
        Ok(())
    }

    /// Checks write access by creating an unnamed file in the root, or in its nearest existing ancestor.
    fn check_access(&self) -> Result<Access> {
        let nearest = self.root.ancestors().find(|dir| dir.exists()).unwrap_or(&self.root);
        tempfile::tempfile_in(nearest).with_context(|| format!("cannot write in {}", nearest.display()))?;
        Ok(Access::Granted)
    }

    fn url(&self) -> Result<Url> {
        let root = os::canonicalize(&self.root).or_else(|_| std::path::absolute(&self.root))?;
        Url::from_file_path(&root).ok().with_context(|| format!("{} cannot be written as a URL", root.display()))
    }
}
