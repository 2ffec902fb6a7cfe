//! Opens each kind of destination: either a service with its own API, or plain file storage in a format's layout.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::credentials::Credentials;
use super::origins::per_variant::{CacheEntries, Documents, MavenFiles, PerVariant, RegistryTags};
use super::origins::record::RecordStore;
use super::origins::shared_file::SharedFile;
use super::service::central::{self, Central};
use super::service::github::{Github, GithubInventory};
use super::service::pypi::Pypi;
use super::service::registry;
use crate::formats::{self, image};
use crate::manifest::Manifest;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::net::s3::Bucket;
use crate::plan::destination::DestinationSettings;
use crate::plan::settings::Settings;
use crate::store::destination::{Destination, directory};
use crate::store::dir::DirStore;
use crate::store::http::HttpStore;
use crate::store::inventory::Inventory;
use crate::store::repository::Repository;
use crate::store::s3::{self, S3Store};
use crate::store::sign::Signer;
use crate::store::{Store, StoreDir};
use crate::sys::error::{ConfigError, Help};

/// Opens the repository of one format at a destination. `out` is the output directory.
pub fn repository<'a>(
    destination: &'a Destination<'a>,
    format: Format,
    manifest: &'a Manifest,
    signer: Option<&'a Signer>,
    out: &Path,
) -> Result<Box<dyn Repository + 'a>> {
    let settings = &destination.plan.settings;
    let credentials = Credentials::new(settings, &destination.settings);
    let signer = if destination.holds_signatures() { signer } else { None };
    let layout = formats::of(format);
    let can_replace = destination.can_replace_files();
    match destination.settings.kind {
        DestinationKind::Central => Ok(Box::new(Central::new(destination, &credentials, signer, out)?)),
        DestinationKind::Pypi => Ok(Box::new(Pypi::new(destination, &credentials)?)),
        DestinationKind::Github => Ok(Box::new(Github::new(destination, &credentials, manifest, signer)?)),
        DestinationKind::Oci => registry::open(destination, &credentials),
        // A Maven server holds nothing else, so the repository is at its root.
        DestinationKind::Maven => {
            let store = Arc::new(maven_server(&destination.settings, &credentials)?);
            layout.repository(destination, StoreDir { signer, can_replace, ..StoreDir::new(store, "") })
        }
        DestinationKind::Dir | DestinationKind::S3 => {
            let store = file_store(settings, &destination.settings, out)?;
            let dir = StoreDir::new(store.into(), layout.repository_dir());
            layout.repository(destination, StoreDir { signer, can_replace, ..dir })
        }
    }
}

/// Opens all releases at a destination that holds one format, which is any but a `dir` or an `s3`.
pub fn service_inventory<'a>(destination: &'a Destination<'a>) -> Result<Box<dyn Inventory + 'a>> {
    let credentials = Credentials::new(&destination.plan.settings, &destination.settings);
    let server = match destination.settings.kind {
        DestinationKind::Pypi => return Ok(Box::new(Pypi::new(destination, &credentials)?)),
        DestinationKind::Github => return Ok(Box::new(GithubInventory::new(destination, &credentials)?)),
        DestinationKind::Oci => {
            return Ok(image::inventory::open_in(destination, registry::image_store(destination, &credentials)?));
        }
        DestinationKind::Central => central::public_repository(&destination.settings)?
            .context("the Portal does not list releases")
            .help("set `public-url` to the repository that serves them")?,
        DestinationKind::Maven => maven_server(&destination.settings, &credentials)?,
        DestinationKind::Dir | DestinationKind::S3 => bail!("it holds several formats"),
    };
    formats::of(Format::Jar).inventory(destination, StoreDir::new(Arc::new(server), ""))
}

/// Opens the place that keeps the origins of the variants at a destination.
pub fn record_store<'a>(destination: &'a Destination<'a>, out: &Path) -> Result<Box<dyn RecordStore + 'a>> {
    let plan = destination.plan;
    let credentials = Credentials::new(&plan.settings, &destination.settings);
    let documents: Box<dyn Documents> = match destination.settings.kind {
        DestinationKind::Dir | DestinationKind::S3 => {
            return Ok(Box::new(SharedFile::new(file_store(&plan.settings, &destination.settings, out)?, plan)));
        }
        DestinationKind::Maven => {
            let store = Arc::new(maven_server(&destination.settings, &credentials)?);
            Box::new(MavenFiles(StoreDir::new(store, "")))
        }
        DestinationKind::Oci => Box::new(RegistryTags(registry::image_store(destination, &credentials)?)),
        DestinationKind::Pypi | DestinationKind::Central | DestinationKind::Github => {
            Box::new(CacheEntries { address: destination.settings.address.trim_end_matches('/').to_owned() })
        }
    };
    // Each of these kinds holds one format.
    let variants = Format::all().flat_map(|format| destination.expected_variants(format)).collect();
    Ok(Box::new(PerVariant { documents, plan, variants }))
}

/// Opens a `dir` or `s3` destination, which can hold any file under any path.
///
/// Other kinds are refused. Only `stage push` and `stage pull`, which store built variants, can reach that error.
pub fn file_store(settings: &Settings, destination: &DestinationSettings, out: &Path) -> Result<Box<dyn Store>> {
    match destination.kind {
        DestinationKind::Dir => {
            let root = directory(settings, destination, out)?;
            Ok(Box::new(DirStore::new(root, destination.is_local())))
        }
        DestinationKind::S3 => {
            let url = s3::bucket_url(destination)?;
            let region = s3::region(destination);
            let keys = Credentials::new(settings, destination).s3(&url, &region)?;
            Ok(Box::new(S3Store { bucket: Bucket::new(url, region, keys) }))
        }
        _ => {
            let DestinationSettings { name, kind, .. } = destination;
            let message = format!("the destination `{name}` is of the kind `{kind}`, which holds no stages");
            Err(ConfigError::new(message).help("name a `dir` or `s3` destination").into())
        }
    }
}

fn maven_server(destination: &DestinationSettings, credentials: &Credentials<'_>) -> Result<HttpStore> {
    let url = destination.url()?;
    let auth = credentials.maven(&url)?;
    Ok(HttpStore { url, auth, credentials_help: credentials.maven_help() })
}
