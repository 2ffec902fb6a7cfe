//! An OCI image layout in a directory or a bucket: blobs under their digests, and the tags in `index.json`.
//!
//! A layout has one set of tags, so `oci/` belongs to the first project that publishes images. Others get `oci-NAME/`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Result, anyhow, ensure};
use serde::{Deserialize, Serialize};

use super::tags;
use crate::archive::Blob;
use crate::model::format::Format;
use crate::net::oci::{self, Annotations, Descriptor, ImageIndex, ImageManifest};
use crate::store::destination::Destination;
use crate::store::images::{ImageStore, MayMoveTag, TaggedDocument};
use crate::store::{Access, StoreDir};
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{jobs, json, progress};

const INDEX_FILE: &str = "index.json";
/// The file that names the layout's project. It is written after the records that the tags can be restored from.
const OWNER_FILE: &str = "project.json";

/// A directory of a store that tools such as skopeo read as `oci:DIR:TAG`.
#[derive(Debug)]
pub struct OciLayout<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
    /// Whether this project is to be named as the owner when it writes a tag.
    needs_owner: bool,
    /// The last `index.json` that was parsed. It is read again for each tag of each variant.
    parsed: Mutex<Option<ParsedIndex>>,
}

#[derive(Debug)]
struct ParsedIndex {
    bytes: Vec<u8>,
    entries: Arc<[Descriptor]>,
}

/// The contents of [`OWNER_FILE`].
#[derive(Debug, Serialize, Deserialize)]
struct Owner {
    name: String,
}

impl<'a> OciLayout<'a> {
    /// Opens the project's layout: the one in `dir`, unless its tags could collide with another project's there.
    pub fn open(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Result<Self> {
        let plan = destination.plan;
        let mut layout = Self { destination, dir, needs_owner: true, parsed: Mutex::default() };
        let Some(owner) = layout.owner()? else { return Ok(layout) };
        if owner != plan.name && !destination.is_local() {
            let image_name = plan.names.name(Format::Image);
            if plan.names.variant_pattern(Format::Image).contains(image_name) {
                layout.needs_owner = false;
            } else {
                layout.dir.prefix = format!("{}-{}/", layout.dir.prefix.trim_end_matches('/'), plan.name);
            }
        }
        Ok(layout)
    }

    /// Returns the project that the layout belongs to. One without [`OWNER_FILE`] belongs to its first image's.
    fn owner(&self) -> Result<Option<String>> {
        if let Some(bytes) = self.dir.read(OWNER_FILE)? {
            let owner: Owner = json::parse(&bytes, &self.dir.store_path(OWNER_FILE)).help("delete it")?;
            return Ok(Some(owner.name));
        }
        for descriptor in self.tags()?.iter() {
            let document = self.read_document(descriptor)?.unwrap_or_default();
            if let Some(title) = tags::annotation(&document, tags::TITLE) {
                return Ok(Some(title));
            }
        }
        Ok(None)
    }

    /// Names this project as the owner, and fails if another one has just done so.
    fn claim(&self) -> Result<()> {
        if !self.needs_owner || self.destination.is_local() {
            return Ok(());
        }
        let ours = json::to_text(&Owner { name: self.destination.plan.name.clone() })?;
        self.dir.update(OWNER_FILE, |stored| {
            ensure!(stored.is_none_or(|stored| stored == ours.as_bytes()), "another project has just taken the layout");
            Ok(ours.clone().into_bytes())
        })
    }

    /// The entries of `index.json`, one for each tag.
    fn tags(&self) -> Result<Arc<[Descriptor]>> {
        self.parse_tags(self.dir.read(INDEX_FILE)?.as_deref())
    }

    /// Parses the entries of `index.json`. A file that is missing has none, as has a damaged one that can be rebuilt.
    fn parse_tags(&self, index: Option<&[u8]>) -> Result<Arc<[Descriptor]>> {
        let Some(bytes) = index else { return Ok(Arc::default()) };
        if let Some(parsed) = jobs::lock(&self.parsed).as_ref().filter(|parsed| parsed.bytes == bytes) {
            return Ok(Arc::clone(&parsed.entries));
        }
        let path = self.dir.store_path(INDEX_FILE);
        match serde_json::from_slice::<ImageIndex>(bytes) {
            Ok(index) => Ok(self.remember(bytes, index)),
            Err(_) if self.destination.is_local() || self.dir.exists(OWNER_FILE)? => {
                progress::warn(format!("{path} is damaged; publishing rebuilds it from the release records"));
                Ok(Arc::default())
            }
            Err(error) => Err(anyhow!("{path} is damaged: {error}").help("restore it, as no record lists its tags")),
        }
    }

    fn remember(&self, bytes: &[u8], index: ImageIndex) -> Arc<[Descriptor]> {
        let entries: Arc<[Descriptor]> = index.manifests.into();
        *jobs::lock(&self.parsed) = Some(ParsedIndex { bytes: bytes.to_vec(), entries: Arc::clone(&entries) });
        entries
    }

    /// Returns the contents of an `index.json` with these entries.
    fn index_of(&self, entries: Vec<Descriptor>) -> Result<Vec<u8>> {
        let index = ImageIndex::new(entries, Annotations::new());
        let bytes = serde_json::to_vec_pretty(&index)?;
        self.remember(&bytes, index);
        Ok(bytes)
    }

    /// Removes the entries of `index.json` that `is_removed` selects.
    fn remove_entries(&self, is_removed: impl Fn(&Descriptor) -> bool) -> Result<()> {
        if !self.tags()?.iter().any(&is_removed) {
            return Ok(());
        }
        self.dir.update(INDEX_FILE, |old_index| {
            let mut entries = self.parse_tags(old_index)?.to_vec();
            entries.retain(|entry| !is_removed(entry));
            self.index_of(entries)
        })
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
        let entries = self.parse_tags(old_index)?;
        if let Some(current) = entries.iter().find(|entry| entry.tag() == Some(tag)) {
            let is_up_to_date = current.digest == descriptor.digest;
            if is_up_to_date || self.read_document(current)?.is_some_and(|bytes| !may_move(&bytes)) {
                return Ok(old_index.unwrap_or_default().to_vec());
            }
        }
        let mut entries: Vec<Descriptor> = entries.iter().filter(|entry| entry.tag() != Some(tag)).cloned().collect();
        entries.push(descriptor.clone().tagged(tag));
        entries.sort_by(|a, b| a.tag().cmp(&b.tag()));
        self.index_of(entries)
    }

    fn stored_blobs(&self) -> Result<BTreeSet<Sha256>> {
        let blobs = self.dir.list("blobs/sha256/")?;
        Ok(blobs.iter().filter_map(|blob| blob.path.rsplit('/').next()?.parse().ok()).collect())
    }

    /// Returns the digests of all the indexes, manifests, configs and layers that are reachable from any tag.
    fn used_digests(&self) -> Result<BTreeSet<String>> {
        let mut used = BTreeSet::new();
        let mut unread = self.tags()?.to_vec();
        while let Some(descriptor) = unread.pop() {
            if used.contains(&descriptor.digest) {
                continue;
            }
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
        let Some(descriptor) = self.tags()?.iter().find(|entry| entry.tag() == Some(tag)).cloned() else {
            return Ok(None);
        };
        let Some(bytes) = self.read_document(&descriptor)? else { return Ok(None) };
        Ok(Some(TaggedDocument { descriptor, bytes }))
    }

    fn path(&self) -> String {
        self.dir.prefix.clone()
    }

    fn tag_names(&self) -> Result<Vec<String>> {
        let stored = self.stored_blobs()?;
        let mut entries = self.tags()?.to_vec();
        entries.retain(|entry| entry.sha256().is_ok_and(|digest| stored.contains(&digest)));
        Ok(entries.iter().filter_map(Descriptor::tag).map(str::to_owned).collect())
    }

    fn read_document(&self, descriptor: &Descriptor) -> Result<Option<Vec<u8>>> {
        self.dir.read(&oci::blob_path(descriptor.sha256()?))
    }

    fn has_lost_blobs(&self, image: &ImageManifest) -> Result<bool> {
        for blob in image.blobs() {
            if !self.dir.exists(&oci::blob_path(blob.sha256()?))? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn download_blob(&self, digest: Sha256, to: &Path) -> Result<()> {
        self.dir.download(&oci::blob_path(digest), to)
    }

    fn remove_tag(&self, tag: &str) -> Result<()> {
        self.remove_entries(|entry| entry.tag() == Some(tag))
    }

    fn untag(&self, digests: &[String]) -> Result<()> {
        self.remove_entries(|entry| digests.contains(&entry.digest))
    }

    fn free_blobs(&self, candidates: &[Sha256]) -> Result<()> {
        let used = self.used_digests()?;
        for digest in candidates {
            if !used.contains(&format!("sha256:{digest}")) {
                self.dir.store.delete(&self.dir.store_path(&oci::blob_path(*digest)))?;
            }
        }
        Ok(())
    }

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        self.dir.put(&oci::blob_path(digest), blob, digest)
    }

    fn put_tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: MayMoveTag<'_>) -> Result<()> {
        self.claim()?;
        self.dir.put("oci-layout", &Blob::bytes(oci::LAYOUT), Sha256::of(oci::LAYOUT))?;
        self.put_blob(descriptor.sha256()?, &Blob::bytes(bytes))?;
        self.dir.update(INDEX_FILE, |old_index| self.index_with_tag(old_index, tag, descriptor, may_move))
    }

    fn check_access(&self) -> Result<Access> {
        self.dir.store.check_access()
    }

    /// Cleans only the preview. Elsewhere, an untagged blob may belong to a publisher that is still running.
    fn remove_unused_blobs(&self) -> Result<()> {
        if !self.destination.is_local() {
            return Ok(());
        }
        self.free_blobs(&Vec::from_iter(self.stored_blobs()?))
    }
}
