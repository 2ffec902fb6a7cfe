//! C archives and SBOMs in one folder, with checksums and with Julia's `Artifacts.toml`.

use anyhow::Result;
use serde_json::json;

use crate::model::format::Format;
use crate::net::http;
use crate::plan::names::identifier;
use crate::plan::variant::Variant;
use crate::plan::variant::by_preference;
use crate::store::Sidecars;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::no_sidecars;
use crate::store::repository::FileState;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::sys::template;

/// Lets a run that lacks an archive still list it for Julia.
const TREE_HASH: &str = "tree-sha1";

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(Archives { target: destination, name: &destination.plan.name, tree: dir })
}

pub struct Archives<'a> {
    pub target: &'a Destination<'a>,
    pub name: &'a str,
    pub tree: StoreDir<'a>,
}

fn sidecars(file: &ReleaseFile<'_>) -> Sidecars {
    let sum = ("sha256", format!("{}  {}\n", file.artifact.sha256, file.artifact.file_name()));
    [sum].into_iter().chain(file.artifact.tree_sha1.clone().map(|hash| (TREE_HASH, hash))).collect()
}

impl Archives<'_> {
    fn stem(&self, variant: &Variant) -> String {
        self.target.plan.names.variant_name(Format::Archive, variant)
    }
}

impl Repository for Archives<'_> {
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        self.tree.state(&file.artifact.file_name(), file, &sidecars(file))
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        let stem = self.stem(variant);
        Ok(self.tree.is_complete(&format!("{stem}.tar.gz"), TREE_HASH)?
            && self.tree.is_complete(&format!("{stem}.cdx.json"), "sha256")?)
    }

    fn check_access(&self) -> Result<()> {
        self.tree.store.check_access()
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.tree.upload(&file.artifact.file_name(), file, &sidecars(file))
    }

    fn commit(&self, _: &[&ReleaseFile<'_>]) -> Result<()> {
        let (table, version) = (&self.target.table, &self.target.plan.versions.semver);
        let base = table.parsed_public_url()?.map_or_else(|| self.tree.store.url(), Ok)?;
        let mut entries = Vec::new();
        for variant in by_preference(self.target.expected(Format::Archive)) {
            let file = format!("{}.tar.gz", self.stem(variant));
            if let Some((hash, sum)) =
                self.tree.text(&format!("{file}.{TREE_HASH}"))?.zip(self.tree.text(&format!("{file}.sha256"))?)
            {
                entries.push(json!({
                    "variant": variant.name,
                    "arch": variant.platform.names().arch,
                    "tree": hash.trim(),
                    "sha256": sum.split_whitespace().next(),
                    "url": http::below(&base, &format!("{}{file}", self.tree.folder)).as_str(),
                }));
            }
        }
        if entries.is_empty() {
            return Ok(());
        }
        let text = template::render(
            "index/Artifacts.toml",
            &json!({ "name": identifier(self.name), "version": version, "entries": entries }),
        )?;
        self.tree.update(
            &format!("{}-{version}.Artifacts.toml", self.name),
            |_| Ok(text.clone().into_bytes()),
            no_sidecars,
        )?;
        let newest = |old: Option<&[u8]>| {
            let held = old.and_then(|old| {
                String::from_utf8_lossy(old).lines().next()?.rsplit(' ').next()?.parse::<semver::Version>().ok()
            });
            let keeps = held.is_some_and(|held| (held.pre.is_empty(), &held) > (version.pre.is_empty(), version))
                && !self.target.is_local();
            Ok(old.filter(|_| keeps).unwrap_or(text.as_bytes()).to_vec())
        };
        self.tree.update("Artifacts.toml", newest, no_sidecars)
    }
}
