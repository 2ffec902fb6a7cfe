//! CRC-32 checksums, which reveal accidental damage at a fraction of the cost of a digest.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::digest;

/// The size and CRC-32 of a file. They are stored as an array of two numbers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u64, u32)", into = "(u64, u32)")]
pub struct SizeAndCrc {
    pub size: u64,
    crc: u32,
}

impl From<(u64, u32)> for SizeAndCrc {
    fn from((size, crc): (u64, u32)) -> Self {
        Self { size, crc }
    }
}

impl From<SizeAndCrc> for (u64, u32) {
    fn from(checksum: SizeAndCrc) -> Self {
        (checksum.size, checksum.crc)
    }
}

impl SizeAndCrc {
    pub fn of_file(path: &Path) -> Result<Self> {
        let mut sink = CrcWriter::new(io::sink());
        digest::copy(fs_err::File::open(path)?, &mut sink)?;
        Ok(sink.finish())
    }
}

/// A writer that takes the checksum of the bytes that pass through it.
#[derive(Debug)]
pub struct CrcWriter<W> {
    inner: W,
    hasher: crc32fast::Hasher,
    size: u64,
}

impl<W> CrcWriter<W> {
    pub fn new(inner: W) -> Self {
        Self { inner, hasher: crc32fast::Hasher::new(), size: 0 }
    }

    pub fn finish(self) -> SizeAndCrc {
        SizeAndCrc { size: self.size, crc: self.hasher.finalize() }
    }
}

impl<W: Write> Write for CrcWriter<W> {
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
