//! Builds and tests the variants in parallel. One variant's failure does not stop the others.
//!
//! The core is the native library, and a variant is one build configuration of it. A stage is the directory with a
//! variant's build output, and its evidence is the record of its test runs. A token is a slot of the job server,
//! which limits how many compilers and tests run at once.

use std::time::{Duration, Instant};

use anyhow::Result;

use super::session::{OutDir, Session};
use super::test_wheels;
use super::{abi, source_tree};
use crate::abi::Api;
use crate::build::copy::SourceCopy;
use crate::build::cross::CrossTools;
use crate::build::extension;
use crate::build::toolchain::Toolchain;
use crate::build::{self, Job, cargo_home, sharing};
use crate::plan::variant::Variant;
use crate::project::core::Builder;
use crate::project::tree::SourceTree;
use crate::sdk::cmake::CmakeTools;
use crate::sdk::installed::Sdk;
use crate::sdk::pins::Pins;
use crate::stage::Stage;
use crate::stage::evidence::Evidence;
use crate::sys::error::Diagnostic;
use crate::sys::jobs::{self, Concurrency};
use crate::sys::{progress, text, timings};
use crate::test::Resources;
use crate::test::{self, TestMode};

/// How far a run takes each variant. Every goal starts with the build.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Goal<'a> {
    Build,
    /// Reads the C API from the built library.
    ReadApi,
    /// Compiles the tests into the stage, and does not run them.
    StageTests,
    Test(TestMode<'a>),
    /// Checks the C API against its baseline, if there is one. Then runs the tests, unless the stage has evidence to
    /// which a run on this host could add nothing.
    Package,
}

/// The result of building and testing one variant.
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

/// Takes each variant to the goal, and then checks that all of them export the same symbols.
///
/// A variant's failure is recorded in its outcome; see [`check_all`]. `Err` means that no variant could start.
pub fn run<'a>(
    session: &Session<'a>,
    out: &OutDir,
    variants: &[&'a Variant],
    goal: Goal<'_>,
) -> Result<Vec<VariantOutcome<'a>>> {
    prefetch(session, variants, goal)?;
    let tree = source_tree::read(session.project, &out.path, &session.cache.root)?;
    let at_once = start_job_server(session)?.clamp(1, variants.len().max(1));
    let command_jobs = jobs::threads().div_ceil(at_once);
    let cmake = session.cmake()?;
    let mut outcomes =
        Pass { session, out, cmake: cmake.as_ref(), tree: &tree, goal, command_jobs }.run(variants, at_once);
    if let Builder::Cargo(krate) = &session.project.core()?.builder
        && outcomes.iter().all(|outcome| outcome.built.is_some())
    {
        // A failure only leaves files behind, and may come from another run that is removing the same.
        let _ = sharing::remove_unused(krate);
    }
    refuse_different_exports(&mut outcomes);
    Ok(outcomes)
}

/// Returns the name of an outcome's variant, with its platform unless `all` have the same.
pub fn title(outcome: &VariantOutcome<'_>, all: &[VariantOutcome<'_>]) -> String {
    let Variant { name, platform, .. } = outcome.variant;
    let has_one_platform = all.iter().all(|other| other.variant.platform == *platform);
    if has_one_platform { name.to_string() } else { format!("{name} ({platform})") }
}

/// Fails if any variant failed. The error is a configuration error only if every variant failed with one.
pub fn check_all(outcomes: &[VariantOutcome<'_>]) -> Result<()> {
    let failed = outcomes.iter().filter(|outcome| outcome.error.is_some());
    let names: Vec<_> = failed.map(|outcome| title(outcome, outcomes)).collect();
    let message = match &names[..] {
        [] => return Ok(()),
        [name] => format!("the variant {name} failed"),
        _ => format!("these variants failed: {}", text::join(&names, ", ")),
    };
    let is_config_error =
        outcomes.iter().all(|outcome| outcome.error.as_ref().is_some_and(|error| error.is_config_error));
    Err(Diagnostic { is_config_error, ..Diagnostic::new(message) }.into())
}

/// Downloads the SDKs of all variants at once, which is faster than each variant fetching its own.
///
/// For a crate, this also completes `Cargo.lock` and, if Cargo has never unpacked a crate, fetches the dependencies.
/// An extension module that is not for the stable ABI is refused before any SDK is downloaded.
fn prefetch(session: &Session<'_>, variants: &[&Variant], goal: Goal<'_>) -> Result<()> {
    let pins = match goal {
        Goal::Package => session.release_pins(variants)?,
        Goal::Build | Goal::ReadApi | Goal::StageTests | Goal::Test(_) => session.build_pins(variants)?,
    };
    if let Builder::Cargo(krate) = &session.project.core()?.builder {
        let platforms = text::unique(variants.iter().map(|variant| variant.platform));
        cargo_home::fill(krate, &platforms, session.project.options)?;
        cargo_home::complete_lock(krate, session.project.plan.host, session.project.options)?;
        for variant in variants {
            extension::check(&session.project.plan, session.project.core()?, variant, session.project.options)?;
        }
    }
    session.cache.prefetch(pins.iter().flat_map(Pins::all));
    Ok(())
}

/// Starts the job server if the variants can share one, and returns how many of them may be in progress at once.
fn start_job_server(session: &Session<'_>) -> Result<usize> {
    let project = session.project;
    // Without `-j`, leave the limit to the job server of the make or Cargo that started this process.
    if project.options.jobs.is_none() && jobs::is_inherited() {
        return Ok(1);
    }
    let cores = jobs::threads();
    let Builder::Cargo(krate) = &project.core()?.builder else {
        jobs::serve(cores)?;
        return Ok(cores);
    };
    // `-j` takes precedence over Cargo's `build.jobs` setting.
    let count = project.options.jobs.or_else(|| cargo_home::jobs(krate, cores)).unwrap_or(cores);
    jobs::serve(count)?;
    // A variant holds no token while it waits to be tested, or for a crate that another one compiles.
    Ok(if count == 1 { 1 } else { count.saturating_mul(4) })
}

/// One run over the variants.
#[derive(Clone, Copy, Debug)]
struct Pass<'a> {
    session: &'a Session<'a>,
    out: &'a OutDir,
    tree: &'a SourceTree,
    cmake: Option<&'a CmakeTools>,
    goal: Goal<'a>,
    /// The share of the jobs that each variant's `command` gets.
    command_jobs: usize,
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
        let cross = self.session.cross_tools(variant, &sdk)?;
        let job = self.job(variant, &sdk, &cross)?;
        // `Toolchain::new` takes a file lock. Waiting for that lock while holding a token could deadlock two runs.
        let toolchain = timings::step("toolchain", &variant.name, || Toolchain::new(&job))?;
        let token = timings::step("wait for a job", &variant.name, jobs::token)?;
        if variant.platform == job.plan.host {
            progress::status("Building", &variant.name);
        } else {
            progress::status("Building", format!("{} for {}", variant.name, variant.platform));
        }
        let start = Instant::now();
        let mut copy = build::open_copy(&job, &toolchain)?;
        let build::Built { stage, fresh } = build::build(&job, &toolchain, &mut copy)?;
        let duration = if fresh { None } else { Some(start.elapsed()) };

        let result = self.after_build(&job, &toolchain, &mut copy, &stage, token, outcome);
        drop(copy);
        outcome.built = Some(BuiltVariant { stage, sdk, duration });
        result
    }

    /// Collects the inputs of one variant's build.
    fn job<'j>(&'j self, variant: &'j Variant, sdk: &'j Sdk, cross: &'j CrossTools) -> Result<Job<'j>> {
        let project = self.session.project;
        Ok(Job {
            plan: &project.plan,
            core: project.core()?,
            sources: project.sources()?,
            tree: self.tree,
            variant,
            sdk,
            cross,
            cmake: self.cmake,
            cache: &self.session.cache.root,
            out: &self.out.path,
            lock: self.session.lock.digest(),
            probes: &self.session.probes,
            options: project.options,
            command_jobs: self.command_jobs,
        })
    }

    /// Runs the steps after the build, as far as the goal requires: reads or checks the C API, compiles the tests, and
    /// runs them. `token` is the job slot that the build held.
    fn after_build(
        self,
        job: &Job<'_>,
        toolchain: &Toolchain,
        copy: &mut SourceCopy<'_>,
        stage: &Stage,
        token: Option<jobserver::Acquired>,
        outcome: &mut VariantOutcome<'_>,
    ) -> Result<()> {
        let name = &job.variant.name;
        let baseline = &job.plan.settings.core.abi_baseline;
        match self.goal {
            Goal::Build => return Ok(()),
            Goal::ReadApi => {
                outcome.api = Some(timings::step("abi", name, || Api::of(stage, toolchain))?);
                return Ok(());
            }
            _ if !baseline.exists() => {}
            Goal::Package => abi::guard(&abi::record(stage, toolchain)?, &stage.id(), baseline)?,
            // `package --stages` has no compiler to read the API with. It warns if this has failed.
            Goal::StageTests | Goal::Test(_) => drop(abi::record(stage, toolchain)),
        }
        let wheels = test_wheels::write(self.session, job, toolchain, stage)?;
        let (suite, checkout) =
            timings::step("compile tests", name, || test::staging::stage(job, toolchain, copy, stage, wheels))?;
        let mode = match self.goal {
            Goal::StageTests => return Ok(()),
            Goal::Test(mode) => mode,
            _ => TestMode::IfNeeded,
        };
        // Each test takes a token of its own.
        drop(token);
        let resources = Resources { sdk: job.sdk, cmake: job.cmake, network: job.options.network };
        let tested = test::run(stage, suite, resources, Some(checkout), mode)?;
        outcome.evidence = tested.evidence;
        tested.error.map_or(Ok(()), Err)
    }
}

/// Marks as failed each variant whose exports differ from those of an earlier one in a way that the matrix does not
/// allow, and discards its build and test results. Code that calls the library is written once, and must work with
/// every variant.
fn refuse_different_exports(outcomes: &mut [VariantOutcome<'_>]) {
    for index in 1..outcomes.len() {
        let (earlier, later) = outcomes.split_at_mut(index);
        let outcome = &mut later[0];
        let difference = |other| unexpected_exports(outcome, other).or_else(|| unexpected_exports(other, outcome));
        if let Some(error) = earlier.iter().find_map(difference) {
            outcome.error = Some(error);
            outcome.built = None;
            outcome.evidence = None;
        }
    }
}

/// Reports the exports of `one` that the `other` variant lacks, and that are not among its `extra-exports`.
fn unexpected_exports(one: &VariantOutcome<'_>, other: &VariantOutcome<'_>) -> Option<Diagnostic> {
    // Systems differ in what a library can offer at all.
    if one.variant.platform.system() != other.variant.platform.system() {
        return None;
    }
    let names = one.built.as_ref()?.stage.info.audit.exports_missing_from(&other.built.as_ref()?.stage.info.audit);
    if names.is_empty() {
        return None;
    }
    let (one, other) = (one.variant, other.variant);
    let message =
        format!("the audit failed: only one of {} and {} exports {}", other.name, one.name, text::short_list(&names));
    let own_value = one.values.iter().find(|value| other.values.iter().all(|theirs| theirs.table() != value.table()));
    let table = own_value.map_or("a value that only it has".to_owned(), |value| value.table());
    Some(Diagnostic::new(message).help(format!(
        "define each export in every variant, if only to return an error; or allow {} to have more, with \
         `extra-exports = {}` in {table}",
        one.name,
        text::toml_list(names)
    )))
}
