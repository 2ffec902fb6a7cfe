//! The interface of places that hold OCI images: registries, and image layouts in a store.

use std::fmt::Debug;

use anyhow::Result;

use crate::archive::Blob;
use crate::net::oci::Descriptor;
use crate::sys::digest::Sha256;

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

    /// Stores a layer or a config, unless it is already there.
    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()>;

    /// Stores a manifest or an index, and points the tag at it if the tag is new or `may_move` agrees.
    fn put_tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: MayMoveTag<'_>) -> Result<()>;

    /// Fails if a push would be refused for its credentials or permissions.
    fn check_access(&self) -> Result<()>;

    /// Removes blobs that are unreachable from any tag, where that is safe. It is called after all writes.
    fn remove_unused_blobs(&self) -> Result<()> {
        Ok(())
    }
}
