//! CRC-32 checksums, which reveal accidental damage at a fraction of the cost of a digest.

use std::io::{self, Read, Write};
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
        Ok(Self::copy(fs_err::File::open(path)?, &mut io::sink())?)
    }

    /// Copies all that `reader` yields to `writer`, and returns its checksum.
    pub fn copy(reader: impl Read, writer: &mut dyn Write) -> io::Result<Self> {
        let mut reader = flate2::CrcReader::new(reader);
        let size = digest::copy(&mut reader, writer)?;
        Ok(Self { size, crc: reader.crc().sum() })
    }
}
