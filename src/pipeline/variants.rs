//! Builds and tests the variants, side by side. One variant's failure does not stop the others.

use std::time::{Duration, Instant};

use anyhow::{Result, anyhow};

use super::session::{OutDir, Session};
use crate::abi::{self, Api};
use crate::build::toolchain::Toolchain;
use crate::build::{self, Freshness, Job, cargo_home};
use crate::plan::variant::Variant;
use crate::project::core::Builder;
use crate::sdk::installed::Sdk;
use crate::sdk::pins::Pins;
use crate::stage::Stage;
use crate::stage::evidence::Evidence;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::file_digest::Stat;
use crate::sys::jobs::{self, Concurrency};
use crate::sys::{files, progress, text, timings};
use crate::test::{self, TestMode};

/// How far a run takes each variant. Every goal starts with the build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal {
    Build,
    /// Reads the C API from the built library.
    ReadApi,
    /// Compiles the tests into the stage, and does not run them.
    StageTests,
    Test(TestMode),
    /// Runs the tests, unless the stage's evidence still holds.
    Package,
    /// Works like `Package`, after checking the C API against its baseline, if there is one.
    Release,
}

/// What became of one variant.
#[derive(Debug)]
pub struct VariantOutcome<'a> {
    pub variant: &'a Variant,
    /// The result of the build, unless that failed.
    pub built: Option<BuiltVariant>,
    /// The C API, if the goal was to read it.
    pub api: Option<Api>,
    /// What the tests showed, if they ran or their earlier result still holds.
    pub evidence: Option<Evidence>,
    /// Why the variant did not reach the goal.
    pub error: Option<Diagnostic>,
}

/// A variant's stage, and the SDK that goes with it.
#[derive(Debug)]
pub struct BuiltVariant {
    pub stage: Stage,
    pub sdk: Sdk,
    /// How long the build took. It is `None` if the stage was up to date.
    pub duration: Option<Duration>,
}

/// Takes each variant to the goal. The result is an error only if nothing could start; see [`check_all`].
pub fn run<'a>(
    session: &Session<'a>,
    out: &OutDir,
    variants: &[&'a Variant],
    goal: Goal,
) -> Result<Vec<VariantOutcome<'a>>> {
    let project = session.project;
    let headers = &project.sources()?.headers;
    prefetch(session, variants, goal)?;
    let at_once = start_job_server(session)?.min(variants.len());
    let header_stats: Vec<Option<Stat>> = headers.iter().map(|header| Stat::of(&header.path)).collect();

    let first_pass = Pass { session, out, goal, freshness: Freshness::AskCargo };
    let mut outcomes = first_pass.run(variants, at_once);
    // If builds that ran side by side wrote a header, a variant may have staged another's, or half of one.
    let rewritten = headers.iter().zip(header_stats).find(|(header, before)| Stat::of(&header.path) != *before);
    if at_once > 1
        && let Some((header, _)) = rewritten
    {
        progress::warn(format!(
            "{} was written during the build, so the variants are built again, one at a time. To avoid that, have \
             the build script write the same header for all variants, and only when it differs from the file",
            files::display(&header.path)
        ));
        outcomes = Pass { freshness: Freshness::Rebuild, ..first_pass }.run(variants, 1);
    }
    refuse_different_exports(&mut outcomes);
    Ok(outcomes)
}

/// Fails if any variant did. That counts as a configuration error only if every variant had one.
pub fn check_all(outcomes: &[VariantOutcome<'_>]) -> Result<()> {
    let failed = outcomes.iter().filter(|outcome| outcome.error.is_some());
    let names = text::join(failed.map(|outcome| &outcome.variant.name), ", ");
    if names.is_empty() {
        return Ok(());
    }
    let is_config_error =
        outcomes.iter().all(|outcome| outcome.error.as_ref().is_some_and(|error| error.is_config_error));
    Err(Diagnostic { is_config_error, ..Diagnostic::new(format!("failed: {names}")) }.into())
}

/// Downloads the SDKs and crates of all variants at once, which is faster than each variant fetching its own.
fn prefetch(session: &Session<'_>, variants: &[&Variant], goal: Goal) -> Result<()> {
    let pins = match goal {
        Goal::Package | Goal::Release => session.release_pins(variants)?,
        Goal::Build | Goal::ReadApi | Goal::StageTests | Goal::Test(_) => session.build_pins(variants)?,
    };
    session.cache.prefetch(pins.iter().flat_map(Pins::all));
    if let Builder::Cargo(krate) = &session.project.core()?.builder {
        let platforms = text::unique(variants.iter().map(|variant| variant.platform));
        cargo_home::fill(krate, &platforms, session.project.options)?;
    }
    Ok(())
}

/// Starts the job server if the variants can share one, and returns how many of them may be under way at once.
fn start_job_server(session: &Session<'_>) -> Result<usize> {
    let project = session.project;
    // A command may write among its sources, so it runs alone and has all the jobs.
    let Builder::Cargo(krate) = &project.core()?.builder else { return Ok(1) };
    if project.options.jobs.is_none() && jobs::is_inherited() {
        return Ok(1);
    }
    let cores = jobs::threads();
    let count = project.options.jobs.or_else(|| cargo_home::jobs(krate, cores)).unwrap_or(cores);
    jobs::serve(count)?;
    // There are twice as many variants as jobs, because one that waits for its turn to be tested uses no job.
    Ok(if count == 1 { 1 } else { count.saturating_mul(2) })
}

/// One run over the variants.
#[derive(Clone, Copy, Debug)]
struct Pass<'a> {
    session: &'a Session<'a>,
    out: &'a OutDir,
    goal: Goal,
    freshness: Freshness,
}

impl Pass<'_> {
    /// Works on `at_once` variants at a time, and returns the outcomes in the order of `variants`.
    fn run<'v>(self, variants: &[&'v Variant], at_once: usize) -> Vec<VariantOutcome<'v>> {
        let work = |variant: &'v Variant| {
            let mut outcome = VariantOutcome { variant, built: None, api: None, evidence: None, error: None };
            if let Err(error) = self.advance(&mut outcome) {
                outcome.error = Some(Diagnostic::of(&error));
            }
            outcome
        };
        let concurrency = Concurrency { threads: at_once, read_ahead: variants.len() };
        jobs::in_order(variants.iter().copied(), concurrency, work, |outcomes| outcomes.collect())
    }

    /// Takes one variant to the goal, and records in `outcome` how far it got, even on failure.
    fn advance(self, outcome: &mut VariantOutcome<'_>) -> Result<()> {
        let variant = outcome.variant;
        let sdk = self.session.sdk(variant)?;
        let job = self.job(variant, &sdk)?;
        // The toolchain's lock comes before the token. Waiting for that lock with a token could deadlock two runs.
        let toolchain = timings::step("toolchain", &variant.name, || Toolchain::new(&job))?;
        let token = timings::step("wait for a job", &variant.name, jobs::token)?;
        if variant.platform == job.plan.host {
            progress::status("Building", &variant.name);
        } else {
            progress::status("Building", format!("{} for {}", variant.name, variant.platform));
        }
        let start = Instant::now();
        let build::Built { stage, fresh } = build::build(&job, &toolchain)?;
        let duration = if fresh { None } else { Some(start.elapsed()) };

        let result = self.after_build(&job, &toolchain, &stage, token, outcome);
        outcome.built = Some(BuiltVariant { stage, sdk, duration });
        result
    }

    fn job<'j>(&'j self, variant: &'j Variant, sdk: &'j Sdk) -> Result<Job<'j>> {
        let project = self.session.project;
        Ok(Job {
            plan: &project.plan,
            core: project.core()?,
            sources: project.sources()?,
            variant,
            sdk,
            cache: &self.session.cache.root,
            out: &self.out.path,
            origin: self.session.origin(),
            probes: &self.session.probes,
            options: project.options,
            freshness: self.freshness,
        })
    }

    /// Does the steps of the goal that follow the build. `token` is the job slot that the build held.
    fn after_build(
        self,
        job: &Job<'_>,
        toolchain: &Toolchain,
        stage: &Stage,
        token: Option<jobserver::Acquired>,
        outcome: &mut VariantOutcome<'_>,
    ) -> Result<()> {
        let name = &job.variant.name;
        let read_api = || timings::step("abi", name, || Api::of(stage, toolchain));
        let baseline = &job.plan.settings.core.abi_baseline;
        match self.goal {
            Goal::Build => return Ok(()),
            Goal::ReadApi => {
                outcome.api = Some(read_api()?);
                return Ok(());
            }
            Goal::Release if baseline.exists() => abi::compare::compare(&Api::read(baseline)?, &read_api()?).check()?,
            Goal::StageTests | Goal::Test(_) | Goal::Package | Goal::Release => {}
        }
        let (suite, sources) = timings::step("compile tests", name, || test::staging::stage(job, toolchain, stage))?;
        let mode = match self.goal {
            Goal::StageTests => return Ok(()),
            Goal::Test(mode) => mode,
            _ => TestMode::IfNeeded,
        };
        // Each test takes a token of its own.
        drop(token);
        let result = test::run(stage, &suite, job.sdk, Some(sources), mode);
        outcome.evidence = evidence_to_show(stage, &result)?;
        result?;
        Ok(())
    }
}

/// The stage's evidence after a test run with this result.
///
/// If the run broke off with no test failing, the evidence is from an earlier run, and is not shown as this one's.
pub(super) fn evidence_to_show<T>(stage: &Stage, result: &Result<T>) -> Result<Option<Evidence>> {
    let evidence = Evidence::read(stage)?;
    Ok(evidence.filter(|evidence| result.is_ok() || !evidence.failed.is_empty()))
}

/// Fails each variant whose exports differ from the first one's, because a frontend is written once for all of them.
fn refuse_different_exports(outcomes: &mut [VariantOutcome<'_>]) {
    let Some(first) = outcomes.iter().position(|outcome| outcome.built.is_some()) else { return };
    let [VariantOutcome { variant: reference, built: Some(expected), .. }, others @ ..] = &mut outcomes[first..] else {
        return;
    };
    for outcome in others {
        let Some(built) = &outcome.built else { continue };
        let differing = expected.stage.info.audit.exports.symmetric_difference(&built.stage.info.audit.exports);
        let differing = text::join(differing, ", ");
        if differing.is_empty() {
            continue;
        }
        let error = anyhow!(
            "the audit failed: only one of {} and {} exports {differing}",
            reference.name,
            outcome.variant.name
        )
        .help("define each export in every variant, if only to return an error");
        outcome.error = Some(Diagnostic::of(&error));
        outcome.built = None;
        outcome.evidence = None;
    }
}
