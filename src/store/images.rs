//! The interface of places that hold OCI images: registries, and image layouts in a store.

use std::fmt::Debug;
use std::path::Path;

use anyhow::{Context, Result};
use serde_json::json;

use super::Access;
use crate::archive::Blob;
use crate::net::oci::{self, Annotations, Descriptor, ImageManifest};
use crate::sys::digest::Sha256;

/// The size of a tar file without members, all of whose bytes are zero.
const EMPTY_TAR_SIZE: usize = 1024;

/// Decides whether a tag may be moved, given the bytes of the document that it points at now.
pub type MayMoveTag<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

/// The manifest or the index that a tag points at.
#[derive(Debug)]
pub struct TaggedDocument {
    pub descriptor: Descriptor,
    pub bytes: Vec<u8>,
}

/// A place that holds blobs by their digests, and manifests and indexes by their tags.
pub trait ImageStore: Debug + Send + Sync {
    /// Reads the document that a tag points at, if the tag exists.
    fn read_tag(&self, tag: &str) -> Result<Option<TaggedDocument>>;

    /// Returns the directory of a layout in its destination, with a trailing slash. A registry has none.
    fn path(&self) -> String {
        String::new()
    }

    /// Lists all tags that [`Self::read_tag`] finds.
    fn tag_names(&self) -> Result<Vec<String>>;

    /// Reads a manifest or an index by its digest, if it exists.
    fn read_document(&self, descriptor: &Descriptor) -> Result<Option<Vec<u8>>>;

    /// Returns whether a layer or the config of a stored image is gone. A registry keeps them with the manifest.
    fn has_lost_blobs(&self, _image: &ImageManifest) -> Result<bool> {
        Ok(false)
    }

    /// Copies a layer or a config to the local path `to`.
    fn download_blob(&self, digest: Sha256, to: &Path) -> Result<()>;

    /// Removes one tag of an index, and keeps the other tags of that index.
    fn remove_tag(&self, tag: &str) -> Result<()>;

    /// Removes all tags of the manifests and indexes with these digests, in the order given.
    fn untag(&self, digests: &[String]) -> Result<()>;

    /// Deletes those of `candidates` that no tag leads to. A registry does that by its own garbage collection.
    fn free_blobs(&self, _candidates: &[Sha256]) -> Result<()> {
        Ok(())
    }

    /// Stores a layer or a config, unless it is already there.
    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()>;

    /// Stores a manifest or an index, and points the tag at it if the tag is new or `may_move` agrees.
    fn put_tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: MayMoveTag<'_>) -> Result<()>;

    /// Fails if a push would be refused for its credentials or permissions.
    fn check_access(&self) -> Result<Access>;

    /// Removes all blobs that no tag leads to, where that is safe. It is called after all writes.
    fn remove_unused_blobs(&self) -> Result<()> {
        Ok(())
    }
}

/// Stores a short text under a tag, as the annotation `key` of an empty image.
///
/// Some registries refuse artifacts of other media types, or without layers.
pub fn put_note(store: &dyn ImageStore, tag: &str, key: &str, text: &str) -> Result<()> {
    let put_blob = |media_type: &str, bytes: &[u8]| -> Result<Descriptor> {
        store.put_blob(Sha256::of(bytes), &Blob::bytes(bytes))?;
        Ok(Descriptor::of(media_type, bytes))
    };
    let layer = put_blob(oci::LAYER, &[0; EMPTY_TAR_SIZE])?;
    let rootfs = json!({ "type": "layers", "diff_ids": [layer.digest] });
    // Build attestations have this platform too, which keeps container runtimes from running them.
    let config = json!({ "architecture": "unknown", "os": "unknown", "rootfs": rootfs });
    let config = put_blob(oci::CONFIG, &serde_json::to_vec(&config)?)?;
    let annotations = Annotations::from([(key.to_owned(), text.to_owned())]);
    let manifest = serde_json::to_vec(&ImageManifest::new(config, vec![layer], annotations))?;
    let always_move = |_: &[u8]| true;
    store.put_tag(tag, &Descriptor::of(oci::MANIFEST, &manifest), &manifest, &always_move)
}

/// Reads the text that [`put_note`] stored.
pub fn read_note(store: &dyn ImageStore, tag: &str, key: &str) -> Result<Option<String>> {
    let Some(tagged) = store.read_tag(tag)? else { return Ok(None) };
    let mut manifest: ImageManifest =
        serde_json::from_slice(&tagged.bytes).with_context(|| format!("the tag {tag} is not an image"))?;
    Ok(manifest.annotations.remove(key))
}
