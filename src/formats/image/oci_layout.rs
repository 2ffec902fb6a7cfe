//! An OCI image layout in a directory or a bucket: blobs under their digests, and the tags in `index.json`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use crate::archive::Blob;
use crate::net::oci::{self, Annotations, Descriptor, ImageIndex, ImageManifest};
use crate::store::StoreDir;
use crate::store::images::{ImageStore, MayMoveTag, TaggedDocument};
use crate::sys::digest::Sha256;
use crate::sys::files;

const INDEX_FILE: &str = "index.json";

/// A directory of a store that tools such as skopeo read as `oci:DIR:TAG`.
#[derive(Debug)]
pub struct OciLayout<'a> {
    pub dir: StoreDir<'a>,
    /// The layout's path on this machine, if its unreferenced blobs are to be removed. `None` keeps them.
    pub path_to_clean: Option<PathBuf>,
}

impl OciLayout<'_> {
    /// The entries of `index.json`, one for each tag.
    fn tags(&self) -> Result<Vec<Descriptor>> {
        parse_tags(self.dir.read(INDEX_FILE)?.as_deref())
    }

    /// Reads the manifest or the index that a descriptor refers to, if its blob exists.
    fn read_document(&self, descriptor: &Descriptor) -> Result<Option<Vec<u8>>> {
        self.dir.read(&oci::blob_path(descriptor.sha256()?))
    }

    /// Returns the contents of `index.json` with `tag` pointing at `descriptor`.
    ///
    /// The contents are unchanged if the tag already points there, or if `may_move` rejects the tag's current document.
    fn index_with_tag(
        &self,
        old_index: Option<&[u8]>,
        tag: &str,
        descriptor: &Descriptor,
        may_move: MayMoveTag<'_>,
    ) -> Result<Vec<u8>> {
        let mut entries = parse_tags(old_index)?;
        if let Some(current) = entries.iter().find(|entry| entry.tag() == Some(tag)) {
            let is_up_to_date = current.digest == descriptor.digest;
            if is_up_to_date || self.read_document(current)?.is_some_and(|bytes| !may_move(&bytes)) {
                return Ok(old_index.unwrap_or_default().to_vec());
            }
        }
        entries.retain(|entry| entry.tag() != Some(tag));
        entries.push(descriptor.clone().tagged(tag));
        entries.sort_by(|a, b| a.tag().cmp(&b.tag()));
        Ok(serde_json::to_vec_pretty(&ImageIndex::new(entries, Annotations::new()))?)
    }

    /// Returns the digests of all the indexes, manifests, configs and layers that are reachable from any tag.
    fn used_digests(&self) -> Result<BTreeSet<String>> {
        let mut used = BTreeSet::new();
        let mut unread = self.tags()?;
        while let Some(descriptor) = unread.pop() {
            let bytes = self.read_document(&descriptor)?.unwrap_or_default();
            if let Ok(index) = serde_json::from_slice::<ImageIndex>(&bytes) {
                unread.extend(index.manifests);
            }
            if let Ok(manifest) = serde_json::from_slice::<ImageManifest>(&bytes) {
                used.extend(manifest.blobs().map(|blob| blob.digest.clone()));
            }
            used.insert(descriptor.digest);
        }
        Ok(used)
    }
}

impl ImageStore for OciLayout<'_> {
    fn read_tag(&self, tag: &str) -> Result<Option<TaggedDocument>> {
        let Some(descriptor) = self.tags()?.into_iter().find(|entry| entry.tag() == Some(tag)) else { return Ok(None) };
        let Some(bytes) = self.read_document(&descriptor)? else { return Ok(None) };
        Ok(Some(TaggedDocument { descriptor, bytes }))
    }

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        self.dir.put(&oci::blob_path(digest), blob, digest)
    }

    fn put_tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: MayMoveTag<'_>) -> Result<()> {
        self.dir.put("oci-layout", &Blob::bytes(oci::LAYOUT), Sha256::of(oci::LAYOUT))?;
        self.put_blob(descriptor.sha256()?, &Blob::bytes(bytes))?;
        self.dir.update(INDEX_FILE, |old_index| self.index_with_tag(old_index, tag, descriptor, may_move))
    }

    fn check_access(&self) -> Result<()> {
        self.dir.store.check_access()
    }

    fn remove_unused_blobs(&self) -> Result<()> {
        let Some(layout) = &self.path_to_clean else { return Ok(()) };
        let used = self.used_digests()?;
        for blob in files::children(&layout.join("blobs/sha256"))? {
            if !used.contains(&format!("sha256:{}", files::name(&blob))) {
                files::remove(&blob)?;
            }
        }
        Ok(())
    }
}

/// Parses the entries of `index.json`. A layout without that file has none.
fn parse_tags(index: Option<&[u8]>) -> Result<Vec<Descriptor>> {
    let Some(bytes) = index else { return Ok(Vec::new()) };
    let index: ImageIndex = serde_json::from_slice(bytes).context("the layout's index.json is damaged")?;
    Ok(index.manifests)
}
