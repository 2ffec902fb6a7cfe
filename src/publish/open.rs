//! Puts the layout of a format on the store or service of a destination.

use std::path::Path;

use anyhow::Result;

use super::credentials::Credentials;
use super::service::{central, pypi, registry};
use crate::formats;
use crate::formats::image::repository::Images;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::net::s3::Bucket;
use crate::plan::destination::DestinationSettings;
use crate::plan::settings::Settings;
use crate::store::Store;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::Repository;
use crate::store::sign::Signer;
use crate::store::{dir, http, s3};

pub fn destination<'a>(
    settings: &'a Settings,
    target: &'a Destination<'a>,
    format: Format,
    signer: Option<&'a Signer>,
    out: &Path,
) -> Result<Box<dyn Repository + 'a>> {
    let (table, credentials) = (&target.table, Credentials::new(settings, &target.table));
    match table.kind {
        DestinationKind::Central => {
            return Ok(Box::new(central::Central::new(target, target.url()?, &credentials, signer, out)?));
        }
        DestinationKind::Pypi => return Ok(Box::new(pypi::Pypi::new(target, target.url()?, &credentials)?)),
        DestinationKind::Oci => {
            return Ok(Box::new(Images::new(target, Box::new(registry::open(target, &target.url()?, &credentials)?))));
        }
        DestinationKind::Maven | DestinationKind::Dir | DestinationKind::S3 => {}
    }
    let format = formats::of(format);
    let folder = if table.kind == DestinationKind::Maven { "" } else { format.repository_dir() };
    Ok(format.repository(
        target,
        StoreDir { store: store(settings, table, out)?, folder, signer, replaces: target.replaces() },
    ))
}

/// Of a destination that holds plain files.
pub fn store(settings: &Settings, target: &DestinationSettings, out: &Path) -> Result<Box<dyn Store>> {
    let credentials = Credentials::new(settings, target);
    Ok(match target.kind {
        DestinationKind::Dir => Box::new(dir::Dir {
            root: crate::store::destination::directory(settings, target, out)?,
            links: target.is_local(),
        }),
        DestinationKind::S3 => {
            let (url, region) = s3::address(target)?;
            Box::new(s3::S3(Bucket::new(url.clone(), region, credentials.s3(&url)?)))
        }
        _ => Box::new(http::Http {
            auth: credentials.maven(&target.url()?)?,
            url: target.url()?,
            help: credentials.maven_help(),
        }),
    })
}
