//! `publish`

use anyhow::Result;
use serde_json::json;

use super::output;
use super::shared::Shared;
use crate::config::matrix::Format;
use crate::host::{Host, rule};
use crate::package::manifest::Manifest;
use crate::pipeline::project::{Project, claim};
use crate::publish::target::Target;
use crate::publish::{Action, Options, Report, publish};
use crate::sys::{process, text};

#[derive(clap::Args)]
pub struct Arguments {
    /// A [publish.NAME] of the matrix; repeatable [default: local, which is dist/repo]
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

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let mut project = shared.project()?;
    Target::named(&project.config, &project.plan, &project.out, &arguments.to)?;
    let (_, _claim) = claim(&project.out)?;
    // It only spares reading the packages again, so a machine that can have no cache publishes too.
    let _memos = project.cache();
    let manifest = shared.manifest(&mut project)?;
    let targets = Target::named(&project.config, &project.plan, &project.out, &arguments.to)?;
    let reports = send(shared, arguments, &project, &manifest, &targets)?;
    if shared.json { output::json(&json!({ "dry_run": arguments.dry_run, "destinations": reports })) } else { Ok(()) }
}

/// Publishes, and unless JSON is wanted says what happened.
pub fn send(
    shared: &Shared,
    arguments: &Arguments,
    project: &Project,
    manifest: &Manifest,
    targets: &[Target<'_>],
) -> Result<Vec<Report>> {
    targets.iter().try_for_each(|target| shared.may_reach(target))?;
    let options =
        Options { dry_run: arguments.dry_run, allow_untested: arguments.allow_untested, partial: arguments.partial };
    let reports = publish(&project.config, manifest, &project.out, targets, options)?;
    for (target, report) in targets.iter().zip(&reports).filter(|_| !shared.json) {
        let (sent, kept): (Vec<_>, Vec<_>) = report.files.iter().partition(|step| step.action != Action::Skip);
        let counts = format!(
            "{} {} ({}) to send, {} already there",
            sent.len(),
            if sent.len() == 1 { "file" } else { "files" },
            text::size(sent.iter().map(|step| step.size).sum()),
            kept.len()
        );
        if options.dry_run {
            output::line(format!("\nPlan for {} ({}): {counts}.", report.name, report.location));
            let action = |action: Action| ["upload", "replace", "skip"][action as usize].to_owned();
            output::table(
                ["action", "file", "size"],
                report.files.iter().map(|step| [action(step.action), step.file.clone(), text::size(step.size)]),
            );
            if !report.indexes.is_empty() {
                output::line(format!("Then, where they differ: {}.", report.indexes.join(", ")));
            }
            continue;
        }
        let ending = if options.partial { " Publish without --partial to complete the release." } else { "" };
        output::line(format!("\nPublished to {}: {}.{ending}", report.location, counts.replace("to send", "sent")));
        if target.is_local() && !options.partial {
            suggest(project, manifest, target)?;
        }
    }
    Ok(reports)
}

/// What to type next, for the best packaged variant that this host can run.
fn suggest(project: &Project, manifest: &Manifest, local: &Target<'_>) -> Result<()> {
    let (plan, names) = (&project.plan, &project.plan.names);
    let has_gpu_variant = plan.variants.iter().any(|variant| variant.needs.gpu.is_some());
    let fitting =
        rule::choose(&plan.variants, &if has_gpu_variant { Host::detect()? } else { Host::without_gpus()? }).fitting;
    let packaged = |variant: &&_| {
        names.holds(Format::Wheel, variant) && manifest.artifacts.iter().any(|artifact| artifact.is_of(variant))
    };
    if let Some((variant, index)) =
        fitting.into_iter().find(packaged).zip(crate::net::http::Url::from_file_path(local.folder.join("simple")).ok())
    {
        let wanted = format!("{}[{}]=={}", names.name(Format::Wheel), variant.name, plan.versions.python);
        output::line(format!(
            "Try it:\n  {}",
            process::quote(["pip", "install", "--index-url", index.as_str(), &wanted])
        ));
        output::line(format!("  python -m {} --explain", names.python_module()));
    }
    Ok(())
}
