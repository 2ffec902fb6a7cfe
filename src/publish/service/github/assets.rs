//! The assets of one GitHub release, as a [`Store`] whose paths are their names.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Mutex, OnceLock};

use anyhow::{Context, Result, ensure};

use super::api::{Api, Asset, GithubRelease};
use crate::archive::Blob;
use crate::net::http::Url;
use crate::net::retry::{Transient, retry};
use crate::store::http::{hash_body, read_body, save_body};
use crate::store::{Access, ListedFile, Store, StoredFile, WriteCondition, content_type};
use crate::sys::digest::Sha256;
use crate::sys::jobs;

/// A release's assets. Until it is given its release, it is empty.
#[derive(Debug)]
pub struct Assets {
    api: Api,
    /// The address below which browsers download the assets.
    download_url: Url,
    release: OnceLock<GithubRelease>,
    /// The assets by their names, as they were last listed, with this process's changes since.
    known: Mutex<BTreeMap<String, Asset>>,
}

impl Assets {
    pub fn new(api: Api, download_url: Url) -> Self {
        Self { api, download_url, release: OnceLock::new(), known: Mutex::default() }
    }

    /// Lists the assets of `release`, which all later calls then refer to.
    pub fn attach(&self, release: GithubRelease) -> Result<()> {
        self.release.get_or_init(|| release);
        self.refresh()
    }

    pub fn release(&self) -> Option<&GithubRelease> {
        self.release.get()
    }

    /// Lists the assets again.
    pub fn refresh(&self) -> Result<()> {
        let Some(release) = self.release() else { return Ok(()) };
        // The lock is held throughout, so that an upload that ends meanwhile is not forgotten.
        let mut known = jobs::lock(&self.known);
        *known = self.api.assets(release)?.into_iter().map(|asset| (asset.name.clone(), asset)).collect();
        Ok(())
    }

    fn uploaded(&self, name: &str) -> Option<Asset> {
        jobs::lock(&self.known).get(name).filter(|asset| asset.is_uploaded()).cloned()
    }

    /// Makes one attempt to upload an asset, in place of a broken one or, if `may_replace`, of any.
    fn try_write(&self, name: &str, blob: &Blob, digest: Sha256, may_replace: bool) -> Result<bool> {
        let release = self.release().context("the release does not exist yet")?;
        if let Some(stored) = self.digest(name)?
            && (stored == digest || !may_replace)
        {
            return Ok(stored == digest);
        }
        self.delete(name)?;
        let Some(asset) = self.api.try_upload(release, name, content_type(name), blob)? else {
            return Err(Transient::error(format!("another upload has taken the name {name}")));
        };
        ensure!(asset.name == name, "GitHub has renamed {name} to {}", asset.name);
        let is_intact = asset.size == blob.size() && asset.sha256().is_none_or(|stated| stated == digest);
        if !is_intact {
            self.api.delete_asset(&asset)?;
            return Err(Transient::error(format!("{name} did not arrive intact")));
        }
        jobs::lock(&self.known).insert(asset.name.clone(), asset);
        Ok(true)
    }
}

impl Store for Assets {
    fn read(&self, name: &str) -> Result<Option<StoredFile>> {
        let Some(asset) = self.uploaded(name) else { return Ok(None) };
        retry(|_| read_body(self.api.try_download(&asset)?))
    }

    fn download(&self, name: &str, to: &Path) -> Result<()> {
        let asset = self.uploaded(name).with_context(|| format!("the release has no asset {name}"))?;
        retry(|_| save_body(self.api.try_download(&asset)?, to))
    }

    fn exists(&self, name: &str) -> Result<bool> {
        Ok(self.uploaded(name).is_some())
    }

    fn digest(&self, name: &str) -> Result<Option<Sha256>> {
        let Some(asset) = self.uploaded(name) else { return Ok(None) };
        match asset.sha256() {
            Some(digest) => Ok(Some(digest)),
            None => retry(|_| hash_body(self.api.try_download(&asset)?)),
        }
    }

    fn write(&self, name: &str, blob: &Blob, digest: Sha256, condition: WriteCondition<'_>) -> Result<bool> {
        let may_replace = !matches!(condition, WriteCondition::IfAbsent);
        retry(|earlier_attempts| {
            // A failed attempt may have left the complete asset, or an empty one that holds the name.
            if earlier_attempts > 0 {
                self.refresh()?;
            }
            self.try_write(name, blob, digest, may_replace)
        })
    }

    fn list(&self, _: &str) -> Result<Option<Vec<ListedFile>>> {
        let known = jobs::lock(&self.known);
        let uploaded = known.values().filter(|asset| asset.is_uploaded());
        Ok(Some(uploaded.map(|asset| ListedFile { path: asset.name.clone(), size: asset.size }).collect()))
    }

    fn delete(&self, name: &str) -> Result<()> {
        let removed = jobs::lock(&self.known).remove(name);
        removed.map_or(Ok(()), |asset| self.api.delete_asset(&asset))
    }

    fn check_access(&self) -> Result<Access> {
        let reason =
            "GitHub does not tell what a token may do. A real run creates the draft before it publishes anything";
        Ok(Access::NotChecked(reason.to_owned()))
    }

    fn url(&self) -> Result<Url> {
        Ok(self.download_url.clone())
    }
}
