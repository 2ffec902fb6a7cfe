//! Sends what a manifest lists to its destinations: all is checked first, and every step can be repeated.

pub mod credentials;
mod destination;
mod layout;
mod open;
mod service;
mod sign;
pub mod stages;
mod store;
pub mod target;

use std::path::Path;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use serde::Serialize;

use self::destination::{Destination, File, State};
use self::sign::Signer;
use self::target::Target;
use crate::config::Config;
use crate::config::destination::Kind;
use crate::config::matrix::Format;
use crate::package::manifest::{self, Manifest};
use crate::stage::evidence::Verdict;
use crate::sys::{progress, text, timings};

const PARALLEL_REQUESTS: usize = 4;

#[derive(Clone, Copy, Default)]
pub struct Options {
    pub dry_run: bool,
    pub allow_untested: bool,
    pub partial: bool,
}

/// What a destination is sent, or with `--dry-run` would be.
#[derive(Serialize)]
pub struct Report {
    pub name: String,
    pub location: String,
    pub files: Vec<Step>,
    /// What is brought up to date after the files.
    pub indexes: Vec<&'static str>,
}

#[derive(Serialize)]
pub struct Step {
    pub file: String,
    pub size: u64,
    pub action: Action,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Upload,
    Replace,
    /// The destination holds these bytes.
    Skip,
}

/// One format at one destination, and what is to be done there.
struct Route<'a> {
    target: &'a Target<'a>,
    format: Format,
    destination: Box<dyn Destination + 'a>,
    files: Vec<(&'a File<'a>, Action)>,
}

/// Nothing may be seen to point at what is not there yet, so files go in this order, at all destinations.
#[derive(Clone, Copy, PartialEq)]
enum Wave {
    Variants,
    Loaders,
    Frontends,
}

fn wave(file: &File<'_>) -> Wave {
    match (&file.artifact.variant, &file.artifact.frontend) {
        (Some(_), _) => Wave::Variants,
        (None, None) => Wave::Loaders,
        (None, Some(_)) => Wave::Frontends,
    }
}

/// The targets' plan is that of the manifest's version.
pub fn publish(
    config: &Config,
    manifest: &Manifest,
    out: &Path,
    targets: &[Target<'_>],
    options: Options,
) -> Result<Vec<Report>> {
    let signer = Signer::for_targets(config, targets)?;
    let goes = |target: &Target<'_>, artifact: &manifest::Artifact| {
        target.takes(artifact) && (artifact.variant.is_some() || !options.partial)
    };
    let wanted = manifest.artifacts.par_iter().filter(|artifact| targets.iter().any(|target| goes(target, artifact)));
    let files = timings::step("check packages", "", || {
        wanted.map(|artifact| File::new(artifact, out)).collect::<Result<Vec<_>>>()
    })?;
    let pool = rayon::ThreadPoolBuilder::new().num_threads(PARALLEL_REQUESTS).build()?;

    let (mut routes, mut faults) = (Vec::new(), Vec::new());
    for target in targets {
        let own: Vec<&File<'_>> = files.iter().filter(|file| goes(target, file.artifact)).collect();
        let mut found = objections(target, manifest, &own, options);
        for format in Format::ALL
            .into_iter()
            .filter(|format| !target.expected(*format).is_empty() || own.iter().any(|file| file.format() == *format))
        {
            let own: Vec<&File<'_>> = own.iter().copied().filter(|file| file.format() == format).collect();
            let signer = signer.as_ref().filter(|_| !target.is_local());
            let route = open::destination(config, target, format, signer, out).and_then(|destination| {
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
fn objections(target: &Target<'_>, manifest: &Manifest, files: &[&File<'_>], options: Options) -> Vec<String> {
    let mut found = Vec::new();
    let is_sent = |it: &&manifest::Packaged| {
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
    let runs_here = |it: &&manifest::Packaged| {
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
    if options.partial && target.table.kind == Kind::Central {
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
    target: &'a Target<'a>,
    format: Format,
    mut destination: Box<dyn Destination + 'a>,
    files: &[&'a File<'a>],
    options: Options,
    faults: &mut Vec<String>,
) -> Result<Route<'a>> {
    destination.prepare(files, options)?;
    let states = files.par_iter().map(|file| destination.state(file)).collect::<Result<Vec<_>>>()?;
    let mut route = Route { target, format, destination, files: Vec::new() };
    let mut conflicts = Vec::new();
    for (file, state) in files.iter().zip(states) {
        match state {
            State::Absent => route.files.push((file, Action::Upload)),
            State::Same => route.files.push((file, Action::Skip)),
            State::Other if target.replaces() => route.files.push((file, Action::Replace)),
            State::Other => conflicts.push(file.artifact.file_name()),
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
            missing.push(variant.id());
        }
    }
    if !missing.is_empty() {
        faults.push(format!(
            "the release is not whole without {}\nhelp: package them too (--platform all), narrow the destination's `variants`, or pass --partial",
            missing.join(", ")
        ));
    }
    if route.files.iter().any(|(_, action)| *action != Action::Skip) {
        route.destination.check_access()?;
    }
    Ok(route)
}

fn send(routes: &[Route<'_>], options: Options) -> Result<()> {
    for now in [Wave::Variants, Wave::Loaders, Wave::Frontends] {
        // Maven takes a POM as the sign that its jars are there.
        for poms in [false, true] {
            let due = |file: &File<'_>, action: Action| {
                action != Action::Skip && wave(file) == now && (file.artifact.kind == manifest::Kind::Pom) == poms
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
            let files: Vec<&File<'_>> = route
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

fn report(target: &Target<'_>, routes: &[Route<'_>], options: Options) -> Report {
    let routes = || routes.iter().filter(|route| route.target.name == target.name);
    let step = |(file, action): &(&File<'_>, Action)| Step {
        file: file.artifact.file_name(),
        size: file.artifact.size,
        action: *action,
    };
    let index = |route: &Route<'_>| match route.format {
        Format::Archive => Some("Julia's Artifacts.toml"),
        Format::Jar => (target.table.kind != Kind::Central).then_some("Maven metadata"),
        Format::Wheel => None,
        Format::Image => Some("image indexes and tags"),
    };
    let mut files: Vec<_> = routes().flat_map(|route| &route.files).collect();
    files.sort_by_key(|(file, _)| wave(file) as u8);
    Report {
        name: target.name.clone(),
        location: target.location(),
        files: files.into_iter().map(step).collect(),
        indexes: routes().filter(|_| !options.partial).filter_map(index).collect(),
    }
}
