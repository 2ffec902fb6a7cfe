//! A folder as a store.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Condition, Store, Stored};
use crate::archive::Blob;
use crate::net::http::Url;
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::file_digest::FileDigest;
use crate::sys::files;

pub struct Dir {
    pub root: PathBuf,
    /// A package may be linked rather than copied. An edit of one would then reach both, so only the preview does.
    pub links: bool,
}

impl Dir {
    fn place(&self, blob: &Blob, file: &Path) -> Result<()> {
        match blob {
            Blob::Digested(source, known) if self.links && files::hard_link(source, file).is_ok() => {
                known.moved_to(file)
            }
            Blob::Bytes(bytes) => files::write(file, bytes)?,
            _ => _ = FileDigest::write(file, |writer| blob.write_to(writer))?,
        }
        Ok(())
    }
}

impl Store for Dir {
    fn read(&self, path: &str) -> Result<Option<Stored>> {
        Ok(self
            .exists(path)?
            .then(|| fs_err::read(self.root.join(path)))
            .transpose()?
            .map(|bytes| Stored { bytes, tag: None }))
    }

    fn download(&self, path: &str, to: &Path) -> Result<()> {
        files::copy(&self.root.join(path), to)
    }

    fn exists(&self, path: &str) -> Result<bool> {
        Ok(self.root.join(path).is_file())
    }

    fn digest(&self, path: &str) -> Result<Option<Sha256>> {
        self.exists(path)?.then(|| file_digest::sha256(&self.root.join(path))).transpose()
    }

    fn write(&self, path: &str, blob: &Blob, _: Sha256, condition: Condition<'_>) -> Result<bool> {
        let file = self.root.join(path);
        let folder = file.parent().unwrap_or(&self.root);
        fs_err::create_dir_all(folder)?;
        // The folder itself is locked, which leaves no file in the repository. Some network file systems cannot.
        let turn = fs_err::File::open(folder)?.into_file();
        if turn.lock().is_ok() {
            files::remove_leftovers(folder)?;
        }
        let holds = match condition {
            Condition::None => true,
            Condition::Absent => !file.exists(),
            Condition::Unchanged(old) => self.read(path)?.is_some_and(|now| now.bytes == old.bytes),
        };
        if holds {
            self.place(blob, &file)?;
        }
        Ok(holds)
    }

    fn check_access(&self) -> Result<()> {
        let nearest = self.root.ancestors().find(|dir| dir.exists()).unwrap_or(&self.root);
        tempfile::tempfile_in(nearest).map(drop).with_context(|| format!("cannot write in {}", nearest.display()))
    }

    fn url(&self) -> Result<Url> {
        let root = fs_err::canonicalize(&self.root).or_else(|_| std::path::absolute(&self.root))?;
        Url::from_file_path(&root).ok().with_context(|| format!("{} has no URL", root.display()))
    }
}
