//! Runs the steps over the variants. One variant's failure does not stop the others.

pub mod debug;
pub mod gather;
pub mod project;

use std::time::Instant;

use anyhow::{Result, anyhow, bail};

use self::project::Workshop;
use crate::abi::{self, Api};
use crate::build::toolchain::Toolchain;
use crate::build::{self, Job};
use crate::package::manifest::Manifest;
use crate::package::{self, Tested};
use crate::plan::variant::Variant;
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::evidence::{Evidence, Verdict};
use crate::sys::{progress, text};
use crate::test;

/// How far a run goes with each variant.
#[derive(Clone, Copy, PartialEq)]
pub enum Goal {
    Build,
    ReadApi,
    StageTests,
    Test(test::Mode),
    /// Checks the API against its baseline, if there is one, and tests as needed.
    Release,
}

/// What became of one variant.
pub struct Outcome<'a> {
    pub variant: &'a Variant,
    /// How long the build took, unless nothing had changed.
    pub seconds: Option<f64>,
    pub built: Option<(Stage, Sdk)>,
    pub api: Option<Api>,
    pub evidence: Option<Evidence>,
    pub error: Option<anyhow::Error>,
}

pub fn run<'a>(shop: &Workshop<'a>, variants: &[&'a Variant], goal: Goal) -> Result<Vec<Outcome<'a>>> {
    shop.prefetch(variants, goal)?;
    let mut outcomes: Vec<Outcome<'a>> = Vec::new();
    for variant in variants {
        let mut outcome = Outcome { variant, seconds: None, built: None, api: None, evidence: None, error: None };
        outcome.error =
            advance(shop, goal, &mut outcome, outcomes.iter().find_map(|it| it.built.as_ref().map(|(stage, _)| stage)))
                .err();
        outcomes.push(outcome);
    }
    Ok(outcomes)
}

/// `first` is the stage whose exports all others must have.
fn advance(shop: &Workshop<'_>, goal: Goal, outcome: &mut Outcome<'_>, first: Option<&Stage>) -> Result<()> {
    let (project, variant) = (shop.project, outcome.variant);
    let sdk = shop.sdk(variant)?;
    let job = Job {
        config: &project.config,
        plan: &project.plan,
        variant,
        sdk: &sdk,
        cache: &shop.cache.root,
        out: &shop.out,
        origin: shop.origin(),
        options: project.options,
    };
    let cross =
        if variant.platform == project.plan.host { String::new() } else { format!(" for {}", variant.platform) };
    progress::status("Building", format!("{}{cross}", variant.name));
    let (toolchain, start) = (Toolchain::new(&job)?, Instant::now());
    let build::Built { stage, fresh } = build::build(&job, &toolchain)?;
    outcome.seconds = (!fresh).then(|| start.elapsed().as_secs_f64());
    first.map_or(Ok(()), |first| same_exports(first, &stage))?;

    let mut rest = || {
        let baseline = &project.config.core.abi;
        if goal == Goal::ReadApi {
            outcome.api = Some(Api::of(&stage, &toolchain)?);
        } else if goal == Goal::Release && baseline.exists() {
            abi::compare::compare(&Api::read(baseline)?, &Api::of(&stage, &toolchain)?)
                .refusal()
                .map_or(Ok(()), |it| Err(anyhow!(it)))?;
        }
        if matches!(goal, Goal::Build | Goal::ReadApi) {
            return Ok(());
        }
        let (suite, sources) = test::staging::stage(&job, &toolchain, &stage)?;
        if goal == Goal::StageTests {
            return Ok(());
        }
        let result = test::run(
            &stage,
            &suite,
            &sdk,
            Some(sources),
            if let Goal::Test(mode) = goal { mode } else { test::Mode::IfNeeded },
        );
        outcome.evidence = Evidence::of(&stage)?.filter(|evidence| result.is_ok() || !evidence.failed.is_empty());
        result.map(drop)
    };
    let result = rest();
    outcome.built = Some((stage, sdk));
    result
}

/// A frontend is written once, for all variants.
fn same_exports(first: &Stage, stage: &Stage) -> Result<()> {
    let (theirs, ours) = (&first.info.audit.exports, &stage.info.audit.exports);
    if theirs != ours {
        bail!(
            "the audit failed: only one of {} and {} exports {}\nhelp: define each export in every variant, if only to return an error",
            first.info.variant,
            stage.info.variant,
            text::join(theirs.symmetric_difference(ours), ", ")
        );
    }
    Ok(())
}

/// Packages the variants, none of which has failed.
pub fn package(shop: &Workshop<'_>, outcomes: &[Outcome<'_>]) -> Result<Manifest> {
    let mut tested = Vec::new();
    for outcome in outcomes {
        let (Some((stage, sdk)), None) = (&outcome.built, &outcome.error) else {
            bail!("{} has not come through its tests", outcome.variant.name);
        };
        tested.push(Tested {
            variant: outcome.variant,
            stage,
            sdk,
            verdict: outcome.evidence.as_ref().map_or(Verdict::Untested, |it| it.verdict),
        });
    }
    package::package(&shop.project.config, &shop.project.plan, &shop.cache, &shop.lock, &tested, &shop.out)
}
