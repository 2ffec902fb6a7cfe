//! An OCI registry as the place for images.

use anyhow::Result;

use crate::archive::Blob;
use crate::formats::image::repository::{Guard, ImageStore};
use crate::model::format::Format;
use crate::net::http::Url;
use crate::net::oci::Descriptor;
use crate::net::oci::registry::Repository;
use crate::publish::credentials::Credentials;
use crate::store::destination::Destination;
use crate::sys::digest::Sha256;
use crate::sys::text;

/// The path of `url` is the namespace of the image's repository.
pub fn open(target: &Destination<'_>, url: &Url, credentials: &Credentials<'_>) -> Result<Repository> {
    let names = &target.plan.names;
    let name =
        text::join(url.path().split('/').filter(|part| !part.is_empty()).chain([names.name(Format::Image)]), "/");
    let bases = target
        .expected(Format::Image)
        .into_iter()
        .filter_map(|variant| names.base_image(variant)?.parse::<oci_spec::distribution::Reference>().ok());
    let bases =
        bases.filter(|base| base.resolve_registry() == url.authority()).map(|base| base.repository().to_owned());
    let sources = text::unique(target.table.mount_from.iter().cloned().chain(bases));
    Ok(Repository::for_push(url.join("/")?, name, credentials.oci(url)?, sources))
}

impl ImageStore for Repository {
    fn get(&self, tag: &str) -> Result<Option<(Descriptor, Vec<u8>)>> {
        self.manifest(tag)
    }

    fn put_blob(&self, digest: Sha256, blob: &Blob) -> Result<()> {
        self.push_blob(digest, blob)
    }

    fn tag(&self, tag: &str, descriptor: &Descriptor, bytes: &[u8], may_move: Guard<'_>) -> Result<()> {
        if self.manifest(tag)?.is_some_and(|(_, held)| held == bytes || !may_move(&held)) {
            return Ok(());
        }
        // A registry with immutable tags refuses the repeat of a push whose reply was lost.
        let arrived = || self.manifest(tag).is_ok_and(|held| held.is_some_and(|(_, held)| held == bytes));
        self.put_manifest(tag, &descriptor.media_type, bytes)
            .or_else(|error| if arrived() { Ok(()) } else { Err(error) })
    }

    fn check_access(&self) -> Result<()> {
        self.check_push()
    }
}
