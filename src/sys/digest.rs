//! SHA-256 digests of bytes, files and streams.

use std::fmt;
use std::io::{self, BufReader, Read, Write};
use std::path::Path;
use std::str::FromStr;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use sha2::Digest;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Sha256([u8; 32]);

impl Sha256 {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(sha2::Sha256::digest(bytes).into())
    }

    /// The fingerprint of any serialisable set of inputs.
    pub fn of_value(value: &impl Serialize) -> Result<Self> {
        Ok(Self::of(serde_json::to_vec(value)?))
    }

    /// Reads the file only if its digest is not remembered.
    pub fn of_file(path: &Path) -> Result<Self> {
        Ok(super::known::Known::read(path)?.sha256)
    }

    /// The digest and the length of all that `reader` yields.
    pub fn of_reader(reader: impl Read) -> io::Result<(Self, u64)> {
        let mut sink = Hashing::new(io::sink());
        copy(reader, &mut sink)?;
        Ok(sink.finish())
    }

    pub fn bytes(&self) -> &[u8; 32] {
        &self.0
    }

    /// A prefix that is long enough to name a cache entry.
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

    fn from_str(text: &str) -> Result<Self, String> {
        let mut bytes = [0; 32];
        let digits = text.trim();
        hex::decode_to_slice(digits.strip_prefix("sha256:").unwrap_or(digits), &mut bytes)
            .map_err(|_| format!("`{text}` is no SHA-256 digest, which has 64 hex digits"))?;
        Ok(Self(bytes))
    }
}

crate::sys::text::serde_as_text!(Sha256);

/// A writer that hashes and counts what passes through it.
pub struct Hashing<W> {
    inner: W,
    hasher: sha2::Sha256,
    size: u64,
}

impl<W> Hashing<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: sha2::Sha256::new(), size: 0 }
    }

    pub fn finish(self) -> (Sha256, u64) {
        (Sha256(self.hasher.finalize().into()), self.size)
    }
}

impl<W: Write> Write for Hashing<W> {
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

/// `io::copy` with a buffer sized for gigabyte files.
pub fn copy(reader: impl Read, writer: &mut (impl Write + ?Sized)) -> io::Result<u64> {
    io::copy(&mut BufReader::with_capacity(256 << 10, reader), writer)
}

/// Feeds all that `reader` yields to `consume`, a buffer at a time.
pub fn each_chunk(mut reader: impl Read, mut consume: impl FnMut(&[u8])) -> io::Result<()> {
    let mut buffer = vec![0; 256 << 10];
    loop {
        match reader.read(&mut buffer)? {
            0 => return Ok(()),
            count => consume(&buffer[..count]),
        }
    }
}
