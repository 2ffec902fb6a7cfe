//! Bytes that can be read any number of times, and are held in memory only when small.

use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::sys::digest::{self, HashingWriter, Sha256};
use crate::sys::disk_cache;
use crate::sys::file_digest::{FileDigest, SMALLEST_CACHED};
use crate::sys::files;

#[derive(Clone)]
pub enum Blob {
    Bytes(Arc<[u8]>),
    /// A range of a file.
    Slice {
        path: PathBuf,
        offset: u64,
        size: u64,
    },
    /// A whole file, which must keep its content.
    Digested(PathBuf, FileDigest),
}

impl Blob {
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bytes(bytes.into().into())
    }

    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self::Slice { path: path.to_owned(), offset: 0, size: fs_err::metadata(path)?.len() })
    }

    /// As `file`, with its digest at hand.
    pub fn digested(path: &Path) -> Result<Self> {
        Ok(Self::Digested(path.to_owned(), FileDigest::read(path)?))
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Slice { size, .. } | Self::Digested(_, FileDigest { size, .. }) => *size,
        }
    }

    /// At most `length` bytes, from `start` on.
    pub fn range(&self, start: u64, length: u64) -> Self {
        let size = length.min(self.size().saturating_sub(start));
        match self {
            Self::Bytes(bytes) => Self::bytes(&bytes[start as usize..][..size as usize]),
            Self::Slice { path, offset, .. } => Self::Slice { path: path.clone(), offset: offset + start, size },
            Self::Digested(path, _) => Self::Slice { path: path.clone(), offset: start, size },
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        let (path, offset) = match self {
            Self::Bytes(bytes) => return Ok(Box::new(io::Cursor::new(bytes.clone()))),
            Self::Slice { path, offset, .. } => (path, *offset),
            Self::Digested(path, _) => (path, 0),
        };
        let mut file = fs_err::File::open(path)?;
        file.seek(io::SeekFrom::Start(offset))?;
        Ok(Box::new(file.take(self.size())))
    }

    /// Fails if what was read from `open` may not have been the known content.
    pub fn confirm(&self) -> Result<()> {
        if let Self::Digested(path, known) = self { known.confirm(path) } else { Ok(()) }
    }

    pub fn write_to(&self, writer: &mut dyn Write) -> Result<()> {
        if let Self::Bytes(bytes) = self {
            return Ok(writer.write_all(bytes)?);
        }
        ensure!(digest::copy(self.open()?, writer)? == self.size(), "a file shrank while it was being read");
        self.confirm()
    }

    /// Feeds all the bytes to `consume`, a buffer at a time.
    pub fn each_chunk(&self, consume: impl FnMut(&[u8])) -> Result<()> {
        digest::each_chunk(self.open()?, consume)?;
        self.confirm()
    }

    pub fn read(&self) -> Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(self.size() as usize);
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    pub fn sha256(&self) -> Result<Sha256> {
        Ok(match self {
            Self::Bytes(bytes) => Sha256::of(bytes),
            Self::Slice { .. } => Sha256::of_reader(self.open()?)?.sha256,
            Self::Digested(_, known) => known.sha256,
        })
    }

    /// Something that follows from the bytes alone, and is remembered for a known file.
    pub fn cached<T: serde::Serialize + serde::de::DeserializeOwned>(
        &self,
        name: &str,
        work_out: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Digested(_, known) if known.size >= SMALLEST_CACHED => {
                disk_cache::get_or_compute(&(name, known.sha256), work_out)
            }
            _ => work_out(),
        }
    }
}

/// The content of one file, as the blobs that make it up.
pub struct Pieces(pub Vec<Blob>);

impl From<Blob> for Pieces {
    fn from(blob: Blob) -> Self {
        Self(vec![blob])
    }
}

impl Pieces {
    pub fn size(&self) -> u64 {
        self.0.iter().map(Blob::size).sum()
    }

    pub fn write_to(&self, writer: &mut dyn Write) -> Result<()> {
        self.0.iter().try_for_each(|piece| piece.write_to(writer))
    }

    /// The same pieces give the same file, so their digests stand for its own.
    fn question(&self) -> Result<impl serde::Serialize> {
        Ok(("pieces", self.0.iter().map(Blob::sha256).collect::<Result<Vec<_>>>()?))
    }

    pub fn sha256(&self) -> Result<Sha256> {
        disk_cache::get_or_compute(&self.question()?, || {
            let mut hashing = HashingWriter::new(io::sink());
            self.write_to(&mut hashing).map(|()| hashing.finish().sha256)
        })
    }

    pub fn create(&self, path: &Path) -> Result<FileDigest> {
        FileDigest::write(path, |writer| self.write_to(writer))
    }

    /// As `create`, but if the file `earlier` has exactly these bytes, `path` becomes a link to it.
    pub fn create_or_link(&self, path: &Path, earlier: &Path) -> Result<FileDigest> {
        let question = self.question()?;
        let same = |sha256: Sha256| FileDigest::read(earlier).ok().filter(|known| known.sha256 == sha256);
        match disk_cache::get(&question).and_then(same) {
            Some(known) if files::hard_link(earlier, path).is_ok() => Ok(known),
            _ => self.create(path).inspect(|known| disk_cache::put(&question, &known.sha256)),
        }
    }
}
