//! Archives: safe unpacking, and deterministic zip and tar writers that share one deflate per file.

pub mod deflate;
pub mod tar;
pub mod unpack;
pub mod zip;

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::Result;

use self::deflate::Stream;
use crate::sys::digest::{Hashing, Sha256};
use crate::sys::error::Invalid;
use crate::sys::files;

/// One member of an archive, whatever the archive's format.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    File(Stream),
    Program(Stream),
    Link(String),
    Folder,
}

impl Entry {
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Ok(Self { name: name.into(), content: Content::File(Stream::of_bytes(bytes.into())?) })
    }

    pub fn link(name: impl Into<String>, target: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Link(target.into()) }
    }

    pub fn folder(name: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Folder }
    }

    pub fn stream(&self) -> Option<&Stream> {
        match &self.content {
            Content::File(stream) | Content::Program(stream) => Some(stream),
            Content::Link(_) | Content::Folder => None,
        }
    }

    /// Modes follow from the kind of entry, so that no umask reaches a package.
    fn mode(&self) -> u32 {
        match self.content {
            Content::File(_) => 0o644,
            Content::Program(_) | Content::Folder => 0o755,
            Content::Link(_) => 0o777,
        }
    }
}

/// The time of every member of every archive.
#[derive(Clone, Copy)]
pub struct Time(pub jiff::Timestamp);

impl Time {
    /// 1980-01-01 and 2107-12-31, between which a zip can date a member.
    const RANGE: (i64, i64) = (315_532_800, 4_354_732_800);

    pub fn from_environment() -> Result<Self> {
        let seconds = match std::env::var("SOURCE_DATE_EPOCH") {
            Ok(text) if !text.trim().is_empty() => text.trim().parse::<i64>().map_err(|_| {
                Invalid::new(format!("SOURCE_DATE_EPOCH is `{text}`"))
                    .help("give whole seconds since 1970, as `git log -1 --format=%ct` prints them")
            })?,
            _ => 0,
        };
        Ok(Self(jiff::Timestamp::from_second(seconds.clamp(Self::RANGE.0, Self::RANGE.1))?))
    }
}

/// Bytes that can be read any number of times, and are held in memory only when small.
#[derive(Clone)]
pub enum Blob {
    Bytes(std::sync::Arc<[u8]>),
    /// A range of a file.
    Slice {
        path: PathBuf,
        offset: u64,
        size: u64,
    },
}

impl Blob {
    pub fn bytes(bytes: impl Into<Vec<u8>>) -> Self {
        Self::Bytes(bytes.into().into())
    }

    pub fn file(path: &Path) -> Result<Self> {
        Ok(Self::Slice { path: path.to_owned(), offset: 0, size: fs_err::metadata(path)?.len() })
    }

    pub fn size(&self) -> u64 {
        match self {
            Self::Bytes(bytes) => bytes.len() as u64,
            Self::Slice { size, .. } => *size,
        }
    }

    /// At most `length` bytes, from `start` on.
    pub fn range(&self, start: u64, length: u64) -> Self {
        let length = length.min(self.size().saturating_sub(start));
        match self {
            Self::Bytes(bytes) => Self::bytes(&bytes[start as usize..][..length as usize]),
            Self::Slice { path, offset, .. } => {
                Self::Slice { path: path.clone(), offset: offset + start, size: length }
            }
        }
    }

    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match self {
            Self::Bytes(bytes) => Box::new(io::Cursor::new(bytes.clone())),
            Self::Slice { path, offset, size } => {
                let mut file = fs_err::File::open(path)?;
                io::Seek::seek(&mut file, io::SeekFrom::Start(*offset))?;
                Box::new(file.take(*size))
            }
        })
    }

    pub fn write_to(&self, writer: &mut dyn Write) -> io::Result<()> {
        if crate::sys::digest::copy(self.open()?, writer)? != self.size() {
            return Err(io::Error::other("a file shrank while it was being read"));
        }
        Ok(())
    }

    pub fn read(&self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write_to(&mut bytes)?;
        Ok(bytes)
    }

    pub fn sha256(&self) -> io::Result<Sha256> {
        Ok(Sha256::of_reader(self.open()?)?.0)
    }
}

/// Creates a file from what `fill` writes, and returns its digest and size.
pub fn create(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<(Sha256, u64)> {
    files::write_with(path, |writer| {
        let mut hashing = Hashing::new(writer);
        fill(&mut hashing)?;
        let (_, digest, size) = hashing.finish();
        Ok((digest, size))
    })
}
