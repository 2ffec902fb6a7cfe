//! All releases in a Maven repository, and the metadata that lists their versions.
//!
//! A module is one version of one artifact. A yanked or expiring version is taken off its artifact's list, so that
//! ranges and `RELEASE` skip it while a build that names it still finds its files.

mod discovery;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use semver::Version;

use self::discovery::Discovery;
use super::metadata::{MavenMetadata, Withdrawal};
use super::platform::PlatformArtifact;
use super::repository::layout::{MavenFile, MavenModule};
use super::repository::metadata_file::{METADATA_FILE, MetadataFiles};
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::inventory::{Inventory, Search};
use crate::store::release::{Presence, Progress, Release, StoredArtifact, Wave};
use crate::store::sidecar::SHA256;
use crate::sys::text;

const CHECKSUMS: [&str; 3] = ["md5", "sha1", SHA256];

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Inventory + 'a> {
    Box::new(MavenInventory { destination, dir })
}

#[derive(Debug)]
struct MavenInventory<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
}

/// The versions of one artifact that releases name. Several releases may name the same version of a frontend.
#[derive(Debug, Default)]
struct ArtifactVersions {
    offered: Vec<String>,
    withdrawn: BTreeMap<String, Withdrawal>,
}

impl MavenInventory<'_> {
    fn metadata_files(&self) -> MetadataFiles<'_> {
        MetadataFiles { destination: self.destination, dir: &self.dir }
    }

    /// Whether nothing but the metadata can say that a version is withdrawn, as the destination keeps no records.
    fn is_server(&self) -> bool {
        !self.destination.settings.kind.holds_plain_files()
    }

    /// Whether a module is one of the `-platform` artifacts.
    ///
    /// On a server the loader's metadata alone tells the state of a release. So these are changed before the loader,
    /// and a run that is interrupted between them still looks unfinished.
    fn is_platform(&self, module: &MavenModule) -> bool {
        PlatformArtifact::named(self.destination.plan, &module.artifact).is_some()
    }

    fn write_metadata(&self, artifact: &MavenModule, versions: &ArtifactVersions) -> Result<()> {
        let offered: Vec<&str> = versions.offered.iter().map(String::as_str).collect();
        let mut withdrawn = versions.withdrawn.clone();
        withdrawn.retain(|version, _| !versions.offered.contains(version));
        let has_comments = self.is_server() && !withdrawn.is_empty();
        let path = format!("{}/{METADATA_FILE}", artifact.artifact_dir());
        if offered.is_empty() && !has_comments && !self.dir.exists(&path)? {
            return Ok(());
        }
        let removed: Vec<&str> = withdrawn.keys().map(String::as_str).collect();
        let change = |metadata: &mut MavenMetadata| {
            metadata.set_versions(&offered, &removed);
            metadata.withdrawn.retain(|version, _| !versions.offered.contains(version));
            if self.is_server() {
                metadata.withdrawn.extend(withdrawn.clone());
            }
        };
        self.metadata_files().update(&artifact.artifact_dir(), artifact, &change)
    }

    /// Deletes what a module has besides its jars and its POM: the metadata of a SNAPSHOT, and the records of origins.
    fn delete_rest(&self, module: &MavenModule, release: &Release) -> Result<()> {
        if module.is_snapshot() {
            let path = self.dir.store_path(&format!("{}/{METADATA_FILE}", module.version_dir()));
            self.dir.delete_published(&path, &CHECKSUMS)?;
        }
        if !self.is_server() {
            return Ok(());
        }
        let mut packages = self.destination.possible_packages(Format::Jar, &release.version);
        if self.is_platform(module) {
            packages.clear();
        }
        for package in packages {
            let origin =
                MavenFile::new(module.coordinates(Some(&format!("{}-origin", package.name))), "json").path(None);
            if self.dir.exists(&origin)? {
                self.dir.delete_published(&origin, &CHECKSUMS)?;
            }
        }
        // This takes earlier builds of a SNAPSHOT too, which cannot be listed. Not every server deletes a directory.
        let _ = self.dir.store.delete(&format!("{}/", module.version_dir()));
        let forget = |metadata: &mut MavenMetadata| {
            metadata.withdrawn.remove(&module.version);
        };
        self.metadata_files().update(&module.artifact_dir(), module, &forget)
    }
}

impl Inventory for MavenInventory<'_> {
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>> {
        let discovery = Discovery { destination: self.destination, dir: &self.dir };
        if self.is_server() { discovery.by_metadata(search) } else { discovery.by_listing(search) }
    }

    fn unlisted(&self, releases: &[Release]) -> Result<Vec<Version>> {
        let mut by_artifact: BTreeMap<String, Vec<(String, &Version)>> = BTreeMap::new();
        for release in releases.iter().filter(|release| release.is_offered()) {
            for module in release.stored_of(ArtifactKind::Pom).filter_map(|pom| MavenModule::of(&pom.coordinates)) {
                by_artifact.entry(module.artifact_dir()).or_default().push((module.version, &release.version));
            }
        }
        let mut versions = Vec::new();
        for (dir, wanted) in by_artifact {
            let metadata = self.metadata_files().read(&dir)?;
            let unlisted = wanted.into_iter().filter(|(spelling, _)| !metadata.versions().contains(spelling));
            versions.extend(unlisted.map(|(_, version)| version.clone()));
        }
        Ok(versions)
    }

    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        self.dir.store.download(&artifact.path, to)
    }

    fn write_indexes(&self, releases: &[Release]) -> Result<()> {
        // The key's module stands for its artifact, and has no version.
        let mut artifacts: BTreeMap<(Wave, MavenModule), ArtifactVersions> = BTreeMap::new();
        for release in releases {
            for pom in release.artifacts.iter().filter(|artifact| artifact.kind == ArtifactKind::Pom) {
                let Some(mut module) = MavenModule::of(&pom.coordinates) else { continue };
                let version = std::mem::take(&mut module.version);
                let versions = artifacts.entry((pom.wave(), module)).or_default();
                if release.progress == Progress::Expiring {
                    versions.withdrawn.insert(version, Withdrawal::Expiring);
                } else if release.yanked.is_some() {
                    versions.withdrawn.insert(version, Withdrawal::Yanked);
                } else if release.is_offered() && pom.presence == Presence::Stored {
                    versions.offered.push(version);
                }
            }
        }
        let mut artifacts: Vec<_> = artifacts.into_iter().collect();
        artifacts.sort_by_key(|((wave, artifact), _)| (*wave, !self.is_platform(artifact)));
        for ((_, artifact), versions) in &artifacts {
            self.write_metadata(artifact, versions)?;
        }
        Ok(())
    }

    fn delete(&self, release: &Release, kept: &[Release]) -> Result<()> {
        let mut files = release.files_to_delete(Format::Jar, kept);
        files.sort_by_key(|file| {
            let is_platform = MavenModule::of(&file.coordinates).is_some_and(|module| self.is_platform(&module));
            Reverse((file.wave(), is_platform))
        });
        for file in &files {
            self.dir.delete_published(&file.path, &CHECKSUMS)?;
        }
        let is_kept = |module: &MavenModule| {
            let mut artifacts = kept.iter().flat_map(|release| &release.artifacts);
            artifacts.any(|artifact| MavenModule::of(&artifact.coordinates).as_ref() == Some(module))
        };
        for module in text::unique(files.iter().filter_map(|file| MavenModule::of(&file.coordinates))) {
            if !is_kept(&module) {
                self.delete_rest(&module, release)?;
            }
        }
        Ok(())
    }
}
