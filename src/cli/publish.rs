//! The `publish` command, which uploads the packages that the last run listed in `manifest.json`.
//!
//! A destination is a place to publish to. The built-in one, `local`, is a directory inside the output directory.

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::formats::{self, wheel};
use crate::manifest::Manifest;
use crate::model::format::Format;
use crate::net::http::Url;
use crate::pipeline::packaged::{self, PackagedProject};
use crate::pipeline::session::lock_out_dir;
use crate::pipeline::{source_tree, verdicts};
use crate::plan::settings::Settings;
use crate::plan::variant::Variant;
use crate::publish::{self, AccessReport, DestinationReport, FileAction, Packages, PlannedFile};
use crate::store::destination::Destination;
use crate::store::repository::PublishOptions;
use crate::sys::{process, text};
use crate::verify::failures;

#[derive(Debug, clap::Args)]
pub struct PublishArguments {
    /// A destination, [publish.NAME] in the matrix; repeatable [default: local, which is dist/repo]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    pub to: Vec<String>,
    /// Check everything and print the plan, but publish nothing
    #[arg(long)]
    dry_run: bool,
    /// Also publish variants whose device tests have not run
    #[arg(long)]
    allow_untested: bool,
    /// Upload only these variants' files, and leave loaders and indexes to a later run
    #[arg(long)]
    partial: bool,
}

impl PublishArguments {
    pub fn options(&self) -> PublishOptions {
        PublishOptions { dry_run: self.dry_run, allow_untested: self.allow_untested, partial: self.partial }
    }

    /// Rejects a `--to` that is unknown, or that `--offline` forbids, before any work is done.
    pub fn check_destinations(&self, shared: &Shared, settings: &Settings) -> Result<()> {
        for name in &self.to {
            packaged::check_reachable(&settings.destination(name)?, shared.network())?;
        }
        Ok(())
    }
}

/// The JSON document of `publish`.
#[derive(Debug, Serialize)]
struct PublishJson<'a> {
    dry_run: bool,
    destinations: &'a [DestinationReport],
}

/// Publishes the packages of the manifest, and shows what each destination was sent.
pub fn run(shared: &Shared, arguments: &PublishArguments) -> Result<()> {
    let matrix = shared.load_matrix()?;
    arguments.check_destinations(shared, &matrix.settings)?;
    let _out = lock_out_dir(&matrix.out)?;
    let PackagedProject { project, manifest } = shared.packaged_project(matrix)?;
    source_tree::warn_if_of_other_commit(&project.plan.settings.root, manifest.origin.as_ref(), "the packages");
    verdicts::refuse_failed(&manifest, &project.out)?;
    failures::refuse_failed(&manifest, &project.out)?;
    // Opening the cache enables cached file digests. That only saves time, so a failure to open it is ignored.
    let _cache = project.cache();
    let destinations = Destination::named(&project.plan, &project.out, &arguments.to)?;
    let options = arguments.options();
    let packages = Packages { manifest: &manifest, dir: &project.out };
    let reports = publish::publish(packages, &project.out, &destinations, options)?;
    if shared.json {
        return output::json(&PublishJson { dry_run: options.dry_run, destinations: &reports });
    }
    show(&destinations, &reports, &manifest, options)
}

/// Prints what was sent to each destination, or in a dry run what would be. `reports` parallels `destinations`.
pub fn show(
    destinations: &[Destination<'_>],
    reports: &[DestinationReport],
    manifest: &Manifest,
    options: PublishOptions,
) -> Result<()> {
    for (destination, report) in destinations.iter().zip(reports) {
        if options.dry_run {
            show_plan(report);
            continue;
        }
        let summary = format!("\nPublished to {}: {}.", report.location, counts(report, "sent"));
        if options.partial {
            output::line(format!("{summary} Publish without --partial to complete the release."));
            continue;
        }
        output::line(summary);
        if destination.is_local() {
            show_how_to_try(destination, manifest)?;
        }
    }
    Ok(())
}

fn show_plan(report: &DestinationReport) {
    output::line(format!("\nPlan for {} ({}): {}.", report.name, report.location, counts(report, "to send")));
    let row = |file: &PlannedFile| [file.action.to_string(), file.file.clone(), text::size(file.size)];
    output::table(["action", "file", "size"], report.files.iter().map(row));
    if !report.indexes.is_empty() {
        output::line(format!("Then, where they differ: {}.", report.indexes.join(", ")));
    }
    match (report.access, &report.access_reason) {
        (AccessReport::NotChecked, Some(reason)) => output::line(format!("Write access: not checked: {reason}.")),
        (AccessReport::Granted, _) => output::line("Write access: granted."),
        _ => {}
    }
}

/// Returns a summary such as `2 files (1.50 MiB) sent, 3 already there`, where `sent` is the given `verb`.
fn counts(report: &DestinationReport, verb: &str) -> String {
    let sent: Vec<&PlannedFile> = report.files.iter().filter(|file| file.action != FileAction::Skip).collect();
    let noun = if sent.len() == 1 { "file" } else { "files" };
    let size = text::size(sent.iter().map(|file| file.size).sum());
    format!("{} {noun} ({size}) {verb}, {} already there", sent.len(), report.files.len() - sent.len())
}

/// Prints the commands that install and load the best wheel for this host from the `local` destination.
///
/// Prints nothing if no published wheel runs on this host.
fn show_how_to_try(local: &Destination<'_>, manifest: &Manifest) -> Result<()> {
    let plan = local.plan;
    let Some(variant) = packaged::best_wheel_variant(plan, manifest)? else { return Ok(()) };
    let is_packaged = |default: &&Variant| manifest.artifacts.iter().any(|artifact| artifact.is_of(default));
    let defaults = wheel::default_variants(plan);
    if let Some(missing) = defaults.iter().find(|it| it.platform == variant.platform && !is_packaged(it)) {
        output::line(format!("To install from there, pip also needs the default variant, {}.", missing.name));
    }
    let index_dir = local.dir.join(formats::of(Format::Wheel).repository_dir().trim_end_matches('/'));
    let Ok(index) = Url::from_file_path(index_dir) else { return Ok(()) };
    let needs_other_index = plan.python.as_ref().is_some_and(|python| python.has_dependencies);
    let option = if needs_other_index { "--extra-index-url" } else { "--index-url" };
    let install = process::quote(["pip", "install", option, index.as_str(), &wheel::requirement(plan, variant)]);
    output::line(format!("Try it:\n  {install}\n  python -m {} --explain", wheel::loader_module(plan)));
    Ok(())
}
