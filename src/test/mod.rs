//! Runs a stage's tests, and records what they show.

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

/// Lets one variant be tested at a time. All have the same tests, which may use a GPU, a port or a file of the project.
static ONE_VARIANT_AT_A_TIME: Mutex<()> = Mutex::new(());

/// When tests run, and how much they must show.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestMode {
    /// The tests run unless the stage has evidence to which a run on this host could add nothing.
    IfNeeded,
    Always,
    /// The tests run, and it is an error if this host cannot run them all or a GPU variant has no device test.
    RequireDevice,
}

/// Tests a stage, and returns the evidence that it has afterwards.
///
/// `sources` is given if the project is at hand. Failed tests are recorded first, and then returned as an error.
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

/// Runs every test that this host can run, once no other variant is being tested.
fn run_cases(runner: &Runner<'_>, sources: Option<SourceTests<'_>>) -> Result<Vec<Case>> {
    let name = &runner.stage.info.variant;
    let _turn = jobs::lock(&ONE_VARIANT_AT_A_TIME);
    progress::status("Testing", name);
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

/// Treats each failed test as one that needs a GPU, and warns about it.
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

/// The error that names the failed tests, and shows how the output of the first few ends.
fn failure(stage: &Stage, cases: &[Case]) -> anyhow::Error {
    let failed: Vec<&Case> = cases.iter().filter(|case| case.outcome == CaseOutcome::Failed).collect();
    let mut message = format!("tests failed: {}", text::join(failed.iter().map(|case| &case.name), ", "));
    for case in failed.iter().take(FAILURES_SHOWN) {
        message += &format!("\n---- {} ----\n{}", case.name, text::tail(&case.output, LINES_SHOWN));
    }
    anyhow!(message).help(format!("{} has all their output", files::display(&stage.dir.join(JUNIT))))
}
