//! Deflates each file once, into a stream that any zip or gzip can splice in.
//!
//! A stream is a run of blocks that each end in a sync flush, so it ends on a byte and holds no final
//! block. Blocks have a fixed size, which keeps the bytes the same for any number of threads.

use std::collections::HashMap;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Result, anyhow, ensure};
use flate2::{Compress, Compression, FlushCompress};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{Blob, Content, Entry};
use crate::sys::digest::{Sha256, each_chunk};
use crate::sys::progress::Metered;
use crate::sys::{files, json};

const BLOCK: usize = 1 << 20;
const BLOCKS_IN_FLIGHT: usize = 32;
const WINDOW: usize = 32 << 10;
/// Smaller files are deflated in memory, and are not worth a cache entry.
const SMALL: u64 = 64 << 10;

/// Ends a deflate stream: an empty final block.
pub const END: [u8; 2] = [3, 0];

#[derive(Clone)]
pub struct Stream {
    pub plain: Blob,
    pub deflated: Blob,
    /// Of the plain bytes, as is `sha256`.
    pub crc: u32,
    pub sha256: Sha256,
}

impl Stream {
    pub fn of_bytes(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self {
            deflated: Blob::bytes(block(&[], &bytes)?),
            crc: crc32fast::hash(&bytes),
            sha256: Sha256::of(&bytes),
            plain: Blob::bytes(bytes),
        })
    }
}

fn block(window: &[u8], bytes: &[u8]) -> Result<Vec<u8>> {
    let mut deflater = Compress::new(Compression::default(), false);
    if !window.is_empty() {
        deflater.set_dictionary(window)?;
    }
    let mut deflated = Vec::with_capacity(bytes.len() + bytes.len() / 8 + 128);
    deflater.compress_vec(bytes, &mut deflated, FlushCompress::Sync)?;
    ensure!(
        deflater.total_in() == bytes.len() as u64 && deflated.len() < deflated.capacity(),
        "deflate overran its buffer"
    );
    Ok(deflated)
}

/// Stands beside a cached stream, and lets damage to it be noticed.
#[derive(Serialize, Deserialize)]
struct Receipt {
    crc: u32,
    deflated_crc: u32,
}

/// The streams of large files, kept under the files' digests.
pub struct Streams {
    dir: PathBuf,
    seen: Mutex<HashMap<PathBuf, Stream>>,
}

impl Streams {
    pub fn new(dir: PathBuf) -> Self {
        Self { dir, seen: Mutex::default() }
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

    fn stream(&self, path: &Path) -> Result<Stream> {
        let plain = Blob::file(path)?;
        if plain.size() < SMALL {
            return Stream::of_bytes(plain.read()?);
        }
        let mut seen = self.seen.lock().map_err(|_| anyhow!("another thread failed while compressing"))?;
        if let Some(stream) = seen.get(path) {
            return Ok(stream.clone());
        }
        let sha256 = plain.sha256()?;
        let (data, receipt) = (self.dir.join(format!("{sha256}.deflate")), self.dir.join(format!("{sha256}.json")));
        let crc = match json::read::<Receipt>(&receipt) {
            Ok(kept) if crc_of(&data).is_ok_and(|crc| crc == kept.deflated_crc) => kept.crc,
            _ => {
                let reader = Metered::new(plain.open()?, &files::name(path), Some(plain.size()));
                let made = files::write_with(&data, |writer| deflate(reader, writer))?;
                json::write(&receipt, &made)?;
                made.crc
            }
        };
        let stream = Stream { plain, deflated: Blob::file(&data)?, crc, sha256 };
        seen.insert(path.to_owned(), stream.clone());
        Ok(stream)
    }
}

fn crc_of(path: &Path) -> Result<u32> {
    let mut crc = crc32fast::Hasher::new();
    each_chunk(fs_err::File::open(path)?, |chunk| crc.update(chunk))?;
    Ok(crc.finalize())
}

fn deflate(mut reader: impl Read, writer: &mut dyn Write) -> Result<Receipt> {
    let (mut crc, mut deflated_crc) = (crc32fast::Hasher::new(), crc32fast::Hasher::new());
    // The buffer starts with the window that the previous batch left.
    let mut buffer = Vec::with_capacity(WINDOW + BLOCK * BLOCKS_IN_FLIGHT);
    loop {
        let start = buffer.len();
        if reader.by_ref().take((BLOCK * BLOCKS_IN_FLIGHT) as u64).read_to_end(&mut buffer)? == 0 {
            return Ok(Receipt { crc: crc.finalize(), deflated_crc: deflated_crc.finalize() });
        }
        crc.update(&buffer[start..]);
        let blocks: Vec<Vec<u8>> = (start..buffer.len())
            .into_par_iter()
            .step_by(BLOCK)
            .with_max_len(1)
            .map(|at| block(&buffer[at.saturating_sub(WINDOW)..at], &buffer[at..buffer.len().min(at + BLOCK)]))
            .collect::<Result<_>>()?;
        for block in blocks {
            deflated_crc.update(&block);
            writer.write_all(&block)?;
        }
        buffer.drain(..buffer.len().saturating_sub(WINDOW));
    }
}
