//! Runs a stage's tests, and records what they show.

mod junit;
mod runner;
pub mod staging;

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Result, bail};
use rayon::prelude::*;

use self::runner::{Case, Outcome, Runner};
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::evidence::{EVIDENCE, Evidence, JUNIT, Verdict};
use crate::stage::suite::{self, SMOKE_SHARED, SMOKE_STATIC, Suite};
use crate::sys::process::Env;
use crate::sys::{files, jobs, json, progress, text, timings};

/// The project, where the tests run beside their sources.
pub struct SourceTests<'a> {
    pub root: &'a Path,
    pub env: &'a Env,
    /// Runs the crate's documentation tests.
    pub doctests: Option<Command>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TestMode {
    /// Keeps evidence that a run here could add nothing to.
    IfNeeded,
    Always,
    RequireDevice,
}

/// A failure is recorded, and then returned as an error that names the tests.
pub fn run(
    stage: &Stage,
    suite: &Suite,
    sdk: &Sdk,
    sources: Option<SourceTests<'_>>,
    mode: TestMode,
) -> Result<Evidence> {
    let runner = Runner::new(stage, suite, sdk, sources.as_ref())?;
    let (name, old) = (&stage.info.variant, Evidence::read(stage)?);
    let obstacle = runner.cannot_run.clone().or(runner.no_device.clone());
    if let Some(obstacle) = obstacle.as_ref().filter(|_| mode == TestMode::RequireDevice) {
        bail!("{name} cannot be tested here, which --require-device forbids: it {obstacle}");
    }
    let holds = |old: &&Evidence| match old.verdict {
        Verdict::Passed => true,
        Verdict::Untested => old.obstacle == obstacle,
        Verdict::Failed => false,
    };
    if let Some(old) =
        old.as_ref().filter(|old| mode == TestMode::IfNeeded && old.suite == suite.fingerprint).filter(holds)
    {
        return Ok(old.clone());
    }

    let mut cases = {
        // Variants have the same tests, which may use a device, a port or a file among the sources.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = jobs::lock(&TURN);
        progress::status("Testing", name);
        match runner.cannot_run {
            Some(_) => Vec::new(),
            None => timings::step("test", name, || run_all(&runner, stage, suite, sources))?,
        }
    };
    for case in cases.iter_mut().filter(|case| case.outcome == Outcome::Failed && runner.may_need_device) {
        progress::warn(format!(
            "{} fails with the driver's stub, and counts as not run; set `device-tests` in [core] to tell",
            case.name
        ));
        case.outcome = Outcome::NoDevice;
    }
    let count = |wanted: fn(&Case) -> bool| cases.iter().filter(|case| wanted(case)).count();
    let failures: Vec<&Case> = cases.iter().filter(|case| case.outcome == Outcome::Failed).collect();
    let on_device = count(|case| case.outcome == Outcome::Passed && case.needs_device) > 0;
    let proven =
        if stage.info.needs.gpu.is_some() { on_device } else { count(|case| case.outcome == Outcome::Passed) > 0 };
    let evidence = Evidence {
        verdict: if !failures.is_empty() {
            Verdict::Failed
        } else if proven {
            Verdict::Passed
        } else {
            Verdict::Untested
        },
        libraries: stage.libraries(),
        suite: suite.fingerprint,
        passed_on_shipped: count(|case| case.outcome == Outcome::Passed && case.shipped),
        passed_on_source: count(|case| case.outcome == Outcome::Passed && !case.shipped),
        failed: failures.iter().map(|case| case.name.clone()).collect(),
        ignored: count(|case| case.outcome == Outcome::Ignored),
        not_run: count(|case| case.outcome == Outcome::NoDevice),
        obstacle,
        device: runner.device.clone().filter(|_| on_device),
    };
    if let Some(old) = old.filter(|old| {
        old.verdict == Verdict::Passed && evidence.verdict == Verdict::Untested && evidence.obstacle.is_some()
    }) {
        progress::status("Keeping", format!("the earlier pass of {name}; here it is {}", evidence.summary()));
        return Ok(old);
    }
    files::write(&stage.dir.join(JUNIT), junit::render(&stage.id().to_string(), &cases)?)?;
    json::write(&stage.dir.join(EVIDENCE), &evidence)?;
    if !failures.is_empty() {
        let details = text::join(
            failures.iter().take(3).map(|case| format!("---- {} ----\n{}\n", case.name, text::tail(&case.output, 25))),
            "",
        );
        bail!(
            "tests failed: {}\n{details}help: {} has all their output",
            evidence.failed.join(", "),
            files::display(&stage.dir.join(JUNIT))
        );
    }
    if mode == TestMode::RequireDevice && stage.info.needs.gpu.is_some() && !on_device {
        bail!(
            "{name} has no device test, and --require-device needs one\nhelp: set `device-tests` or `device-test-command` in [core]"
        );
    }
    Ok(evidence)
}

fn run_all(runner: &Runner<'_>, stage: &Stage, suite: &Suite, sources: Option<SourceTests<'_>>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for program in &suite.programs {
        let names = match runner.list(program)? {
            Ok(names) => names,
            Err(failure) => {
                cases.push(failure);
                continue;
            }
        };
        // Each test has its own process, so that a crash is that test's failure. A device is not shared.
        let (device, plain): (Vec<_>, Vec<_>) = names.iter().partition(|name| runner.needs_device(name));
        let run = |name: &&String| runner.test(program, name);
        if std::env::var("RUST_TEST_THREADS").is_ok_and(|threads| threads.trim() == "1") {
            cases.extend(plain.iter().map(run).collect::<Result<Vec<_>>>()?);
        } else {
            cases.extend(jobs::in_pool(|| plain.par_iter().map(run).collect::<Result<Vec<_>>>())?);
        }
        cases.extend(device.iter().map(run).collect::<Result<Vec<_>>>()?);
    }
    if let Some(mut doctests) = sources.and_then(|sources| sources.doctests) {
        cases.extend(runner.doctests(&mut doctests)?);
    }
    cases.extend(suite.command.iter().map(|words| runner.command(words)).collect::<Result<Vec<_>>>()?);
    if stage.info.needs.gpu.is_some() {
        cases
            .extend(suite.device_command.iter().map(|words| runner.device_command(words)).collect::<Result<Vec<_>>>()?);
    }

    let programs = [SMOKE_SHARED, SMOKE_STATIC].into_iter().filter_map(|name| suite::smoke(stage, name));
    let mut smokes = programs.map(|path| runner.smoke(&path)).collect::<Result<Vec<_>>>()?;
    if let [(shared, by_shared), (fixed, by_static)] = &mut smokes[..]
        && (shared.outcome, fixed.outcome) == (Outcome::Passed, Outcome::Passed)
        && by_shared != by_static
    {
        fixed.outcome = Outcome::Failed;
        fixed.output =
            format!("with the shared library it prints:\n{by_shared}\nwith the static library it prints:\n{by_static}");
    }
    cases.extend(smokes.into_iter().map(|(case, _)| case));
    Ok(cases)
}
