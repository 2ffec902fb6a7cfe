//! Deflates each file once, into a stream that any zip or gzip can splice in.
//!
//! A stream is a run of blocks that each end in a sync flush, so it ends on a byte and holds no final
//! block. Blocks have a fixed size, which keeps the bytes the same for any number of threads.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use flate2::{Compress, Compression, FlushCompress};

use super::Blob;
use crate::sys::jobs;

const BLOCK: u64 = 1 << 20;
const WINDOW: u64 = 32 << 10;
/// Bounds the memory. One thread hashes and writes what they make, and could not keep up with more.
const MOST_THREADS: usize = 24;

/// Ends a deflate stream: an empty final block.
pub const END: [u8; 2] = [3, 0];

#[derive(Clone)]
pub struct Stream {
    pub plain: Blob,
    pub deflated: Blob,
    /// Of the plain bytes.
    pub crc: u32,
}

impl Stream {
    pub fn of_bytes(bytes: Vec<u8>) -> Result<Self> {
        Ok(Self { deflated: Blob::bytes(block(&[], &bytes)?), crc: crc32fast::hash(&bytes), plain: Blob::bytes(bytes) })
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

/// Writes the stream of `plain`, tells `advance` of each block's length, and returns the CRC of the plain bytes.
pub(super) fn deflate(plain: &Blob, writer: &mut dyn Write, advance: impl Fn(u64)) -> Result<u32> {
    let one = |start: u64| {
        let window = start.min(WINDOW);
        let range = plain.range(start - window, window + BLOCK);
        let mut buffer = vec![0; range.size() as usize];
        range.open()?.read_exact(&mut buffer)?;
        let ((window, bytes), mut crc) = (buffer.split_at(window as usize), crc32fast::Hasher::new());
        crc.update(bytes);
        anyhow::Ok((block(window, bytes)?, crc, bytes.len() as u64))
    };
    let (threads, mut whole) = (jobs::threads().min(MOST_THREADS), crc32fast::Hasher::new());
    jobs::in_order(
        (0..plain.size()).step_by(BLOCK as usize),
        jobs::Concurrency { threads, read_ahead: 4 + 2 * threads },
        one,
        |blocks| {
            for block in blocks {
                let (deflated, crc, length) = block?;
                whole.combine(&crc);
                writer.write_all(&deflated)?;
                advance(length);
            }
            plain.confirm()
        },
    )?;
    Ok(whole.finalize())
}
