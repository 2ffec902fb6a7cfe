//! Base images, on top of which the project's container images are built.
//!
//! A base image comes from a registry or from an OCI layout, which is a directory of image files. `matrix.lock` pins it
//! by the digest of one platform's manifest. An index is a list of manifests, and a blob is a layer or a config.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::cache::{Area, Cache};
use super::remote::Network;
use crate::archive::Blob;
use crate::net::oci::registry::RegistryClient;
use crate::net::oci::{self, Descriptor, ImageIndex, ImageManifest};
use crate::plan::platform::Platform;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{file_digest, files, progress, text};

/// A base image whose layers are all in the cache.
#[derive(Debug)]
pub struct BaseImage {
    /// Its name as the matrix writes it.
    pub reference: String,
    /// The digest of its manifest.
    pub digest: Sha256,
    /// Its image configuration. This stays untyped, so that an image built on it inherits every field.
    pub config: serde_json::Value,
    pub layers: Vec<BaseLayer>,
}

/// One layer of a base image: its entry in the manifest, and its file in the cache.
#[derive(Debug)]
pub struct BaseLayer {
    pub descriptor: Descriptor,
    pub blob: Blob,
}

/// The place that a base image is read from.
#[derive(Debug)]
enum ImageSource {
    /// An OCI layout on this machine. It needs no tag if it has at most one.
    Layout {
        dir: PathBuf,
        tag: Option<String>,
    },
    Registry {
        repository: Box<RegistryClient>,
        tag: String,
    },
}

impl ImageSource {
    /// Finds the source that `reference` names, without connecting to it.
    ///
    /// A layout is written `oci:DIR[:TAG]`, or just `DIR[:TAG]` if that directory contains one. `DIR` is relative to
    /// `root`. Anything else names an image in a registry.
    fn new(reference: &str, root: &Path, network: Network) -> Result<Self> {
        let path_and_tag = reference.strip_prefix("oci:").unwrap_or(reference);
        let (path, tag) = match path_and_tag.split_once(':') {
            Some((path, tag)) => (path, Some(tag.to_owned())),
            None => (path_and_tag, None),
        };
        let dir = root.join(path);
        if dir.join("index.json").is_file() {
            return Ok(Self::Layout { dir, tag });
        }
        if reference.starts_with("oci:") || reference.starts_with(['.', '/']) {
            bail!("there is no OCI layout at {}", dir.display());
        }
        if network == Network::Offline {
            bail!("it is not in the cache, and --offline forbids fetching it");
        }
        let (repository, tag) = RegistryClient::of_reference(reference.trim_start_matches("docker://"))?;
        Ok(Self::Registry { repository: Box::new(repository), tag })
    }

    /// Reads the manifest or index that the tag names now.
    fn read_tagged(&self) -> Result<Vec<u8>> {
        match self {
            Self::Layout { dir, tag } => read_layout_index(dir, tag.as_deref()),
            Self::Registry { repository, tag } => {
                let (_, bytes) = repository.manifest(tag)?.context("the registry has no such image")?;
                Ok(bytes)
            }
        }
    }

    /// Reads the manifest or index with this digest, and checks its contents.
    fn read_manifest(&self, digest: Sha256) -> Result<Vec<u8>> {
        let found = match self {
            Self::Layout { dir, .. } => fs_err::read(dir.join(oci::blob_path(digest))).ok(),
            Self::Registry { repository, .. } => {
                repository.manifest(&format!("sha256:{digest}"))?.map(|(_, bytes)| bytes)
            }
        };
        match found {
            Some(bytes) if Sha256::of(&bytes) == digest => Ok(bytes),
            _ => Err(anyhow!("it no longer has the pinned manifest sha256:{digest}")
                .help("run `xtask-dist sdk lock --update`")),
        }
    }

    /// Writes the blob with this digest to `path`, and checks its contents.
    fn copy_blob(&self, digest: Sha256, path: &Path) -> Result<()> {
        match self {
            Self::Layout { dir, .. } => {
                let blob = Blob::file(&dir.join(oci::blob_path(digest)))?;
                ensure!(blob.sha256()? == digest, "its blob sha256:{digest} is damaged");
                files::write_with(path, |writer| blob.write_to(writer))
            }
            Self::Registry { repository, .. } => repository.pull_blob(digest, path),
        }
    }
}

/// Returns a layout's `index.json` with only the entries that have `tag`, or with all entries if no tag is given. Fails
/// if no entry is left, or if no tag is given and the layout has several.
fn read_layout_index(dir: &Path, tag: Option<&str>) -> Result<Vec<u8>> {
    let mut index: ImageIndex = serde_json::from_slice(&fs_err::read(dir.join("index.json"))?)?;
    let all_tags = text::unique(index.manifests.iter().filter_map(Descriptor::tag).map(str::to_owned));
    if tag.is_some() {
        index.manifests.retain(|entry| entry.tag() == tag);
    }
    let is_ambiguous = tag.is_none() && all_tags.len() > 1;
    if index.manifests.is_empty() || is_ambiguous {
        bail!("name one of its tags after a colon: {}", all_tags.join(", "));
    }
    Ok(serde_json::to_vec(&index)?)
}

/// Returns the digest to pin: the digest of the manifest that `reference` currently names for `platform`.
pub(super) fn resolve(reference: &str, platform: Platform, root: &Path, network: Network) -> Result<Sha256> {
    let failed = || format!("cannot pin the base image {reference}");
    let source = ImageSource::new(reference, root, network).with_context(failed)?;
    let manifest = read_platform_manifest(&source, platform).with_context(failed)?;
    Ok(Sha256::of(manifest))
}

/// Follows the tag through any number of indexes to the manifest for `platform`.
fn read_platform_manifest(source: &ImageSource, platform: Platform) -> Result<Vec<u8>> {
    let mut bytes = source.read_tagged()?;
    while let Ok(index) = serde_json::from_slice::<ImageIndex>(&bytes) {
        let Some(entry) = index.manifests.iter().find(|entry| entry.is_for(platform.oci_architecture())) else {
            bail!("it has no image for {platform}");
        };
        bytes = source.read_manifest(entry.sha256()?)?;
    }
    Ok(bytes)
}

/// Returns the file in which the cache keeps the manifest or blob with this digest.
fn cache_path(digest: Sha256, cache: &Cache) -> PathBuf {
    cache.dir(Area::Blobs).join(digest.to_string())
}

/// Returns the cache paths of the base image whose manifest has this digest, whether or not they exist. The blobs are
/// included only if the manifest is cached.
pub fn cached_files(digest: Sha256, cache: &Cache) -> Vec<PathBuf> {
    let manifest_path = cache_path(digest, cache);
    let mut paths = Vec::new();
    if let Ok(bytes) = fs_err::read(&manifest_path)
        && let Ok(manifest) = serde_json::from_slice::<ImageManifest>(&bytes)
    {
        let digests = manifest.blobs().filter_map(|blob| blob.sha256().ok());
        paths.extend(digests.map(|digest| cache_path(digest, cache)));
    }
    paths.push(manifest_path);
    paths
}

/// Opens the base image whose manifest has this digest, after fetching any files that are not cached.
pub fn fetch(reference: &str, digest: Sha256, platform: Platform, cache: &Cache) -> Result<BaseImage> {
    let fetcher = ImageFetcher { reference, cache };
    fetcher.image(digest, platform).with_context(|| format!("cannot fetch the base image {reference}"))
}

/// Reads the files of one base image through the cache. Its source is needed only for a file that is not there.
#[derive(Debug)]
struct ImageFetcher<'a> {
    reference: &'a str,
    cache: &'a Cache,
}

impl ImageFetcher<'_> {
    /// Fetches the manifest, the config and all layers. Fails if the image is for another architecture than `platform`.
    fn image(&self, digest: Sha256, platform: Platform) -> Result<BaseImage> {
        let manifest = self.manifest(digest)?;
        let config: serde_json::Value = serde_json::from_slice(&self.blob(&manifest.config)?.read()?)?;
        let architecture = &config["architecture"];
        let is_for_platform = oci::suits(&config, platform.oci_architecture());
        ensure!(is_for_platform, "it is for {architecture}, not {platform}");
        let mut layers = Vec::new();
        for descriptor in manifest.layers {
            let blob = self.blob(&descriptor)?;
            layers.push(BaseLayer { descriptor, blob });
        }
        Ok(BaseImage { reference: self.reference.to_owned(), digest, config, layers })
    }

    fn manifest(&self, digest: Sha256) -> Result<ImageManifest> {
        let file = self.cached(digest, |source, path| files::write(path, source.read_manifest(digest)?))?;
        Ok(serde_json::from_slice(&file.read()?)?)
    }

    fn blob(&self, descriptor: &Descriptor) -> Result<Blob> {
        let digest = descriptor.sha256()?;
        self.cached(digest, |source, path| source.copy_blob(digest, path))
    }

    /// Opens the cached file with this digest. If it is missing or damaged, `download` first writes it.
    fn cached(&self, digest: Sha256, download: impl FnOnce(&ImageSource, &Path) -> Result<()>) -> Result<Blob> {
        let path = cache_path(digest, self.cache);
        let is_intact = file_digest::sha256(&path).is_ok_and(|found| found == digest);
        if !is_intact {
            self.cache.require_writable(self.reference)?;
            progress::status("Fetching", format!("{} ({})", self.reference, digest.short()));
            let source = ImageSource::new(self.reference, &self.cache.project_root, self.cache.remote.network)?;
            download(&source, &path)?;
        }
        Blob::digested(&path)
    }
}
