//! A file that is described as a list of blobs, so that it can be hashed, or found unchanged, without being written.
//!
//! A [`Blob`] is a run of bytes in memory or in a file.

use std::io::{self, Write};
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::blob::Blob;
use crate::sys::digest::{HashingWriter, Sha256};
use crate::sys::file_digest::FileDigest;
use crate::sys::{disk_cache, files};

/// The contents of one file, as the blobs that follow each other in it.
#[derive(Debug)]
pub struct Pieces(pub Vec<Blob>);

impl From<Blob> for Pieces {
    fn from(blob: Blob) -> Self {
        Self(vec![blob])
    }
}

impl Pieces {
    /// The size of the complete file.
    pub fn size(&self) -> u64 {
        self.0.iter().map(Blob::size).sum()
    }

    /// Streams the complete file into `writer`.
    pub fn write_to(&self, writer: &mut dyn Write) -> Result<()> {
        for piece in &self.0 {
            piece.write_to(writer)?;
        }
        Ok(())
    }

    /// Returns the digest of the complete file. It comes from the disk cache if the same pieces were hashed before.
    pub fn sha256(&self) -> Result<Sha256> {
        disk_cache::get_or_compute(&self.cache_key()?, || self.hash())
    }

    /// Creates or replaces `path` with the complete file.
    pub fn create(&self, path: &Path) -> Result<FileDigest> {
        FileDigest::write(path, |writer| self.write_to(writer))
    }

    /// Works like [`Self::create`], but hard-links `path` to the existing file `earlier` if that has the digest which
    /// the disk cache records for these pieces. If the lookup or the link fails, the file is written instead.
    pub fn create_or_link(&self, path: &Path, earlier: &Path) -> Result<FileDigest> {
        let key = self.cache_key()?;
        if let Some(expected) = disk_cache::get::<Sha256>(&key)
            && let Ok(digest) = FileDigest::read(earlier)
            && digest.sha256 == expected
            && files::hard_link(earlier, path).is_ok()
        {
            return Ok(digest);
        }
        let digest = self.create(path)?;
        disk_cache::put(&key, &digest.sha256);
        Ok(digest)
    }

    /// Returns the key under which the file's digest is cached: the pieces' identities, since the same pieces give the
    /// same file.
    fn cache_key(&self) -> Result<impl Serialize> {
        let digests: Vec<Sha256> = self.0.iter().map(Blob::identity).collect::<Result<_>>()?;
        Ok(("pieces", digests))
    }

    /// Reads all the pieces to compute the file's digest.
    fn hash(&self) -> Result<Sha256> {
        let mut hashing = HashingWriter::new(io::sink());
        self.write_to(&mut hashing)?;
        Ok(hashing.finish().sha256)
    }
}
