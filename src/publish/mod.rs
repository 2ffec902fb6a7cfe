//! Sends the packages that a manifest lists to their destinations.
//!
//! Everything is checked at every destination before anything is sent, and an interrupted run can be repeated. The
//! checks produce routes. A route is one format at one destination, with the action to take for each file.

mod check;
pub mod credentials;
mod open;
mod origins;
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
pub use self::report::{DestinationReport, PlannedFile};
pub use self::route::FileAction;
use self::route::Route;
use self::survey::Survey;
use crate::manifest::{Artifact, Manifest};
use crate::plan::settings::Settings;
use crate::store::destination::Destination;
use crate::store::repository::{PublishOptions, ReleaseFile};
use crate::store::sign::Signer;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::{jobs, progress, timings};

/// How many requests run at once. They wait for the network, so `--jobs` does not apply.
const PARALLEL_REQUESTS: usize = 4;

/// Publishes the packages in `out`, and returns a report for each destination.
///
/// The destinations must come from a plan that was made for the manifest's version.
pub fn publish(
    settings: &Settings,
    manifest: &Manifest,
    out: &Path,
    destinations: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Vec<DestinationReport>> {
    let signer = Signer::for_destinations(settings, destinations)?;
    let files = timings::step("check packages", "", || open_files(manifest, out, destinations, options))?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(PARALLEL_REQUESTS).build()?;

    let mut routes = Vec::new();
    let mut problems = Vec::new();
    for destination in destinations {
        let files: Vec<_> = files.iter().filter(|file| is_sent(file.artifact, destination, options)).collect();
        let artifacts: Vec<&Artifact> = files.iter().map(|file| file.artifact).collect();
        let mut destination_problems = check::problems(destination, &manifest.variants, &artifacts, options);
        destination_problems.extend(check::unclean_sources(destination, manifest.origin.as_ref()));
        // The survey asks the destination what it already has, and reports conflicts and missing variants.
        let survey = Survey { destination, signer: signer.as_ref(), out, options };
        routes.extend(pool.install(|| survey.routes(&files, &mut destination_problems)));
        problems.extend(destination_problems.into_iter().map(|problem| problem.about(&destination.name)));
    }
    let mut guards = Vec::new();
    for destination in destinations {
        let survey = Survey { destination, signer: signer.as_ref(), out, options };
        match survey.origins(&routes, manifest.origin.as_ref()) {
            Ok(guard) => guards.extend(guard),
            Err(error) => problems.push(Diagnostic::of(&error).about(&destination.name)),
        }
    }
    if !problems.is_empty() {
        return Err(Diagnostic::list("nothing was published:", problems).into());
    }

    if let Some(warning) = check::uncommitted_changes_warning(destinations, manifest.origin.as_ref()) {
        progress::warn(warning);
    }
    for guard in &guards {
        guard.warn_of_unknown_origins();
    }
    if !options.dry_run {
        pool.install(|| send(&routes, &guards, options))?;
    }
    Ok(destinations.iter().map(|destination| DestinationReport::new(destination, &routes, options)).collect())
}

/// Uploads the files, and completes the release only if the variants at each destination are of the same sources.
fn send(routes: &[Route<'_>], guards: &[OriginGuard<'_>], options: PublishOptions) -> Result<()> {
    let help = "run the same command again, and it continues where this one stopped";
    for guard in guards {
        guard.before_upload()?;
    }
    upload::send_variants(routes).help(help)?;
    for guard in guards {
        guard.after_upload()?;
    }
    upload::complete_release(routes, options).help(help)
}

/// Returns whether this run sends an artifact to a destination. `--partial` sends only the files of variants.
fn is_sent(artifact: &Artifact, destination: &Destination<'_>, options: PublishOptions) -> bool {
    if options.partial && artifact.variant.is_none() {
        return false;
    }
    destination.takes(artifact)
}

/// Opens the artifacts that go to any destination, and checks that they have not changed since they were packaged.
fn open_files<'a>(
    manifest: &'a Manifest,
    out: &Path,
    destinations: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Vec<ReleaseFile<'a>>> {
    let mut artifacts: Vec<&Artifact> = manifest.artifacts.iter().collect();
    artifacts.retain(|artifact| destinations.iter().any(|destination| is_sent(artifact, destination, options)));
    jobs::in_pool(|| artifacts.par_iter().map(|artifact| ReleaseFile::new(artifact, out)).collect())
}
