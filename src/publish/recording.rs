//! Keeps a destination's record and indexes in step with one run of `publish`.
//!
//! The record lists each file before it is sent, so that `expire` finds what an interrupted run left, and spares what a
//! running one counts on. A route is one format at one destination, with this run's files.

use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};

use super::holdings::{Contents, Holdings};
use super::route::Route;
use crate::manifest::Manifest;
use crate::model::format::Format;
use crate::store::release::{Presence, Progress, Release, Wave};
use crate::sys::error::Help;
use crate::sys::{jobs, progress, timings};

/// The release that this run publishes, at one destination that has indexes of its own.
#[derive(Debug)]
pub struct Recording<'a> {
    holdings: Holdings<'a>,
    /// What the destination had before this run.
    before: Contents,
    /// This run's files. Those that it has to send are pending.
    run: Release,
    formats: Vec<Format>,
    current: Mutex<Release>,
}

impl<'a> Recording<'a> {
    /// Prepares the recording of those `routes` that lead to the destination. Fails if the version is being deleted.
    pub fn new(holdings: Holdings<'a>, before: Contents, manifest: &Manifest, routes: &[Route<'_>]) -> Result<Self> {
        let name = &holdings.destination.name;
        let routes: Vec<&Route<'_>> = routes.iter().filter(|route| route.destination.name == *name).collect();
        let mut artifacts = Vec::new();
        for routed in routes.iter().flat_map(|route| &route.files) {
            let mut artifact = routed.stored.clone();
            if routed.needs_upload() {
                artifact.presence = Presence::Pending;
            }
            artifacts.push(artifact);
        }
        let known = before.releases.iter().find(|release| release.version == manifest.version);
        let current =
            known.cloned().unwrap_or(Release::new(&manifest.name, manifest.version.clone(), Progress::Uploading));
        refuse_expiring(&current, name)?;
        if current.yanked.is_some() {
            let version = &current.version;
            progress::warn(format!("{version} stays yanked at {name}, until `yank {version} --from {name} --undo`"));
        }
        let formats = routes.iter().map(|route| route.format).collect();
        let mut run = Release::of_run(manifest, artifacts);
        // A file that is there and that no record lists came with a release from before the records.
        run.share_independent_frontends(|artifact| {
            let all = before.releases.iter().flat_map(|release| &release.artifacts);
            let listed: Vec<_> = all.filter(|known| known.has_place_of(artifact)).collect();
            listed.iter().any(|known| known.shared) || (listed.is_empty() && artifact.presence == Presence::Stored)
        });
        Ok(Self { holdings, before, run, formats, current: Mutex::new(current) })
    }

    fn change(&self, change: &dyn Fn(&mut Release)) -> Result<()> {
        let name = &self.holdings.destination.name;
        let result = self.holdings.change(&mut jobs::lock(&self.current), &|release| {
            refuse_expiring(release, name)?;
            change(release);
            Ok(())
        });
        result.with_context(|| format!("cannot record the release at {name}"))
    }

    /// Adopts the releases that have no records, and lists this run's files in the record of its own.
    pub fn begin(&self) -> Result<()> {
        let destination = self.holdings.destination;
        self.holdings
            .adopt(&self.before)
            .with_context(|| format!("cannot record the releases at {}", destination.name))?;
        if destination.is_local() {
            self.forget_overwritten_files()?;
        }
        let has_uploads = self.run.artifacts.iter().any(|artifact| artifact.presence == Presence::Pending);
        self.change(&|release| {
            let origins = release.origin.as_ref().zip(self.run.origin.as_ref());
            let has_other_sources = origins.is_some_and(|(old, new)| old.mismatch(new, "").is_some());
            if destination.can_replace_files() && has_uploads && has_other_sources {
                release.supersede();
            }
            release.take_in(&self.run);
            // The preview is overwritten all day, and would collect these without end.
            if destination.is_local() {
                release.artifacts.retain(|artifact| artifact.presence != Presence::Superseded);
            }
        })
    }

    /// Takes the files that this run overwrites in the preview out of the records of other versions.
    fn forget_overwritten_files(&self) -> Result<()> {
        let forget = |release: &mut Release| {
            release
                .artifacts
                .retain(|old| !self.run.artifacts.iter().any(|new| new.has_place_of(old) && new.sha256 != old.sha256));
        };
        for release in self.before.releases.iter().filter(|release| release.version != self.run.version) {
            let mut changed = release.clone();
            forget(&mut changed);
            if changed != *release {
                self.holdings.change(&mut changed, &|release| {
                    forget(release);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    /// Notes that this run's files of one wave have arrived.
    pub fn arrived(&self, wave: Wave) -> Result<()> {
        let mut arrived = self.run.clone();
        arrived.artifacts.retain(|artifact| artifact.wave() == wave && artifact.presence == Presence::Pending);
        if arrived.artifacts.is_empty() {
            return Ok(());
        }
        self.change(&|release| {
            for artifact in &mut release.artifacts {
                if arrived.artifacts.iter().any(|sent| sent.is_same_entry(artifact)) {
                    artifact.presence = Presence::Stored;
                }
            }
        })
    }

    /// Notes that all variants and loaders are there, so that indexes may offer the release.
    pub fn offer(&self) -> Result<()> {
        let destination = self.holdings.destination;
        self.change(&|release| {
            release.progress = release.progress.max(Progress::Indexing);
            // These were announced by a run that stopped early. The survey has found the expected variants complete.
            for artifact in &mut release.artifacts {
                let is_of_this_run = self.run.artifacts.iter().any(|own| own.is_same_entry(artifact));
                if artifact.presence == Presence::Pending
                    && self.formats.contains(&artifact.format())
                    && !is_of_this_run
                {
                    let expected = destination.expected_variants(artifact.format());
                    let is_expected = expected.iter().any(|variant| artifact.is_of(variant));
                    artifact.presence = if is_expected { Presence::Stored } else { Presence::Superseded };
                }
            }
        })
    }

    /// Makes the destination's indexes agree with what has been recorded so far.
    pub fn write_indexes(&self) -> Result<()> {
        let name = &self.holdings.destination.name;
        let current = [jobs::lock(&self.current).clone()];
        let result = timings::step("index", name, || self.holdings.write_indexes(&current, &self.formats));
        result.with_context(|| format!("cannot complete the release at {name}"))
    }

    /// Notes that the indexes are up to date.
    pub fn complete(&self) -> Result<()> {
        self.change(&|release| release.progress = Progress::Complete)
    }
}

fn refuse_expiring(release: &Release, destination: &str) -> Result<()> {
    if release.progress == Progress::Expiring {
        let error = anyhow!("{} is being deleted by `expire`", release.version);
        return Err(error.help(format!("let `xtask-dist expire --from {destination} --keep N --apply` finish first")));
    }
    Ok(())
}
