//! An OCI image layout in a store.

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::repository::{Guard, ImageStore};
use crate::archive::Blob;
use crate::net::oci::{self, Annotations, Descriptor, Index, Manifest};
use crate::store::StoreDir;
use crate::store::no_sidecars;
use crate::sys::digest::Sha256;
use crate::sys::files;

const INDEX: &str = "index.json";

pub struct OciLayout<'a> {
    pub tree: StoreDir<'a>,
    /// The layout's folder, if blobs that no tag leads to are to go.
    pub garbage: Option<PathBuf>,
}

fn entries(index: Option<&[u8]>) -> Result<Vec<Descriptor>> {
    let index = index.map(serde_json::from_slice::<Index>).transpose().context("the layout's index.json is damaged")?;
    Ok(index.map(|index| index.manifests).unwrap_or_default())
}

impl OciLayout<'_> {
    fn document(&self, descriptor: &Descriptor) -> Result<Option<Vec<u8>>> {
        self.tree.read(&oci::blob_path(descriptor.sha256()?))
    }
}

impl ImageStore for OciLayout<'_> {
    fn get(&self, tag: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        let Some(entry) =
            entries(self.tree.read(INDEX)?.as_deref())?.into_iter().find(|entry| entry.tag() == Some(tag))
        else {
            return Ok(None);
        };
        Ok(self.document(&entry)?.map(|bytes| (entry, bytes)))
    }

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        self.tree.put(&oci::blob_path(digest), blob, digest)
    }

    fn tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: Guard<'_>) -> Result<()> {
        self.tree.put("oci-layout", &Blob::bytes(oci::LAYOUT), Sha256::of(oci::LAYOUT))?;
        self.put_blob(descriptor.sha256()?, &Blob::bytes(bytes))?;
        let merge = |old: Option<&[u8]>| {
            let mut entries = entries(old)?;
            if let Some(held) = entries.iter().find(|entry| entry.tag() == Some(tag))
                && (held.digest == descriptor.digest || self.document(held)?.is_some_and(|bytes| !may_move(&bytes)))
            {
                return Ok(old.unwrap_or_default().to_vec());
            }
            entries.retain(|entry| entry.tag() != Some(tag));
            entries.push(descriptor.clone().tagged(tag));
            entries.sort_by(|a, b| a.tag().cmp(&b.tag()));
            Ok(serde_json::to_vec_pretty(&Index::new(entries, Annotations::new()))?)
        };
        self.tree.update(INDEX, merge, no_sidecars)
    }

    fn check_access(&self) -> Result<()> {
        self.tree.store.check_access()
    }

    fn tidy(&self) -> Result<()> {
        let Some(folder) = &self.garbage else { return Ok(()) };
        let (mut unread, mut used) = (entries(self.tree.read(INDEX)?.as_deref())?, BTreeSet::new());
        while let Some(entry) = unread.pop() {
            let bytes = self.document(&entry)?.unwrap_or_default();
            unread.extend(entries(Some(&bytes)).unwrap_or_default());
            let manifest = serde_json::from_slice::<Manifest>(&bytes).ok();
            used.extend(manifest.iter().flat_map(Manifest::blobs).chain([&entry]).map(|blob| blob.digest.clone()));
        }
        let blobs = files::children(&folder.join("blobs/sha256"))?;
        blobs
            .iter()
            .filter(|path| !used.contains(&format!("sha256:{}", files::name(path))))
            .try_for_each(|path| files::remove(path))
    }
}
