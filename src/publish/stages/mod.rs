//! The stage store: stages that are kept in a `dir` or `s3` destination, and can be found by commit or by version.
//!
//! A stage is the directory with one variant's built libraries and tests, and its evidence lists its test runs.
//! Below `stages/CORE/`, where CORE is the library's name, the store has `archives/SHA256.tar.gz`, and the indexes
//! `commits/ID.json` and `versions/VERSION.json`.

mod index;

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use semver::Version;

use self::index::StageIndex;
pub use self::index::StoredStage;
use super::open;
use crate::archive::streams::Streams;
use crate::archive::tar::Tar;
use crate::archive::{Blob, Entry, Time, unpack};
use crate::net::http;
use crate::plan::destination::DestinationSettings;
use crate::plan::settings::Settings;
use crate::stage::evidence::{Evidence, History, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{self, LOGS, Profile, Stage};
use crate::store::StoreDir;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{file_digest, files, progress, text};

/// The name of a stage's archive in a temporary directory.
const TEMP_ARCHIVE: &str = "stage.tar.gz";

/// The stages of one core at one destination.
#[derive(Debug)]
pub struct StageStore {
    dir: StoreDir<'static>,
    core_name: String,
}

/// Which stages to look for in the store.
#[derive(Debug, PartialEq)]
pub enum StageQuery {
    /// The stages of the commit with this full id. The version is needed if it was pushed under several.
    Commit { id: String, version: Option<Version> },
    /// The stages of the last commit that was pushed with this version.
    Version(Version),
}

/// What the store has for a stage after a push.
#[derive(Debug)]
pub struct PushedStage {
    pub stored: StoredStage,
    /// Whether the stage was uploaded. If not, the store already had the same libraries, with no worse a test result.
    pub is_new: bool,
}

impl StageStore {
    /// Opens the store at a destination, and fails if that is not a `dir` or an `s3`. `out` is the output directory.
    pub fn open(settings: &Settings, destination: &DestinationSettings, out: &Path, core_name: String) -> Result<Self> {
        let store = open::file_store(settings, destination, out)?;
        Ok(Self { dir: StoreDir::new(store.into(), "stages/"), core_name })
    }

    /// Returns the store's directory or URL, as messages show it.
    fn location(&self) -> Result<String> {
        let url = self.dir.store.url()?;
        Ok(match url.to_file_path() {
            Ok(path) if url.scheme() == "file" => files::display(&path),
            _ => http::display_url(&url),
        })
    }

    fn commit_index_path(&self, commit: &str) -> String {
        format!("{}/commits/{commit}.json", self.core_name)
    }

    fn version_index_path(&self, version: &Version) -> String {
        format!("{}/versions/{version}.json", self.core_name)
    }

    fn archive_path(&self, digest: Sha256) -> String {
        format!("{}/archives/{digest}.tar.gz", self.core_name)
    }

    fn read_index(&self, path: &str) -> Result<Vec<StoredStage>> {
        Ok(StageIndex::parse(self.dir.read(path)?.as_deref())?.stages)
    }

    /// Checks all the stages, and only then uploads them and adds them to the indexes.
    pub fn push(&self, stages: &[Stage], scratch_dir: &Path) -> Result<Vec<PushedStage>> {
        let mut pushes = Vec::new();
        for stage in stages {
            let push = self.plan_push(stage)?;
            refuse_other_sources(&push.stored, pushes.iter().map(|earlier: &PushedStage| &earlier.stored))?;
            pushes.push(push);
        }
        for (stage, PushedStage { stored, is_new }) in stages.iter().zip(&mut pushes) {
            if *is_new {
                stored.sha256 = self.upload(stage, scratch_dir)?;
            }
            // The indexes are updated even without an upload, in case an earlier push was interrupted between the two.
            for path in [self.commit_index_path(&stored.commit), self.version_index_path(&stored.version)] {
                self.dir.update(&path, |old_index| index::with_stage(old_index, stored))?;
            }
        }
        Ok(pushes)
    }

    /// Decides whether a stage has to be uploaded, and fails if it must not be stored.
    ///
    /// The store keeps one stage for each build, meaning each variant, platform, commit and version. A stored stage is
    /// replaced only by one with identical libraries that has passed its tests when the stored stage has not.
    fn plan_push(&self, stage: &Stage) -> Result<PushedStage> {
        let new = check_and_describe(stage)?;
        let stages_of_commit = self.read_index(&self.commit_index_path(&new.commit))?;
        refuse_other_sources(&new, &stages_of_commit)?;
        match stages_of_commit.into_iter().find(|stored| stored.is_same_build(&new)) {
            Some(stored) if stored.libraries != new.libraries => {
                let error =
                    anyhow!("the store has different libraries for {} from the same commit and version", new.id());
                Err(error.help("run `xtask-dist stage pull` to use the stored ones, or push from a new commit"))
            }
            Some(stored) if !new.improves_on(&stored) => Ok(PushedStage { stored, is_new: false }),
            _ => Ok(PushedStage { stored: new, is_new: true }),
        }
    }

    /// Uploads a stage as an archive, and returns the archive's digest.
    fn upload(&self, stage: &Stage, scratch_dir: &Path) -> Result<Sha256> {
        progress::status("Pushing", stage.id().to_string());
        let streams = Streams::new(scratch_dir.to_owned(), None);
        let mut entries = Vec::new();
        for relative_path in files::walk(&stage.dir)?.into_iter().filter(|path| !path.starts_with(LOGS)) {
            entries.push(archive_entry(&streams, &stage.dir, &relative_path)?);
        }
        let archive = scratch_dir.join(TEMP_ARCHIVE);
        let digest = Tar::new(&entries, Time::from_environment()?)?.gzip().create(&archive)?.sha256;
        self.dir.put(&self.archive_path(digest), &Blob::file(&archive)?, digest)?;
        Ok(digest)
    }

    /// Finds the stages of one commit in one version, and fails if there are none.
    pub fn find(&self, query: &StageQuery) -> Result<Vec<StoredStage>> {
        let mut stages = match query {
            StageQuery::Commit { id, version } => self.stages_of_commit(id, version.as_ref())?,
            StageQuery::Version(version) => self.read_index(&self.version_index_path(version))?,
        };
        // A version may have been pushed from several commits. An index is in push order, so the last commit wins.
        let Some(last_commit) = stages.last().map(|stored| stored.commit.clone()) else {
            let wanted = match query {
                StageQuery::Commit { id, version: None } => format!("commit {id}"),
                StageQuery::Commit { id, version: Some(version) } => format!("commit {id} and version {version}"),
                StageQuery::Version(version) => format!("version {version}"),
            };
            let location = self.location()?;
            let error = anyhow!("the store at {location} has no stage of {wanted} for the core `{}`", self.core_name);
            return Err(error.help("run `xtask-dist stage push` where the core is built, or check `name` in [core]"));
        };
        stages.retain(|stored| stored.commit == last_commit);
        Ok(stages)
    }

    /// Returns the stages of a commit in `version`. Without a `version`, it fails if the commit has several versions.
    fn stages_of_commit(&self, commit: &str, version: Option<&Version>) -> Result<Vec<StoredStage>> {
        let mut stages = self.read_index(&self.commit_index_path(commit))?;
        if let Some(version) = version {
            stages.retain(|stored| stored.version == *version);
        }
        let versions = text::unique(stages.iter().map(|stored| &stored.version));
        if versions.len() > 1 {
            let error = anyhow!("commit {commit} was pushed with several versions: {}", text::join(versions, ", "));
            return Err(error.help("name one with --version"));
        }
        Ok(stages)
    }

    /// Downloads a stage into the output directory, and returns its path.
    ///
    /// The variant's old stage is replaced only after the new one has been verified.
    pub fn pull(&self, stored: &StoredStage, out: &Path) -> Result<PathBuf> {
        let id = stored.id();
        progress::status("Pulling", id.to_string());
        let stage_dir = stage::dir(out, &id, Profile::Release);
        let scratch = files::temp_dir_beside(&stage_dir)?;
        let archive = scratch.path().join(TEMP_ARCHIVE);
        self.dir.download(&self.archive_path(stored.sha256), &archive)?;
        let is_intact = file_digest::sha256(&archive)? == stored.sha256;
        ensure!(is_intact, "the stored stage of {id} is damaged: its sha256 does not match the index");
        files::write_dir(&stage_dir, |new_dir| {
            let (stage, suite) = unpack_and_verify(&archive, stored, new_dir)?;
            keep_failures(&stage_dir, &stage, &suite)
        })?;
        Ok(stage_dir)
    }
}

/// Fails if any of the `others` has the commit and version of `new`, but different sources.
fn refuse_other_sources<'a>(new: &StoredStage, others: impl IntoIterator<Item = &'a StoredStage>) -> Result<()> {
    let Some(other) = others.into_iter().find(|other| other.has_other_sources_than(new)) else { return Ok(()) };
    let error = anyhow!("{} was built from different sources than {} of the same commit", new.id(), other.id());
    Err(error.help("check out the same submodules, Git LFS files and line endings for every variant"))
}

/// Adds the runs in `old_dir` to the evidence of a pulled stage, if a test has failed there on the same subject.
fn keep_failures(old_dir: &Path, stage: &Stage, suite: &Suite) -> Result<()> {
    let subject = suite.subject(stage)?;
    let history = History::read_runs(old_dir).unwrap_or_default();
    if !history.failures(&subject).is_empty() {
        History::merged(&[history, History::read(stage, suite)?], &subject).write(stage, suite)?;
    }
    Ok(())
}

/// Checks that a stage may be stored, and returns its index entry, without the archive's real `sha256` yet.
///
/// Fails if the stage was not built from a clean commit, if its tests have been modified, or if it failed them.
fn check_and_describe(stage: &Stage) -> Result<StoredStage> {
    let info = &stage.info;
    let shown_dir = files::display(&stage.dir);
    let commit = match &info.origin.commit {
        Some(commit) if !info.origin.dirty => commit.clone(),
        _ => {
            let origin = info.origin.describe();
            let error = anyhow!("{shown_dir} was built from {origin}, but only stages of a clean commit can be pushed");
            return Err(error.help("commit your changes, and run `xtask-dist test` again"));
        }
    };
    if let Some(changes) = info.origin.uncommitted_changes() {
        let error = anyhow!("{shown_dir} cannot be pushed, as {changes}");
        return Err(error.help("commit them or have git ignore them, and run `xtask-dist test` again"));
    }
    let tests = Evidence::of(stage, &Suite::open(stage)?)?.map_or(Verdict::Untested, |evidence| evidence.verdict);
    ensure!(tests != Verdict::Failed, "{shown_dir} failed its tests, so it cannot be pushed");
    let libraries = Sha256::of_value(&stage.libraries())?;
    Ok(StoredStage {
        variant: info.variant.clone(),
        platform: info.platform,
        commit,
        version: info.version.clone(),
        tests,
        sources: info.origin.sources,
        libraries,
        // This is a placeholder. `push` replaces it with the archive's digest once the archive has been written.
        sha256: libraries,
    })
}

/// Makes the archive's entry for one file of a stage. Symlinks and executable bits are kept.
fn archive_entry(streams: &Streams, stage_dir: &Path, relative_path: &Path) -> Result<Entry> {
    let name = relative_path.display().to_string();
    let path = stage_dir.join(relative_path);
    if let Ok(target) = path.read_link() {
        Ok(Entry::link(name, target.to_string_lossy()))
    } else if files::is_executable(&path) {
        streams.program(name, &path)
    } else {
        streams.file(name, &path)
    }
}

/// Unpacks a stage's archive into `dir`, and checks that it is intact and is the stage that the index describes.
fn unpack_and_verify(archive: &Path, stored: &StoredStage, dir: &Path) -> Result<(Stage, Suite)> {
    let id = stored.id();
    unpack::unpack(archive, &id.to_string(), dir)?;
    // Opening the stage, and its test suite below, checks their files against the digests recorded at build time.
    let stage = Stage::open(dir)?;
    let is_same_commit = stage.info.origin.commit.as_ref() == Some(&stored.commit);
    let matches_index = stage.id() == id && is_same_commit && stage.info.version == stored.version;
    ensure!(matches_index, "the stored stage of {id} has a different variant, commit or version than the index lists");
    let suite = Suite::open(&stage)?;
    Ok((stage, suite))
}
