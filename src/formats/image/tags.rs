//! The tags of an image, and the documents that they point at.
//!
//! `VERSION-VARIANT-PLATFORM` is one platform's manifest, and `VERSION-VARIANT` the index across the platforms. A
//! floating tag, such as `latest-VARIANT`, points at the index of the newest release.

use anyhow::Result;
use semver::Version;

use crate::net::oci::{self, Annotations, Descriptor, ImageIndex, ImageManifest};
use crate::plan::platform::Platform;
use crate::store::destination::Destination;
use crate::store::release::ImageFacts;

/// The annotation of a manifest that names the project.
pub const TITLE: &str = "org.opencontainers.image.title";
/// The floating tag that prereleases do not move.
const LATEST: &str = "latest";

/// Returns the tag of one platform's image. It lets machines publish one platform each, and a later run combine them.
pub fn platform_tag(variant_tag: &str, platform: Platform) -> String {
    format!("{variant_tag}-{platform}")
}

/// Returns the index of one variant's images.
pub fn index_of(mut manifests: Vec<Descriptor>, version: &Version) -> Result<Vec<u8>> {
    manifests.sort_by_key(|entry| entry.platform.as_ref().map(ToString::to_string));
    let annotations = Annotations::from([(oci::VERSION.to_owned(), version.to_string())]);
    Ok(serde_json::to_vec(&ImageIndex::new(manifests, annotations))?)
}

/// Describes the image of `version` that has this manifest, and whose variant has the tag `variant_tag`.
pub fn facts(
    destination: &Destination<'_>,
    version: &Version,
    variant_tag: &str,
    manifest: &[u8],
) -> Result<ImageFacts> {
    let parsed: ImageManifest = serde_json::from_slice(manifest)?;
    Ok(ImageFacts {
        manifest: Descriptor::of(oci::MANIFEST, manifest),
        blobs: parsed.blobs().map(Descriptor::sha256).collect::<Result<_>>()?,
        floating_tag: floating_tag(&destination.settings.floating_tag, version, variant_tag),
    })
}

/// Returns the variant's tag with `word` in place of the version, unless that tag does not follow such a version.
fn floating_tag(word: &str, version: &Version, variant_tag: &str) -> Option<String> {
    let is_followed = !word.is_empty() && (word != LATEST || version.pre.is_empty());
    let tag = variant_tag.replace(&version.to_string(), word);
    (is_followed && tag != variant_tag).then_some(tag)
}

/// Returns one annotation of a manifest or an index.
pub fn annotation(document: &[u8], key: &str) -> Option<String> {
    let document: serde_json::Value = serde_json::from_slice(document).ok()?;
    document["annotations"][key].as_str().map(str::to_owned)
}

/// Returns the version that a manifest or an index is annotated with.
pub fn version_of(document: &[u8]) -> Option<Version> {
    annotation(document, oci::VERSION)?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prerelease_moves_any_floating_tag_but_latest() {
        let tag = |word, version: &str| floating_tag(word, &version.parse().unwrap(), &format!("{version}-cpu"));
        assert_eq!(tag("latest", "1.0.0").unwrap(), "latest-cpu");
        assert_eq!(tag("nightly", "1.0.0-rc.1").unwrap(), "nightly-cpu");
        assert_eq!((tag("latest", "1.0.0-rc.1"), tag("", "1.0.0")), (None, None));
    }
}
