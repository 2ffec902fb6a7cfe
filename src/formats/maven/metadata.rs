//! `maven-metadata.xml`, which lists either an artifact's versions or the files of one SNAPSHOT version.
//!
//! The fields are declared in the order in which they are written.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::version_order::{compare, is_prerelease};

const XML_DECLARATION: &str = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n";
/// What starts the comment `<!-- xtask-dist: yanked VERSION -->`.
const COMMENT_START: &str = "<!-- xtask-dist: ";

/// The contents of a `maven-metadata.xml`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename = "metadata", rename_all = "camelCase")]
pub struct MavenMetadata {
    pub group_id: String,
    pub artifact_id: String,
    /// The SNAPSHOT version whose files are listed. An artifact's own metadata has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<String>,
    pub versioning: Versioning,
    /// The versions that have been taken off the list. They are comments in the file, which resolvers ignore.
    #[serde(skip)]
    pub withdrawn: BTreeMap<String, Withdrawal>,
}

/// Why a version is not listed.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Withdrawal {
    Yanked,
    /// Its files are being deleted.
    Expiring,
}

/// The `<versioning>` element.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Versioning {
    /// The newest version.
    #[serde(skip_serializing_if = "Option::is_none")]
    latest: Option<String>,
    /// The newest version that is not a prerelease.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    versions: Option<VersionsElement>,
    /// The current build of a SNAPSHOT.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<SnapshotBuild>,
    /// When the file last changed, as `yyyyMMddHHmmss`.
    pub last_updated: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot_versions: Option<SnapshotVersionsElement>,
}

/// The `<versions>` element, which lists an artifact's versions from the oldest to the newest.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct VersionsElement {
    version: Vec<String>,
}

/// One publication of a SNAPSHOT version.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotBuild {
    /// When it was published, as `yyyyMMdd.HHmmss`.
    pub timestamp: String,
    pub build_number: u64,
}

/// The `<snapshotVersions>` element, which lists the files of a SNAPSHOT's current build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct SnapshotVersionsElement {
    snapshot_version: Vec<SnapshotVersion>,
}

/// One file of a SNAPSHOT's build.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotVersion {
    #[serde(skip_serializing_if = "Option::is_none")]
    classifier: Option<String>,
    extension: String,
    /// The version in the file's name, such as `1.0-20190619.120000-3`.
    value: String,
    /// When it was published, as `yyyyMMddHHmmss`.
    updated: String,
}

impl SnapshotBuild {
    /// Returns the version in this build's file names: `1.0-SNAPSHOT` becomes `1.0-20190619.120000-3`.
    pub fn file_version(&self, version: &str) -> String {
        format!("{}{}-{}", version.trim_end_matches("SNAPSHOT"), self.timestamp, self.build_number)
    }

    /// Makes the metadata's entry for one file of this build of `version`.
    pub fn entry(&self, version: &str, classifier: Option<String>, extension: &str) -> SnapshotVersion {
        let updated = self.timestamp.replace('.', "");
        SnapshotVersion { classifier, extension: extension.to_owned(), value: self.file_version(version), updated }
    }

    fn is_newer_than(&self, other: &Self) -> bool {
        self.build_number.cmp(&other.build_number).then(self.timestamp.cmp(&other.timestamp)).is_gt()
    }
}

impl MavenMetadata {
    /// Parses the file as it was read from a repository.
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let text = String::from_utf8_lossy(bytes);
        let damaged = "the repository's maven-metadata.xml is damaged, and rewriting it would lose versions";
        let mut metadata: Self = quick_xml::de::from_str(text.trim_start_matches('\u{feff}')).context(damaged)?;
        ensure!(text.contains("</metadata>") || text.contains("<metadata/>"), damaged);
        for comment in text.split(COMMENT_START).skip(1) {
            let mut words = comment.split_whitespace();
            if let Some(withdrawal) = words.next().and_then(|word| word.parse().ok())
                && let Some(version) = words.next()
            {
                metadata.withdrawn.insert(version.to_owned(), withdrawal);
            }
        }
        Ok(metadata)
    }

    /// Formats the file as indented XML.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut text = XML_DECLARATION.to_owned();
        for (version, withdrawal) in &self.withdrawn {
            text += &format!("{COMMENT_START}{withdrawal} {version} -->\n");
        }
        let mut serializer = quick_xml::se::Serializer::new(&mut text);
        serializer.indent(' ', 2);
        self.serialize(serializer)?;
        text.push('\n');
        Ok(text.into_bytes())
    }

    /// Returns the listed versions.
    pub fn versions(&self) -> &[String] {
        self.versioning.versions.as_ref().map_or(&[], |versions| &versions.version)
    }

    /// Adds versions to the list, and takes others off it.
    ///
    /// `<latest>` and `<release>` follow version order, not the order of publication.
    pub fn set_versions(&mut self, added: &[&str], removed: &[&str]) {
        let listed: BTreeSet<&str> = self.versions().iter().map(String::as_str).collect();
        let wanted = &(&listed | &added.iter().copied().collect()) - &removed.iter().copied().collect();
        if wanted == listed {
            return;
        }
        let mut versions: Vec<String> = wanted.into_iter().map(str::to_owned).collect();
        versions.sort_by(|a, b| compare(a, b));
        self.versioning.latest = versions.last().cloned();
        self.versioning.release = versions.iter().rfind(|listed| !is_prerelease(listed)).cloned();
        self.versioning.versions = Some(VersionsElement { version: versions });
    }

    /// Makes `build` the current build of a SNAPSHOT version and adds its `files`, unless a newer build is current.
    pub fn set_snapshot_build(&mut self, version: &str, build: &SnapshotBuild, files: &[SnapshotVersion]) {
        if self.versioning.snapshot.as_ref().is_some_and(|current| current.is_newer_than(build)) {
            return;
        }
        self.version = Some(version.to_owned());
        self.versioning.snapshot = Some(build.clone());
        let entries = &mut self.versioning.snapshot_versions.get_or_insert_default().snapshot_version;
        // Entries of earlier builds are dropped, because their jars would not work with this build's loader jar.
        let file_version = build.file_version(version);
        entries.retain(|entry| entry.value == file_version);
        for file in files {
            if !entries.contains(file) {
                entries.push(file.clone());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn xml(metadata: &MavenMetadata) -> String {
        String::from_utf8(metadata.to_bytes().unwrap()).unwrap().split_whitespace().collect()
    }

    fn publish_build(metadata: &mut MavenMetadata, build_number: u64, classifier: &str) {
        let build = SnapshotBuild { timestamp: "20190619.120000".to_owned(), build_number };
        let file = build.entry("1.0-SNAPSHOT", Some(classifier.to_owned()), "jar");
        metadata.set_snapshot_build("1.0-SNAPSHOT", &build, &[file]);
    }

    #[test]
    fn the_release_is_the_newest_version_that_is_not_a_prerelease() {
        let mut metadata = MavenMetadata::default();
        for version in ["1.10.0", "2.0.0-rc.1", "1.9.0", "1.10.0"] {
            metadata.set_versions(&[version], &[]);
        }
        let expected = "<latest>2.0.0-rc.1</latest><release>1.10.0</release><versions>\
            <version>1.9.0</version><version>1.10.0</version><version>2.0.0-rc.1</version></versions>";
        assert!(xml(&metadata).contains(expected), "{}", xml(&metadata));
    }

    #[test]
    fn without_its_newest_version_the_release_falls_back_and_the_comment_survives() {
        let mut metadata = MavenMetadata::default();
        metadata.set_versions(&["1.0.0", "1.1.0"], &[]);
        metadata.set_versions(&[], &["1.1.0"]);
        metadata.withdrawn.insert("1.1.0".to_owned(), Withdrawal::Yanked);
        assert!(xml(&metadata).contains("<release>1.0.0</release><versions><version>1.0.0</version></versions>"));
        let bytes = metadata.to_bytes().unwrap();
        assert_eq!(MavenMetadata::parse(&bytes).unwrap(), metadata);
        assert!((0..bytes.len() - 1).all(|length| MavenMetadata::parse(&bytes[..length]).is_err()));
    }

    #[test]
    fn a_snapshot_lists_only_the_files_of_its_newest_build() {
        let mut metadata = MavenMetadata::default();
        publish_build(&mut metadata, 1, "dropped");
        publish_build(&mut metadata, 3, "cpu");
        publish_build(&mut metadata, 2, "late");
        let expected = "<snapshotVersions><snapshotVersion><classifier>cpu</classifier><extension>jar</extension>\
            <value>1.0-20190619.120000-3</value><updated>20190619120000</updated></snapshotVersion></snapshotVersions>";
        assert!(xml(&metadata).contains(expected), "{}", xml(&metadata));
    }
}
