//! The interface through which `publish` sends one format's files to any destination.
//!
//! A sidecar is a small file, such as a checksum, that is published next to the file that it describes.

use std::fmt::Debug;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use anyhow::Result;

use super::Access;
use super::release::StoredArtifact;
use super::sidecar::{self, Sidecar};
use crate::archive::Blob;
use crate::manifest::{Artifact, Manifest};
use crate::model::format::Format;
use crate::plan::variant::Variant;

/// The flags of the `publish` command.
#[derive(Clone, Copy, Debug, Default)]
pub struct PublishOptions {
    /// Everything is checked, and nothing is sent.
    pub dry_run: bool,
    /// Variants whose tests have not all run, for example for lack of a GPU, are published too.
    pub allow_untested: bool,
    /// Only the variants' files are sent. Indexes and packages that serve all variants are left to a later run.
    pub partial: bool,
}

/// What a repository has under a file's name.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileState {
    /// The file is missing, or a sidecar or an index entry that goes with it is.
    Missing,
    Same,
    /// A file with different contents has taken the name.
    Different,
}

/// One format's repository at one destination.
///
/// Only `begin`, `upload`, `commit` and `finish` change anything. They skip work that is done, so they can be repeated.
pub trait Repository: Debug + Send + Sync {
    /// Looks at all the files before any other call, and fails if this repository would refuse them.
    fn prepare(&mut self, _files: &[&ReleaseFile<'_>], _options: PublishOptions) -> Result<()> {
        Ok(())
    }

    /// Compares a file with what the repository has under its name.
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState>;

    /// Returns the file's entry in the record of the release.
    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact>;

    /// Returns whether another run has published all the files of this variant.
    fn has_variant(&self, variant: &Variant) -> Result<bool>;

    /// Fails if an upload would be refused for its credentials.
    fn check_access(&self) -> Result<Access>;

    /// Returns what the user should know of the service's limits before these files are sent.
    fn warnings(&self, _uploads: &[&ReleaseFile<'_>]) -> Vec<String> {
        Vec::new()
    }

    /// Does whatever can fail early and be taken back. It is called before any destination is sent a file.
    fn begin(&self, _files: &[&ReleaseFile<'_>]) -> Result<()> {
        Ok(())
    }

    /// Returns whether this loader is uploaded before the variants, so that nobody else can take its name.
    fn claims_name(&self, _loader: &ReleaseFile<'_>) -> bool {
        false
    }

    /// Returns whether this file must be uploaded after the others, because clients then assume that those exist.
    fn is_uploaded_last(&self, _file: &ReleaseFile<'_>) -> bool {
        false
    }

    /// Sends one file, with its sidecars.
    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()>;

    /// Writes the indexes of this one version. It is called once the files and all variants are there.
    fn commit(&self, _files: &[&ReleaseFile<'_>]) -> Result<()> {
        Ok(())
    }

    /// Makes a release public that has been out of sight so far. It is called after everything else.
    fn finish(&self, _files: &[&ReleaseFile<'_>]) -> Result<()> {
        Ok(())
    }
}

/// An artifact whose file has been checked against the digest in the manifest.
#[derive(Debug)]
pub struct ReleaseFile<'a> {
    pub artifact: &'a Artifact,
    /// Where the file is on this machine.
    pub path: PathBuf,
    pub blob: Blob,
    checksums: OnceLock<Vec<Sidecar>>,
}

impl<'a> ReleaseFile<'a> {
    /// Finds an artifact's file in the output directory, and fails if it has changed since it was packaged.
    pub fn new(artifact: &'a Artifact, out: &Path) -> Result<Self> {
        let (path, digest) = Manifest::checked(out, artifact)?;
        Ok(Self { artifact, blob: Blob::Digested(path.clone(), digest), path, checksums: OnceLock::new() })
    }

    pub fn format(&self) -> Format {
        self.artifact.kind.format()
    }

    /// Returns the file's MD5, SHA-1 and SHA-256 sidecars. They are computed when they are first needed.
    pub fn checksums(&self) -> Result<&[Sidecar]> {
        if let Some(checksums) = self.checksums.get() {
            return Ok(checksums);
        }
        let checksums = sidecar::checksums(&self.blob)?;
        Ok(self.checksums.get_or_init(|| checksums))
    }
}
