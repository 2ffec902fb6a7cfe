//! The records of a project's releases at a `dir` or `s3` destination: `releases/NAME/VERSION/manifest.json`.

use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;
use std::sync::Arc;

use anyhow::{Result, ensure};
use rayon::prelude::*;
use semver::Version;

use super::json_index::{self, JsonIndex};
use crate::formats::wheel::repository::METADATA;
use crate::manifest::FILE_NAME;
use crate::model::format::Format;
use crate::net::http::Url;
use crate::net::oci;
use crate::publish::origins::shared_file;
use crate::store::release::{Presence, Progress, Release, StoredArtifact};
use crate::store::{Store, StoreDir};
use crate::sys::error::Help;
use crate::sys::{files, json};

/// The directory `releases/NAME/`.
#[derive(Debug)]
pub struct Records {
    dir: StoreDir<'static>,
    name: String,
}

fn record_path(version: &Version) -> String {
    format!("{version}/{FILE_NAME}")
}

impl Records {
    pub fn new(store: Arc<dyn Store>, name: &str) -> Self {
        Self { dir: StoreDir::new(store, &format!("releases/{name}/")), name: name.to_owned() }
    }

    /// Reads all records, the oldest first. A file that a record lists and that is gone is marked as pending.
    pub fn read_all(&self) -> Result<Vec<Release>> {
        let mut paths: Vec<String> = self.dir.list("")?.into_iter().map(|file| file.path).collect();
        paths.retain(|path| path.split_once('/').is_some_and(|(_, name)| name == FILE_NAME));
        let read = |path: &String| self.dir.read(path)?.map(|bytes| self.parse(path, &bytes)).transpose();
        let found: Vec<Option<Release>> = paths.par_iter().map(read).collect::<Result<_>>()?;
        let mut releases = Release::join_all(found.into_iter().flatten());
        self.mark_lost_files(&mut releases)?;
        Ok(releases)
    }

    fn parse(&self, path: &str, bytes: &[u8]) -> Result<Release> {
        let shown = self.dir.store_path(path);
        let parse = || {
            let release: Release = json::parse(bytes, &shown)?;
            ensure!(
                release.name == self.name && record_path(&release.version) == path,
                "{shown} is of another release"
            );
            let is_inside = |artifact: &StoredArtifact| files::is_below(Path::new(&artifact.path));
            ensure!(release.artifacts.iter().all(is_inside), "{shown} lists a file outside the destination");
            Ok(release)
        };
        parse().help("restore the record, or delete it to have it rebuilt from the published files")
    }

    /// Marks the artifacts as pending of which a file is gone, or has another size than was published.
    pub fn mark_lost_files(&self, releases: &mut [Release]) -> Result<()> {
        let mut dirs = BTreeSet::new();
        for artifact in releases.iter().flat_map(Release::stored) {
            // All versions of a Maven artifact are listed at once.
            let depth = if artifact.format() == Format::Jar { 2 } else { 1 };
            for path in needed_files(artifact) {
                dirs.extend(Path::new(&path).ancestors().nth(depth).map(|dir| format!("{}/", dir.display())));
            }
        }
        let mut sizes = HashMap::new();
        for dir in dirs {
            sizes.extend(self.dir.store.list(&dir)?.into_iter().flatten().map(|file| (file.path, file.size)));
        }
        for artifact in releases.iter_mut().flat_map(|release| &mut release.artifacts) {
            let is_resized = artifact.size.zip(sizes.get(&artifact.path)).is_some_and(|(was, is)| was != *is);
            let is_lost = is_resized || needed_files(artifact).iter().any(|path| !sizes.contains_key(path));
            if artifact.presence == Presence::Stored && is_lost {
                artifact.presence = Presence::Pending;
            }
        }
        Ok(())
    }

    /// Applies `change` to a release's record, which starts as `initial` if there is none, and returns the result.
    pub fn update(&self, initial: &Release, change: &dyn Fn(&mut Release) -> Result<()>) -> Result<Release> {
        let path = record_path(&initial.version);
        let result = RefCell::new(initial.clone());
        self.dir.update(&path, |stored| {
            let mut release = match stored {
                Some(bytes) => self.parse(&path, bytes)?,
                None => initial.clone(),
            };
            change(&mut release)?;
            let text = json::to_text(&release)?;
            result.replace(release);
            Ok(text.into_bytes())
        })?;
        Ok(result.into_inner())
    }

    /// Writes `releases/NAME/index.json`. `public_url` is the address at which users read the destination.
    pub fn write_json_index(&self, releases: &[Release], public_url: Option<&Url>) -> Result<()> {
        if releases.iter().all(|release| release.progress == Progress::Uploading)
            && !self.dir.exists(json_index::FILE_NAME)?
        {
            return Ok(());
        }
        let text = json::to_text(&JsonIndex::new(&self.name, releases, public_url))?;
        self.dir.update(json_index::FILE_NAME, |_| Ok(text.clone().into_bytes()))
    }

    /// Deletes a release's record of origins, and then its own record.
    pub fn delete(&self, version: &Version) -> Result<()> {
        self.dir.store.delete(&self.dir.store_path(&format!("{version}/{}", shared_file::FILE_NAME)))?;
        self.dir.store.delete(&self.dir.store_path(&record_path(version)))
    }
}

/// Returns the paths of the files without which a client cannot install an artifact.
fn needed_files(artifact: &StoredArtifact) -> Vec<String> {
    let path = &artifact.path;
    if let Some(image) = &artifact.image {
        let digests = image.manifest.sha256().into_iter().chain(image.blobs.iter().copied());
        return digests.map(|digest| format!("{path}{}", oci::blob_path(digest))).collect();
    }
    let metadata = artifact.wheel.is_some().then(|| format!("{path}.{METADATA}"));
    metadata.into_iter().chain([path.clone()]).collect()
}
