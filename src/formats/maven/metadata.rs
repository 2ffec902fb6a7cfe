//! `maven-metadata.xml`: an artifact's versions, or a SNAPSHOT's files.

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use super::version_order::{compare, is_prerelease};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename = "metadata", rename_all = "camelCase")]
pub struct Metadata {
    pub group_id: String,
    pub artifact_id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<String>,
    pub versioning: Versioning,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Versioning {
    #[serde(skip_serializing_if = "Option::is_none")]
    latest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    versions: Option<Versions>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot: Option<Snapshot>,
    pub last_updated: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub snapshot_versions: Option<SnapshotVersions>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Versions {
    version: Vec<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    /// `yyyyMMdd.HHmmss`
    pub timestamp: String,
    pub build_number: u64,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SnapshotVersions {
    pub snapshot_version: Vec<SnapshotVersion>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SnapshotVersion {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub classifier: Option<String>,
    pub extension: String,
    pub value: String,
    pub updated: String,
}

impl Metadata {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        quick_xml::de::from_str(String::from_utf8_lossy(bytes).trim_start_matches('\u{feff}'))
            .context("the repository's maven-metadata.xml is damaged, and rewriting it would lose versions")
    }

    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut text = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n".to_owned();
        let mut writer = quick_xml::se::Serializer::new(&mut text);
        writer.indent(' ', 2);
        self.serialize(writer)?;
        Ok((text + "\n").into_bytes())
    }

    /// `release` is the newest version that is no prerelease, whichever was published last.
    pub fn add_version(&mut self, version: &str) {
        let versions = &mut self.versioning.versions.get_or_insert_default().version;
        if !versions.iter().any(|known| known == version) {
            versions.push(version.to_owned());
            versions.sort_by(|a, b| compare(a, b));
            self.versioning.latest = versions.last().cloned();
            self.versioning.release = versions.iter().rfind(|version| !is_prerelease(version)).cloned();
        }
    }
}
