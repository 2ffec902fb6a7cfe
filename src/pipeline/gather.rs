//! Collects stages that were built elsewhere into one release, for `package --stages`. Nothing is built or tested.
//!
//! A stage is the directory with one variant's build output, and its evidence is the record of its last test run. Its
//! origin is the commit and `matrix.lock` that it was built from.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::session::Session;
use super::variants::{BuiltVariant, VariantOutcome};
use crate::plan::variant::Variant;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::stage::{Profile, Stage};
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::{files, text};

/// How many levels below a given directory stages are searched for.
const SEARCH_DEPTH: usize = 3;

/// A stage that was found, and what its tests showed.
#[derive(Debug)]
struct FoundStage {
    stage: Stage,
    evidence: Option<Evidence>,
}

impl FoundStage {
    fn has_passed(&self) -> bool {
        self.evidence.as_ref().is_some_and(|evidence| evidence.verdict == Verdict::Passed)
    }
}

/// Finds a stage for each variant in `dirs`, and checks that together they are a release of this checkout.
///
/// Stages of other variants are ignored.
pub fn gather<'a>(
    session: &Session<'a>,
    variants: &[&'a Variant],
    dirs: &[PathBuf],
) -> Result<Vec<VariantOutcome<'a>>> {
    let mut found = Vec::new();
    for dir in dirs {
        found.extend(stages_in(dir)?);
    }
    found.retain(|candidate| variants.iter().any(|variant| variant.id() == candidate.stage.id()));
    check_one_release(session, variants, &found)?;

    // Sort passed stages first, so that of two copies of a stage, the one that passed its tests is used.
    found.sort_by_key(|candidate| !candidate.has_passed());
    let mut outcomes = Vec::new();
    for &variant in variants {
        if let Some(index) = found.iter().position(|candidate| candidate.stage.id() == variant.id()) {
            let FoundStage { stage, evidence } = found.remove(index);
            let built = BuiltVariant { stage, sdk: session.sdk_to_package(variant)?, duration: None };
            outcomes.push(VariantOutcome { variant, built: Some(built), api: None, evidence, error: None });
        }
    }
    Ok(outcomes)
}

/// Opens `dir` if it is a stage, and the stages below it. It is an error if there is none.
fn stages_in(dir: &Path) -> Result<Vec<FoundStage>> {
    let mut found = Vec::new();
    let entries = walkdir::WalkDir::new(dir).max_depth(SEARCH_DEPTH).follow_links(true).sort_by_file_name();
    for entry in entries.into_iter().flatten() {
        if Stage::is_at(entry.path()) {
            let stage = Stage::open(entry.path())?;
            found.push(FoundStage { evidence: Evidence::read(&stage)?, stage });
        }
    }
    if found.is_empty() {
        let error = ConfigError::new(format!("there is no stage in {}", files::display(dir)));
        return Err(error.help("give a directory such as dist/stage").into());
    }
    Ok(found)
}

/// Fails with a list of every missing variant, and of every stage that does not belong with the others.
fn check_one_release(session: &Session<'_>, variants: &[&Variant], found: &[FoundStage]) -> Result<()> {
    let mut problems = Vec::new();
    for variant in variants {
        if !found.iter().any(|candidate| candidate.stage.id() == variant.id()) {
            problems.push(Diagnostic::new(format!("there is no stage of {}", variant.id())));
        }
    }
    for candidate in found {
        let stage = &candidate.stage;
        let objection =
            mismatch_of_origin(session, stage, &found[0].stage).or_else(|| mismatch_of_content(candidate, found));
        match objection {
            Some(objection) => problems.push(Diagnostic::new(format!("{} {objection}", files::display(&stage.dir)))),
            // Opening the suite verifies the stage's compiled tests. If they are missing or modified, fail immediately.
            None => drop(Suite::open(stage)?),
        }
    }
    if problems.is_empty() {
        return Ok(());
    }
    let help = "build and test each variant from this checkout, or name fewer with --variant and --platform";
    Err(Diagnostic::list("these stages are not one release:", problems).help(help).into())
}

/// Describes how the origin of `stage` differs from this checkout or from the `first` stage, if it does.
///
/// The text is a sentence without its subject, which is the stage's path.
fn mismatch_of_origin(session: &Session<'_>, stage: &Stage, first: &Stage) -> Option<String> {
    let plan = &session.project.plan;
    let info = &stage.info;
    if info.profile != Profile::Release {
        return Some("is a debug build".to_owned());
    }
    if info.name != plan.name || info.version != plan.versions.semver {
        let release = format!("version {} of {}", plan.versions.semver, plan.name);
        return Some(format!("was built as version {} of {}, but this release is {release}", info.version, info.name));
    }
    let origin = &info.origin;
    if origin.commit != first.info.origin.commit || origin.dirty != first.info.origin.dirty {
        let other = files::display(&first.dir);
        return Some(format!(
            "was built from {}, but {other} from {}",
            origin.describe(),
            first.info.origin.describe()
        ));
    }
    let checkout = session.origin();
    if origin.commit.is_some() && checkout.commit.is_some() && origin.commit != checkout.commit {
        return Some(format!("was built from {}, but this checkout is at {}", origin.describe(), checkout.describe()));
    }
    if origin.lock != checkout.lock {
        return Some("was built with a different matrix.lock".to_owned());
    }
    if plan.variant(&info.variant, info.platform).is_some_and(|variant| variant.needs != info.needs) {
        return Some("was built with different glibc, CPU or GPU requirements than the matrix now has".to_owned());
    }
    None
}

/// Describes why a stage cannot be released with `all` the others: its exports differ, another copy of it has different
/// libraries, or it failed its tests.
///
/// The text is a sentence without its subject, which is the stage's path.
fn mismatch_of_content(candidate: &FoundStage, all: &[FoundStage]) -> Option<String> {
    let stage = &candidate.stage;
    let first = &all[0].stage;
    let differing = text::join(stage.info.audit.exports.symmetric_difference(&first.info.audit.exports), ", ");
    if !differing.is_empty() {
        return Some(format!("and {} differ in their exports: {differing}", files::display(&first.dir)));
    }
    let first_copy = &all.iter().find(|other| other.stage.id() == stage.id())?.stage;
    if stage.libraries() != first_copy.libraries() {
        return Some(format!("and {} are different builds of the same variant", files::display(&first_copy.dir)));
    }
    let evidence = candidate.evidence.as_ref()?;
    if evidence.verdict == Verdict::Failed {
        return Some(format!("failed its tests: {}", evidence.failed.join(", ")));
    }
    None
}
