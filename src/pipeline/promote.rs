//! Publishes a release that some destinations hold to others, as the same bytes and through the same gates.

use anyhow::Result;

use super::project::Project;
use super::{manifest_check, verdicts};
use crate::formats::{self, frontend};
use crate::manifest::{Artifact, Manifest};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::publish::manage::fetch::Published;
use crate::publish::{self, DestinationReport, Packages};
use crate::store::destination::Destination;
use crate::store::repository::PublishOptions;
use crate::sys::{files, progress};
use crate::verify::failures;

/// What a promotion sent, or with `--dry-run` would send.
#[derive(Debug)]
pub struct Promotion {
    pub manifest: Manifest,
    pub reports: Vec<DestinationReport>,
}

/// Warns if a target would take a frontend's packages, and the release has none that are known to belong to it.
fn warn_of_missing_frontends(available: &[Artifact], plan: &Plan, targets: &[Destination<'_>]) {
    for format in [Format::Jar, Format::Wheel] {
        let frontends = frontend::that_may_make(plan, format);
        let is_taken = targets.iter().any(|target| target.settings.formats.contains(&format));
        let is_known = available.iter().any(|artifact| artifact.frontend.is_some() && artifact.kind.format() == format);
        if is_taken && !is_known && !frontends.is_empty() {
            let names = frontends.join(", ");
            progress::warn(format!("no record lists {format}s of the frontends ({names}), so any are left out"));
        }
    }
}

/// Downloads the project's planned version from `sources`, and publishes it to `targets`.
pub fn run(
    project: &Project,
    sources: &[Destination<'_>],
    targets: &[Destination<'_>],
    options: PublishOptions,
) -> Result<Promotion> {
    let plan = &project.plan;
    let published = Published::find(sources, &plan.versions.semver, &project.out)?;
    let available = published.artifacts()?;
    manifest_check::check_promotion(&available, plan, targets)?;
    warn_of_missing_frontends(&available, plan, targets);

    let temp = files::private_temp_dir()?;
    let is_wanted = |artifact: &_| targets.iter().any(|target| formats::goes_to(target, artifact));
    let manifest = published.download(&plan.name, is_wanted, temp.path())?;

    // This machine may have seen these very packages fail since they were published. Their SBOMs identify them.
    let mut with_all_files = manifest.clone();
    with_all_files.artifacts.extend(available);
    verdicts::refuse_failed(&with_all_files, &project.out)?;
    failures::refuse_failed(&with_all_files, &project.out)?;

    let reports = publish::publish(Packages { manifest: &manifest, dir: temp.path() }, &project.out, targets, options)?;
    Ok(Promotion { manifest, reports })
}
