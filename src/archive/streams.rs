//! Turns files into archive entries, and caches the compressed form of large files under their digests.
//!
//! A [`Stream`] is a file's plain bytes together with their deflated form, which any zip or gzip file can reuse as is.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::Result;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::blob::Blob;
use super::deflate::{Checksums, Stream, deflate};
use super::entry::{Content, Entry};
use crate::sys::crc::SizeAndCrc;
use crate::sys::file_digest::{self, Stat};
use crate::sys::{disk_cache, files, jobs, progress, timings};

/// Smaller files are compressed in memory, and are not worth a cache entry.
const SMALLEST_ON_DISK: u64 = 64 << 10;

/// The place for one file's stream. The first thread to lock it makes the stream, and the others wait for that.
type StreamSlot = Arc<Mutex<Option<Stream>>>;

/// Compresses each file at most once, however many archives and threads ask for it.
#[derive(Debug)]
pub struct Streams {
    /// The directory that holds the compressed form of large files.
    dir: PathBuf,
    /// A directory of such files that can only be read.
    read_only_dir: Option<PathBuf>,
    slots: Mutex<HashMap<PathBuf, StreamSlot>>,
    /// Held while a large file is compressed on all threads, so that memory use does not grow with the number of files.
    compressing: Mutex<()>,
}

/// What the disk cache records about a compressed file.
#[derive(Debug, Serialize, Deserialize)]
struct CachedStream {
    /// The CRC-32 of the plain bytes.
    crc: u32,
    /// The checksum of the compressed file.
    deflated: SizeAndCrc,
    /// The `stat` with which that file was last found intact.
    intact: Option<Stat>,
}

impl Streams {
    /// Keeps compressed files in `dir`, and reuses those that earlier runs left there or in `read_only_dir`.
    pub fn new(dir: PathBuf, read_only_dir: Option<PathBuf>) -> Self {
        Self { dir, read_only_dir, slots: Mutex::default(), compressing: Mutex::default() }
    }

    /// Makes an entry called `name` for a regular file with the contents of `path`.
    pub fn file(&self, name: impl Into<String>, path: &Path) -> Result<Entry> {
        Ok(Entry { name: name.into(), content: Content::File(self.stream(path)?) })
    }

    /// Makes an entry called `name` for an executable file with the contents of `path`.
    pub fn program(&self, name: impl Into<String>, path: &Path) -> Result<Entry> {
        Ok(Entry { name: name.into(), content: Content::Program(self.stream(path)?) })
    }

    /// Makes an entry for every file below `root`, called `<prefix>/<relative path>`.
    pub fn tree(&self, prefix: &str, root: &Path) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for relative in files::walk(root)? {
            let name = format!("{prefix}/{}", relative.display());
            entries.push(self.file(name, &root.join(relative))?);
        }
        Ok(entries)
    }

    /// Compresses files in advance, so that later entries for them need no work. Files are handled in parallel, so that
    /// one can be hashed while another is compressed.
    pub fn prepare(&self, paths: &[PathBuf]) -> Result<()> {
        jobs::in_pool(|| {
            // `with_max_len(1)` makes each file a task of its own, so that none is batched behind a large file.
            paths.par_iter().with_max_len(1).try_for_each(|path| {
                self.stream(path)?;
                Ok(())
            })
        })
    }

    /// Returns the stream of a file. The first call for a path compresses the file, and concurrent calls wait for it.
    fn stream(&self, path: &Path) -> Result<Stream> {
        let slot = Arc::clone(jobs::lock(&self.slots).entry(path.to_owned()).or_default());
        let mut slot = jobs::lock(&slot);
        if let Some(stream) = &*slot {
            return Ok(stream.clone());
        }
        let file = Blob::file(path)?;
        let stream =
            if file.size() < SMALLEST_ON_DISK { Stream::of_bytes(file.read()?)? } else { self.stream_on_disk(path)? };
        *slot = Some(stream.clone());
        Ok(stream)
    }

    /// Finds the compressed form of a large file in the directory, or else writes it there.
    fn stream_on_disk(&self, path: &Path) -> Result<Stream> {
        let plain = Blob::digested(path)?;
        // The name includes this executable's digest: another build of the tool may compress differently, and the
        // output must not depend on what happens to be cached.
        let name = format!("{}-{}.deflate", plain.sha256()?, file_digest::THIS_PROGRAM.short());
        let deflated_path = self.dir.join(&name);
        if let Some(stream) =
            self.read_only_dir.iter().chain([&self.dir]).find_map(|dir| reuse(&plain, &dir.join(&name)))
        {
            return Ok(stream);
        }
        let _turn = jobs::lock(&self.compressing);
        // Another file with the same contents may have been compressed during the wait.
        if let Some(stream) = reuse(&plain, &deflated_path) {
            return Ok(stream);
        }
        let label = files::name(path);
        timings::step("compress", &label, || compress_to(plain, deflated_path, &label))
    }
}

/// Returns the key of a compressed file's record in the disk cache.
fn cache_key(deflated_path: &Path) -> impl Serialize {
    ("stream", files::name(deflated_path))
}

/// Returns the stream that was written to `deflated_path` earlier, if the disk cache knows it and it is intact.
fn reuse(plain: &Blob, deflated_path: &Path) -> Option<Stream> {
    let key = cache_key(deflated_path);
    let cached: CachedStream = disk_cache::get(&key)?;
    let now = SystemTime::now();
    let stat = Stat::of(deflated_path)?;
    if cached.intact != Some(stat) {
        if SizeAndCrc::of_file(deflated_path).ok()? != cached.deflated {
            return None;
        }
        disk_cache::put(&key, &CachedStream { intact: stat.is_reliable(now).then_some(stat), ..cached });
    }
    let deflated = Blob::Derived(deflated_path.to_owned(), cached.deflated);
    Some(Stream { plain: plain.clone(), deflated, crc: cached.crc })
}

/// Compresses `plain` into a file, and records that in the disk cache. Progress is shown as `label`.
fn compress_to(plain: Blob, deflated_path: PathBuf, label: &str) -> Result<Stream> {
    let meter = progress::meter(label, Some(plain.size()));
    let cached = files::write_with(&deflated_path, |writer| {
        let Checksums { plain_crc, deflated } = deflate(&plain, writer, meter)?;
        Ok(CachedStream { crc: plain_crc, deflated, intact: None })
    })?;
    disk_cache::put(&cache_key(&deflated_path), &cached);
    Ok(Stream { plain, deflated: Blob::Derived(deflated_path, cached.deflated), crc: cached.crc })
}
