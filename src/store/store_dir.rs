//! The steps of publishing to a store. Each can be interrupted and repeated, also while other publishers run.
//!
//! A store is a directory, a bucket or an HTTP server. A sidecar is a small file, such as a checksum, that is published
//! next to the file that it describes. An alias is a second path at which a store must keep a copy of a file.

use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, bail};

use super::repository::{FileState, ReleaseFile};
use super::sidecar::{self, SIGNATURE, Sidecar};
use super::sign::Signer;
use super::{ListedFile, Store, WriteCondition};
use crate::archive::Blob;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::jobs;

/// How many times a shared file is read and merged before its update fails.
const MOST_UPDATE_ROUNDS: usize = 50;

/// Another publisher is assumed to take at most this many times as long as we do to read and write a shared file.
const SLOWEST_WRITER_FACTOR: u32 = 3;
const SHORTEST_WAIT: Duration = Duration::from_millis(300);
const LONGEST_WAIT: Duration = Duration::from_secs(5);

/// Held while a shared file is updated, so that this process's own threads do not race each other.
static UPDATE_LOCK: Mutex<()> = Mutex::new(());

/// The directory of a store that holds one format's repository, or the stored builds. Paths are relative to it.
#[derive(Clone, Debug)]
pub struct StoreDir<'a> {
    pub store: Arc<dyn Store>,
    /// The directory's path in the store with a trailing slash, or an empty string for the store's root.
    pub prefix: String,
    /// Signs each uploaded file, if files are signed here.
    pub signer: Option<&'a Signer>,
    /// Whether a file may be replaced by one with different contents.
    pub can_replace: bool,
}

impl StoreDir<'_> {
    /// Opens a directory whose files are not signed, and are never replaced by [`Self::put`].
    pub fn new(store: Arc<dyn Store>, prefix: &str) -> Self {
        Self { store, prefix: prefix.to_owned(), signer: None, can_replace: false }
    }

    /// Returns the path of a file relative to the store's root.
    pub fn store_path(&self, path: &str) -> String {
        format!("{}{path}", self.prefix)
    }

    /// Reads a small file, if it exists.
    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.store.read(&self.store_path(path))?.map(|file| file.bytes))
    }

    /// Reads a small file as text, if it exists. Bytes that are not UTF-8 become U+FFFD.
    pub fn read_text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    /// Copies a file of any size to the local path `to`.
    pub fn download(&self, path: &str, to: &Path) -> Result<()> {
        self.store.download(&self.store_path(path), to)
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        self.store.exists(&self.store_path(path))
    }

    /// Lists the files at any depth below `dir`, by their paths from this directory. A store that cannot list has none.
    pub fn list(&self, dir: &str) -> Result<Vec<ListedFile>> {
        let mut listed = self.store.list(&self.store_path(dir))?.unwrap_or_default();
        for file in &mut listed {
            file.path.drain(..self.prefix.len());
        }
        Ok(listed)
    }

    /// Deletes a published file by its path from the store's root, and then its sidecars and its signature.
    pub fn delete_published(&self, store_path: &str, sidecars: &[&str]) -> Result<()> {
        self.store.delete(store_path)?;
        for extension in sidecars.iter().chain(&[SIGNATURE]) {
            self.store.delete(&format!("{store_path}.{extension}"))?;
        }
        Ok(())
    }

    /// Returns whether [`Self::upload`] has finished for a file whose last sidecar has the extension `last_sidecar`.
    pub fn is_complete(&self, path: &str, last_sidecar: &str) -> Result<bool> {
        let written_last = if self.signer.is_some() { SIGNATURE } else { last_sidecar };
        Ok(self.exists(path)? && self.exists(&format!("{path}.{written_last}"))?)
    }

    /// Compares the stored file at `path` with `file`. A missing or outdated sidecar, or no signature, gives `Missing`.
    ///
    /// Fails if the stored signature does not verify and cannot be replaced.
    pub fn state(&self, path: &str, file: &ReleaseFile<'_>, sidecars: &[Sidecar]) -> Result<FileState> {
        let Some(digest) = self.store.digest(&self.store_path(path))? else { return Ok(FileState::Missing) };
        if digest != file.artifact.sha256 {
            return Ok(FileState::Different);
        }
        for sidecar in sidecars {
            if !self.has_sidecar(path, sidecar)? {
                return Ok(FileState::Missing);
            }
        }
        let Some(signer) = self.signer else { return Ok(FileState::Same) };
        let state = self.signature_state(path, file, signer)?;
        if state == FileState::Different && !self.can_replace {
            let error = anyhow!("the published signature of {path} does not verify");
            return Err(error.help("import the public key that made it into gpg"));
        }
        Ok(state)
    }

    fn has_sidecar(&self, path: &str, sidecar: &Sidecar) -> Result<bool> {
        Ok(self.read_text(&sidecar.path(path))?.is_some_and(|stored| sidecar.matches(&stored)))
    }

    /// Checks the stored signature of a file. Signatures differ each time, so any that verifies counts as the same.
    fn signature_state(&self, path: &str, file: &ReleaseFile<'_>, signer: &Signer) -> Result<FileState> {
        let Some(signature) = self.read(&format!("{path}.{SIGNATURE}"))? else { return Ok(FileState::Missing) };
        Ok(if signer.verifies(&signature, file)? { FileState::Same } else { FileState::Different })
    }

    /// Writes a file, then its sidecars, then its signature, and skips those that are already there.
    pub fn upload(&self, path: &str, file: &ReleaseFile<'_>, sidecars: &[Sidecar]) -> Result<()> {
        self.put(path, &file.blob, file.artifact.sha256)?;
        self.put_sidecars(path, sidecars)?;
        if let Some(signer) = self.signer
            && self.signature_state(path, file, signer)? != FileState::Same
        {
            let signature_path = self.store_path(&format!("{path}.{SIGNATURE}"));
            self.write_bytes(&signature_path, &signer.sign(file)?, WriteCondition::Always)?;
        }
        Ok(())
    }

    fn put_sidecars(&self, path: &str, sidecars: &[Sidecar]) -> Result<()> {
        for sidecar in sidecars {
            if !self.has_sidecar(path, sidecar)? {
                let sidecar_path = self.store_path(&sidecar.path(path));
                self.write_bytes(&sidecar_path, sidecar.text.as_bytes(), WriteCondition::Always)?;
            }
        }
        Ok(())
    }

    /// Writes a small file, and returns `false` if `condition` prevented that.
    fn write_bytes(&self, store_path: &str, bytes: &[u8], condition: WriteCondition<'_>) -> Result<bool> {
        self.store.write(store_path, &Blob::bytes(bytes), Sha256::of(bytes), condition)
    }

    /// Writes `blob` to `path`, unless it is already there. Fails on different contents, unless `can_replace` is set.
    pub fn put(&self, path: &str, blob: &Blob, digest: Sha256) -> Result<()> {
        let store_path = self.store_path(path);
        let condition = match self.store.digest(&store_path)? {
            None => WriteCondition::IfAbsent,
            Some(stored) if stored == digest => return Ok(()),
            Some(_) if self.can_replace => WriteCondition::Always,
            Some(_) => return Err(published_by_another_run(path)),
        };
        let result = self.store.write(&store_path, blob, digest, condition);
        if matches!(result, Ok(true)) {
            return Ok(());
        }
        // If a write succeeded but its response was lost, the retry is refused. So the stored digest decides.
        let stored = self.store.digest(&store_path).ok().flatten();
        if stored == Some(digest) {
            return Ok(());
        }
        result?;
        match stored {
            Some(_) => Err(published_by_another_run(path)),
            None => bail!("{path} is missing after it was uploaded"),
        }
    }

    /// Changes a file that other publishers change too, such as an index.
    ///
    /// `merge` turns the stored contents, if there are any, into the wanted ones. It is called again on what is read
    /// back, until it changes nothing.
    pub fn update(&self, path: &str, merge: impl Fn(Option<&[u8]>) -> Result<Vec<u8>>) -> Result<()> {
        self.update_with_sidecars(path, merge, |_| Ok(Vec::new()))
    }

    /// Works like [`Self::update`], and also keeps the file's checksum files up to date.
    pub fn update_with_checksums(&self, path: &str, merge: impl Fn(Option<&[u8]>) -> Result<Vec<u8>>) -> Result<()> {
        self.update_with_sidecars(path, merge, |bytes| sidecar::checksums(&Blob::bytes(bytes)))
    }

    /// Reads, merges and writes a shared file in rounds, until a round finds the file complete and needs no change.
    ///
    /// Reading the file back detects a concurrent publisher that overwrote it on a server that ignores conditions.
    fn update_with_sidecars(
        &self,
        path: &str,
        merge: impl Fn(Option<&[u8]>) -> Result<Vec<u8>>,
        sidecars_of: fn(&[u8]) -> Result<Vec<Sidecar>>,
    ) -> Result<()> {
        let _lock = jobs::lock(&UPDATE_LOCK);
        let store_path = self.store_path(path);
        // The contents for which the sidecars and the alias were last written.
        let mut completed: Option<Vec<u8>> = None;
        for _ in 0..MOST_UPDATE_ROUNDS {
            let start = Instant::now();
            let old = self.store.read(&store_path)?;
            let old_bytes = old.as_ref().map(|file| file.bytes.as_slice());
            let new_bytes = merge(old_bytes)?;
            let is_changed = old_bytes != Some(&new_bytes);
            if !is_changed && completed.as_ref() == Some(&new_bytes) {
                return Ok(());
            }
            let condition = old.as_ref().map_or(WriteCondition::IfAbsent, WriteCondition::IfUnchanged);
            if is_changed && !self.write_bytes(&store_path, &new_bytes, condition)? {
                // Another publisher wrote first, so its changes have to be merged.
                continue;
            }
            let duration = start.elapsed();
            self.put_sidecars(path, &sidecars_of(&new_bytes)?)?;
            self.put_alias(&store_path, &new_bytes)?;
            if is_changed && !self.store.enforces_conditions(&store_path, &new_bytes) {
                std::thread::sleep((duration * SLOWEST_WRITER_FACTOR).clamp(SHORTEST_WAIT, LONGEST_WAIT));
            }
            completed = Some(new_bytes);
        }
        bail!("other publishers keep changing {path}")
    }

    /// Gives a file's alias the same contents as the file, if the store has an alias for it.
    fn put_alias(&self, store_path: &str, bytes: &[u8]) -> Result<()> {
        let Some(alias) = self.store.alias(store_path) else { return Ok(()) };
        if self.store.read(alias)?.is_none_or(|file| file.bytes != bytes) {
            self.write_bytes(alias, bytes, WriteCondition::Always)?;
        }
        Ok(())
    }
}

fn published_by_another_run(path: &str) -> anyhow::Error {
    anyhow!("another run has published {path} with different contents")
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::store::dir::DirStore;
    use crate::sys::files;

    fn dir_in(root: &Path) -> StoreDir<'static> {
        let store = DirStore::new(root.to_owned(), false);
        StoreDir::new(Arc::new(store), "sub/")
    }

    fn put(dir: &StoreDir<'_>, text: &str) -> Result<()> {
        dir.put("file", &Blob::bytes(text), Sha256::of(text))
    }

    #[test]
    fn a_file_can_be_put_again_but_replaced_only_where_that_is_allowed() {
        let root = files::private_temp_dir().unwrap();
        let dir = dir_in(root.path());
        put(&dir, "first").unwrap();
        put(&dir, "first").unwrap();
        let error = put(&dir, "second").unwrap_err();
        assert_eq!(error.to_string(), "another run has published file with different contents");
        put(&StoreDir { can_replace: true, ..dir }, "second").unwrap();
        assert_eq!(fs_err::read_to_string(root.path().join("sub/file")).unwrap(), "second");
    }

    #[test]
    fn an_update_keeps_what_another_publisher_wrote_in_the_meantime() {
        let root = files::private_temp_dir().unwrap();
        let index = root.path().join("sub/index");
        let is_first_call = Cell::new(true);
        let add_ours = |old: Option<&[u8]>| {
            if is_first_call.replace(false) {
                files::write(&index, "theirs,")?;
            }
            let old = old.unwrap_or_default();
            Ok(if old.ends_with(b"ours") { old.to_vec() } else { [old, b"ours"].concat() })
        };
        dir_in(root.path()).update("index", add_ours).unwrap();
        assert_eq!(fs_err::read_to_string(&index).unwrap(), "theirs,ours");
    }
}
