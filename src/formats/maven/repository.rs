//! Jars and POMs as a Maven repository.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use super::metadata::{Metadata, Snapshot, SnapshotVersion};
use crate::archive::{Blob, Time};
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::FileState;
use crate::store::repository::PublishOptions;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::store::repository::checksums;

const METADATA: &str = "maven-metadata.xml";

/// A group, an artifact and a version.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Module {
    pub group: String,
    pub artifact: String,
    pub version: String,
}

/// One file of a module.
pub struct Member {
    pub module: Module,
    classifier: Option<String>,
    extension: &'static str,
}

impl Module {
    fn artifact_folder(&self) -> String {
        format!("{}/{}", self.group.replace('.', "/"), self.artifact)
    }

    fn is_snapshot(&self) -> bool {
        self.version.ends_with("-SNAPSHOT")
    }

    /// What a SNAPSHOT's files have in their names in place of the version.
    fn value(&self, build: &Snapshot) -> String {
        format!("{}{}-{}", self.version.trim_end_matches("SNAPSHOT"), build.timestamp, build.build_number)
    }
}

impl Member {
    fn new(coordinates: &str, extension: &'static str) -> Self {
        let mut parts = coordinates.split(':').map(str::to_owned);
        let [group, artifact, version] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Self { module: Module { group, artifact, version }, classifier: parts.next(), extension }
    }

    pub fn of(file: &ReleaseFile<'_>) -> Self {
        Self::new(
            &file.artifact.coordinates.to_string(),
            if file.artifact.kind == ArtifactKind::Pom { "pom" } else { "jar" },
        )
    }

    pub fn of_variant(plan: &Plan, variant: &Variant) -> Self {
        let coordinates = crate::formats::maven::loader_coordinates(plan).to_string();
        Self::new(&format!("{coordinates}:{}", plan.names.variant_name(Format::Jar, variant)), "jar")
    }

    pub fn path(&self, build: Option<&Snapshot>) -> String {
        let (module, classifier) =
            (&self.module, self.classifier.as_ref().map(|it| format!("-{it}")).unwrap_or_default());
        let value = build.map_or(module.version.clone(), |build| module.value(build));
        format!(
            "{}/{}/{}-{value}{classifier}.{}",
            module.artifact_folder(),
            module.version,
            module.artifact,
            self.extension
        )
    }
}

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(Maven::new(destination, dir))
}

pub struct Maven<'a> {
    target: &'a Destination<'a>,
    tree: StoreDir<'a>,
    /// The build under which all files of a SNAPSHOT go.
    builds: BTreeMap<Module, Snapshot>,
}

impl<'a> Maven<'a> {
    pub fn new(target: &'a Destination<'a>, tree: StoreDir<'a>) -> Self {
        Self { target, tree, builds: BTreeMap::new() }
    }

    fn path(&self, member: &Member) -> String {
        member.path(self.builds.get(&member.module))
    }

    /// The preview holds no trace of the clock.
    fn now(&self, format: &str) -> Result<String> {
        let now = if self.target.is_local() { Time::from_environment()?.0 } else { jiff::Timestamp::now() };
        Ok(now.strftime(format).to_string())
    }

    fn update(&self, folder: &str, module: &Module, change: impl Fn(&mut Metadata)) -> Result<()> {
        let merge = |old: Option<&[u8]>| {
            let before = old.map(Metadata::parse).transpose()?.unwrap_or_default();
            let mut after =
                Metadata { group_id: module.group.clone(), artifact_id: module.artifact.clone(), ..before.clone() };
            change(&mut after);
            if after == before {
                return Ok(old.unwrap_or_default().to_vec());
            }
            after.versioning.last_updated = self.now("%Y%m%d%H%M%S")?;
            after.to_bytes()
        };
        self.tree.update(&format!("{folder}/{METADATA}"), merge, |bytes| Ok(checksums(&Blob::bytes(bytes))?.to_vec()))
    }
}

impl Repository for Maven<'_> {
    /// A SNAPSHOT stays at its current build if that has all these bytes, and else gets the next.
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], options: PublishOptions) -> Result<()> {
        for (module, files) in by_module(files).into_iter().filter(|(module, _)| module.is_snapshot()) {
            if options.partial && !self.target.is_local() {
                bail!(
                    "all jars of a SNAPSHOT share one build number, so it cannot be --partial\nhelp: publish them in one run, or use a -dev.N version"
                );
            }
            let held = self.tree.read(&format!("{}/{}/{METADATA}", module.artifact_folder(), module.version))?;
            let current = held
                .map(|bytes| Metadata::parse(&bytes))
                .transpose()?
                .and_then(|metadata| metadata.versioning.snapshot);
            let mut unchanged = current.is_some();
            for file in files.iter().filter(|_| !self.target.is_local()) {
                unchanged = unchanged
                    && self.tree.state(&Member::of(file).path(current.as_ref()), file, &Vec::new())? == FileState::Same;
            }
            let next = Snapshot {
                timestamp: self.now("%Y%m%d.%H%M%S")?,
                build_number: current.as_ref().map_or(1, |it| it.build_number + 1),
            };
            self.builds.insert(module, current.filter(|_| unchanged).unwrap_or(next));
        }
        Ok(())
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        self.tree.state(&self.path(&Member::of(file)), file, &file.checksums()?.to_vec())
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        self.tree.is_complete(&self.path(&Member::of_variant(self.target.plan, variant)), "sha256")
    }

    fn check_access(&self) -> Result<()> {
        self.tree.store.check_access()
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.tree.upload(&self.path(&Member::of(file)), file, &file.checksums()?.to_vec())
    }

    fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        for (module, files) in by_module(files) {
            let folder = module.artifact_folder();
            if let Some(build) = self.builds.get(&module) {
                self.update(&format!("{folder}/{}", module.version), &module, |metadata| {
                    set_build(metadata, &module, build, &files)
                })?;
            }
            self.update(&folder, &module, |metadata| metadata.add_version(&module.version))?;
        }
        Ok(())
    }
}

pub fn by_module<'a, 'b>(files: &[&'a ReleaseFile<'b>]) -> BTreeMap<Module, Vec<&'a ReleaseFile<'b>>> {
    let mut modules: BTreeMap<Module, Vec<_>> = BTreeMap::new();
    for file in files {
        modules.entry(Member::of(file).module).or_default().push(*file);
    }
    modules
}

fn set_build(metadata: &mut Metadata, module: &Module, build: &Snapshot, files: &[&ReleaseFile<'_>]) {
    let order = |build: &Snapshot| (build.build_number, build.timestamp.clone());
    if metadata.versioning.snapshot.as_ref().is_some_and(|current| order(current) > order(build)) {
        return;
    }
    metadata.version = Some(module.version.clone());
    metadata.versioning.snapshot = Some(build.clone());
    let entries = &mut metadata.versioning.snapshot_versions.get_or_insert_default().snapshot_version;
    // What an earlier build had and this one lacks would not fit its loader.
    entries.retain(|entry| entry.value == module.value(build));
    for Member { classifier, extension, .. } in files.iter().map(|file| Member::of(file)) {
        let entry = SnapshotVersion {
            classifier,
            extension: extension.to_owned(),
            value: module.value(build),
            updated: build.timestamp.replace('.', ""),
        };
        if !entries.contains(&entry) {
            entries.push(entry);
        }
    }
}
