//! Runs the steps over the variants, side by side. One variant's failure does not stop the others.

pub mod debug;
pub mod gather;
pub mod project;

use std::time::Instant;

use anyhow::{Result, anyhow, bail};

use self::project::{Project, Workshop};
use crate::abi::{self, Api};
use crate::build::toolchain::Toolchain;
use crate::build::{self, Freshness, Job, cargo_home};
use crate::config::core::Builder;
use crate::package::manifest::Manifest;
use crate::package::{self, Tested};
use crate::plan::variant::Variant;
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::evidence::{Evidence, Verdict};
use crate::sys::file_digest::Stat;
use crate::sys::{files, jobs, progress, text, timings};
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
    if let Builder::Cargo(krate) = &shop.project.config.core.builder {
        let platforms = text::unique(variants.iter().map(|variant| variant.platform));
        cargo_home::fill(krate, &platforms, shop.project.options)?;
    }
    let pass = |at_once: usize, freshness: Freshness| -> Vec<Outcome<'a>> {
        let one = |variant: &&'a Variant| {
            let mut outcome = Outcome { variant, seconds: None, built: None, api: None, evidence: None, error: None };
            outcome.error = advance(shop, goal, freshness, &mut outcome).err();
            outcome
        };
        jobs::in_order(
            variants.iter(),
            jobs::Concurrency { threads: at_once, read_ahead: variants.len() },
            one,
            |all| all.collect(),
        )
    };
    let headers: Vec<_> = shop.project.config.core.headers.iter().map(|(_, path)| (path, Stat::of(path))).collect();
    let at_once = share_jobs(shop.project)?.min(variants.len());
    let mut outcomes = pass(at_once, Freshness::AskCargo);
    // A variant may then have staged another's header, or half of one.
    if let Some((path, _)) = headers.iter().find(|(path, before)| at_once > 1 && Stat::of(path) != *before) {
        progress::warn(format!(
            "{} was written during the build, so the variants are built again, one at a time\nhelp: have the build \
             script write the same header for all variants, and only when it differs from the file",
            files::display(path)
        ));
        outcomes = pass(1, Freshness::Rebuild);
    }
    refuse_other_exports(&mut outcomes);
    Ok(outcomes)
}

/// Starts the job server if variants can share one, and says how many of them may be under way at once.
fn share_jobs(project: &Project) -> Result<usize> {
    // A command may write among its sources, so it runs alone and has all the jobs.
    let Builder::Cargo(krate) = &project.config.core.builder else { return Ok(1) };
    if project.options.jobs.is_none() && jobs::is_inherited() {
        return Ok(1);
    }
    let cores = jobs::threads();
    let count = project.options.jobs.or_else(|| cargo_home::jobs(krate, cores)).unwrap_or(cores);
    jobs::serve(count)?;
    // Twice the jobs, as variants that wait for their turn to be tested have none.
    Ok(if count == 1 { 1 } else { count.saturating_mul(2) })
}

fn advance(shop: &Workshop<'_>, goal: Goal, freshness: Freshness, outcome: &mut Outcome<'_>) -> Result<()> {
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
        probes: &shop.probes,
        options: project.options,
        freshness,
    };
    let cross =
        if variant.platform == project.plan.host { String::new() } else { format!(" for {}", variant.platform) };
    // In this order: a variant that held a token while it waited for another run's lock could stop both runs.
    let toolchain = timings::step("toolchain", &variant.name, || Toolchain::new(&job))?;
    let token = timings::step("wait for a job", &variant.name, jobs::token)?;
    progress::status("Building", format!("{}{cross}", variant.name));
    let start = Instant::now();
    let build::Built { stage, fresh } = build::build(&job, &toolchain)?;
    outcome.seconds = (!fresh).then(|| start.elapsed().as_secs_f64());

    let rest = || {
        let baseline = &project.config.core.abi;
        let api = || timings::step("abi", &variant.name, || Api::of(&stage, &toolchain));
        if goal == Goal::ReadApi {
            outcome.api = Some(api()?);
        } else if goal == Goal::Release && baseline.exists() {
            abi::compare::compare(&Api::read(baseline)?, &api()?).refusal().map_or(Ok(()), |it| Err(anyhow!(it)))?;
        }
        if matches!(goal, Goal::Build | Goal::ReadApi) {
            return Ok(());
        }
        let (suite, sources) =
            timings::step("compile tests", &variant.name, || test::staging::stage(&job, &toolchain, &stage))?;
        if goal == Goal::StageTests {
            return Ok(());
        }
        // Each test takes a token of its own.
        drop(token);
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

/// A frontend is written once, for all variants, so each must have the exports of the first.
fn refuse_other_exports(outcomes: &mut [Outcome<'_>]) {
    let exports = |outcome: &Outcome<'_>| Some(outcome.built.as_ref()?.0.info.audit.exports.clone());
    let Some((first, theirs)) = outcomes.iter().find_map(|it| Some((it.variant, exports(it)?))) else { return };
    for outcome in outcomes {
        if let Some(ours) = exports(outcome).filter(|ours| *ours != theirs) {
            (outcome.built, outcome.evidence) = (None, None);
            outcome.error = Some(anyhow!(
                "the audit failed: only one of {} and {} exports {}\nhelp: define each export in every variant, if only to return an error",
                first.name,
                outcome.variant.name,
                text::join(theirs.symmetric_difference(&ours), ", ")
            ));
        }
    }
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
