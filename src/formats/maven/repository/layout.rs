//! Where each file is in a Maven repository.

use std::collections::BTreeMap;

use anyhow::{Result, bail};

use crate::formats::maven::loader_coordinates;
use crate::formats::maven::metadata::{SnapshotBuild, SnapshotVersion};

use crate::manifest::coordinates::{Coordinates, MavenCoordinates};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::store::repository::ReleaseFile;

/// One version of one artifact: a POM and its jars, which share a directory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct MavenModule {
    pub group: String,
    pub artifact: String,
    pub version: String,
}

impl MavenModule {
    /// Returns the module that a file with these coordinates belongs to, if they are Maven's.
    pub fn of(coordinates: &Coordinates) -> Option<Self> {
        let Coordinates::Maven(coordinates) = coordinates else { return None };
        Some(MavenFile::new(coordinates.clone(), "jar").module)
    }

    /// Returns the coordinates of one of its files.
    pub fn coordinates(&self, classifier: Option<&str>) -> MavenCoordinates {
        let Self { group, artifact, version } = self.clone();
        MavenCoordinates { group, artifact, version, classifier: classifier.map(str::to_owned) }
    }

    /// The directory that holds all versions of the artifact.
    pub fn artifact_dir(&self) -> String {
        format!("{}/{}", self.group.replace('.', "/"), self.artifact)
    }

    /// The directory that holds this version's files.
    pub fn version_dir(&self) -> String {
        format!("{}/{}", self.artifact_dir(), self.version)
    }

    pub fn is_snapshot(&self) -> bool {
        self.version.ends_with("-SNAPSHOT")
    }
}

/// One file of a module, such as a jar or the POM.
#[derive(Debug)]
pub struct MavenFile {
    pub module: MavenModule,
    classifier: Option<String>,
    extension: &'static str,
}

impl MavenFile {
    pub fn new(coordinates: MavenCoordinates, extension: &'static str) -> Self {
        let MavenCoordinates { group, artifact, version, classifier } = coordinates;
        Self { module: MavenModule { group, artifact, version }, classifier, extension }
    }

    /// Identifies a packaged jar or POM by its coordinates in the manifest.
    pub fn of(file: &ReleaseFile<'_>) -> Result<Self> {
        let artifact = file.artifact;
        let Coordinates::Maven(coordinates) = &artifact.coordinates else {
            bail!("{} has `{}` in place of Maven coordinates", artifact.file_name(), artifact.coordinates);
        };
        Ok(Self::new(coordinates.clone(), artifact.kind.maven_extension()))
    }

    /// Identifies a variant's jar, which need not have been packaged in this run.
    pub fn of_variant(plan: &Plan, variant: &Variant) -> Self {
        let classifier = Some(plan.names.variant_name(Format::Jar, variant));
        Self::new(MavenCoordinates { classifier, ..loader_coordinates(plan) }, "jar")
    }

    /// Identifies the record of the sources that a variant's jar was built from.
    pub fn origin_of_variant(plan: &Plan, variant: &Variant) -> Self {
        let classifier = Some(format!("{}-origin", plan.names.variant_name(Format::Jar, variant)));
        Self::new(MavenCoordinates { classifier, ..loader_coordinates(plan) }, "json")
    }

    /// Returns the file's path from the repository's root. The files of a SNAPSHOT are named for their `build`.
    pub fn path(&self, build: Option<&SnapshotBuild>) -> String {
        let module = &self.module;
        let version = match build {
            Some(build) => build.file_version(&module.version),
            None => module.version.clone(),
        };
        let stem = format!("{}/{}-{version}", module.version_dir(), module.artifact);
        match &self.classifier {
            Some(classifier) => format!("{stem}-{classifier}.{}", self.extension),
            None => format!("{stem}.{}", self.extension),
        }
    }

    /// Returns the file's entry in the metadata of a SNAPSHOT's build.
    pub fn snapshot_entry(&self, build: &SnapshotBuild) -> SnapshotVersion {
        build.entry(&self.module.version, self.classifier.clone(), self.extension)
    }
}

/// Groups files by module. The native library's jars are one module, and packages built on it may add others.
pub fn by_module<'a, 'b>(files: &[&'a ReleaseFile<'b>]) -> Result<BTreeMap<MavenModule, Vec<&'a ReleaseFile<'b>>>> {
    let mut modules: BTreeMap<MavenModule, Vec<_>> = BTreeMap::new();
    for file in files {
        modules.entry(MavenFile::of(file)?.module).or_default().push(*file);
    }
    Ok(modules)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file(coordinates: &str, extension: &'static str) -> MavenFile {
        let Ok(Coordinates::Maven(coordinates)) = coordinates.parse() else { panic!("{coordinates}") };
        MavenFile::new(coordinates, extension)
    }

    #[test]
    fn a_path_has_the_group_as_directories_and_the_classifier_after_the_version() {
        assert_eq!(file("org.example:demo:1.0", "pom").path(None), "org/example/demo/1.0/demo-1.0.pom");
        assert_eq!(file("org.example:demo:1.0:cpu", "jar").path(None), "org/example/demo/1.0/demo-1.0-cpu.jar");
    }

    #[test]
    fn a_snapshot_has_its_build_in_the_file_name_only() {
        let build = SnapshotBuild { timestamp: "20190619.120000".to_owned(), build_number: 3 };
        let path = file("org:demo:1.0-SNAPSHOT", "jar").path(Some(&build));
        assert_eq!(path, "org/demo/1.0-SNAPSHOT/demo-1.0-20190619.120000-3.jar");
    }
}
