//! Sends what a manifest lists to its destinations: all is checked first, and every step can be repeated.

pub mod credentials;
mod open;
mod service;
pub mod stages;

use std::path::Path;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;

use crate::formats;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::manifest::Manifest;
use crate::manifest::Packaged;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::plan::settings::Settings;
use crate::stage::evidence::Verdict;
use crate::store::destination::Destination;
use crate::store::repository::FileState;
use crate::store::repository::PublishOptions;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::store::sign::Signer;
use crate::sys::jobs;
use crate::sys::{progress, text, timings};

const PARALLEL_REQUESTS: usize = 4;

/// What a destination is sent, or with `--dry-run` would be.
#[derive(Debug, Serialize)]
pub struct DestinationReport {
    pub name: String,
    pub location: String,
    pub files: Vec<PlannedFile>,
    /// What is brought up to date after the files.
    pub indexes: Vec<&'static str>,
}

#[derive(Debug, Serialize)]
pub struct PlannedFile {
    pub file: String,
    pub size: u64,
    pub action: FileAction,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum FileAction {
    Upload,
    Replace,
    /// The destination holds these bytes.
    Skip,
}

/// One format at one destination, and what is to be done there.
struct Route<'a> {
    target: &'a Destination<'a>,
    format: Format,
    destination: Box<dyn Repository + 'a>,
    files: Vec<(&'a ReleaseFile<'a>, FileAction)>,
}

/// Nothing may be seen to point at what is not there yet, so files go in this order, at all destinations.
#[derive(Clone, Copy, PartialEq)]
enum Wave {
    Variants,
    Loaders,
    Frontends,
}

fn wave(file: &ReleaseFile<'_>) -> Wave {
    match (&file.artifact.variant, &file.artifact.frontend) {
        (Some(_), _) => Wave::Variants,
        (None, None) => Wave::Loaders,
        (None, Some(_)) => Wave::Frontends,
    }
}

/// The targets' plan is that of the manifest's version.
pub fn publish(
    settings: &Settings,
    manifest: &Manifest,
    out: &Path,
    targets: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Vec<DestinationReport>> {
    let signer = Signer::for_targets(settings, targets)?;
    let goes = |target: &Destination<'_>, artifact: &Artifact| {
        target.takes(artifact) && (artifact.variant.is_some() || !options.partial)
    };
    let wanted = manifest.artifacts.par_iter().filter(|artifact| targets.iter().any(|target| goes(target, artifact)));
    let files = timings::step("check packages", "", || {
        jobs::in_pool(|| wanted.map(|artifact| ReleaseFile::new(artifact, out)).collect::<Result<Vec<_>>>())
    })?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(PARALLEL_REQUESTS).build()?;

    let (mut routes, mut faults) = (Vec::new(), Vec::new());
    for target in targets {
        let own: Vec<&ReleaseFile<'_>> = files.iter().filter(|file| goes(target, file.artifact)).collect();
        let mut found = objections(target, manifest, &own, options);
        for format in Format::all()
            .filter(|format| !target.expected(*format).is_empty() || own.iter().any(|file| file.format() == *format))
        {
            let own: Vec<&ReleaseFile<'_>> = own.iter().copied().filter(|file| file.format() == format).collect();
            let signer = signer.as_ref().filter(|_| !target.is_local());
            let route = open::destination(settings, target, format, signer, out).and_then(|destination| {
                let ask = || survey(target, format, destination, &own, options, &mut found);
                timings::step("ask", &format!("{format}s at {}", target.name), || pool.install(ask))
            });
            match route {
                Ok(route) => routes.push(route),
                Err(error) => found.push(format!("{error:#}")),
            }
        }
        faults.extend(listed(&target.name, &found));
    }
    if !faults.is_empty() {
        bail!("nothing was published:\n{}", faults.join("\n"));
    }
    if !options.dry_run {
        pool.install(|| send(&routes, options)).map_err(|error| {
            anyhow::anyhow!("{error:#}\nhelp: run the same command again, which goes on where this stopped")
        })?;
    }
    Ok(targets.iter().map(|target| report(target, &routes, options)).collect())
}

/// Each fault once, and each help once, after all the faults that it is for.
fn listed(name: &str, faults: &[String]) -> Vec<String> {
    let split: Vec<(&str, &str)> =
        text::unique(faults.iter().map(|fault| fault.split_at(fault.find("\nhelp:").unwrap_or(fault.len()))));
    let group = |help: &str| {
        let own = split
            .iter()
            .filter(|(_, it)| *it == help)
            .map(|(fault, _)| format!("- {name}: {}", fault.replace('\n', "\n  ")));
        text::join(own, "\n") + &help.replace('\n', "\n  ")
    };
    text::unique(split.iter().map(|(_, help)| *help)).into_iter().map(group).collect()
}

/// What can be held against a release without asking the destination.
fn objections(
    target: &Destination<'_>,
    manifest: &Manifest,
    files: &[&ReleaseFile<'_>],
    options: PublishOptions,
) -> Vec<String> {
    let mut found = Vec::new();
    let is_sent = |it: &&Packaged| {
        files
            .iter()
            .any(|file| file.artifact.variant.as_ref() == Some(&it.name) && file.artifact.platform == Some(it.platform))
    };
    let allowed = options.allow_untested || target.table.allow_untested;
    let unproven = manifest
        .variants
        .iter()
        .filter(is_sent)
        .filter(|it| it.tests == Verdict::Failed || (it.tests == Verdict::Untested && !allowed));
    let unproven: Vec<_> = unproven.collect();
    let runs_here = |it: &&Packaged| {
        target
            .plan
            .variant(&it.name, target.plan.host)
            .is_some_and(|own| own.platform == it.platform && own.needs.gpu.is_none())
    };
    let help = if unproven.iter().all(runs_here) {
        "give the core a test or a `smoke` program"
    } else {
        "run `xtask-dist test --stage` on a machine that fits them"
    };
    let unproven = text::join(unproven.iter().map(|it| format!("{} ({})", it.name, it.platform)), ", ");
    if !unproven.is_empty() {
        found.push(format!("untested: {unproven}\nhelp: {help}, or pass --allow-untested"));
    }
    if options.partial && target.table.kind == DestinationKind::Central {
        found.push(
            "a Central release is one bundle, so it cannot be --partial\nhelp: package all variants in one run"
                .to_owned(),
        );
    }
    for file in files.iter().filter(|file| target.size_limit().is_some_and(|limit| file.artifact.size > limit)) {
        found.push(format!(
            "{} has {}, over the limit of {}\nhelp: send it elsewhere with `variants`, or set `max-size` if the limit is higher",
            file.artifact.file_name(),
            text::size(file.artifact.size),
            text::size(target.size_limit().unwrap_or_default())
        ));
    }
    found
}

/// Asks the destination what it holds, and adds to `faults` what forbids going on.
fn survey<'a>(
    target: &'a Destination<'a>,
    format: Format,
    mut destination: Box<dyn Repository + 'a>,
    files: &[&'a ReleaseFile<'a>],
    options: PublishOptions,
    faults: &mut Vec<String>,
) -> Result<Route<'a>> {
    destination.prepare(files, options)?;
    let states = files.par_iter().map(|file| destination.state(file)).collect::<Result<Vec<_>>>()?;
    let mut route = Route { target, format, destination, files: Vec::new() };
    let mut conflicts = Vec::new();
    for (file, state) in files.iter().zip(states) {
        match state {
            FileState::Absent => route.files.push((file, FileAction::Upload)),
            FileState::Same => route.files.push((file, FileAction::Skip)),
            FileState::Other if target.replaces() => route.files.push((file, FileAction::Replace)),
            FileState::Other => conflicts.push(file.artifact.file_name()),
        }
    }
    if !conflicts.is_empty() {
        faults.push(format!(
            "already published with other bytes: {}\nhelp: a release never changes, so raise the version or pass --set-version",
            conflicts.join(", ")
        ));
    }
    let mut missing = Vec::new();
    for variant in target.expected(format).into_iter().filter(|_| !options.partial && !target.is_local()) {
        if !files.iter().any(|file| file.artifact.is_of(variant)) && !route.destination.has(variant)? {
            missing.push(variant.id().to_string());
        }
    }
    if !missing.is_empty() {
        faults.push(format!(
            "the release is not whole without {}\nhelp: package them too (--platform all), narrow the destination's `variants`, or pass --partial",
            missing.join(", ")
        ));
    }
    if route.files.iter().any(|(_, action)| *action != FileAction::Skip) {
        route.destination.check_access()?;
    }
    Ok(route)
}

fn send(routes: &[Route<'_>], options: PublishOptions) -> Result<()> {
    for now in [Wave::Variants, Wave::Loaders, Wave::Frontends] {
        // Maven takes a POM as the sign that its jars are there.
        for poms in [false, true] {
            let due = |file: &ReleaseFile<'_>, action: FileAction| {
                action != FileAction::Skip && wave(file) == now && (file.artifact.kind == ArtifactKind::Pom) == poms
            };
            let uploads = routes.iter().flat_map(|route| {
                route.files.iter().filter(|(file, action)| due(file, *action)).map(move |(file, _)| (route, *file))
            });
            uploads.collect::<Vec<_>>().into_par_iter().with_max_len(1).try_for_each(|(route, file)| {
                let (name, to) = (file.artifact.file_name(), &route.target.name);
                if !route.target.is_local() {
                    progress::status("Uploading", format!("{name} to {to}"));
                }
                timings::step("upload", &format!("{name} to {to}"), || route.destination.upload(file))
                    .with_context(|| format!("cannot publish {name} to {to}"))
            })?;
        }
        for route in routes.iter().filter(|_| now != Wave::Variants && !options.partial) {
            let files: Vec<&ReleaseFile<'_>> = route
                .files
                .iter()
                .map(|(file, _)| *file)
                .filter(|file| (wave(file) == Wave::Frontends) == (now == Wave::Frontends))
                .collect();
            if now == Wave::Loaders || !files.is_empty() {
                timings::step("index", &format!("{}s at {}", route.format, route.target.name), || {
                    route.destination.commit(&files)
                })
                .with_context(|| format!("cannot complete the release at {}", route.target.name))?;
            }
        }
    }
    Ok(())
}

fn report(target: &Destination<'_>, routes: &[Route<'_>], options: PublishOptions) -> DestinationReport {
    let routes = || routes.iter().filter(|route| route.target.name == target.name);
    let step = |(file, action): &(&ReleaseFile<'_>, FileAction)| PlannedFile {
        file: file.artifact.file_name(),
        size: file.artifact.size,
        action: *action,
    };
    let index = |route: &Route<'_>| formats::of(route.format).index_title(target.table.kind);
    let mut files: Vec<_> = routes().flat_map(|route| &route.files).collect();
    files.sort_by_key(|(file, _)| wave(file) as u8);
    DestinationReport {
        name: target.name.clone(),
        location: target.location(),
        files: files.into_iter().map(step).collect(),
        indexes: routes().filter(|_| !options.partial).filter_map(index).collect(),
    }
}
