//! Deflates each file once, into a stream that any zip or gzip file can splice in.
//!
//! A stream is a run of chunks that each end in a sync flush, so it ends on a byte boundary and holds no final
//! block. Chunks have a fixed size, which keeps the bytes the same for any number of threads.

use std::io::{Read, Write};

use anyhow::{Result, ensure};
use flate2::{Compress, Compression, FlushCompress};

use super::blob::Blob;
use crate::sys::crc::SizeAndCrc;
use crate::sys::jobs::{self, Concurrency};

/// The number of plain bytes that one thread compresses at a time.
const CHUNK_SIZE: u64 = 1 << 20;
/// How far deflate can refer back to earlier bytes.
const WINDOW_SIZE: u64 = 32 << 10;
/// The most threads that compress at once. This limits memory use, and the single thread that hashes and writes the
/// output could not keep up with more.
const MOST_THREADS: usize = 24;
/// The number of bytes at the start of a chunk that show how well it compresses.
const SAMPLE_SIZE: usize = 8 << 10;
/// The level that takes the first match that it finds.
const QUICK: Compression = Compression::new(2);

/// An empty final block, which ends a deflate stream.
pub const FINAL_BLOCK: [u8; 2] = [3, 0];

/// The contents of a file, both plain and deflated.
#[derive(Clone, Debug)]
pub struct Stream {
    pub plain: Blob,
    /// The compressed bytes, to be followed by another stream or by [`FINAL_BLOCK`].
    pub deflated: Blob,
    /// The CRC-32 of the plain bytes.
    pub crc: u32,
}

impl Stream {
    /// Compresses bytes in memory, on this thread.
    pub fn of_bytes(bytes: Vec<u8>) -> Result<Self> {
        let deflated = compress(&[], &bytes, Compression::default())?;
        let crc = crc32fast::hash(&bytes);
        Ok(Self { plain: Blob::bytes(bytes), deflated: Blob::bytes(deflated), crc })
    }
}

/// The checksums of a file's bytes before and after compression.
#[derive(Debug)]
pub(super) struct Checksums {
    pub plain_crc: u32,
    pub deflated: SizeAndCrc,
}

/// One compressed chunk of a larger file.
#[derive(Debug)]
struct DeflatedChunk {
    deflated: Vec<u8>,
    plain_size: u64,
    /// The CRC-32 of the chunk's plain bytes, in a form that can be combined with that of other chunks.
    crc: crc32fast::Hasher,
}

/// Compresses `plain` on several threads into `writer`.
///
/// `advance` reports progress: it is called with the uncompressed size of each finished chunk.
pub(super) fn deflate(plain: &Blob, writer: &mut dyn Write, advance: impl Fn(u64)) -> Result<Checksums> {
    let threads = jobs::threads().min(MOST_THREADS);
    let checksums = jobs::in_order(
        (0..plain.size()).step_by(CHUNK_SIZE as usize),
        Concurrency { threads, read_ahead: 4 + 2 * threads },
        |start| deflate_chunk(plain, start),
        |chunks| write_chunks(chunks, writer, advance),
    )?;
    // Fail if the file changed while it was being compressed.
    plain.confirm()?;
    Ok(checksums)
}

/// Reads and compresses the chunk that begins at `start`. The output may refer back to the preceding [`WINDOW_SIZE`]
/// bytes, so those are read too.
fn deflate_chunk(plain: &Blob, start: u64) -> Result<DeflatedChunk> {
    let window_size = start.min(WINDOW_SIZE);
    let range = plain.range(start - window_size, window_size + CHUNK_SIZE);
    let mut buffer = vec![0; range.size() as usize];
    range.open()?.read_exact(&mut buffer)?;
    let (window, bytes) = buffer.split_at(window_size as usize);
    let mut crc = crc32fast::Hasher::new();
    crc.update(bytes);
    let deflated = compress(window, bytes, level_for(bytes)?)?;
    Ok(DeflatedChunk { deflated, plain_size: bytes.len() as u64, crc })
}

/// Chooses the level for a chunk, from its bytes alone.
///
/// Most of a GPU library is kernels that are compressed already. A thorough search gains 1% on those, but up to 10% on
/// ordinary code.
fn level_for(chunk: &[u8]) -> Result<Compression> {
    if chunk.len() < CHUNK_SIZE as usize {
        return Ok(Compression::default());
    }
    let is_dense = compress(&[], &chunk[..SAMPLE_SIZE], QUICK)?.len() > SAMPLE_SIZE * 5 / 8;
    Ok(if is_dense { QUICK } else { Compression::default() })
}

/// Writes the chunks in order.
fn write_chunks(
    chunks: &mut dyn Iterator<Item = Result<DeflatedChunk>>,
    writer: &mut dyn Write,
    advance: impl Fn(u64),
) -> Result<Checksums> {
    let mut plain_crc = crc32fast::Hasher::new();
    let mut deflated_crc = crc32fast::Hasher::new();
    let mut deflated_size = 0;
    for chunk in chunks {
        let chunk = chunk?;
        plain_crc.combine(&chunk.crc);
        deflated_crc.update(&chunk.deflated);
        deflated_size += chunk.deflated.len() as u64;
        writer.write_all(&chunk.deflated)?;
        advance(chunk.plain_size);
    }
    Ok(Checksums { plain_crc: plain_crc.finalize(), deflated: (deflated_size, deflated_crc.finalize()).into() })
}

/// Compresses `bytes` as the continuation of a stream whose last plain bytes were `window`.
fn compress(window: &[u8], bytes: &[u8], level: Compression) -> Result<Vec<u8>> {
    let with_zlib_header = false;
    let mut deflater = Compress::new(level, with_zlib_header);
    if !window.is_empty() {
        deflater.set_dictionary(window)?;
    }
    // `compress_vec` never grows the buffer, so it must have room for bytes that compression makes longer.
    let mut deflated = Vec::with_capacity(bytes.len() + bytes.len() / 8 + 128);
    deflater.compress_vec(bytes, &mut deflated, FlushCompress::Sync)?;
    let is_complete = deflater.total_in() == bytes.len() as u64 && deflated.len() < deflated.capacity();
    ensure!(is_complete, "deflate overran its buffer");
    Ok(deflated)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::digest::Sha256;

    fn noise() -> Vec<u8> {
        (0..CHUNK_SIZE / 32).flat_map(|index| *Sha256::of(index.to_le_bytes()).bytes()).collect()
    }

    fn pattern() -> Vec<u8> {
        (0..CHUNK_SIZE).map(|index| (index % 251) as u8).collect()
    }

    #[test]
    fn only_a_whole_chunk_that_hardly_compresses_gets_the_quick_level() {
        assert_eq!(level_for(&noise()).unwrap(), QUICK);
        assert_eq!(level_for(&noise()[1..]).unwrap(), Compression::default());
        assert_eq!(level_for(&pattern()).unwrap(), Compression::default());
    }

    #[test]
    fn chunks_of_both_levels_join_into_one_stream_with_the_crc_of_all_bytes() {
        let plain = [pattern(), noise(), pattern(), vec![7; 5]].concat();
        let mut deflated = Vec::new();
        let checksums = deflate(&Blob::bytes(plain.clone()), &mut deflated, drop).unwrap();
        assert_eq!(checksums.plain_crc, crc32fast::hash(&plain));
        assert_eq!(checksums.deflated, SizeAndCrc::copy(deflated.as_slice(), &mut std::io::sink()).unwrap());

        deflated.extend(FINAL_BLOCK);
        let mut inflated = Vec::new();
        flate2::read::DeflateDecoder::new(deflated.as_slice()).read_to_end(&mut inflated).unwrap();
        assert!(inflated == plain);
    }
}
