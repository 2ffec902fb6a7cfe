//! The commands that work on what has been published: `status`, `promote`, `yank` and `expire`.

use anyhow::Result;
use semver::Version;
use serde::Serialize;

use super::shared::{Shared, parse_version};
use super::{output, publish};
use crate::model::variant_name::VariantName;
use crate::pipeline::project::Project;
use crate::pipeline::{packaged, promote};
use crate::plan::destination::LOCAL;
use crate::plan::version::Versions;
use crate::publish::DestinationReport;
use crate::publish::manage::expire::{self, ExpireReport, ExpireRequest};
use crate::publish::manage::status;
use crate::publish::manage::yank::{self, YankReport, YankRequest};
use crate::store::destination::Destination;
use crate::store::release::{Release, ReleaseState, ReleasedVariant};
use crate::store::repository::PublishOptions;
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::{secrets, text};

#[derive(Debug, clap::Args)]
pub struct StatusArguments {
    /// A destination; repeatable [default: all in the matrix, or else local]
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    from: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct PromoteArguments {
    /// The release's version
    #[arg(id = "promoted", value_name = "VERSION", value_parser = parse_published_version)]
    version: Version,
    /// The destination that holds the release; repeatable, if its formats are at several
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
    from: Vec<String>,
    /// The destination that gets it; repeatable
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
    to: Vec<String>,
    /// Check everything and print the plan, but publish nothing
    #[arg(long)]
    dry_run: bool,
    /// Also publish variants whose device tests have not run
    #[arg(long)]
    allow_untested: bool,
}

#[derive(Debug, clap::Args)]
pub struct YankArguments {
    /// The release's version
    #[arg(id = "yanked", value_name = "VERSION", value_parser = parse_published_version)]
    version: Version,
    /// The destination that holds the release; repeatable
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
    from: Vec<String>,
    /// What pip and the release's page tell users
    #[arg(long, value_name = "TEXT", conflicts_with = "undo")]
    reason: Option<String>,
    /// Offer the release again
    #[arg(long)]
    undo: bool,
    /// Print the plan, but change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Debug, clap::Args)]
pub struct ExpireArguments {
    /// The destination; repeatable
    #[arg(long, required = true, value_name = "NAME", value_delimiter = ',')]
    from: Vec<String>,
    /// How many of the newest prereleases stay
    #[arg(long, value_name = "N")]
    keep: usize,
    /// Delete the others, instead of only printing the plan
    #[arg(long)]
    apply: bool,
    /// Only print the plan, which is the default
    #[arg(long, conflicts_with = "apply")]
    dry_run: bool,
}

/// Parses a version, also as pip shows it.
fn parse_published_version(text: &str) -> Result<Version, String> {
    Versions::from_python(text).map_or_else(|| parse_version(text), |versions| Ok(versions.semver))
}

/// The JSON document of `status`.
#[derive(Debug, Serialize)]
struct StatusJson {
    destinations: Vec<DestinationStatus>,
}

#[derive(Debug, Serialize)]
struct DestinationStatus {
    name: String,
    location: String,
    /// The newest is first. It is null if the destination could not be read.
    releases: Option<Vec<ReleaseStatus>>,
    error: Option<String>,
}

#[derive(Debug, Serialize)]
struct ReleaseStatus {
    version: Version,
    state: ReleaseState,
    variants: Vec<VariantName>,
    /// Each variant on each of its platforms.
    builds: Vec<ReleasedVariant>,
    /// Why it was yanked.
    reason: Option<String>,
    /// The coordinates of its files that have not arrived, or are lost or damaged.
    missing: Vec<String>,
}

/// The JSON document of `promote`, `yank` or `expire`.
#[derive(Debug, Serialize)]
struct ChangeJson<'a, T> {
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<&'a Version>,
    dry_run: bool,
    destinations: &'a [T],
}

/// Looks up destinations, and rejects any that `--offline` forbids.
fn destinations<'a>(shared: &Shared, project: &'a Project, names: &[String]) -> Result<Vec<Destination<'a>>> {
    let mut destinations = Vec::new();
    for name in text::unique(names) {
        let destination = Destination::new(&project.plan, &project.out, name)?;
        packaged::check_reachable(&destination.settings, shared.network())?;
        destinations.push(destination);
    }
    Ok(destinations)
}

/// Shows the releases of each destination. One that cannot be read fails the command, after the others are shown.
pub fn status(shared: &Shared, arguments: &StatusArguments) -> Result<()> {
    let project = shared.published_project(None)?;
    let mut names = arguments.from.clone();
    if names.is_empty() {
        names.extend(project.plan.settings.destinations.iter().map(|destination| destination.name.clone()));
    }
    if names.is_empty() {
        names.push(LOCAL.to_owned());
    }
    let mut statuses = Vec::new();
    let mut problems = Vec::new();
    for destination in destinations(shared, &project, &names)? {
        let mut status = DestinationStatus {
            name: destination.name.clone(),
            location: destination.location(),
            releases: None,
            error: None,
        };
        match status::releases(&destination, &project.out) {
            Ok(releases) => status.releases = Some(releases.into_iter().rev().map(ReleaseStatus::new).collect()),
            Err(error) => {
                let problem = Diagnostic::of(&error);
                status.error = Some(secrets::redact(&problem.render()));
                problems.push(problem.about(&destination.name));
            }
        }
        statuses.push(status);
    }
    if shared.json {
        output::json(&StatusJson { destinations: statuses })?;
    } else {
        statuses.iter().for_each(show_status);
    }
    if problems.is_empty() { Ok(()) } else { Err(Diagnostic::list("cannot read every destination:", problems).into()) }
}

impl ReleaseStatus {
    fn new(mut release: Release) -> Self {
        let state = release.state();
        let present: Vec<_> = release.stored().filter_map(|artifact| artifact.variant_id()).collect();
        release.variants.retain(|row| present.iter().any(|id| id.name == row.name && id.platform == row.platform));
        let variants = text::unique(release.variants.iter().map(|row| row.name.clone()));
        let missing = release.missing().map(|artifact| artifact.coordinates.to_string()).collect();
        Self { version: release.version, state, variants, builds: release.variants, reason: release.yanked, missing }
    }
}

fn show_status(status: &DestinationStatus) {
    let Some(releases) = &status.releases else { return };
    output::line(format!("{} ({})", status.name, status.location));
    if releases.is_empty() {
        output::line("no releases\n");
        return;
    }
    let row = |release: &ReleaseStatus| {
        let reason = text::one_line(release.reason.as_deref().unwrap_or_default());
        [release.version.to_string(), release.state.to_string(), text::join(&release.variants, " "), reason]
    };
    output::table(["version", "state", "variants", "reason"], releases.iter().map(row));
    for release in releases.iter().filter(|release| !release.missing.is_empty()) {
        output::line(format!("{} lacks {}", release.version, text::short_list(&release.missing)));
    }
    output::line("");
}

/// Publishes a version that some destinations hold to others.
pub fn promote(shared: &Shared, arguments: &PromoteArguments) -> Result<()> {
    let project = shared.published_project(Some(&arguments.version))?;
    if let Some(name) = arguments.to.iter().find(|name| arguments.from.contains(name)) {
        return Err(ConfigError::new(format!("`{name}` is given as both --from and --to")).into());
    }
    let sources = destinations(shared, &project, &arguments.from)?;
    destinations(shared, &project, &arguments.to)?;
    let targets = Destination::named(&project.plan, &project.out, &arguments.to)?;
    let options =
        PublishOptions { dry_run: arguments.dry_run, allow_untested: arguments.allow_untested, partial: false };
    let promotion = promote::run(&project, &sources, &targets, options)?;
    if shared.json {
        let destinations: &[DestinationReport] = &promotion.reports;
        return output::json(&ChangeJson { version: Some(&arguments.version), dry_run: options.dry_run, destinations });
    }
    publish::show(&targets, &promotion.reports, &promotion.manifest, options)
}

/// Withdraws a version, or offers it again.
pub fn yank(shared: &Shared, arguments: &YankArguments) -> Result<()> {
    let version = &arguments.version;
    let project = shared.published_project(Some(version))?;
    let yanked =
        if arguments.undo { None } else { Some(text::one_line(arguments.reason.as_deref().unwrap_or_default())) };
    let request = YankRequest { version: version.clone(), yanked, dry_run: arguments.dry_run };
    let reports = yank::yank(&destinations(shared, &project, &arguments.from)?, &request, &project.out)?;
    if shared.json {
        output::json(&ChangeJson { version: Some(version), dry_run: request.dry_run, destinations: &reports })?;
    } else {
        reports.iter().filter(|report| report.by_hand.is_none()).for_each(|report| show_yank(report, &request));
    }
    let by_hand = reports.iter().filter_map(|report| Some((&report.name, report.by_hand.as_ref()?)));
    report_manual_steps(by_hand, request.dry_run, shared)
}

fn show_yank(report: &YankReport, request: &YankRequest) {
    let state = if request.yanked.is_some() { "yanked" } else { "offered" };
    let verb = match (report.changed, request.dry_run) {
        (false, _) => "was already",
        (true, false) => "is now",
        (true, true) => "would be",
    };
    let latest = match (&report.latest, &report.latest_prerelease) {
        (Some(latest), _) => format!("The newest release on offer is then {latest}."),
        (None, Some(latest)) => format!("Only prereleases are then on offer, and the newest is {latest}."),
        (None, None) => "No release is then on offer.".to_owned(),
    };
    output::line(format!("{} {verb} {state} at {}. {latest}", request.version, report.name));
}

/// Deletes old prereleases, or shows which it would.
pub fn expire(shared: &Shared, arguments: &ExpireArguments) -> Result<()> {
    let project = shared.published_project(None)?;
    let request = ExpireRequest { keep: arguments.keep, apply: arguments.apply };
    let reports = expire::expire(&destinations(shared, &project, &arguments.from)?, request, &project.out)?;
    if shared.json {
        output::json(&ChangeJson { version: None, dry_run: !request.apply, destinations: &reports })?;
    } else {
        reports.iter().for_each(|report| show_expiry(report, request));
        if !request.apply && reports.iter().any(|report| !report.expired.is_empty()) {
            output::line("Nothing was changed. Pass --apply to do this.");
        }
    }
    let by_hand = reports.iter().filter_map(|report| Some((&report.name, report.by_hand.as_ref()?)));
    report_manual_steps(by_hand, !request.apply, shared)
}

fn show_expiry(report: &ExpireReport, request: ExpireRequest) {
    if report.expired.is_empty() {
        output::line(format!("{} has nothing to expire. Prereleases kept: {}.", report.name, report.kept.len()));
        return;
    }
    output::line(format!("Prereleases at {}:", report.name));
    let deleted = if request.apply && report.by_hand.is_none() { "deleted" } else { "delete" };
    let kept = report.kept.iter().map(|version| ["keep".to_owned(), version.to_string()]);
    let expired = report.expired.iter().map(|version| [deleted.to_owned(), version.to_string()]);
    output::table(["action", "version"], kept.chain(expired));
}

/// Shows what is left to do by hand at each destination. Outside a plan that is a failure, as the change was not made.
fn report_manual_steps<'a>(
    steps: impl Iterator<Item = (&'a String, &'a String)>,
    is_plan: bool,
    shared: &Shared,
) -> Result<()> {
    let steps: Vec<Diagnostic> = steps.map(|(name, text)| Diagnostic::new(text).about(name)).collect();
    if steps.is_empty() {
        return Ok(());
    }
    let left = Diagnostic::list("this has to be done by hand:", steps);
    if !is_plan {
        return Err(left.into());
    }
    if !shared.json {
        output::line(left.render());
    }
    Ok(())
}
