//! SHA-256 digests of bytes and streams. `file_digest` has those of files.
//!
//! `ring` computes them, as it has vector code for the many servers without SHA instructions.

use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::str::FromStr;

use anyhow::Result;
use ring::digest::{Context, SHA256};
use serde::{Deserialize, Serialize};

use super::text::serde_as_text;

/// The buffer size for streaming, chosen for files of a gigabyte.
const BUFFER_SIZE: usize = 256 << 10;

/// A SHA-256 digest. It is printed and stored as 64 hex digits.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sha256([u8; 32]);

/// The digest and the length of a stream of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hashed {
    pub sha256: Sha256,
    pub size: u64,
}

impl Sha256 {
    /// Hashes bytes that are in memory.
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        let mut hasher = Context::new(&SHA256);
        hasher.update(bytes.as_ref());
        Self::finish(hasher)
    }

    fn finish(hasher: Context) -> Self {
        let mut bytes = [0; 32];
        bytes.copy_from_slice(hasher.finish().as_ref());
        Self(bytes)
    }

    /// Hashes the JSON form of a value, which gives any set of inputs a fingerprint.
    pub fn of_value(value: &impl Serialize) -> Result<Self> {
        Ok(Self::of(serde_json::to_vec(value)?))
    }

    /// Hashes everything that `reader` yields.
    pub fn of_reader(reader: impl Read) -> io::Result<Hashed> {
        let mut sink = HashingWriter::new(io::sink());
        copy(reader, &mut sink)?;
        Ok(sink.finish())
    }

    /// The raw bytes, for formats that encode a digest in another way than hex.
    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// The first 20 hex digits, which are enough to name a cache entry.
    pub fn short(&self) -> String {
        hex::encode(&self.0[..10])
    }
}

impl fmt::Display for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Sha256 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Sha256 {
    type Err = String;

    /// Parses 64 hex digits, with or without the prefix `sha256:`.
    fn from_str(text: &str) -> Result<Self, String> {
        let trimmed = text.trim();
        let digits = trimmed.strip_prefix("sha256:").unwrap_or(trimmed);
        let mut bytes = [0; 32];
        match hex::decode_to_slice(digits, &mut bytes) {
            Ok(()) => Ok(Self(bytes)),
            Err(_) => Err(format!("`{text}` is not a valid SHA-256 digest, which has 64 hex digits")),
        }
    }
}

serde_as_text!(Sha256);

/// A writer that hashes and counts the bytes that pass through it.
pub struct HashingWriter<W> {
    inner: W,
    hasher: Context,
    size: u64,
}

impl<W> HashingWriter<W> {
    /// Wraps `inner`, which receives every byte unchanged.
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: Context::new(&SHA256), size: 0 }
    }

    /// Returns the digest and the length of everything that was written.
    pub fn finish(self) -> Hashed {
        Hashed { sha256: Sha256::finish(self.hasher), size: self.size }
    }
}

impl<W: Write> Write for HashingWriter<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.inner.write(bytes)?;
        self.hasher.update(&bytes[..written]);
        self.size += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

/// Works like `io::copy`, with a larger buffer.
pub fn copy(reader: impl Read, writer: &mut (impl Write + ?Sized)) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(BUFFER_SIZE, reader), writer)
}

/// Feeds everything that `reader` yields to `consume`, one buffer at a time.
pub fn each_chunk(mut reader: impl Read, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; BUFFER_SIZE];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            count => consume(&buffer[..count]),
        }
    }
}
