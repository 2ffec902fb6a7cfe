//! GitHub Releases. The files become the assets of a draft, which is published after everything else.

mod api;
mod assets;
mod inventory;
pub mod naming;
mod notes;

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::json;

use self::api::{Api, GithubRelease};
use self::assets::Assets;
pub use self::inventory::GithubInventory;
use crate::archive::Blob;
use crate::manifest::{self, Manifest};
use crate::net::retry::retry;
use crate::ownership::packages::CHECKSUMS;
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::publish::holdings::json_index::{self, JsonIndex};
use crate::store::destination::Destination;
use crate::store::release::{Progress, Release, StoredArtifact};
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sidecar::{SHA256, Sidecar};
use crate::store::sign::Signer;
use crate::store::{Access, Store, StoreDir};
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{json, text};

/// The most assets that a release may have.
const MOST_ASSETS: usize = 1000;
/// The assets that describe the others, in the order in which they are written.
const SUMMARIES: [&str; 3] = [CHECKSUMS, json_index::FILE_NAME, manifest::FILE_NAME];

/// One version at a destination of the kind `github`.
#[derive(Debug)]
pub struct Github<'a> {
    destination: &'a Destination<'a>,
    manifest: &'a Manifest,
    api: Api,
    tag: String,
    /// The commit that the tag points at, if it exists yet.
    tagged_commit: Option<String>,
    assets: Arc<Assets>,
    dir: StoreDir<'a>,
    /// The record of the release, if that has been published.
    record: Option<Release>,
}

impl<'a> Github<'a> {
    /// Finds the version's tag and its release, which may not exist yet.
    pub fn new(
        destination: &'a Destination<'a>,
        credentials: &Credentials<'_>,
        manifest: &'a Manifest,
        signer: Option<&'a Signer>,
    ) -> Result<Self> {
        let api = Api::new(&destination.settings, credentials)?;
        let tags = naming::tags_of(destination, &manifest.version);
        let found = inventory::preferred(api.releases()?.into_iter().filter(|it| tags.contains(&it.tag_name)));
        let mut tag = found.as_ref().map_or(&tags[0], |release| &release.tag_name).clone();
        let mut tagged_commit = api.commit_of_tag(&tag)?;
        if found.is_none()
            && tagged_commit.is_none()
            && let Some(other) = tags.get(1)
            && let Some(commit) = api.commit_of_tag(other)?
        {
            tag = other.clone();
            tagged_commit = Some(commit);
        }
        let assets = Arc::new(inventory::assets_of(destination, &api, &tag)?);
        let is_draft = found.as_ref().is_none_or(|release| release.draft);
        let mut record = None;
        if let Some(release) = found {
            assets.attach(release)?;
            record = if is_draft { None } else { inventory::read_record(&assets)? };
        }
        // Nobody has seen a draft, so what an earlier run left in it may be replaced.
        let dir = StoreDir { signer, can_replace: is_draft, ..StoreDir::new(assets.clone(), "") };
        Ok(Self { destination, manifest, api, tag, tagged_commit, assets, dir, record })
    }

    fn commit_of_release(&self) -> Option<&String> {
        self.manifest.origin.as_ref()?.commit.as_ref()
    }

    /// Fails if the tag or its release is another project's, or the tag is of other sources than the packages.
    fn check_tag(&self) -> Result<()> {
        let tag = &self.tag;
        let owner = self.assets.release().and_then(|release| notes::project_in(release.body()));
        if let Some(owner) = owner.or(self.record.as_ref().map(|record| record.name.as_str()))
            && owner != self.manifest.name
        {
            let error = anyhow!("the release {tag} belongs to {owner}");
            return Err(error.help("give this project tags of its own, with `tag = \"{name}-v{version}\"`"));
        }
        // A repository that does not have the commit holds only releases, and its tags say nothing about the sources.
        if let Some((tagged, built)) = self.tagged_commit.as_ref().zip(self.commit_of_release())
            && tagged != built
            && self.record.is_none()
            && self.api.has_commit(built)?
        {
            let error = anyhow!("the tag {tag} is at commit {tagged:.12}, but the packages came from {built:.12}");
            return Err(error.help("package the tagged commit, or raise the version"));
        }
        Ok(())
    }

    /// Describes the release that `files` make.
    fn record_of(&self, files: &[&ReleaseFile<'_>]) -> Result<Release> {
        let artifacts = files.iter().map(|file| self.describe(file)).collect::<Result<_>>()?;
        Ok(Release { progress: Progress::Complete, ..Release::of_run(self.manifest, artifacts) })
    }

    fn notes(&self, record: &Release) -> Result<String> {
        notes::generate(self.destination.plan, record, &naming::download_root(self.destination)?)
    }

    /// Returns the drafts and the release that have the tag.
    fn releases_of_tag(&self) -> Result<Vec<GithubRelease>> {
        Ok(self.api.releases()?.into_iter().filter(|release| release.tag_name == self.tag).collect())
    }

    fn create_draft(&self, record: &Release) -> Result<GithubRelease> {
        let version = &self.manifest.version;
        let mut fields = json!({
            "tag_name": self.tag,
            "name": format!("{} {version}", self.manifest.name),
            "body": self.notes(record)?,
            "draft": true,
            "prerelease": !version.pre.is_empty(),
        });
        if self.tagged_commit.is_none()
            && let Some(commit) = self.commit_of_release()
        {
            fields["target_commitish"] = commit.as_str().into();
        }
        retry(|earlier_attempts| {
            // An attempt whose response was lost has made a draft.
            let made = if earlier_attempts > 0 { inventory::preferred(self.releases_of_tag()?) } else { None };
            made.map_or_else(|| self.api.try_create(&fields), Ok)
        })
    }

    /// Writes the checksums of all files, the JSON index, and last the record.
    fn write_summaries(&self, record: &Release) -> Result<()> {
        let lines = record.artifacts.iter().map(|it| format!("{}  {}\n", text::or_empty(it.sha256), it.file_name()));
        let root = naming::download_root(self.destination)?;
        let index = JsonIndex::new(&record.name, std::slice::from_ref(record), Some(&root));
        let texts = [lines.collect(), json::to_text(&index)?, json::to_text(record)?];
        for (name, text) in SUMMARIES.into_iter().zip(texts) {
            self.dir.put(name, &Blob::bytes(text.as_str()), Sha256::of(&text))?;
        }
        Ok(())
    }

    /// Deletes what an earlier run has uploaded to the draft and this run does not have, as its record tells.
    fn remove_stale_assets(&self, record: &Release) -> Result<()> {
        let Some(earlier) = inventory::read_record(&self.assets).ok().flatten() else { return Ok(()) };
        for artifact in &earlier.artifacts {
            if record.artifacts.iter().all(|own| own.path != artifact.path) {
                self.dir.delete_published(artifact.file_name(), &[SHA256])?;
            }
        }
        Ok(())
    }
}

impl Repository for Github<'_> {
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], _: PublishOptions) -> Result<()> {
        if self.destination.plan.versions.is_snapshot() {
            let error = anyhow!("a GitHub release has one tag and one set of files, so it cannot be a SNAPSHOT");
            return Err(error.help("use a -dev.N version"));
        }
        // Each file comes with its checksum, and maybe a signature.
        let count = files.len() * (2 + usize::from(self.dir.signer.is_some())) + SUMMARIES.len();
        if count > MOST_ASSETS {
            let error = anyhow!("the release has {count} assets, over GitHub's limit of {MOST_ASSETS}");
            return Err(error.help("send some variants elsewhere with `variants`"));
        }
        self.check_tag()?;
        if let Some(record) = &self.record
            && let Some(file) = files
                .iter()
                .find(|it| record.artifacts.iter().all(|known| known.file_name() != it.artifact.file_name()))
        {
            let error = anyhow!("{} is published without {}", self.tag, file.artifact.file_name());
            return Err(error.help("a release never changes, so raise the version or pass --set-version"));
        }
        Ok(())
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let state = self.dir.state(&file.artifact.file_name(), file, &[Sidecar::checksum_line(file.artifact)])?;
        Ok(if state == FileState::Different && self.dir.can_replace { FileState::Missing } else { state })
    }

    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
        Ok(StoredArtifact::of(file.artifact, format!("{}/{}", self.tag, file.artifact.file_name())))
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        Ok(self.record.iter().flat_map(|record| &record.artifacts).any(|artifact| artifact.is_of(variant)))
    }

    fn check_access(&self) -> Result<Access> {
        if !self.api.has_token() {
            return Err(anyhow!("it has no credentials").help(&self.api.credentials_help));
        }
        if self.assets.release().is_some_and(|release| release.immutable && !release.draft) {
            let error = anyhow!("{} is published and immutable, so it takes no more files", self.tag);
            return Err(error.help("raise the version, and push only its tag: `publish` creates the release"));
        }
        self.assets.check_access()
    }

    fn warnings(&self, _: &[&ReleaseFile<'_>]) -> Vec<String> {
        if self.tagged_commit.is_some() || self.commit_of_release().is_some() {
            return Vec::new();
        }
        vec![format!("the packages name no commit, so GitHub puts the new tag {} on its default branch", self.tag)]
    }

    /// Creates the draft, and replaces the files of an earlier attempt that no longer belong in it.
    fn begin(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let record = self.record_of(files)?;
        if self.assets.release().is_none() {
            self.assets.attach(self.create_draft(&record)?)?;
        }
        // A draft gets its record first. That proves the token, and tells a later run which assets are this tool's.
        if self.dir.can_replace {
            self.remove_stale_assets(&record)?;
            self.write_summaries(&record)?;
        }
        Ok(())
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        self.dir.upload(&file.artifact.file_name(), file, &[Sidecar::checksum_line(file.artifact)])
    }

    /// Checks that the assets are still this run's, and publishes the release with its notes.
    fn finish(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let own_id = self.assets.release().context("the release does not exist yet")?.id;
        let releases = self.releases_of_tag()?;
        let found = releases.iter().find(|release| release.id == own_id).context("the draft has been deleted")?;
        let record = match &self.record {
            Some(record) => record.clone(),
            None => self.record_of(files)?,
        };
        self.assets.refresh()?;
        for file in files {
            let name = file.artifact.file_name();
            ensure!(
                self.assets.digest(&name)? == Some(file.artifact.sha256),
                "another run has changed the asset {name}"
            );
        }
        self.write_summaries(&record)?;
        if self.record.is_some() && notes::project_in(found.body()).is_some() {
            return Ok(());
        }
        let mut fields =
            json!({ "tag_name": self.tag, "body": notes::with_notes(found.body(), &self.notes(&record)?) });
        if found.draft {
            let prerelease = !record.version.pre.is_empty() || notes::yank_in(found.body()).is_some();
            let latest = self.api.latest()?;
            let is_latest =
                !prerelease && inventory::may_become_latest(self.destination, &record.version, latest.as_ref());
            fields["draft"] = false.into();
            fields["prerelease"] = prerelease.into();
            fields["make_latest"] = is_latest.to_string().into();
            if self.tagged_commit.is_none()
                && let Some(commit) = self.commit_of_release()
            {
                fields["target_commitish"] = commit.as_str().into();
            }
        }
        self.api.update(found, &fields)
    }
}
