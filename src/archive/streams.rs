//! The deflate streams of large files, kept under the files' digests.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use rayon::prelude::*;

use super::deflate::{Stream, deflate};
use super::{Blob, Content, Entry};
use crate::sys::digest::Sha256;
use crate::sys::disk_cache;
use crate::sys::file_digest::{self, FileDigest};
use crate::sys::{files, jobs, progress, timings};

/// Smaller files are deflated in memory, and are not worth a cache entry.
const SMALL: u64 = 64 << 10;

pub struct Streams {
    dir: PathBuf,
    /// The first thread to want a file makes its stream, and the others wait for that.
    seen: Mutex<HashMap<PathBuf, Arc<Mutex<Option<Stream>>>>>,
    /// One file at a time has all the threads, so that memory does not grow with the number of files.
    turn: Mutex<()>,
}

impl Streams {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, seen: Mutex::default(), turn: Mutex::default() }
    }

    pub fn file(&self, name: impl Into<String>, path: &Path) -> Result<Entry> {
        Ok(Entry { name: name.into(), content: Content::File(self.stream(path)?) })
    }

    pub fn program(&self, name: impl Into<String>, path: &Path) -> Result<Entry> {
        Ok(Entry { name: name.into(), content: Content::Program(self.stream(path)?) })
    }

    /// Every file below `root`, named `<prefix>/<relative path>`.
    pub fn tree(&self, prefix: &str, root: &Path) -> Result<Vec<Entry>> {
        files::walk(root)?
            .iter()
            .map(|path| self.file(format!("{prefix}/{}", path.display()), &root.join(path)))
            .collect()
    }

    /// Makes the streams of files that will be wanted, hashing one file while another is deflated.
    pub fn prepare(&self, paths: &[PathBuf]) -> Result<()> {
        paths.par_iter().with_max_len(1).try_for_each(|path| self.stream(path).map(drop))
    }

    fn stream(&self, path: &Path) -> Result<Stream> {
        let slot = Arc::clone(jobs::lock(&self.seen).entry(path.to_owned()).or_default());
        let mut slot = jobs::lock(&slot);
        if let Some(stream) = &*slot {
            return Ok(stream.clone());
        }
        let file = Blob::file(path)?;
        let stream = if file.size() < SMALL { Stream::of_bytes(file.read()?)? } else { self.large(path)? };
        Ok(slot.insert(stream).clone())
    }

    fn large(&self, path: &Path) -> Result<Stream> {
        let plain = Blob::digested(path)?;
        // Another build of the tool may deflate to other bytes, and what is cached must not decide the output.
        let name = format!("{}-{}.deflate", plain.sha256()?, file_digest::THIS_PROGRAM.short());
        let (question, data) = (("stream", &name), self.dir.join(&name));
        let kept = || {
            let (crc, sha256): (u32, Sha256) = disk_cache::get(&question)?;
            Some((crc, FileDigest::read(&data).ok().filter(|known| known.sha256 == sha256)?))
        };
        let make = || {
            let _turn = jobs::lock(&self.turn);
            // Another file with these bytes may have had its turn meanwhile.
            if let Some(kept) = kept() {
                return Ok(kept);
            }
            let (mut crc, shown) = (0, files::name(path));
            let meter = progress::meter(&shown, Some(plain.size()));
            let known = timings::step("compress", &shown, || {
                FileDigest::write(&data, |writer| deflate(&plain, writer, meter).map(|made| crc = made))
            })?;
            disk_cache::put(&question, &(crc, known.sha256));
            anyhow::Ok((crc, known))
        };
        let (crc, known) = kept().map_or_else(make, Ok)?;
        Ok(Stream { plain, deflated: Blob::Digested(data, known), crc })
    }
}
