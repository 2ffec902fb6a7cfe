//! What every destination can do, for one format.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;
use md5::Digest;

use crate::archive::Blob;
use crate::manifest::Artifact;
use crate::manifest::Manifest;
use crate::model::format::Format;
use crate::plan::variant::Variant;

#[derive(Clone, Copy, Default)]
pub struct PublishOptions {
    pub dry_run: bool,
    pub allow_untested: bool,
    pub partial: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum FileState {
    /// Also when it is there, but a file or an entry that goes with it is not.
    Absent,
    Same,
    /// Its name is taken by other bytes.
    Other,
}

/// Only `upload` and `commit` change anything, and both do only what is still to be done.
pub trait Repository: Send + Sync {
    /// Is shown all the files first, and refuses what this destination would.
    fn prepare(&mut self, _files: &[&ReleaseFile<'_>], _options: PublishOptions) -> Result<()> {
        Ok(())
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState>;

    /// Whether another run has published all of this variant.
    fn has(&self, variant: &Variant) -> Result<bool>;

    /// Fails if an upload would be refused for its credentials.
    fn check_access(&self) -> Result<()>;

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()>;

    /// Writes what points at the files, now that they and all variants are there.
    fn commit(&self, _files: &[&ReleaseFile<'_>]) -> Result<()> {
        Ok(())
    }
}

/// An artifact whose bytes are the manifest's.
pub struct ReleaseFile<'a> {
    pub artifact: &'a Artifact,
    pub path: PathBuf,
    pub blob: Blob,
    checksums: OnceLock<Checksums>,
}

/// By the ending of the file in which Maven expects each.
pub type Checksums = [(&'static str, String); 3];

pub fn checksums(blob: &Blob) -> Result<Checksums> {
    let [md5, sha1] = blob.cached("md5 and sha1", || {
        let (mut md5, mut sha1) = (md5::Md5::new(), sha1::Sha1::new());
        blob.each_chunk(|chunk| {
            md5.update(chunk);
            sha1.update(chunk);
        })?;
        Ok([hex::encode(md5.finalize()), hex::encode(sha1.finalize())])
    })?;
    Ok([("md5", md5), ("sha1", sha1), ("sha256", blob.sha256()?.to_string())])
}

impl<'a> ReleaseFile<'a> {
    pub fn new(artifact: &'a Artifact, out: &Path) -> Result<Self> {
        let (path, known) = Manifest::checked(out, artifact)?;
        Ok(Self { artifact, blob: Blob::Digested(path.clone(), known), path, checksums: OnceLock::new() })
    }

    pub fn format(&self) -> Format {
        self.artifact.kind.format()
    }

    pub fn checksums(&self) -> Result<&Checksums> {
        match self.checksums.get() {
            Some(known) => Ok(known),
            None => checksums(&self.blob).map(|made| self.checksums.get_or_init(|| made)),
        }
    }
}
