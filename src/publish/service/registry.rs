//! An OCI registry as the destination of images.

use std::path::Path;

use anyhow::Result;
use oci_spec::distribution::Reference;

use crate::archive::Blob;
use crate::formats::image;
use crate::model::format::Format;
use crate::net::http::Url;
use crate::net::oci::{Descriptor, ImageIndex, hub, registry};
use crate::publish::credentials::Credentials;
use crate::store::Access;
use crate::store::destination::Destination;
use crate::store::images::{ImageStore, MayMoveTag, TaggedDocument};
use crate::store::repository::Repository;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::text;

/// Opens the repository of the release's images in a destination's registry.
pub fn open<'a>(destination: &'a Destination<'a>, credentials: &Credentials<'_>) -> Result<Box<dyn Repository + 'a>> {
    Ok(image::repository::open_in(destination, image_store(destination, credentials)?))
}

/// Opens the same repository for access to its blobs and tags.
pub fn image_store(destination: &Destination<'_>, credentials: &Credentials<'_>) -> Result<Box<dyn ImageStore>> {
    let url = destination.settings.url()?;
    let name = repository_name(&url, destination.plan.names.name(Format::Image))?;
    let api_url = hub::api_url(&url)?;
    let login = credentials.oci(&api_url, &name)?;
    let client = registry::RegistryClient::for_push(api_url, name, login, mount_sources(destination, &url));
    Ok(Box::new(client))
}

/// Returns the full name of the image's repository. The path of the destination's URL is its namespace.
fn repository_name(url: &Url, image_name: &str) -> Result<String, ConfigError> {
    let mut segments: Vec<&str> = url.path().split('/').filter(|segment| !segment.is_empty()).collect();
    segments.push(image_name);
    let name = segments.join("/");
    if hub::is_hub(url.authority()) && !name.contains('/') {
        let error = ConfigError::new("a repository on Docker Hub needs the name of a user or an organization");
        return Err(error.help(format!("write `url = \"{}/NAME\"`", hub::name())));
    }
    Ok(name)
}

/// Returns the repositories from which layers can be mounted rather than uploaded.
///
/// These are the repositories in `mount-from`, and the base images' repositories that are in the same registry.
fn mount_sources(destination: &Destination<'_>, url: &Url) -> Vec<String> {
    let mut sources = destination.settings.mount_from.clone();
    for variant in destination.expected_variants(Format::Image) {
        if let Some(base_image) = destination.plan.names.base_image(variant)
            && let Some(repository) = repository_at(url, base_image)
        {
            sources.push(repository);
        }
    }
    text::unique(sources)
}

/// Returns the repository of an image reference, if it is in the registry at `url`.
fn repository_at(url: &Url, image: &str) -> Option<String> {
    let reference: Reference = image.trim_start_matches("docker://").parse().ok()?;
    let is_same_registry = hub::api_host(reference.registry()) == hub::api_host(url.authority());
    is_same_registry.then(|| reference.repository().to_owned())
}

impl ImageStore for registry::RegistryClient {
    fn read_tag(&self, tag: &str) -> Result<Option<TaggedDocument>> {
        let Some((descriptor, bytes)) = self.manifest(tag)? else { return Ok(None) };
        Ok(Some(TaggedDocument { descriptor, bytes }))
    }

    fn tag_names(&self) -> Result<Vec<String>> {
        self.tags()
    }

    fn read_document(&self, descriptor: &Descriptor) -> Result<Option<Vec<u8>>> {
        Ok(self.manifest(&descriptor.digest)?.map(|(_, bytes)| bytes))
    }

    fn download_blob(&self, digest: Sha256, to: &Path) -> Result<()> {
        self.pull_blob(digest, to)
    }

    /// Moves the tag to a copy of its index that has another digest, and deletes that.
    ///
    /// Most registries delete only by digest, and then remove all tags of that digest.
    fn remove_tag(&self, tag: &str) -> Result<()> {
        let Some(current) = self.read_tag(tag)? else { return Ok(()) };
        let mut copy: ImageIndex = serde_json::from_slice(&current.bytes)?;
        copy.annotations.insert("xtask-dist.removed-tag".to_owned(), tag.to_owned());
        let bytes = serde_json::to_vec(&copy)?;
        self.put_manifest(tag, &current.descriptor.media_type, &bytes)?;
        self.delete_manifest(&Descriptor::of(&current.descriptor.media_type, &bytes).digest)
    }

    fn untag(&self, digests: &[String]) -> Result<()> {
        digests.iter().try_for_each(|digest| self.delete_manifest(digest))
    }

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        self.push_blob(digest, blob)
    }

    /// Pushes a manifest or an index under `tag`, unless the tag already has it or `may_move` rejects the current one.
    fn put_tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: MayMoveTag<'_>) -> Result<()> {
        if let Some(current) = self.read_tag(tag)?
            && (current.bytes == bytes || !may_move(&current.bytes))
        {
            return Ok(());
        }
        let Err(error) = self.put_manifest(tag, &descriptor.media_type, bytes) else { return Ok(()) };
        // A registry with immutable tags refuses the retry of a push whose response was lost.
        match self.read_tag(tag) {
            Ok(Some(current)) if current.bytes == bytes => Ok(()),
            _ => Err(error),
        }
    }

    fn check_access(&self) -> Result<Access> {
        self.check_push()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_path_of_the_url_is_the_namespace() {
        let name = |url: &str| repository_name(&url.parse().unwrap(), "demo").unwrap();
        assert_eq!(name("https://registry.example.org"), "demo");
        assert_eq!(name("https://registry.example.org/team/ml/"), "team/ml/demo");
    }

    #[test]
    fn each_name_of_docker_hub_leads_to_its_api_and_its_base_images() {
        let hub = hub::name();
        for host in [hub.to_owned(), format!("index.{hub}"), format!("registry-1.{hub}")] {
            let url: Url = format!("https://{host}/team").parse().unwrap();
            assert_eq!(hub::api_url(&url).unwrap().as_str(), format!("https://index.{hub}/"));
            assert_eq!(repository_name(&url, "demo").unwrap(), "team/demo");
            assert_eq!(repository_at(&url, "ubuntu:24.04").unwrap(), "library/ubuntu");
            assert_eq!(repository_at(&url, "example.org/ubuntu"), None);
        }
        for host in [format!("{hub}.example.org:8443"), format!("not{hub}")] {
            let other: Url = format!("https://{host}/team").parse().unwrap();
            assert_eq!(hub::api_url(&other).unwrap().as_str(), format!("https://{host}/"));
            assert_eq!(repository_at(&other, "ubuntu"), None);
        }
    }

    #[test]
    fn docker_hub_needs_a_namespace() {
        let error = repository_name(&format!("https://{}", hub::name()).parse().unwrap(), "demo").unwrap_err();
        assert!(error.to_string().contains("needs the name of a user or an organization"));
    }
}
