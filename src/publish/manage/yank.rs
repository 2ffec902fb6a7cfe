//! Withdraws a release from resolvers, or offers it again. Nothing is deleted, so whoever names it still gets it.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use semver::Version;
use serde::Serialize;

use super::by_hand;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::publish::holdings::{Contents, Holdings};
use crate::publish::{RESUME_HELP, with_request_threads};
use crate::store::destination::Destination;
use crate::store::release::{Progress, Release};
use crate::sys::error::{Diagnostic, Help};
use crate::sys::progress;

/// What `yank` is asked to do.
#[derive(Debug)]
pub struct YankRequest {
    pub version: Version,
    /// The reason, which may be empty, or `None` to undo a yank.
    pub yanked: Option<String>,
    pub dry_run: bool,
}

/// What `yank` did at one destination, or with `--dry-run` would do.
#[derive(Debug, Serialize)]
pub struct YankReport {
    pub name: String,
    /// Whether the command changes the release.
    pub changed: bool,
    /// The newest version that is offered afterwards and is not a prerelease.
    pub latest: Option<Version>,
    /// The newest prerelease that is offered afterwards.
    pub latest_prerelease: Option<Version>,
    /// What the user has to do, because the service has no request for it.
    pub by_hand: Option<String>,
}

/// The change at one destination.
#[derive(Debug)]
struct PlannedYank<'a> {
    holdings: Holdings<'a>,
    contents: Contents,
    /// The release's position in `contents`.
    position: usize,
    /// What its `yanked` becomes.
    yanked: Option<String>,
}

/// Yanks a version at each destination, after all of them have been found to have it.
pub fn yank(destinations: &[Destination<'_>], request: &YankRequest, out: &Path) -> Result<Vec<YankReport>> {
    with_request_threads(|| {
        let mut reports = Vec::new();
        let mut plans = Vec::new();
        let mut problems = Vec::new();
        for destination in destinations {
            let name = destination.name.clone();
            if destination.settings.kind == DestinationKind::Central {
                let by_hand = request.yanked.is_some().then(|| by_hand::central(&request.version));
                reports.push(YankReport { name, changed: false, latest: None, latest_prerelease: None, by_hand });
                continue;
            }
            match PlannedYank::new(destination, request, out) {
                Ok(plan) => {
                    reports.push(plan.report());
                    plans.push(plan);
                }
                Err(error) => problems.push(Diagnostic::of(&error).about(name)),
            }
        }
        if !problems.is_empty() {
            return Err(Diagnostic::list("nothing was changed:", problems).into());
        }
        for plan in plans {
            let destination = plan.holdings.destination;
            by_hand::frontend_warning(destination).into_iter().for_each(progress::warn);
            if !request.dry_run && destination.settings.kind != DestinationKind::Pypi {
                plan.apply()
                    .with_context(|| format!("cannot change the release at {}", destination.name))
                    .help(RESUME_HELP)?;
            }
        }
        Ok(reports)
    })
}

impl<'a> PlannedYank<'a> {
    fn new(destination: &'a Destination<'a>, request: &YankRequest, out: &Path) -> Result<Self> {
        let holdings = Holdings::open(destination, out)?;
        let contents = holdings.read(None)?;
        let release = super::require(&contents, &request.version, &destination.name)?;
        if release.progress == Progress::Expiring {
            return Err(anyhow!("{} is being deleted by `expire`", release.version).help("let that finish"));
        }
        // A repeated yank without a reason keeps the one that was given.
        let is_repeated = request.yanked.as_deref() == Some("") && release.yanked.is_some();
        let yanked = if is_repeated { release.yanked.clone() } else { request.yanked.clone() };
        let position = contents.releases.iter().position(|other| other.version == release.version).unwrap_or_default();
        Ok(Self { holdings, contents, position, yanked })
    }

    fn report(&self) -> YankReport {
        let destination = self.holdings.destination;
        let release = &self.contents.releases[self.position];
        let differs = release.yanked.is_some() != self.yanked.is_some() || release.progress == Progress::Indexing;
        let is_by_hand = differs && destination.settings.kind == DestinationKind::Pypi;
        let is_offered = |other: &&Release| {
            let yanked = if other.version == release.version && !is_by_hand { &self.yanked } else { &other.yanked };
            other.is_indexed() && yanked.is_none()
        };
        let offered = self.contents.releases.iter().filter(is_offered).map(|other| &other.version);
        let action = if self.yanked.is_some() { "Yank" } else { "Un-yank" };
        YankReport {
            name: destination.name.clone(),
            changed: differs && !is_by_hand,
            latest: offered.clone().rfind(|version| version.pre.is_empty()).cloned(),
            latest_prerelease: offered.clone().rfind(|version| !version.pre.is_empty()).cloned(),
            by_hand: is_by_hand.then(|| by_hand::python_index(destination, release, action)),
        }
    }

    /// Changes the record, and then the indexes. It does so even if the record has the change, to finish an earlier run.
    fn apply(mut self) -> Result<()> {
        self.holdings.adopt(&self.contents)?;
        let release = &mut self.contents.releases[self.position];
        self.holdings.change(release, &|release| {
            release.yanked.clone_from(&self.yanked);
            if release.progress == Progress::Complete {
                release.progress = Progress::Indexing;
            }
            Ok(())
        })?;
        self.holdings.note_yank(release)?;
        self.holdings.write_indexes(&self.contents.releases, &Format::all().collect::<Vec<_>>())?;
        self.holdings.change(&mut self.contents.releases[self.position], &|release| {
            if release.progress == Progress::Indexing {
                release.progress = Progress::Complete;
            }
            Ok(())
        })
    }
}
