//! Bytes that can be read any number of times, and are held in memory only when small.

use std::fmt;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys::crc::SizeAndCrc;
use crate::sys::digest::{self, Sha256};
use crate::sys::error::Help;
use crate::sys::file_digest::{FileDigest, SMALLEST_CACHED};
use crate::sys::{disk_cache, files};

/// A sequence of bytes of a known size, in memory or in a file. It is cheap to clone.
#[derive(Clone)]
pub enum Blob {
    Bytes(Arc<[u8]>),
    /// A range of a file.
    Slice {
        path: PathBuf,
        offset: u64,
        size: u64,
    },
    /// A complete file with its digest. [`Blob::confirm`] fails if the file has changed since the digest was taken.
    Digested(PathBuf, FileDigest),
    /// A complete file of the cache whose name says what it holds. It needs no digest, and a CRC-32 reveals damage.
    Derived(PathBuf, SizeAndCrc),
}

impl Blob {
    /// Holds bytes in memory.
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bytes(bytes.into().into())
    }

    /// Refers to a complete file, without reading it.
    pub fn file(path: &Path) -> Result<Self> {
        let size = fs_err::metadata(path)?.len();
        Ok(Self::Slice { path: path.to_owned(), offset: 0, size })
    }

    /// Refers to a complete file, and takes its digest now.
    pub fn digested(path: &Path) -> Result<Self> {
        Ok(Self::Digested(path.to_owned(), FileDigest::read(path)?))
    }

    /// Returns the number of bytes.
    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Slice { size, .. } => *size,
            Self::Digested(_, digest) => digest.size,
            Self::Derived(_, checksum) => checksum.size,
        }
    }

    /// Returns at most `length` bytes, beginning at `start`. The result carries no digest, so [`Self::confirm`] cannot
    /// detect a change in it.
    pub fn range(&self, start: u64, length: u64) -> Self {
        let size = length.min(self.size().saturating_sub(start));
        match self {
            Self::Bytes(bytes) => Self::bytes(&bytes[start as usize..][..size as usize]),
            Self::Slice { path, offset, .. } => Self::Slice { path: path.clone(), offset: offset + start, size },
            Self::Digested(path, _) | Self::Derived(path, _) => Self::Slice { path: path.clone(), offset: start, size },
        }
    }

    /// Starts to read the bytes. Call [`Self::confirm`] afterwards to detect a file that changed meanwhile.
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        match self {
            Self::Bytes(bytes) => Ok(Box::new(io::Cursor::new(Arc::clone(bytes)))),
            Self::Slice { path, offset, size } => open_range(path, *offset, *size),
            Self::Digested(path, _) | Self::Derived(path, _) => open_range(path, 0, self.size()),
        }
    }

    /// Fails if this is a file that no longer matches its digest or its checksum, in which case the bytes read from it
    /// cannot be trusted. Other kinds of blob are not checked.
    pub fn confirm(&self) -> Result<()> {
        match self {
            Self::Digested(path, digest) => digest.confirm(path),
            Self::Derived(path, checksum) => confirm_checksum(path, *checksum, SizeAndCrc::of_file(path)?),
            Self::Bytes(_) | Self::Slice { .. } => Ok(()),
        }
    }

    /// Streams all the bytes into `writer`.
    pub fn write_to(&self, writer: &mut dyn Write) -> Result<()> {
        if let Self::Bytes(bytes) = self {
            return Ok(writer.write_all(bytes)?);
        }
        if let Self::Derived(path, checksum) = self {
            return confirm_checksum(path, *checksum, SizeAndCrc::copy(self.open()?, writer)?);
        }
        let copied = digest::copy(self.open()?, writer)?;
        ensure!(copied == self.size(), "a file shrank while it was being read");
        self.confirm()
    }

    /// Feeds all the bytes to `consume`, one buffer at a time.
    pub fn each_chunk(&self, consume: impl FnMut(&[u8])) -> Result<()> {
        digest::each_chunk(self.open()?, consume)?;
        self.confirm()
    }

    /// Reads all the bytes into memory.
    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size() as usize);
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    /// Returns the digest of the bytes. It is computed on each call, unless the blob already carries it.
    pub fn sha256(&self) -> Result<Sha256> {
        match self {
            Self::Bytes(bytes) => Ok(Sha256::of(bytes)),
            Self::Slice { .. } | Self::Derived(..) => Ok(Sha256::of_reader(self.open()?)?.sha256),
            Self::Digested(_, digest) => Ok(digest.sha256),
        }
    }

    /// Returns a value that is the same only for blobs with the same bytes, and reads as little as possible for it.
    pub fn identity(&self) -> Result<Sha256> {
        match self {
            Self::Derived(path, checksum) => Sha256::of_value(&(files::name(path), checksum)),
            Self::Bytes(_) | Self::Slice { .. } | Self::Digested(..) => self.sha256(),
        }
    }

    /// Computes a value that depends only on the bytes, such as another checksum.
    ///
    /// For a large file with a digest, the value is kept in the disk cache under `name` and that digest.
    pub fn cached<T: Serialize + DeserializeOwned>(
        &self,
        name: &str,
        compute: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Digested(_, digest) if digest.size >= SMALLEST_CACHED => {
                disk_cache::get_or_compute(&(name, digest.sha256), compute)
            }
            _ => compute(),
        }
    }
}

fn confirm_checksum(path: &Path, expected: SizeAndCrc, found: SizeAndCrc) -> Result<()> {
    if found != expected {
        let error = anyhow!("{} changed while it was being read", files::display(path));
        return Err(error.help("run the command again"));
    }
    Ok(())
}

/// Opens a reader of at most `size` bytes of a file, from `offset` on.
fn open_range(path: &Path, offset: u64, size: u64) -> io::Result<Box<dyn Read + Send>> {
    let mut file = fs_err::File::open(path)?;
    file.seek(io::SeekFrom::Start(offset))?;
    Ok(Box::new(file.take(size)))
}

impl fmt::Debug for Blob {
    /// Omits the bytes, which can be large, or can be a request body that contains a secret.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bytes(bytes) => write!(f, "Blob({} bytes in memory)", bytes.len()),
            Self::Slice { path, offset, size } => write!(f, "Blob({size} bytes at {offset} of {})", path.display()),
            Self::Digested(path, digest) => write!(f, "Blob({}, sha256 {})", path.display(), digest.sha256),
            Self::Derived(path, checksum) => write!(f, "Blob({}, {checksum:?})", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_nest_and_stop_at_the_end() {
        let dir = files::private_temp_dir().unwrap();
        let path = dir.path().join("digits");
        files::write(&path, "0123456789").unwrap();
        for blob in [Blob::bytes("0123456789"), Blob::file(&path).unwrap(), Blob::digested(&path).unwrap()] {
            assert_eq!(blob.range(2, 5).range(1, 2).read().unwrap(), b"34", "{blob:?}");
            assert_eq!(blob.range(8, 5).read().unwrap(), b"89", "{blob:?}");
        }
    }

    #[test]
    fn a_file_that_shrank_or_no_longer_matches_its_digest_is_an_error() {
        let dir = files::private_temp_dir().unwrap();
        let path = dir.path().join("file");
        files::write(&path, "before").unwrap();
        let slice = Blob::file(&path).unwrap();
        let digested = Blob::digested(&path).unwrap();
        let derived = Blob::Derived(path.clone(), SizeAndCrc::of_file(&path).unwrap());
        assert_eq!(derived.read().unwrap(), b"before");

        files::write(&path, "BEFORE").unwrap();
        assert!(derived.read().unwrap_err().to_string().contains("changed while it was being read"));
        assert!(digested.read().unwrap_err().to_string().contains("changed while it was being read"));
        files::write(&path, "b").unwrap();
        assert!(slice.read().unwrap_err().to_string().contains("shrank"));
    }
}
