//! `index.json`, from which an install script picks a release and a file.

use semver::Version;
use serde::Serialize;

use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::variant_name::VariantName;
use crate::net::http::{self, Url};
use crate::plan::platform::Platform;
use crate::store::release::{Release, ReleasedVariant, StoredArtifact};
use crate::sys::digest::Sha256;

pub const FILE_NAME: &str = "index.json";

/// The releases of one project.
#[derive(Debug, Serialize)]
pub struct JsonIndex<'a> {
    name: &'a str,
    /// The newest version that is neither yanked nor a prerelease.
    latest: Option<&'a Version>,
    /// The newest is first.
    releases: Vec<IndexedRelease<'a>>,
}

#[derive(Debug, Serialize)]
struct IndexedRelease<'a> {
    version: &'a Version,
    prerelease: bool,
    yanked: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    reason: Option<&'a str>,
    variants: &'a [ReleasedVariant],
    files: Vec<IndexedFile<'a>>,
}

#[derive(Debug, Serialize)]
struct IndexedFile<'a> {
    kind: ArtifactKind,
    variant: Option<&'a VariantName>,
    platform: Option<Platform>,
    coordinates: &'a Coordinates,
    path: &'a str,
    url: Option<String>,
    size: Option<u64>,
    sha256: Option<Sha256>,
}

impl<'a> JsonIndex<'a> {
    /// Lists those of `releases`, which start with the oldest, that have been published. Paths start at `base_url`.
    pub fn new(name: &'a str, releases: &'a [Release], base_url: Option<&Url>) -> Self {
        let mut indexed = Vec::new();
        for release in releases.iter().rev() {
            if !release.is_indexed() || release.stored().next().is_none() {
                continue;
            }
            // An image is not one file.
            let files = release.stored().filter(|artifact| artifact.kind != ArtifactKind::Image);
            indexed.push(IndexedRelease {
                version: &release.version,
                prerelease: !release.version.pre.is_empty(),
                yanked: release.yanked.is_some(),
                reason: release.yanked.as_deref(),
                variants: &release.variants,
                files: files.map(|artifact| IndexedFile::new(artifact, base_url)).collect(),
            });
        }
        let latest = indexed.iter().find(|release| !release.prerelease && !release.yanked);
        Self { name, latest: latest.map(|release| release.version), releases: indexed }
    }
}

impl<'a> IndexedFile<'a> {
    fn new(artifact: &'a StoredArtifact, base_url: Option<&Url>) -> Self {
        Self {
            kind: artifact.kind,
            variant: artifact.variant.as_ref(),
            platform: artifact.platform,
            coordinates: &artifact.coordinates,
            path: &artifact.path,
            url: base_url.map(|base_url| http::below(base_url, &artifact.path).to_string()),
            size: artifact.size,
            sha256: artifact.sha256,
        }
    }
}
