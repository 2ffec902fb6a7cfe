//! The stage store: tested stages in a `dir` or `s3` destination, found by commit or by version.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};

use crate::archive::streams::Streams;
use crate::archive::tar::Tar;
use crate::archive::{self, Blob, Time};
use crate::model::destination::DestinationKind;
use crate::model::variant_name::VariantName;
use crate::plan::destination::DestinationSettings;
use crate::plan::platform::Platform;
use crate::plan::settings::Settings;
use crate::plan::variant::VariantId;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{self, Profile, Stage};
use crate::store::StoreDir;
use crate::store::no_sidecars;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::file_digest;
use crate::sys::{files, json, progress, text};

/// One stage in the store.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub variant: VariantName,
    pub platform: Platform,
    pub commit: String,
    pub version: semver::Version,
    pub tests: Verdict,
    /// Of the libraries' digests.
    libraries: Sha256,
    /// Of its archive, which is named by it.
    sha256: Sha256,
}

/// The latest push comes last.
#[derive(Default, Serialize, Deserialize)]
struct Index {
    stages: Vec<Entry>,
}

pub enum Wanted {
    Commit { id: String, version: Option<semver::Version> },
    Version(semver::Version),
}

pub struct StageStore<'a> {
    tree: StoreDir<'a>,
    name: &'a str,
}

impl Entry {
    pub fn id(&self) -> VariantId {
        VariantId { platform: self.platform, name: self.variant.clone() }
    }

    fn is_same_build(&self, other: &Self) -> bool {
        (self.id(), &self.commit, &self.version) == (other.id(), &other.commit, &other.version)
    }

    /// Only a pass may take the place of what is there.
    fn improves(&self, held: &Self) -> bool {
        self.tests == Verdict::Passed && held.tests != Verdict::Passed
    }
}

fn parse(bytes: Option<&[u8]>) -> Result<Index> {
    bytes.map_or(Ok(Index::default()), |bytes| json::parse(bytes, "the stage store's index"))
}

impl<'a> StageStore<'a> {
    pub fn open(settings: &Settings, target: &DestinationSettings, out: &Path, name: &'a str) -> Result<Self> {
        if !matches!(target.kind, DestinationKind::Dir | DestinationKind::S3) {
            let error = ConfigError::new(format!(
                "the destination `{}` is of the kind `{}`, which holds no stages",
                target.name, target.kind
            ));
            return Err(error.help("name a `dir` or `s3` destination").into());
        }
        let tree = StoreDir {
            store: super::open::store(settings, target, out)?,
            folder: "stages/",
            signer: None,
            replaces: false,
        };
        Ok(Self { tree, name })
    }

    fn index(&self, by: &str, key: impl std::fmt::Display) -> String {
        format!("{}/{by}/{key}.json", self.name)
    }

    fn archive(&self, entry: &Entry) -> String {
        format!("{}/archives/{}.tar.gz", self.name, entry.sha256)
    }

    /// Checks all stages, then sends them. Says of each whether the store changed.
    pub fn push(&self, stages: &[Stage], scratch: &Path) -> Result<Vec<(Entry, bool)>> {
        let mut planned = Vec::new();
        for stage in stages {
            let (info, shown) = (&stage.info, files::display(&stage.dir));
            let Some(commit) = info.origin.commit.clone().filter(|_| !info.origin.dirty) else {
                bail!(
                    "{shown} was built from {}, and only a clean commit's stages are stored\nhelp: commit, and run `xtask-dist test` again",
                    info.origin.describe()
                );
            };
            Suite::open(stage)?;
            let tests = Evidence::read(stage)?.map_or(Verdict::Untested, |evidence| evidence.verdict);
            ensure!(tests != Verdict::Failed, "{shown} failed its tests");
            let (variant, version, libraries) =
                (info.variant.clone(), info.version.clone(), Sha256::of_value(&stage.libraries())?);
            let entry =
                Entry { variant, platform: info.platform, commit, version, tests, libraries, sha256: libraries };
            let held = parse(self.tree.read(&self.index("commits", &entry.commit))?.as_deref())?
                .stages
                .into_iter()
                .find(|held| held.is_same_build(&entry));
            if held.as_ref().is_some_and(|held| held.libraries != entry.libraries) {
                bail!(
                    "the store has other libraries for {} of this commit\nhelp: pull those, so that all frontends start from the same bytes",
                    entry.id()
                );
            }
            planned.push((stage, held.filter(|held| !entry.improves(held)), entry));
        }
        let push = |(stage, kept, entry): (&Stage, Option<Entry>, Entry)| {
            let (is_new, entry) = (kept.is_none(), kept.map_or_else(|| self.send(stage, entry, scratch), Ok)?);
            for index in [self.index("commits", &entry.commit), self.index("versions", &entry.version)] {
                self.tree.update(&index, |old| with_entry(old, &entry), no_sidecars)?;
            }
            Ok((entry, is_new))
        };
        planned.into_iter().map(push).collect()
    }

    fn send(&self, stage: &Stage, entry: Entry, scratch: &Path) -> Result<Entry> {
        progress::status("Pushing", entry.id().to_string());
        let (streams, path) = (Streams::new(scratch.to_owned()), scratch.join("stage.tar.gz"));
        let member = |place: PathBuf| {
            let (name, file) = (place.display().to_string(), stage.dir.join(&place));
            match file.read_link() {
                Ok(target) => Ok(archive::Entry::link(name, target.to_string_lossy())),
                Err(_) if files::is_executable(&file) => streams.program(name, &file),
                Err(_) => streams.file(name, &file),
            }
        };
        let pieces = Tar::new(
            &files::walk(&stage.dir)?.into_iter().map(member).collect::<Result<Vec<_>>>()?,
            Time::from_environment()?,
        )?
        .gzip();
        let entry = Entry { sha256: pieces.create(&path)?.sha256, ..entry };
        self.tree.put(&self.archive(&entry), &Blob::file(&path)?, entry.sha256).map(|()| entry)
    }

    /// The stages of one commit in one version. Of several commits with a version, the last that was pushed.
    pub fn find(&self, wanted: &Wanted) -> Result<Vec<Entry>> {
        let (index, what) = match wanted {
            Wanted::Commit { id, .. } => (self.index("commits", id), format!("commit {id}")),
            Wanted::Version(version) => (self.index("versions", version), format!("version {version}")),
        };
        let mut stages = parse(self.tree.read(&index)?.as_deref())?.stages;
        if let Wanted::Commit { version, .. } = wanted {
            stages.retain(|entry| version.as_ref().is_none_or(|version| *version == entry.version));
            if let versions @ [_, _, ..] = &text::unique(stages.iter().map(|entry| &entry.version))[..] {
                bail!(
                    "the store has {what} in the versions {}\nhelp: name one with --version",
                    text::join(versions, ", ")
                );
            }
        }
        let last = stages.last().with_context(|| {
            format!("the store has no stage of {what}\nhelp: run `xtask-dist stage push` where it is built")
        })?;
        Ok(stages.iter().filter(|entry| entry.commit == last.commit).cloned().collect())
    }

    /// Replaces the variant's stage below `out`, once the new one is known to be whole.
    pub fn pull(&self, entry: &Entry, out: &Path) -> Result<PathBuf> {
        progress::status("Pulling", entry.id().to_string());
        let dir = stage::dir(out, &entry.id(), Profile::Release);
        let scratch = files::temp_dir_beside(&dir)?;
        let path = scratch.path().join("stage.tar.gz");
        self.tree.download(&self.archive(entry), &path)?;
        ensure!(
            file_digest::sha256(&path)? == entry.sha256,
            "the stored stage of {} is damaged: its sha256 is not the index's",
            entry.id()
        );
        files::write_dir(&dir, |new| {
            archive::unpack::unpack(&path, &entry.id().to_string(), new)?;
            let stage = Stage::open(new)?;
            let is_as_listed = (stage.id(), stage.info.origin.commit.as_ref(), &stage.info.version)
                == (entry.id(), Some(&entry.commit), &entry.version);
            ensure!(is_as_listed, "the stored stage of {} is another than the index says", entry.id());
            Suite::open(&stage)
        })?;
        Ok(dir)
    }
}

fn with_entry(old: Option<&[u8]>, entry: &Entry) -> Result<Vec<u8>> {
    let mut index = parse(old)?;
    match index.stages.iter_mut().find(|held| held.is_same_build(entry)) {
        Some(held) if held.libraries != entry.libraries => {
            bail!("another run has stored other libraries for {} of this commit", entry.id())
        }
        Some(held) if entry.improves(held) => *held = entry.clone(),
        Some(_) => return Ok(old.unwrap_or_default().to_vec()),
        None => index.stages.push(entry.clone()),
    }
    Ok(json::to_text(&index)?.into_bytes())
}
