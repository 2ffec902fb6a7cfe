//! Finds the newest package for each spec in a conda channel's index. There is no solver.

use std::fmt;
use std::io::{BufReader, Read};

use anyhow::{Context, Result, anyhow, bail};
use rattler_conda_types::{Matches, PackageRecord};
use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};

use super::Remote;
use super::pins::Package;
use crate::model::package_spec::PackageSpec;
use crate::net::download;
use crate::sys::{files, progress, text};

/// One package for each of `specs`, from `subdir` or `noarch`.
pub fn resolve(remote: &Remote, channel: &str, subdir: &str, specs: &[&PackageSpec]) -> Result<Vec<Package>> {
    progress::status("Resolving", format!("{} packages in {channel}/{subdir}", specs.len()));
    let names: Vec<&str> = specs.iter().map(|spec| spec.name()).collect();
    let (own, shared) =
        rayon::join(|| read(remote, channel, subdir, &names), || read(remote, channel, "noarch", &names));
    let (own, shared) = (own?, shared?);
    if own.is_none() && shared.is_none() {
        bail!("the channel {channel} has no index for {subdir}\nhelp: check its name, and the mirror if one is set");
    }
    let records: Vec<(String, PackageRecord)> = own.into_iter().chain(shared).flatten().collect();
    let newest = |spec: &&PackageSpec| {
        let matcher = spec.matcher().map_err(|message| anyhow!(message))?;
        let named = || records.iter().filter(|(_, record)| record.name.as_normalized() == spec.name());
        let best = named().filter(|(_, record)| matcher.matches(record)).max_by(|(a_file, a), (b_file, b)| {
            let rank =
                |file: &str, record: &PackageRecord| (record.build_number, file.ends_with(".conda"), record.timestamp);
            a.version
                .cmp(&b.version)
                .then_with(|| rank(a_file, a).cmp(&rank(b_file, b)))
                .then_with(|| a_file.cmp(b_file))
        });
        let Some((file, record)) = best else {
            let mut versions: Vec<_> = named().map(|(_, record)| &record.version).collect();
            versions.sort_by(|a, b| b.cmp(a));
            let known = text::join(text::unique(versions).into_iter().take(8), ", ");
            let help = if known.is_empty() {
                "check the package's name".to_owned()
            } else {
                format!("its newest versions are {known}")
            };
            bail!("no package in {channel}/{subdir} matches `{}`\nhelp: {help}", spec.text());
        };
        let unpinnable = || format!("{channel} lists no size and sha256 for {file}, so it cannot be pinned");
        Ok(Package {
            channel: channel.to_owned(),
            file: file.clone(),
            size: record.size.with_context(unpinnable)?,
            sha256: hex::encode(record.sha256.with_context(unpinnable)?)
                .parse()
                .map_err(|message: String| anyhow!(message))?,
            license: record.license.clone(),
        })
    };
    specs.iter().map(newest).collect()
}

/// The records of the named packages, each under `subdir/file`. `None` if there is no such index.
fn read(remote: &Remote, channel: &str, subdir: &str, names: &[&str]) -> Result<Option<Vec<(String, PackageRecord)>>> {
    let scratch = files::private_temp_dir()?;
    let path = scratch.path().join("index");
    let fetch = |file: &str| download::unverified(&remote.url(channel, &format!("{subdir}/{file}")), &path);
    let reader: Box<dyn Read> = if fetch("repodata.json.zst")? {
        Box::new(zstd::Decoder::new(fs_err::File::open(&path)?)?)
    } else if fetch("repodata.json")? {
        Box::new(fs_err::File::open(&path)?)
    } else {
        return Ok(None);
    };
    // A whole index is hundreds of megabytes, so it is read as a stream and only wanted records are kept.
    let mut records = Vec::new();
    let mut json = serde_json::Deserializer::from_reader(BufReader::with_capacity(1 << 20, reader));
    Sieve { names, records: &mut records }
        .deserialize(&mut json)
        .with_context(|| format!("the index of {channel}/{subdir} is damaged"))?;
    Ok(Some(records.into_iter().map(|(file, record)| (format!("{subdir}/{file}"), record)).collect()))
}

struct Sieve<'a> {
    names: &'a [&'a str],
    records: &'a mut Vec<(String, PackageRecord)>,
}

impl<'de> DeserializeSeed<'de> for Sieve<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Sieve<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a conda index")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        while let Some(key) = map.next_key::<String>()? {
            if key == "packages" || key == "packages.conda" {
                map.next_value_seed(Sieve { names: self.names, records: self.records })?;
            } else if key.rsplitn(3, '-').nth(2).is_some_and(|name| self.names.contains(&name)) {
                self.records.push((key, map.next_value()?));
            } else {
                map.next_value::<IgnoredAny>()?;
            }
        }
        Ok(())
    }
}
