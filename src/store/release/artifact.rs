//! One file or image of a release, as a destination holds it.

use semver::Version;
use serde::{Deserialize, Serialize};

use crate::manifest::coordinates::Coordinates;
use crate::manifest::{Artifact, ArtifactKind};
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::net::oci::Descriptor;
use crate::plan::platform::Platform;
use crate::plan::variant::{Variant, VariantId};
use crate::plan::version::Versions;
use crate::sys::digest::Sha256;

/// One file or image of a release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredArtifact {
    pub kind: ArtifactKind,
    pub variant: Option<VariantName>,
    pub platform: Option<Platform>,
    pub coordinates: Coordinates,
    /// Where it is, relative to the destination. For an image it is the layout's directory, and at a Python index a URL.
    pub path: String,
    /// The size of the packaged file, if it is known.
    pub size: Option<u64>,
    /// The digest of the packaged file, if it is known.
    pub sha256: Option<Sha256>,
    #[serde(default, skip_serializing_if = "Presence::is_stored")]
    pub presence: Presence,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub frontend: Option<String>,
    /// Whether a release may use it whose record does not list it. Such a file is never yanked or deleted.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub shared: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tree_sha1: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub wheel: Option<WheelFacts>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub image: Option<ImageFacts>,
}

/// Whether an artifact of a record is at the destination.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Presence {
    #[default]
    Stored,
    /// It belongs to the release, and has not arrived or has been lost.
    Pending,
    /// It no longer belongs to the release, as an earlier build of a SNAPSHOT does. It is listed so that it is deleted.
    Superseded,
}

/// What the link to a wheel on an index page says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WheelFacts {
    pub metadata_sha256: Sha256,
    pub requires_python: Option<String>,
}

/// What an image consists of.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImageFacts {
    pub manifest: Descriptor,
    /// The digests of its layers and its config.
    pub blobs: Vec<Sha256>,
    /// The tag, such as `latest-cpu`, that may follow it.
    pub floating_tag: Option<String>,
}

/// A group of files that depends on the groups before it. Files are published in this order, and deleted in reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Wave {
    Variants,
    /// The generated packages that pick a variant.
    Loaders,
    /// The project's own packages that depend on a loader.
    Frontends,
}

impl Presence {
    fn is_stored(&self) -> bool {
        *self == Self::Stored
    }
}

impl StoredArtifact {
    /// Describes a file of which only the name and the place are known.
    pub fn new(kind: ArtifactKind, coordinates: Coordinates, path: String) -> Self {
        Self {
            kind,
            variant: None,
            platform: None,
            coordinates,
            path,
            size: None,
            sha256: None,
            presence: Presence::Stored,
            frontend: None,
            shared: false,
            tree_sha1: None,
            wheel: None,
            image: None,
        }
    }

    /// Describes a packaged artifact that is published at `path`.
    pub fn of(artifact: &Artifact, path: String) -> Self {
        Self {
            variant: artifact.variant.clone(),
            platform: artifact.platform,
            size: Some(artifact.size),
            sha256: Some(artifact.sha256),
            frontend: artifact.frontend.clone(),
            tree_sha1: artifact.tree_sha1.clone(),
            ..Self::new(artifact.kind, artifact.coordinates.clone(), path)
        }
    }

    /// Marks it as a file of this variant.
    pub fn of_variant(self, id: &VariantId) -> Self {
        Self { variant: Some(id.name.clone()), platform: Some(id.platform), ..self }
    }

    pub fn variant_id(&self) -> Option<VariantId> {
        Some(VariantId { platform: self.platform?, name: self.variant.clone()? })
    }

    pub fn is_of(&self, variant: &Variant) -> bool {
        self.variant.as_ref() == Some(&variant.name) && self.platform == Some(variant.platform)
    }

    pub fn format(&self) -> Format {
        self.kind.format()
    }

    pub fn wave(&self) -> Wave {
        if self.variant.is_some() {
            Wave::Variants
        } else if self.frontend.is_some() {
            Wave::Frontends
        } else {
            Wave::Loaders
        }
    }

    /// The last component of its path.
    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or(&self.path)
    }

    /// Returns whether it is a frontend's, and has another version than its release. Several releases may have it.
    pub(super) fn is_independent_of(&self, version: &Version) -> bool {
        let Ok(versions) = Versions::new(version.clone()) else { return false };
        let has_own_version = match &self.coordinates {
            Coordinates::Maven(coordinates) => coordinates.version != versions.maven,
            Coordinates::Wheel { version, .. } => *version != versions.python,
            Coordinates::File(_) | Coordinates::Image { .. } => false,
        };
        self.frontend.is_some() && has_own_version
    }

    /// Returns whether clients ask for both by the same name.
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.kind == other.kind && self.coordinates == other.coordinates && self.platform == other.platform
    }

    /// Returns whether both are at the same place, so that writing one would overwrite the other.
    pub fn has_place_of(&self, other: &Self) -> bool {
        self.path == other.path && (self.kind != ArtifactKind::Image || self.has_name_of(other))
    }

    /// Returns whether both describe the same file, or the same image.
    pub fn is_same_entry(&self, other: &Self) -> bool {
        let digest = |artifact: &Self| artifact.image.as_ref().map(|image| image.manifest.digest.clone());
        self.has_place_of(other) && digest(self) == digest(other)
    }
}
