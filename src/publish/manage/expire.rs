//! Deletes old prereleases: first their entries in the indexes, then their files, and last their records.

use std::path::Path;

use anyhow::{Context, Result};
use semver::Version;
use serde::Serialize;

use super::by_hand;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::publish::holdings::{Contents, Holdings};
use crate::publish::{RESUME_HELP, with_request_threads};
use crate::store::destination::Destination;
use crate::store::release::{Progress, Release, ReleaseState};
use crate::sys::error::{Diagnostic, Help};
use crate::sys::{progress, text};

/// What `expire` is asked to do.
#[derive(Clone, Copy, Debug)]
pub struct ExpireRequest {
    /// How many prereleases are kept.
    pub keep: usize,
    /// Whether anything is deleted. Otherwise it is only planned.
    pub apply: bool,
}

/// What `expire` did at one destination, or without `--apply` would do.
#[derive(Debug, Serialize)]
pub struct ExpireReport {
    pub name: String,
    /// The prereleases that stay, the newest first.
    pub kept: Vec<Version>,
    /// The prereleases that go, the newest first.
    pub expired: Vec<Version>,
    /// What the user has to do, because the service has no request for it.
    pub by_hand: Option<String>,
}

/// Expires the prereleases at each destination, after all of them have been read.
pub fn expire(destinations: &[Destination<'_>], request: ExpireRequest, out: &Path) -> Result<Vec<ExpireReport>> {
    with_request_threads(|| {
        let mut found = Vec::new();
        let mut problems = Vec::new();
        for destination in destinations {
            match Holdings::open(destination, out).and_then(|holdings| Ok((holdings.read(None)?, holdings))) {
                Ok(read) => found.push(read),
                Err(error) => problems.push(Diagnostic::of(&error).about(&destination.name)),
            }
        }
        if !problems.is_empty() {
            return Err(Diagnostic::list("nothing was deleted:", problems).into());
        }
        let mut reports = Vec::new();
        for (contents, holdings) in found {
            let report = plan(holdings.destination, &contents.releases, request.keep);
            if !report.expired.is_empty() {
                by_hand::frontend_warning(holdings.destination).into_iter().for_each(progress::warn);
            }
            if request.apply && !report.expired.is_empty() && report.by_hand.is_none() {
                let result = apply(&holdings, contents, &report.expired);
                result
                    .with_context(|| format!("cannot expire the prereleases at {}", report.name))
                    .help(RESUME_HELP)?;
            }
            reports.push(report);
        }
        Ok(reports)
    })
}

fn plan(destination: &Destination<'_>, releases: &[Release], keep: usize) -> ExpireReport {
    let expired = choose(releases, keep);
    let is_kept = |release: &&Release| !expired.iter().any(|other| other.version == release.version);
    let kept = releases.iter().rev().filter(|release| !release.version.pre.is_empty()).filter(is_kept);
    let by_hand = match destination.settings.kind {
        _ if expired.is_empty() => None,
        DestinationKind::Central => Some("Central never removes a release. Send nightlies elsewhere".to_owned()),
        DestinationKind::Pypi => {
            Some(text::join(expired.iter().map(|release| by_hand::python_index(destination, release, "Delete")), "\n"))
        }
        _ => None,
    };
    ExpireReport {
        name: destination.name.clone(),
        kept: kept.map(|release| release.version.clone()).collect(),
        expired: expired.iter().map(|release| release.version.clone()).collect(),
        by_hand,
    }
}

/// Returns the prereleases that are older than the `keep` newest complete ones, and those whose deletion has begun.
///
/// A yanked or partial prerelease does not count, so that it cannot push out the last one that works.
fn choose(releases: &[Release], keep: usize) -> Vec<&Release> {
    let mut kept = 0;
    let mut expired = Vec::new();
    for release in releases.iter().rev().filter(|release| !release.version.pre.is_empty()) {
        if kept == keep || release.progress == Progress::Expiring {
            expired.push(release);
        } else if release.state() == ReleaseState::Complete {
            kept += 1;
        }
    }
    expired
}

fn apply(holdings: &Holdings<'_>, mut contents: Contents, versions: &[Version]) -> Result<()> {
    holdings.adopt(&contents)?;
    let mut expiring = Vec::new();
    for release in contents.releases.iter_mut().filter(|release| versions.contains(&release.version)) {
        holdings.change(release, &|release| {
            release.progress = Progress::Expiring;
            Ok(())
        })?;
        expiring.push(release.clone());
    }
    holdings.write_indexes(&contents.releases, &Format::all().collect::<Vec<_>>())?;
    let name = &holdings.destination.name;
    holdings.delete(&expiring, |release| progress::status("Deleted", format!("{} from {name}", release.version)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn expired(releases: &[(&str, Progress)], keep: usize) -> Vec<String> {
        let release =
            |(version, progress): &(&str, Progress)| Release::new("demo", version.parse().unwrap(), *progress);
        let releases = Release::join_all(releases.iter().map(release));
        choose(&releases, keep).iter().map(|release| release.version.to_string()).collect()
    }

    #[test]
    fn a_release_is_never_expired_and_does_not_count() {
        let releases = ["0.9.0", "1.0.0-dev.9", "1.0.0-dev.10", "1.0.0"].map(|version| (version, Progress::Complete));
        assert_eq!(expired(&releases, 1), ["1.0.0-dev.9"]);
        assert_eq!(expired(&releases, 0), ["1.0.0-dev.10", "1.0.0-dev.9"]);
        assert!(expired(&releases, 2).is_empty());
    }

    #[test]
    fn an_unfinished_prerelease_does_not_push_out_one_that_works() {
        let releases = [
            ("1.0.0-dev.1", Progress::Uploading),
            ("1.0.0-dev.2", Progress::Complete),
            ("1.0.0-dev.3", Progress::Uploading),
        ];
        assert_eq!(expired(&releases, 1), ["1.0.0-dev.1"]);
        assert_eq!(expired(&[("1.0.0-dev.1", Progress::Expiring)], 5), ["1.0.0-dev.1"]);
    }
}
