//! `manifest.json`: every artifact of a run, which is all that `publish` and `verify` go by.

pub mod coordinates;

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::stage::evidence::Verdict;
use crate::sys::digest::Sha256;
use crate::sys::file_digest::FileDigest;
use crate::sys::{files, json};

const FILE: &str = "manifest.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    pub version: semver::Version,
    pub variants: Vec<Packaged>,
    pub artifacts: Vec<Artifact>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Packaged {
    pub name: VariantName,
    pub platform: Platform,
    pub tests: Verdict,
    /// The libraries that it needs and no package holds.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub host_libs: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ArtifactKind {
    Archive,
    Debug,
    Sbom,
    Jar,
    Sources,
    Javadoc,
    Pom,
    Wheel,
    Image,
}

impl ArtifactKind {
    pub fn format(self) -> Format {
        match self {
            Self::Archive | Self::Debug | Self::Sbom => Format::Archive,
            Self::Jar | Self::Sources | Self::Javadoc | Self::Pom => Format::Jar,
            Self::Wheel => Format::Wheel,
            Self::Image => Format::Image,
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Artifact {
    pub kind: ArtifactKind,
    /// `None` for what serves all variants: loaders, the POM and frontends.
    pub variant: Option<VariantName>,
    pub platform: Option<Platform>,
    /// `group:artifact:version[:classifier]`, `name==version`, `name:tag`, or an archive's file name.
    pub coordinates: Coordinates,
    /// Relative to the manifest.
    pub path: PathBuf,
    pub size: u64,
    pub sha256: Sha256,
    /// The `[frontend]` that made it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frontend: Option<String>,
    /// Of an archive's content, as git and Julia hash a tree.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree_sha1: Option<String>,
}

impl Artifact {
    pub fn file_name(&self) -> String {
        files::name(&self.path)
    }

    pub fn is_of(&self, variant: &Variant) -> bool {
        self.variant.as_ref() == Some(&variant.name) && self.platform == Some(variant.platform)
    }
}

impl Manifest {
    pub fn read(out: &Path) -> Result<Self> {
        let path = out.join(FILE);
        if !path.is_file() {
            bail!("there is no {}\nhelp: run `xtask-dist package` first", files::display(&path));
        }
        json::read(&path)
    }

    pub fn write(&self, out: &Path) -> Result<()> {
        json::write(&out.join(FILE), self)
    }

    /// So that no later `publish` takes an earlier run's packages for a failed one's.
    pub fn remove(out: &Path) -> Result<()> {
        files::remove(&out.join(FILE))
    }

    /// The file of `artifact`, which must be as it was packaged.
    pub fn checked(out: &Path, artifact: &Artifact) -> Result<(PathBuf, FileDigest)> {
        let path = out.join(&artifact.path);
        let known = files::is_below(&artifact.path).then(|| FileDigest::read(&path)).transpose()?;
        let Some(known) = known.filter(|known| known.sha256 == artifact.sha256) else {
            bail!(
                "{} has changed since it was packaged: its sha256 is not the manifest's\nhelp: run `xtask-dist package` again",
                files::display(&path)
            );
        };
        Ok((path, known))
    }
}
