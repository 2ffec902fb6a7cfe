//! Jars and POMs as a Maven repository, with their checksums and `maven-metadata.xml`.
//!
//! A module is one version of one artifact. Each publication of a SNAPSHOT module is a build, whose timestamp and
//! number go into the file names. The preview is the built-in `local` destination in the output directory.

pub mod layout;

use std::collections::BTreeMap;

use anyhow::{Result, anyhow};

use self::layout::{MavenFile, MavenModule, by_module};
use super::metadata::{MavenMetadata, SnapshotBuild};
use crate::archive::Time;
use crate::manifest::ArtifactKind;
use crate::plan::variant::Variant;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sidecar::SHA256;
use crate::sys::error::Help;

const METADATA_FILE: &str = "maven-metadata.xml";
/// The `strftime` format of the timestamp of a SNAPSHOT's build.
const BUILD_TIME_FORMAT: &str = "%Y%m%d.%H%M%S";
/// The `strftime` format of `<lastUpdated>`.
const UPDATE_TIME_FORMAT: &str = "%Y%m%d%H%M%S";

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

    /// Formats the current time. The preview uses the packages' fixed time instead, so that it is reproducible.
    fn now(&self, format: &str) -> Result<String> {
        let now = if self.destination.is_local() { Time::from_environment()?.0 } else { jiff::Timestamp::now() };
        Ok(now.strftime(format).to_string())
    }

    /// Chooses the build of a SNAPSHOT: the current build if it already has these files, or else a new build.
    ///
    /// The preview always stays at its current build, and replaces the files.
    fn choose_build(&self, module: &MavenModule, files: &[&ReleaseFile<'_>]) -> Result<SnapshotBuild> {
        let mut build_number = 1;
        if let Some(current) = self.current_build(module)? {
            if self.destination.is_local() || self.build_has_files(&current, files)? {
                return Ok(current);
            }
            build_number = current.build_number + 1;
        }
        Ok(SnapshotBuild { timestamp: self.now(BUILD_TIME_FORMAT)?, build_number })
    }

    /// Returns the build that a SNAPSHOT's metadata names, if it has been published before.
    fn current_build(&self, module: &MavenModule) -> Result<Option<SnapshotBuild>> {
        let Some(bytes) = self.dir.read(&format!("{}/{METADATA_FILE}", module.version_dir()))? else { return Ok(None) };
        Ok(MavenMetadata::parse(&bytes)?.versioning.snapshot)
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
        self.update_metadata(&module.version_dir(), module, &set_build)
    }

    /// Applies `change` to the `maven-metadata.xml` in `dir`, and creates that file if it is missing.
    fn update_metadata(&self, dir: &str, module: &MavenModule, change: &dyn Fn(&mut MavenMetadata)) -> Result<()> {
        let path = format!("{dir}/{METADATA_FILE}");
        self.dir.update_with_checksums(&path, |stored| self.changed_metadata(stored, module, change))
    }

    /// Returns the stored metadata with `change` applied. `<lastUpdated>` changes only if something else does.
    fn changed_metadata(
        &self,
        stored: Option<&[u8]>,
        module: &MavenModule,
        change: &dyn Fn(&mut MavenMetadata),
    ) -> Result<Vec<u8>> {
        let before = match stored {
            Some(bytes) => MavenMetadata::parse(bytes)?,
            None => MavenMetadata::default(),
        };
        let mut after = before.clone();
        after.group_id = module.group.clone();
        after.artifact_id = module.artifact.clone();
        change(&mut after);
        if after == before {
            return Ok(stored.unwrap_or_default().to_vec());
        }
        after.versioning.last_updated = self.now(UPDATE_TIME_FORMAT)?;
        after.to_bytes()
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

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let jar = MavenFile::of_variant(self.destination.plan, variant);
        self.dir.is_complete(&self.path(&jar), SHA256)
    }

    fn check_access(&self) -> Result<()> {
        self.dir.store.check_access()
    }

    /// Holds back POMs, because Maven assumes that a module's jars exist as soon as its POM does.
    fn is_uploaded_last(&self, file: &ReleaseFile<'_>) -> bool {
        file.artifact.kind == ArtifactKind::Pom
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.dir.upload(&self.path(&MavenFile::of(file)?), file, file.checksums()?)
    }

    /// Adds each SNAPSHOT's files to its version's metadata, and then each version to its artifact's metadata.
    fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        for (module, module_files) in by_module(files)? {
            if let Some(build) = self.snapshot_builds.get(&module) {
                self.record_build(&module, build, &module_files)?;
            }
            self.update_metadata(&module.artifact_dir(), &module, &|metadata| metadata.add_version(&module.version))?;
        }
        Ok(())
    }
}
