//! Images in a registry or an OCI layout: a tag for each platform, then an index across them, then the floating tag.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};

use super::oci_layout::OciLayout;
use crate::archive::{Blob, tar};
use crate::model::format::Format;
use crate::net::oci::{self, Annotations, Descriptor, Index, Manifest};
use crate::plan::platform::Platform;
use crate::plan::variant::Variant;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::FileState;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::sys::digest::Sha256;
use crate::sys::jobs;

/// The floating tag that only releases move.
const LATEST: &str = "latest";

/// Says whether a tag may move, given the document that it names now.
pub type Guard<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

pub trait ImageStore: Send + Sync {
    fn get(&self, tag: &str) -> Result<Option<(Descriptor, Vec<u8>)>>;

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()>;

    /// Stores a manifest or an index, and points the tag at it if the tag is free or `may_move` agrees.
    fn tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: Guard<'_>) -> Result<()>;

    fn check_access(&self) -> Result<()>;

    /// Is called when all is written.
    fn tidy(&self) -> Result<()> {
        Ok(())
    }
}

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    let garbage = destination.is_local().then(|| destination.dir.join(dir.folder));
    Box::new(Images::new(destination, Box::new(OciLayout { garbage, tree: dir })))
}

pub struct Images<'a> {
    target: &'a Destination<'a>,
    store: Box<dyn ImageStore + 'a>,
    /// Images that share a layer go side by side, and one of them sends it.
    turns: Mutex<HashMap<Sha256, Arc<Mutex<bool>>>>,
}

/// An image's tar, opened.
struct Image {
    tag: String,
    platform: Platform,
    descriptor: Descriptor,
    members: BTreeMap<String, Blob>,
}

impl Image {
    fn open(file: &ReleaseFile<'_>) -> Result<Self> {
        let members = tar::read_stored(&file.path)?;
        let index: Index =
            serde_json::from_slice(&members.get("index.json").context("the image has no index.json")?.read()?)?;
        let entry = index.manifests.into_iter().next().context("the image has no manifest")?;
        let (tag, platform) =
            entry.tag().map(str::to_owned).zip(file.artifact.platform).context("the image has no tag")?;
        Ok(Self { tag, platform, descriptor: Descriptor { annotations: Annotations::new(), ..entry }, members })
    }

    fn blob(&self, descriptor: &Descriptor) -> Result<&Blob> {
        self.members
            .get(&oci::blob_path(descriptor.sha256()?))
            .with_context(|| format!("the image lacks {}", descriptor.digest))
    }
}

/// Lets machines publish one platform each, and a later run join them.
fn platform_tag(tag: &str, platform: Platform) -> String {
    format!("{tag}-{platform}")
}

impl<'a> Images<'a> {
    pub fn new(target: &'a Destination<'a>, store: Box<dyn ImageStore + 'a>) -> Self {
        Self { target, store, turns: Mutex::default() }
    }

    fn tag(&self, variant: &Variant) -> String {
        self.target.plan.names.variant_name(Format::Image, variant)
    }

    /// The index across the platforms that are there, with any other that the tag already has.
    fn index(&self, tag: &str, builds: &[&Variant]) -> Result<Option<Vec<u8>>> {
        let held = self.store.get(tag)?.and_then(|(_, bytes)| serde_json::from_slice::<Index>(&bytes).ok());
        let mut manifests = held.map(|index| index.manifests).unwrap_or_default();
        for variant in builds {
            if let Some((descriptor, _)) = self.store.get(&platform_tag(tag, variant.platform))? {
                manifests.retain(|entry| !entry.is_for(variant.platform.names().oci));
                manifests.push(
                    Descriptor::new(oci::MANIFEST, descriptor.sha256()?, descriptor.size)
                        .on(variant.platform.names().oci),
                );
            }
        }
        manifests.sort_by_key(|entry| entry.platform.as_ref().map(ToString::to_string));
        let annotations = [(oci::VERSION.to_owned(), self.target.plan.versions.semver.to_string())].into();
        Ok((!manifests.is_empty()).then(|| serde_json::to_vec(&Index::new(manifests, annotations))).transpose()?)
    }
}

impl Repository for Images<'_> {
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let image = Image::open(file)?;
        if let Some((held, bytes)) = self.store.get(&image.tag)? {
            let entries = serde_json::from_slice::<Index>(&bytes).map_or(vec![held], |index| index.manifests);
            if entries
                .iter()
                .any(|entry| entry.is_for(image.platform.names().oci) && entry.digest != image.descriptor.digest)
            {
                return Ok(FileState::Other);
            }
        }
        let held = self.store.get(&platform_tag(&image.tag, image.platform))?;
        Ok(held.map_or(FileState::Absent, |(held, _)| {
            if held.digest == image.descriptor.digest { FileState::Same } else { FileState::Other }
        }))
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        Ok(self.store.get(&platform_tag(&self.tag(variant), variant.platform))?.is_some())
    }

    fn check_access(&self) -> Result<()> {
        self.store.check_access()
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let image = Image::open(file)?;
        let bytes = image.blob(&image.descriptor)?.read()?;
        for blob in serde_json::from_slice::<Manifest>(&bytes)?.blobs() {
            let turn = Arc::clone(jobs::lock(&self.turns).entry(blob.sha256()?).or_default());
            let mut sent = jobs::lock(&turn);
            if !*sent {
                self.store.put_blob(blob.sha256()?, image.blob(blob)?)?;
                *sent = true;
            }
        }
        let (tag, replaces) = (platform_tag(&image.tag, image.platform), self.target.replaces());
        self.store.tag(&tag, &image.descriptor, &bytes, &|_| replaces)?;
        let arrived = self.store.get(&tag)?.is_some_and(|(held, _)| held.digest == image.descriptor.digest);
        anyhow::ensure!(arrived, "another run has published another image as {tag}");
        Ok(())
    }

    fn commit(&self, _: &[&ReleaseFile<'_>]) -> Result<()> {
        let (plan, floating) = (self.target.plan, self.target.table.floating_tag.as_str());
        let version = &plan.versions.semver;
        let mut by_tag: BTreeMap<String, Vec<&Variant>> = BTreeMap::new();
        for variant in self.target.expected(Format::Image) {
            by_tag.entry(self.tag(variant)).or_default().push(variant);
        }
        let mut indexes = Vec::new();
        for (tag, builds) in &by_tag {
            if let Some(bytes) = self.index(tag, builds)? {
                self.store.tag(tag, &Descriptor::of(oci::INDEX, &bytes), &bytes, &|_| true)?;
                indexes.push((plan.names.variant_name_with_version(Format::Image, builds[0], floating), bytes));
            }
        }
        let is_not_newer = |held: &[u8]| {
            let held: serde_json::Value = serde_json::from_slice(held).unwrap_or_default();
            let theirs = held["annotations"][oci::VERSION].as_str().and_then(|it| it.parse::<semver::Version>().ok());
            theirs.is_none_or(|theirs| theirs <= *version)
        };
        for (tag, bytes) in
            indexes.iter().filter(|_| !floating.is_empty() && (floating != LATEST || version.pre.is_empty()))
        {
            self.store.tag(tag, &Descriptor::of(oci::INDEX, bytes), bytes, &is_not_newer)?;
        }
        self.store.tidy()
    }
}
