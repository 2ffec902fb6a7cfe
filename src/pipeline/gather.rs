//! Takes stages that were made elsewhere as one release. Nothing is built or tested.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::Outcome;
use super::project::Workshop;
use crate::plan::variant::Variant;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{Profile, Stage};
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

/// Each of `dirs` is a stage, or holds stages up to three levels down.
pub fn gather<'a>(shop: &Workshop<'a>, variants: &[&'a Variant], dirs: &[PathBuf]) -> Result<Vec<Outcome<'a>>> {
    let mut found = Vec::new();
    for dir in dirs {
        let below =
            walkdir::WalkDir::new(dir).max_depth(3).follow_links(true).sort_by_file_name().into_iter().flatten();
        let stages: Vec<PathBuf> = below.map(walkdir::DirEntry::into_path).filter(|dir| Stage::is_at(dir)).collect();
        if stages.is_empty() {
            return Err(ConfigError::new(format!("there is no stage in {}", files::display(dir)))
                .help("give a folder such as dist/stage")
                .into());
        }
        for dir in stages {
            let stage = Stage::open(&dir)?;
            found.push((Evidence::of(&stage)?, stage));
        }
    }
    let is_of = |stage: &Stage, variant: &Variant| stage.id() == variant.id();
    found.retain(|(_, stage)| variants.iter().any(|variant| is_of(stage, variant)));
    let missing = variants.iter().filter(|variant| !found.iter().any(|(_, stage)| is_of(stage, variant)));
    let mut faults: Vec<String> = missing.map(|variant| format!("there is no stage of {}", variant.id())).collect();
    for (evidence, stage) in &found {
        let twin = found.iter().map(|(_, other)| other).find(|other| other.id() == stage.id()).unwrap_or(stage);
        let fault = objection(shop, stage, evidence.as_ref(), &found[0].1, twin)?;
        faults.extend(fault.map(|fault| format!("{} {fault}", files::display(&stage.dir))));
    }
    if !faults.is_empty() {
        bail!(
            "these stages are not one release:\n- {}\nhelp: build and test each variant from this checkout, or name fewer with --variant and --platform",
            faults.join("\n- ")
        );
    }

    // Of two copies of a stage, the one that was on a device.
    found.sort_by_key(|(evidence, _)| evidence.as_ref().is_none_or(|it| it.verdict != Verdict::Passed));
    let mut outcomes = Vec::new();
    for variant in variants {
        if let Some(at) = found.iter().position(|(_, stage)| is_of(stage, variant)) {
            let (evidence, stage) = found.remove(at);
            let sdk = shop.sdk_to_package(variant)?;
            outcomes.push(Outcome {
                variant,
                seconds: None,
                built: Some((stage, sdk)),
                api: None,
                evidence,
                error: None,
            });
        }
    }
    Ok(outcomes)
}

/// `first` is the stage that all must agree with, and `twin` the first of this one's variant.
fn objection(
    shop: &Workshop<'_>,
    stage: &Stage,
    evidence: Option<&Evidence>,
    first: &Stage,
    twin: &Stage,
) -> Result<Option<String>> {
    let (info, plan, other) = (&stage.info, &shop.project.plan, files::display(&first.dir));
    let (ours, theirs) = (&info.origin, &first.info.origin);
    Ok(Some(if info.profile != Profile::Release {
        "is a debug build".to_owned()
    } else if info.name != shop.project.config.core.name || info.version != plan.versions.semver {
        format!("is of version {} of {}, and the release is of {}", info.version, info.name, plan.versions.semver)
    } else if (&ours.commit, ours.dirty) != (&theirs.commit, theirs.dirty) {
        format!("is of {}, and {other} of {}", ours.describe(), theirs.describe())
    } else if ours.commit.as_ref().zip(shop.origin().commit.as_ref()).is_some_and(|(built, here)| built != here) {
        format!("is of {}, and this checkout of {}", ours.describe(), shop.origin().describe())
    } else if ours.lock != shop.origin().lock {
        "was built with another matrix.lock".to_owned()
    } else if plan.variant(&info.variant, info.platform).is_some_and(|variant| variant.needs != info.needs) {
        "was built for other hosts than the matrix now says".to_owned()
    } else if info.audit.exports != first.info.audit.exports {
        format!(
            "and {other} differ in their exports: {}",
            text::join(info.audit.exports.symmetric_difference(&first.info.audit.exports), ", ")
        )
    } else if stage.libraries() != twin.libraries() {
        format!("and {} are two builds of one variant", files::display(&twin.dir))
    } else if let Some(failed) = evidence.filter(|it| it.verdict == Verdict::Failed) {
        format!("failed its tests: {}", failed.failed.join(", "))
    } else {
        return Suite::open(stage).map(|_| None);
    }))
}
