//! The `package` and `release` commands.
//!
//! Packages are made from stages, the directories with each variant's build output. The manifest lists the packages.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::outcomes::{self, VariantJson};
use super::output;
use super::publish::{self, PublishArguments};
use super::shared::Shared;
use super::verify::{self, VerifyJson};
use crate::manifest::Artifact;
use crate::pipeline::packaged;
use crate::pipeline::release::{self, Milestone, ReleaseRequest, StageSource};
use crate::pipeline::session::{Session, lock_out_dir};
use crate::publish::DestinationReport;
use crate::store::destination::Destination;
use crate::sys::files;
use crate::verify::Check;

#[derive(Debug, clap::Args)]
pub struct PackageArguments {
    /// Package these stages, or the stages in these directories, for all platforms; build and test nothing
    #[arg(long, value_name = "DIR", num_args = 1..)]
    stages: Vec<PathBuf>,
}

#[derive(Debug, clap::Args)]
pub struct ReleaseArguments {
    #[command(flatten)]
    publish: PublishArguments,
    /// Run `verify` before anything is published
    #[arg(long)]
    verify: bool,
}

/// The JSON document of a `release` that succeeded.
#[derive(Debug, Serialize)]
struct ReleaseJson<'a> {
    name: &'a str,
    version: &'a semver::Version,
    variants: Vec<VariantJson<'a>>,
    artifacts: &'a [Artifact],
    /// The results of `--verify`, or null without it.
    checks: Option<&'a [Check]>,
    destinations: &'a [DestinationReport],
}

/// Runs `package`: builds and tests the variants, or takes existing stages from `--stages`, and packages them.
///
/// With `--json` it prints the manifest.
pub fn package(shared: &Shared, arguments: &PackageArguments) -> Result<()> {
    let project = shared.project()?;
    let source = match arguments.stages.as_slice() {
        [] => StageSource::Build,
        dirs => StageSource::Gather(dirs),
    };
    let selected = match source {
        StageSource::Build => shared.variants(&project)?,
        StageSource::Gather(_) => project.plan.select(&shared.variant, shared.platforms_or_all())?,
    };
    let out = lock_out_dir(&project.out)?;
    let session = Session::open_to_build(&project)?;
    let run = release::package(&session, &out, &selected, source, &|milestone| show(shared, milestone))?;
    if shared.json {
        return output::json(&run.manifest);
    }
    let path = files::display(&out.path.join("manifest.json"));
    output::line(format!("\n{path} lists {} artifacts.", run.manifest.artifacts.len()));
    Ok(())
}

/// Runs `release`: builds, tests, packages, optionally verifies, and publishes the selected variants.
pub fn release(shared: &Shared, arguments: &ReleaseArguments) -> Result<()> {
    let project = shared.project()?;
    let selected = shared.variants(&project)?;
    arguments.publish.check_destinations(shared, &project.plan.settings)?;
    let destinations = Destination::named(&project.plan, &project.out, &arguments.publish.to)?;
    let options = arguments.publish.options();
    let request = ReleaseRequest { verify: arguments.verify, destinations: &destinations, options };
    let out = lock_out_dir(&project.out)?;
    let session = Session::open_to_build(&project)?;
    let run = release::release(&session, &out, &selected, &request, &|milestone| show(shared, milestone))?;
    let manifest = &run.packaged.manifest;
    if !shared.json {
        return publish::show(&destinations, &run.reports, manifest, options);
    }
    output::json(&ReleaseJson {
        name: &manifest.name,
        version: &manifest.version,
        variants: run.packaged.outcomes.iter().map(VariantJson::new).collect(),
        artifacts: &manifest.artifacts,
        checks: run.checks.as_deref(),
        destinations: &run.reports,
    })
}

/// Prints the result of a finished step. A run prints only one JSON document, so with `--json` a step prints its result
/// only if the run fails there.
fn show(shared: &Shared, milestone: Milestone<'_>) -> Result<()> {
    match milestone {
        Milestone::VariantsFailed(outcomes) => outcomes::show(shared, outcomes)?,
        Milestone::Packaged(run) => {
            if !shared.json {
                outcomes::table(&run.outcomes, Some(&run.manifest));
            }
        }
        Milestone::Verified(checks) => {
            verify::show_failures(checks);
            if !shared.json {
                verify::show_table(checks);
            } else if packaged::check_all(checks).is_err() {
                output::json(&VerifyJson { checks })?;
            }
        }
    }
    Ok(())
}
