//! The repository of C archives and SBOMs: one directory, with checksum files and Julia's `Artifacts.toml`.
//!
//! A sidecar is a small file, such as a checksum, that is published next to the file that it describes. The preview is
//! the built-in `local` destination in the output directory.

use anyhow::Result;
use semver::Version;
use serde::Serialize;

use crate::model::format::Format;
use crate::net::http::{self, Url};
use crate::plan::names::identifier;
use crate::plan::variant::{Variant, by_preference};
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::{FileState, ReleaseFile, Repository};
use crate::store::sidecar::{SHA256, Sidecar};
use crate::sys::template;

/// The extension of the sidecar with an archive's git tree hash, which lets a run index archives that others published.
const TREE_HASH: &str = "tree-sha1";

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(ArchiveRepository { destination, dir })
}

/// A directory in which each archive and SBOM has its own file name.
#[derive(Debug)]
struct ArchiveRepository<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
}

/// The values of the template `index/Artifacts.toml`.
#[derive(Debug, Serialize)]
struct JuliaIndex<'a> {
    name: String,
    version: &'a Version,
    entries: Vec<JuliaArtifact>,
}

/// One variant's archive in `Artifacts.toml`.
#[derive(Debug, Serialize)]
struct JuliaArtifact {
    variant: String,
    arch: &'static str,
    tree_sha1: String,
    sha256: Option<String>,
    url: String,
}

impl ArchiveRepository<'_> {
    /// Returns the name of a variant's archive and SBOM, without their extensions.
    fn file_stem(&self, variant: &Variant) -> String {
        self.destination.plan.names.variant_name(Format::Archive, variant)
    }

    /// Returns the index entries of the variants whose archives are published, the most preferred variant first.
    fn julia_artifacts(&self) -> Result<Vec<JuliaArtifact>> {
        let base_url = match self.destination.settings.parsed_public_url()? {
            Some(url) => url,
            None => self.dir.store.url()?,
        };
        let mut artifacts = Vec::new();
        for variant in by_preference(self.destination.expected_variants(Format::Archive)) {
            artifacts.extend(self.julia_artifact(variant, &base_url)?);
        }
        Ok(artifacts)
    }

    /// Builds a variant's index entry from its published sidecars. Returns `None` if either sidecar is missing.
    fn julia_artifact(&self, variant: &Variant, base_url: &Url) -> Result<Option<JuliaArtifact>> {
        let archive = format!("{}.tar.gz", self.file_stem(variant));
        let Some(tree_hash) = self.dir.read_text(&format!("{archive}.{TREE_HASH}"))? else { return Ok(None) };
        let Some(checksum_line) = self.dir.read_text(&format!("{archive}.{SHA256}"))? else { return Ok(None) };
        Ok(Some(JuliaArtifact {
            variant: variant.name.to_string(),
            arch: variant.platform.names().arch,
            tree_sha1: tree_hash.trim().to_owned(),
            sha256: checksum_line.split_whitespace().next().map(str::to_owned),
            url: http::below(base_url, &self.dir.store_path(&archive)).to_string(),
        }))
    }

    /// Chooses the contents of the unversioned `Artifacts.toml`: `ours`, unless the stored version outranks this one.
    fn preferred_index<'b>(&self, stored: Option<&'b [u8]>, ours: &'b [u8]) -> &'b [u8] {
        let version = &self.destination.plan.versions.semver;
        match stored {
            // The preview always shows the last run.
            Some(stored) if !self.destination.is_local() && outranks(stored, version) => stored,
            _ => ours,
        }
    }
}

impl Repository for ArchiveRepository<'_> {
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        self.dir.state(&file.artifact.file_name(), file, &sidecars(file))
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let stem = self.file_stem(variant);
        // Each file is checked together with the sidecar that its upload writes last.
        Ok(self.dir.is_complete(&format!("{stem}.tar.gz"), TREE_HASH)?
            && self.dir.is_complete(&format!("{stem}.cdx.json"), SHA256)?)
    }

    fn check_access(&self) -> Result<()> {
        self.dir.store.check_access()
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.dir.upload(&file.artifact.file_name(), file, &sidecars(file))
    }

    /// Writes this version's `Artifacts.toml`, and then the unversioned one, which follows the newest release.
    fn commit(&self, _: &[&ReleaseFile<'_>]) -> Result<()> {
        let entries = self.julia_artifacts()?;
        if entries.is_empty() {
            return Ok(());
        }
        let name = &self.destination.plan.name;
        let version = &self.destination.plan.versions.semver;
        let values = JuliaIndex { name: identifier(name), version, entries };
        let index = template::render("index/Artifacts.toml", &values)?.into_bytes();
        self.dir.update(&format!("{name}-{version}.Artifacts.toml"), |_| Ok(index.clone()))?;
        self.dir.update("Artifacts.toml", |stored| Ok(self.preferred_index(stored, &index).to_vec()))
    }
}

/// Returns a file's sidecars in upload order: its checksum as `sha256sum` prints it, then its tree hash, if any.
fn sidecars(file: &ReleaseFile<'_>) -> Vec<Sidecar> {
    let artifact = file.artifact;
    let checksum_line = format!("{}  {}\n", artifact.sha256, artifact.file_name());
    let mut sidecars = vec![Sidecar { extension: SHA256, text: checksum_line }];
    if let Some(tree_hash) = &artifact.tree_sha1 {
        sidecars.push(Sidecar { extension: TREE_HASH, text: tree_hash.clone() });
    }
    sidecars
}

/// Returns whether the version of an `Artifacts.toml` outranks `version`.
///
/// Any release outranks any prerelease. Otherwise the newer version wins.
fn outranks(index: &[u8], version: &Version) -> bool {
    let Some(index_version) = version_of(index) else { return false };
    let index_is_release = index_version.pre.is_empty();
    if index_is_release == version.pre.is_empty() { index_version > *version } else { index_is_release }
}

/// Returns the version that an `Artifacts.toml` names in its first line, which is the comment `# NAME VERSION`.
fn version_of(index: &[u8]) -> Option<Version> {
    let text = String::from_utf8_lossy(index);
    let first_line = text.lines().next()?;
    first_line.rsplit(' ').next()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stays(stored: &str, published: &str) -> bool {
        outranks(format!("# demo {stored}\n\n[[demo]]\n").as_bytes(), &published.parse().unwrap())
    }

    #[test]
    fn the_unversioned_index_follows_the_newest_release() {
        assert!(stays("1.10.0", "1.9.0"));
        assert!(stays("1.0.0", "2.0.0-rc.1"));
        assert!(stays("2.0.0-rc.2", "2.0.0-rc.1"));
        assert!(!stays("2.0.0-rc.1", "1.0.0"));
        assert!(!stays("1.0.0", "1.0.0"));
        assert!(!stays("unknown", "1.0.0"));
    }
}
