//! Jars and POMs as a Maven repository, with their checksums and `maven-metadata.xml`.
//!
//! A module is one version of one artifact. Each publication of a SNAPSHOT module is a build, whose timestamp and
//! number go into the file names. The preview is the built-in `local` destination in the output directory.

pub mod layout;
pub(super) mod metadata_file;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use self::layout::{MavenFile, MavenModule, by_module};
use self::metadata_file::MetadataFiles;
use super::metadata::{MavenMetadata, SnapshotBuild};
use super::platform;
use crate::manifest::ArtifactKind;
use crate::plan::variant::Variant;
use crate::store::destination::Destination;
use crate::store::release::StoredArtifact;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sidecar::SHA256;
use crate::store::{Access, StoreDir};
use crate::sys::error::Help;

/// The `strftime` format of the timestamp of a SNAPSHOT's build.
const BUILD_TIME_FORMAT: &str = "%Y%m%d.%H%M%S";

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(MavenRepository { destination, dir, snapshot_builds: BTreeMap::new() })
}

/// A directory tree that Maven and Gradle resolve from.
#[derive(Debug)]
struct MavenRepository<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
    /// The build that all the files of each SNAPSHOT module are published as. `prepare` chooses them.
    snapshot_builds: BTreeMap<MavenModule, SnapshotBuild>,
}

impl MavenRepository<'_> {
    /// Returns the path that this run publishes a file under.
    fn path(&self, file: &MavenFile) -> String {
        file.path(self.snapshot_builds.get(&file.module))
    }

    fn metadata_files(&self) -> MetadataFiles<'_> {
        MetadataFiles { destination: self.destination, dir: &self.dir }
    }

    /// Chooses the build of a SNAPSHOT: the current build if it already has these files, or else a new build.
    ///
    /// The preview always stays at its current build, and replaces the files.
    fn choose_build(&self, module: &MavenModule, files: &[&ReleaseFile<'_>]) -> Result<SnapshotBuild> {
        let mut build_number = 1;
        if let Some(current) = self.metadata_files().current_build(module)? {
            if self.destination.is_local() || self.build_has_files(&current, files)? {
                return Ok(current);
            }
            build_number = current.build_number + 1;
        }
        Ok(SnapshotBuild { timestamp: self.metadata_files().now(BUILD_TIME_FORMAT)?, build_number })
    }

    /// Returns whether a published build has all these files, with the same contents.
    fn build_has_files(&self, build: &SnapshotBuild, files: &[&ReleaseFile<'_>]) -> Result<bool> {
        for file in files {
            let path = MavenFile::of(file)?.path(Some(build));
            if self.dir.state(&path, file, &[])? != FileState::Same {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Adds the files of a build to the metadata of its SNAPSHOT version.
    fn record_build(&self, module: &MavenModule, build: &SnapshotBuild, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let mut entries = Vec::new();
        for file in files {
            entries.push(MavenFile::of(file)?.snapshot_entry(build));
        }
        let set_build = |metadata: &mut MavenMetadata| metadata.set_snapshot_build(&module.version, build, &entries);
        self.metadata_files().update(&module.version_dir(), module, &set_build)
    }
}

impl Repository for MavenRepository<'_> {
    /// Chooses the build of each SNAPSHOT module, since that is part of its files' names.
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], options: PublishOptions) -> Result<()> {
        for (module, module_files) in by_module(files)? {
            if !module.is_snapshot() {
                continue;
            }
            if options.partial && !self.destination.is_local() {
                let error = anyhow!("all jars of a SNAPSHOT share one build number, so it cannot be --partial");
                return Err(error.help("publish them in one run, or use a -dev.N version"));
            }
            let build = self.choose_build(&module, &module_files)?;
            self.snapshot_builds.insert(module, build);
        }
        Ok(())
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        self.dir.state(&self.path(&MavenFile::of(file)?), file, file.checksums()?)
    }

    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
        Ok(StoredArtifact::of(file.artifact, self.dir.store_path(&self.path(&MavenFile::of(file)?))))
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let jar = MavenFile::of_variant(self.destination.plan, variant);
        self.dir.is_complete(&self.path(&jar), SHA256)
    }

    fn check_access(&self) -> Result<Access> {
        self.dir.store.check_access()
    }

    fn warnings(&self, uploads: &[&ReleaseFile<'_>]) -> Vec<String> {
        platform::warnings(self.destination, uploads)
    }

    /// Holds back POMs, because Maven assumes that a module's jars exist as soon as its POM does.
    fn is_uploaded_last(&self, file: &ReleaseFile<'_>) -> bool {
        file.artifact.kind == ArtifactKind::Pom
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.dir.upload(&self.path(&MavenFile::of(file)?), file, file.checksums()?)
    }

    /// Adds each SNAPSHOT's files to its version's metadata.
    fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        for (module, module_files) in by_module(files)? {
            if let Some(build) = self.snapshot_builds.get(&module) {
                self.record_build(&module, build, &module_files)?;
            }
        }
        Ok(())
    }
}
