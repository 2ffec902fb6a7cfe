//! Puts the layout of a format on the store or service of a destination.

use std::path::Path;

use anyhow::Result;

use super::credentials::Credentials;
use super::destination::Destination;
use super::layout::archives::Archives;
use super::layout::images::Images;
use super::layout::maven::Maven;
use super::layout::oci::OciLayout;
use super::layout::simple::Simple;
use super::service::{central, pypi, registry};
use super::sign::Signer;
use super::store::{Store, Tree, dir, http, s3};
use super::target::Target;
use crate::config::Config;
use crate::config::destination::Kind;
use crate::config::matrix::Format;
use crate::net::s3::Bucket;

pub fn destination<'a>(
    config: &'a Config,
    target: &'a Target<'a>,
    format: Format,
    signer: Option<&'a Signer>,
    out: &Path,
) -> Result<Box<dyn Destination + 'a>> {
    let (table, credentials) = (&target.table, Credentials::new(config, target));
    match table.kind {
        Kind::Central => return Ok(Box::new(central::Central::new(target, target.url()?, &credentials, signer, out)?)),
        Kind::Pypi => return Ok(Box::new(pypi::Pypi::new(target, target.url()?, &credentials)?)),
        Kind::Oci => {
            return Ok(Box::new(Images::new(target, Box::new(registry::open(target, &target.url()?, &credentials)?))));
        }
        Kind::Maven | Kind::Dir | Kind::S3 => {}
    }
    let folder =
        if table.kind == Kind::Maven { "" } else { ["archives/", "maven/", "simple/", "oci/"][format as usize] };
    let tree = Tree { store: store(config, target)?, folder, signer, replaces: target.replaces() };
    Ok(match format {
        Format::Archive => Box::new(Archives { target, name: &config.core.name, tree }),
        Format::Jar => Box::new(Maven::new(target, tree)),
        Format::Wheel => Box::new(Simple { target, tree }),
        Format::Image => Box::new(Images::new(
            target,
            Box::new(OciLayout { tree, garbage: target.is_local().then(|| target.folder.join(folder)) }),
        )),
    })
}

/// Of a destination that holds plain files.
pub fn store(config: &Config, target: &Target<'_>) -> Result<Box<dyn Store>> {
    let credentials = Credentials::new(config, target);
    Ok(match target.table.kind {
        Kind::Dir => Box::new(dir::Dir { root: target.folder.clone(), links: target.is_local() }),
        Kind::S3 => {
            let (url, region) = s3::address(&target.table)?;
            Box::new(s3::S3(Bucket::new(url.clone(), region, credentials.s3(&url)?)))
        }
        _ => Box::new(http::Http {
            auth: credentials.maven(&target.url()?)?,
            url: target.url()?,
            help: credentials.maven_help(),
        }),
    })
}
