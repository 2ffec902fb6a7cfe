//! Sends the packages that a manifest lists to their destinations, and manages what has been published.
//!
//! Everything is checked at every destination before anything is sent, and an interrupted run can be repeated. The
//! checks produce routes. A route is one format at one destination, with the action to take for each file.

mod check;
pub mod credentials;
pub mod holdings;
pub mod manage;
mod open;
mod origins;
mod recording;
mod replacing;
mod report;
mod route;
mod service;
pub mod stages;
mod survey;
mod upload;

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use self::origins::OriginGuard;
use self::recording::Recording;
pub use self::report::{AccessReport, DestinationReport, PlannedFile};
pub use self::route::FileAction;
use self::route::Route;
pub use self::service::github::naming::download_root as github_download_root;
use self::survey::Survey;
use self::upload::Upload;
use crate::formats;
use crate::manifest::{Artifact, Manifest};
use crate::store::destination::Destination;
use crate::store::repository::{PublishOptions, ReleaseFile};
use crate::store::sign::Signer;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::{jobs, progress, timings};

/// How many requests run at once. They wait for the network, so `--jobs` does not apply.
const PARALLEL_REQUESTS: usize = 4;

/// The help for any change to a destination that fails halfway.
const RESUME_HELP: &str = "run the same command again, and it continues where this one stopped";

/// The packages that are to be published.
#[derive(Clone, Copy, Debug)]
pub struct Packages<'a> {
    pub manifest: &'a Manifest,
    /// The directory that the manifest's paths start from.
    pub dir: &'a Path,
}

/// Runs `work` on the threads that send requests, which its parallel iterators then use.
fn with_request_threads<T: Send>(work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    rayon::ThreadPoolBuilder::new().num_threads(PARALLEL_REQUESTS).build()?.install(work)
}

/// Publishes packages, and returns a report for each destination. `out` is the output directory.
///
/// The destinations must come from a plan that was made for the manifest's version.
pub fn publish(
    packages: Packages<'_>,
    out: &Path,
    destinations: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Vec<DestinationReport>> {
    let manifest = packages.manifest;
    let signer = Signer::for_destinations(destinations)?;
    let files = timings::step("check packages", "", || open_files(packages, destinations, options))?;
    with_request_threads(|| {
        let mut routes = Vec::new();
        let mut recordings = Vec::new();
        let mut problems = Vec::new();
        for destination in destinations {
            let files: Vec<_> = files.iter().filter(|file| is_sent(file.artifact, destination, options)).collect();
            let artifacts: Vec<&Artifact> = files.iter().map(|file| file.artifact).collect();
            let mut destination_problems = check::problems(destination, &manifest.variants, &artifacts, options);
            destination_problems.extend(check::unclean_sources(destination, manifest.origin.as_ref()));
            // The survey asks the destination what it already has, and reports conflicts and missing variants.
            let survey = Survey { destination, manifest, signer: signer.as_ref(), out, options };
            let findings = survey.run(&files, &mut destination_problems);
            routes.extend(findings.routes);
            recordings.extend(findings.recording);
            problems.extend(destination_problems.into_iter().map(|problem| problem.about(&destination.name)));
        }
        let mut guards = Vec::new();
        for destination in destinations {
            let survey = Survey { destination, manifest, signer: signer.as_ref(), out, options };
            match survey.origins(&routes) {
                Ok(guard) => guards.extend(guard),
                Err(error) => problems.push(Diagnostic::of(&error).about(&destination.name)),
            }
        }
        if !problems.is_empty() {
            return Err(Diagnostic::list("nothing was published:", problems).into());
        }

        let reports: Vec<_> = destinations.iter().map(|it| DestinationReport::new(it, &routes, options)).collect();
        warn(destinations, manifest, &guards, &reports);
        if !options.dry_run {
            for report in &reports {
                if let Some(reason) = &report.access_reason {
                    progress::status("Access", format!("to {} is not checked: {reason}", report.name));
                }
            }
            send(&routes, &recordings, &guards, options)?;
        }
        Ok(reports)
    })
}

/// Shows what the user should know before anything is sent.
fn warn(
    destinations: &[Destination<'_>],
    manifest: &Manifest,
    guards: &[OriginGuard<'_>],
    reports: &[DestinationReport],
) {
    if let Some(warning) = check::uncommitted_changes_warning(destinations, manifest.origin.as_ref()) {
        progress::warn(warning);
    }
    for guard in guards {
        guard.warn_of_unknown_origins();
    }
    for report in reports {
        for warning in &report.warnings {
            progress::warn(format!("{}: {warning}", report.name));
        }
    }
}

/// Uploads the files, and completes the release only if the variants at each destination are of the same sources.
fn send(
    routes: &[Route<'_>],
    recordings: &[Recording<'_>],
    guards: &[OriginGuard<'_>],
    options: PublishOptions,
) -> Result<()> {
    let upload = Upload::new(routes, recordings);
    upload.begin()?;
    for guard in guards {
        guard.before_upload()?;
    }
    upload.send_variants().help(RESUME_HELP)?;
    for guard in guards {
        guard.after_upload()?;
    }
    upload.complete_release(options).help(RESUME_HELP)?;
    upload.fail_if_held_back()
}

/// Returns whether this run sends an artifact to a destination. `--partial` sends only the files of variants.
fn is_sent(artifact: &Artifact, destination: &Destination<'_>, options: PublishOptions) -> bool {
    if options.partial && artifact.variant.is_none() {
        return false;
    }
    formats::goes_to(destination, artifact)
}

/// Opens the artifacts that go to any destination, and checks that they have not changed since they were packaged.
fn open_files<'a>(
    packages: Packages<'a>,
    destinations: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Vec<ReleaseFile<'a>>> {
    let mut artifacts: Vec<&Artifact> = packages.manifest.artifacts.iter().collect();
    artifacts.retain(|artifact| destinations.iter().any(|destination| is_sent(artifact, destination, options)));
    jobs::in_pool(|| artifacts.par_iter().map(|artifact| ReleaseFile::new(artifact, packages.dir)).collect())
}
