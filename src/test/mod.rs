//! Runs a stage's tests, and records the result as its evidence.
//!
//! A stage is the directory with one variant's built libraries and compiled tests (its suite). Its evidence is
//! `evidence.json`, which has a verdict and the digests of the tested libraries. A device test is one that needs a GPU.

mod case;
mod environment;
mod junit;
mod libtest;
mod runner;
mod schedule;
pub mod staging;
mod verdict;

use std::sync::Mutex;

use anyhow::{Result, anyhow, bail};

use self::case::{Case, CaseOutcome};
use self::environment::SourceTests;
use self::runner::Runner;
use self::verdict::{Decision, RunContext};
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::evidence::{EVIDENCE, Evidence, JUNIT, Verdict};
use crate::stage::suite::Suite;
use crate::sys::error::Help;
use crate::sys::{files, jobs, json, progress, text, timings};

/// How many failed tests an error shows the output of.
const FAILURES_SHOWN: usize = 3;
/// How many lines of each one's output it shows.
const LINES_SHOWN: usize = 25;

/// Held while a variant's tests run. Variants share the same tests, so in parallel they could compete for a GPU, a port
/// or a file of the project.
static ONE_VARIANT_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Whether earlier evidence may be reused, and whether the run must include the device tests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestMode {
    /// The tests are skipped if the same suite already passed on these libraries, or was left untested for the same
    /// reason as applies to this host.
    IfNeeded,
    /// The tests run, whatever evidence the stage has.
    Always,
    /// The tests run, and it is an error if this host cannot run them all or a GPU variant has no device test.
    RequireDevice,
}

/// Tests a stage, writes its `evidence.json` and `junit.xml`, and returns the evidence that it has afterwards.
///
/// Nothing is written, and the earlier evidence is returned, in two cases: `mode` allows reusing it, or it is a pass
/// and this run ended as untested because the host could not run every test. The new result is then discarded.
///
/// Failed tests are recorded, and then returned as an error. `sources` is `Some` if the checkout is available.
pub fn run(
    stage: &Stage,
    suite: &Suite,
    sdk: &Sdk,
    sources: Option<SourceTests<'_>>,
    mode: TestMode,
) -> Result<Evidence> {
    let name = &stage.info.variant;
    let runner = Runner::new(stage, suite, sdk, sources.as_ref())?;
    let earlier = Evidence::read(stage)?;
    let context = RunContext::new(stage, suite, &runner.environment);
    // An obstacle is any reason why this host cannot run every test, even if it only lacks a suitable GPU.
    if mode == TestMode::RequireDevice
        && let Some(obstacle) = &context.obstacle
    {
        bail!("{name} cannot be tested here, which --require-device forbids: it {obstacle}");
    }
    if mode == TestMode::IfNeeded
        && let Some(earlier) = &earlier
        && verdict::is_reusable(earlier, &context)
    {
        return Ok(earlier.clone());
    }

    let cases = run_cases(&runner, sources)?;
    let evidence = match verdict::decide(earlier, &cases, &context) {
        Decision::Record(evidence) => evidence,
        Decision::KeepEarlier { earlier, discarded } => {
            progress::status("Keeping", format!("the earlier pass of {name}; here it is {}", discarded.summary()));
            return Ok(earlier);
        }
    };
    files::write(&stage.dir.join(JUNIT), junit::render(&stage.id().to_string(), &cases)?)?;
    json::write(&stage.dir.join(EVIDENCE), &evidence)?;
    match evidence.verdict {
        Verdict::Failed => Err(failure(stage, &cases)),
        Verdict::Untested if mode == TestMode::RequireDevice && context.needs_gpu => {
            let error = anyhow!("{name} has no device test, and --require-device needs one");
            Err(error.help("set `device-tests` or `device-test-command` in [core]"))
        }
        Verdict::Passed | Verdict::Untested => Ok(evidence),
    }
}

/// Waits until no other variant is being tested, and runs every test that this host can run.
///
/// On a host without a GPU driver, the SDK's stub may stand in for the driver's library, such as `libcuda.so`. If the
/// project also does not say which tests need a GPU, every failure is then reported as not run.
fn run_cases(runner: &Runner<'_>, sources: Option<SourceTests<'_>>) -> Result<Vec<Case>> {
    let name = &runner.stage.info.variant;
    let _turn = jobs::lock(&ONE_VARIANT_AT_A_TIME);
    progress::status("Testing", name);
    // Unlike a missing GPU, this rules out every test: the platform, glibc or CPU is wrong, or an emulator is missing.
    if runner.environment.cannot_run.is_some() {
        return Ok(Vec::new());
    }
    let doctests = sources.and_then(|sources| sources.doctests);
    let mut cases = timings::step("test", name, || schedule::run_all(runner, doctests))?;
    if runner.stub_may_cause_failures() {
        count_failures_as_not_run(&mut cases);
    }
    Ok(cases)
}

/// Changes each failed test to "not run for lack of a GPU", with a warning for each.
fn count_failures_as_not_run(cases: &mut [Case]) {
    for case in cases {
        if case.outcome == CaseOutcome::Failed {
            progress::warn(format!(
                "{} fails with the driver's stub, and counts as not run; set `device-tests` in [core] to say which \
                 tests need a GPU",
                case.name
            ));
            case.outcome = CaseOutcome::NoDevice;
        }
    }
}

/// Returns an error that names the failed tests, and shows the last lines of output of the first few.
fn failure(stage: &Stage, cases: &[Case]) -> anyhow::Error {
    let failed: Vec<&Case> = cases.iter().filter(|case| case.outcome == CaseOutcome::Failed).collect();
    let mut message = format!("tests failed: {}", text::join(failed.iter().map(|case| &case.name), ", "));
    for case in failed.iter().take(FAILURES_SHOWN) {
        message += &format!("\n---- {} ----\n{}", case.name, text::tail(&case.output, LINES_SHOWN));
    }
    anyhow!(message).help(format!("{} has all their output", files::display(&stage.dir.join(JUNIT))))
}
