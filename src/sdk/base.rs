//! Base images, from a registry or an OCI layout, pinned by the digest of one platform's manifest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::Network;
use super::cache::{Area, Cache};
use crate::archive::Blob;
use crate::net::oci::registry::Repository;
use crate::net::oci::{self, Descriptor, Index, Manifest};
use crate::plan::platform::Platform;
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::{files, progress, text};

pub struct BaseImage {
    pub reference: String,
    pub digest: Sha256,
    pub config: serde_json::Value,
    pub layers: Vec<BaseLayer>,
}

pub struct BaseLayer {
    pub descriptor: Descriptor,
    pub blob: Blob,
}

enum Origin {
    Layout { dir: PathBuf, tag: Option<String> },
    Registry { repository: Box<Repository>, tag: String },
}

impl Origin {
    /// A layout is written `oci:DIR[:TAG]`, or just `DIR[:TAG]` if that folder holds one.
    fn new(reference: &str, root: &Path, cache: &Cache) -> Result<Self> {
        let path = reference.strip_prefix("oci:").unwrap_or(reference);
        let (dir, tag) = path.split_once(':').map_or((path, None), |(dir, tag)| (dir, Some(tag.to_owned())));
        if root.join(dir).join("index.json").is_file() {
            return Ok(Self::Layout { dir: root.join(dir), tag });
        }
        ensure!(
            path == reference && !path.starts_with(['.', '/']),
            "there is no OCI layout at {}",
            root.join(dir).display()
        );
        ensure!(cache.remote.network == Network::Online, "it is not in the cache, and --offline forbids fetching it");
        let (repository, tag) = Repository::of_reference(reference.trim_start_matches("docker://"))?;
        Ok(Self::Registry { repository: Box::new(repository), tag })
    }

    fn manifest(&self, digest: Sha256) -> Result<Vec<u8>> {
        let bytes = match self {
            Self::Layout { dir, .. } => fs_err::read(dir.join(oci::blob_path(digest))).ok(),
            Self::Registry { repository, .. } => {
                repository.manifest(&format!("sha256:{digest}"))?.map(|(_, bytes)| bytes)
            }
        };
        let whole = bytes.filter(|bytes| Sha256::of(bytes) == digest);
        whole.with_context(|| {
            format!("it no longer has the pinned manifest sha256:{digest}\nhelp: run `xtask-dist sdk lock --update`")
        })
    }

    fn blob(&self, digest: Sha256, path: &Path) -> Result<()> {
        match self {
            Self::Registry { repository, .. } => repository.pull_blob(digest, path),
            Self::Layout { dir, .. } => {
                let blob = Blob::file(&dir.join(oci::blob_path(digest)))?;
                ensure!(blob.sha256()? == digest, "its blob sha256:{digest} is damaged");
                files::write_with(path, |writer| blob.write_to(writer))
            }
        }
    }

    /// The manifest or index that the reference names now.
    fn current(&self) -> Result<Vec<u8>> {
        match self {
            Self::Registry { repository, tag } => {
                Ok(repository.manifest(tag)?.context("the registry has no such image")?.1)
            }
            Self::Layout { dir, tag } => {
                let mut index: Index = serde_json::from_slice(&fs_err::read(dir.join("index.json"))?)?;
                let tags = text::unique(index.manifests.iter().filter_map(Descriptor::tag).map(str::to_owned));
                index.manifests.retain(|entry| tag.is_none() || entry.tag() == tag.as_deref());
                if index.manifests.is_empty() || (tag.is_none() && tags.len() > 1) {
                    bail!("name one of its tags after a colon: {}", tags.join(", "));
                }
                Ok(serde_json::to_vec(&index)?)
            }
        }
    }
}

pub(super) fn resolve(reference: &str, platform: Platform, root: &Path, cache: &Cache) -> Result<Sha256> {
    let find = || {
        let origin = Origin::new(reference, root, cache)?;
        let mut bytes = origin.current()?;
        while let Ok(index) = serde_json::from_slice::<Index>(&bytes) {
            let entry = index.manifests.iter().find(|entry| entry.is_for(platform.names().oci));
            bytes = origin.manifest(entry.with_context(|| format!("it has no image for {platform}"))?.sha256()?)?;
        }
        anyhow::Ok(Sha256::of(bytes))
    };
    find().with_context(|| format!("cannot pin the base image {reference}"))
}

/// The cache's files of a base image, as far as it has been fetched.
pub fn cached_files(digest: Sha256, cache: &Cache) -> Vec<PathBuf> {
    let path = |digest: Sha256| cache.dir(Area::Blobs).join(digest.to_string());
    let manifest = fs_err::read(path(digest)).ok().and_then(|bytes| serde_json::from_slice::<Manifest>(&bytes).ok());
    manifest.iter().flat_map(Manifest::blobs).filter_map(|blob| blob.sha256().ok()).chain([digest]).map(path).collect()
}

pub fn fetch(reference: &str, digest: Sha256, platform: Platform, cache: &Cache) -> Result<BaseImage> {
    let cached = |digest: Sha256, get: &dyn Fn(&Origin, &Path) -> Result<()>| {
        let path = cache.dir(Area::Blobs).join(digest.to_string());
        if !file_digest::sha256(&path).is_ok_and(|found| found == digest) {
            progress::status("Fetching", format!("{reference} ({})", digest.short()));
            get(&Origin::new(reference, &cache.project, cache)?, &path)?;
        }
        Blob::digested(&path)
    };
    let blob = |descriptor: &Descriptor| {
        descriptor.sha256().and_then(|digest| cached(digest, &|origin, path| origin.blob(digest, path)))
    };
    let read = || {
        let manifest = cached(digest, &|origin, path| files::write(path, origin.manifest(digest)?))?;
        let manifest: Manifest = serde_json::from_slice(&manifest.read()?)?;
        let config: serde_json::Value = serde_json::from_slice(&blob(&manifest.config)?.read()?)?;
        ensure!(config["architecture"] == platform.names().oci, "it is for {}, not {platform}", config["architecture"]);
        let layers = manifest
            .layers
            .iter()
            .map(|layer| Ok(BaseLayer { descriptor: layer.clone(), blob: blob(layer)? }))
            .collect::<Result<_>>()?;
        Ok(BaseImage { reference: reference.to_owned(), digest, config, layers })
    };
    read().with_context(|| format!("cannot fetch the base image {reference}"))
}
