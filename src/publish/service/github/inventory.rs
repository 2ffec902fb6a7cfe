//! All releases of a project in a GitHub repository.
//!
//! A release's record is its asset `manifest.json`. Assets may be immutable, so a yank is noted in the release's text,
//! and marks it as a prerelease, which `releases/latest` skips. Its files keep their addresses.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use rayon::prelude::*;
use semver::Version;
use serde_json::json;

use super::api::{Api, GithubRelease};
use super::assets::Assets;
use super::{naming, notes};
use crate::manifest;
use crate::net::http;
use crate::publish::credentials::Credentials;
use crate::store::Store;
use crate::store::destination::Destination;
use crate::store::inventory::{Inventory, Search};
use crate::store::release::{Presence, Progress, Release, StoredArtifact};
use crate::sys::{jobs, json};

/// The releases whose tags fit the destination's pattern, and that this tool has published.
#[derive(Debug)]
pub struct GithubInventory<'a> {
    destination: &'a Destination<'a>,
    api: Api,
    /// The assets of each release that has been discovered.
    discovered: Mutex<BTreeMap<Version, Arc<Assets>>>,
}

/// Opens the assets of the release with this tag. They are empty until they are attached to it.
pub fn assets_of(destination: &Destination<'_>, api: &Api, tag: &str) -> Result<Assets> {
    Ok(Assets::new(api.clone(), http::below(&naming::download_root(destination)?, tag)))
}

/// Reads the record among a release's assets.
pub fn read_record(assets: &Assets) -> Result<Option<Release>> {
    let Some(stored) = assets.read(manifest::FILE_NAME)? else { return Ok(None) };
    json::parse(&stored.bytes, &format!("{}/{}", assets.url()?, manifest::FILE_NAME)).map(Some)
}

/// Picks one of the releases with the same tag: the published one, or else the oldest draft.
pub fn preferred(releases: impl IntoIterator<Item = GithubRelease>) -> Option<GithubRelease> {
    releases.into_iter().min_by_key(|release| (release.draft, release.id))
}

impl<'a> GithubInventory<'a> {
    pub fn new(destination: &'a Destination<'a>, credentials: &Credentials<'_>) -> Result<Self> {
        Ok(Self { destination, api: Api::new(&destination.settings, credentials)?, discovered: Mutex::default() })
    }

    fn describe(&self, version: &Version, found: GithubRelease) -> Result<Option<Release>> {
        let name = &self.destination.plan.name;
        if notes::project_in(found.body()).is_some_and(|project| project != name) {
            return Ok(None);
        }
        let assets = assets_of(self.destination, &self.api, &found.tag_name)?;
        assets.attach(found.clone())?;
        // Without the generated notes, a `manifest.json` may be anybody's.
        let has_notes = notes::project_in(found.body()).is_some();
        let record = if has_notes { read_record(&assets)? } else { read_record(&assets).ok().flatten() };
        let mut release = match record {
            Some(record) if record.name == *name => record,
            None if has_notes => Release::new(name, version.clone(), Progress::Uploading),
            _ => return Ok(None),
        };
        if found.draft {
            release.progress = Progress::Uploading;
        }
        release.yanked = notes::yank_in(found.body());
        for artifact in &mut release.artifacts {
            if !assets.exists(artifact.file_name())? {
                artifact.presence = Presence::Pending;
            }
        }
        jobs::lock(&self.discovered).insert(release.version.clone(), Arc::new(assets));
        Ok(Some(release))
    }

    fn github_release(&self, version: &Version) -> Result<GithubRelease> {
        let found = jobs::lock(&self.discovered).get(version).and_then(|assets| assets.release().cloned());
        found.with_context(|| format!("GitHub has no release {version}"))
    }
}

impl Inventory for GithubInventory<'_> {
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>> {
        let mut by_version: BTreeMap<Version, Vec<GithubRelease>> = BTreeMap::new();
        for found in self.api.releases()? {
            if let Some(version) = naming::version_of(self.destination, &found.tag_name)
                && search.wants(&version)
            {
                by_version.entry(version).or_default().push(found);
            }
        }
        let chosen = by_version.into_par_iter().filter_map(|(version, found)| Some((version, preferred(found)?)));
        chosen.filter_map(|(version, found)| self.describe(&version, found).transpose()).collect()
    }

    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        let (tag, name) = artifact.path.rsplit_once('/').context("its path has no tag")?;
        let version = naming::version_of(self.destination, tag);
        let assets = version.and_then(|version| jobs::lock(&self.discovered).get(&version).cloned());
        assets.with_context(|| format!("GitHub has no release {tag}"))?.download(name, to)
    }

    fn note_yank(&self, release: &Release) -> Result<()> {
        let found = self.github_release(&release.version)?;
        let body = notes::with_yank(found.body(), release.yanked.as_deref())?;
        let prerelease = release.yanked.is_some() || !release.version.pre.is_empty();
        if body == found.body() && prerelease == found.prerelease {
            return Ok(());
        }
        // An update without `tag_name` would take the tag off a draft.
        let fields =
            json!({ "tag_name": found.tag_name, "body": body, "prerelease": prerelease, "make_latest": "false" });
        self.api.update(&found, &fields)
    }

    /// Makes the newest release that is offered the latest one.
    fn write_indexes(&self, releases: &[Release]) -> Result<()> {
        let best = releases.iter().rfind(|release| release.is_offered() && release.version.pre.is_empty());
        let Some(best) = best else { return Ok(()) };
        let found = self.github_release(&best.version)?;
        let latest = self.api.latest()?;
        if latest.as_ref().is_some_and(|latest| latest.id == found.id) || found.prerelease {
            return Ok(());
        }
        if may_become_latest(self.destination, &best.version, latest.as_ref()) {
            self.api.update(&found, &json!({ "tag_name": found.tag_name, "make_latest": "true" }))?;
        }
        Ok(())
    }

    fn delete(&self, release: &Release, _: &[Release]) -> Result<()> {
        self.api.delete(&self.github_release(&release.version)?)
    }
}

/// Returns whether a version may take the place of the repository's `latest` release.
///
/// It may not if that is newer, or is another project's, whose users rely on `releases/latest`.
pub fn may_become_latest(destination: &Destination<'_>, version: &Version, latest: Option<&GithubRelease>) -> bool {
    let Some(latest) = latest else { return version.pre.is_empty() };
    let is_foreign = notes::project_in(latest.body()).is_some_and(|project| project != destination.plan.name);
    let is_newer = naming::version_of(destination, &latest.tag_name).is_some_and(|latest| latest > *version);
    version.pre.is_empty() && !is_foreign && !is_newer
}
