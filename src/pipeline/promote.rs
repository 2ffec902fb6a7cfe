//! Publishes a release that some destinations hold to others, as the same bytes and through the same gates.

use anyhow::Result;

use super::project::Project;
use super::{manifest_check, verdicts};
use crate::manifest::Manifest;
use crate::publish::manage::fetch::Published;
use crate::publish::{self, DestinationReport, Packages};
use crate::store::destination::Destination;
use crate::store::repository::PublishOptions;
use crate::sys::files;
use crate::verify::failures;

/// What a promotion sent, or with `--dry-run` would send.
#[derive(Debug)]
pub struct Promotion {
    pub manifest: Manifest,
    pub reports: Vec<DestinationReport>,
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

    let temp = files::private_temp_dir()?;
    let is_wanted = |artifact: &_| targets.iter().any(|target| target.takes(artifact));
    let manifest = published.download(&plan.name, is_wanted, temp.path())?;

    // This machine may have seen these very packages fail since they were published. Their SBOMs identify them.
    let mut with_all_files = manifest.clone();
    with_all_files.artifacts.extend(available);
    verdicts::refuse_failed(&with_all_files, &project.out)?;
    failures::refuse_failed(&with_all_files, &project.out)?;

    let reports = publish::publish(Packages { manifest: &manifest, dir: temp.path() }, &project.out, targets, options)?;
    Ok(Promotion { manifest, reports })
}
