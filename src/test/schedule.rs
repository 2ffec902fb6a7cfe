//! Runs all of a stage's tests: the test programs, those of a harness, the commands and the smoke programs.
//!
//! A stage is the directory with one variant's built libraries and compiled tests. A device test needs a GPU. The smoke
//! program is a C program of the project, linked once to the shared and once to the static library.

use std::path::Path;
use std::process::Command;

use anyhow::{Result, ensure};

use super::case::{Case, CaseOutcome, Results};
use super::ctest;
use super::libtest::DOCTESTS;
use super::python::{self, Installation, PythonSuite};
use super::runner::{COMMANDS, CaseRun, Runner, SMOKE};
use crate::stage::suite::{self, DLOPEN, Program, SMOKE_SHARED, SMOKE_STATIC, Suite};
use crate::stage::suite::{CTEST, PYTHON};
use crate::stage::{INFO, Stage};
use crate::sys::error::Diagnostic;
use crate::sys::jobs::{self, Concurrency};
use crate::sys::process::Env;
use crate::sys::{file_digest, files, log_file, progress};

/// The group of the check that the tests have left the stage as it was.
pub const STAGE: &str = "stage";
/// How many lines of each smoke program's output are shown if they differ.
const SMOKE_LINES: usize = 10;

/// Runs every test, and goes on after a failure. `doctests` is the Cargo command for the documentation tests.
pub fn run_all(runner: &Runner<'_>, doctests: Option<Command>) -> Result<Results> {
    let mut results = Results::default();
    // Unlike a missing GPU, this rules out every test: the platform, glibc or CPU is wrong, or an emulator is missing.
    if runner.environment.cannot_run.is_some() {
        return Ok(results);
    }
    files::remove(&runner.environment.layout.log_dir)?;
    for program in &runner.suite.programs {
        run_program(runner, program, &mut results)?;
    }
    if let Some(cargo) = doctests
        && runner.is_chosen(DOCTESTS, DOCTESTS)
    {
        let (run, cases) = runner.doctests(cargo)?;
        results.add_harness(run, cases);
    }
    if let Some(tests) = runner.suite.part(runner.stage, CTEST)? {
        ctest::run(runner, tests, &mut results)?;
    }
    // The project's commands find its wheels installed too.
    let mut command_env = Env::new();
    if let Some(tests) = runner.suite.part::<PythonSuite>(runner.stage, PYTHON)? {
        if runner.environment.is_foreign {
            progress::warn(format!(
                "the wheels of {} were not imported, as they are for another platform",
                runner.stage.id()
            ));
        } else {
            let installed = Installation::new(runner, &tests)?;
            python::run(runner, &tests, &installed, &mut results)?;
            command_env = installed.env;
        }
    }
    if let Some(words) = &runner.suite.command
        && runner.is_chosen(COMMANDS, "test-command")
    {
        results.cases.push(runner.test_command(words, &command_env)?);
    }
    if let Some(words) = &runner.suite.device_command
        && runner.is_gpu_variant()
        && runner.is_chosen(COMMANDS, "device-test-command")
    {
        results.cases.push(runner.device_test_command(words, &command_env)?);
    }
    results.cases.extend(run_smoke_programs(runner)?);
    open_shared_library(runner, &mut results)?;
    if runner.stub_may_cause_failures() {
        count_failures_as_not_run(&mut results.cases);
    }

    let mut unchanged = Case::new(STAGE, "stage-is-unchanged", CaseOutcome::Passed);
    if let Err(error) = check_unchanged(runner.stage, runner.suite) {
        unchanged.outcome = CaseOutcome::Failed;
        unchanged.output = format!("a test changed the stage: {}", Diagnostic::of(&error).message);
    }
    results.add_step(unchanged);
    Ok(results)
}

/// Runs each test of a program in its own process, so that a crash is the failure of that test alone.
///
/// Device tests come last, and run one at a time, so that each has the GPU to itself.
fn run_program(runner: &Runner<'_>, program: &Program, results: &mut Results) -> Result<()> {
    let listing = runner.list(program)?;
    if let Some(step) = listing.step {
        results.add_step(step);
    }
    let chosen = listing.names.iter().filter(|name| runner.is_chosen(&program.name, name));
    let (device_tests, other_tests): (Vec<&String>, Vec<&String>) =
        chosen.partition(|name| runner.is_device_test(name));
    for (names, threads) in [(other_tests, runner.environment.threads()), (device_tests, 1)] {
        let concurrency = Concurrency { threads: threads.min(names.len()), read_ahead: names.len() };
        let test = |name: &String| runner.test(program, name);
        let cases: Result<Vec<Case>> = jobs::in_order(names.into_iter(), concurrency, test, |cases| cases.collect());
        results.cases.extend(cases?);
    }
    Ok(())
}

/// Opens the shared library as the loaders do. That can fail a variant, but does not count as a test of it.
fn open_shared_library(runner: &Runner<'_>, results: &mut Results) -> Result<()> {
    let Some(path) = suite::smoke(runner.stage, DLOPEN).filter(|_| runner.is_chosen(SMOKE, DLOPEN)) else {
        return Ok(());
    };
    let Some(library) = runner.stage.shared_library() else { return Ok(()) };
    let step = runner.dlopen(&path, &library)?;
    let info = &runner.stage.info;
    let is_missing = |soname: &&String| step.output.contains(&format!("{soname}: cannot open shared object file"));
    match info.runtime.host_libraries.iter().find(is_missing) {
        Some(soname) => {
            progress::warn(format!("{} was not opened by dlopen, as this host lacks {soname}", info.variant))
        }
        None => results.add_step(step),
    }
    Ok(())
}

/// Runs the smoke program with each library that the stage has. If there are two, they must print the same output.
fn run_smoke_programs(runner: &Runner<'_>) -> Result<Vec<Case>> {
    let mut runs = Vec::new();
    for name in [SMOKE_SHARED, SMOKE_STATIC] {
        // The static one is judged by what the shared one prints.
        if let Some(path) = suite::smoke(runner.stage, name)
            && (runner.is_chosen(SMOKE, name) || runner.is_chosen(SMOKE, SMOKE_STATIC))
        {
            runs.push(runner.smoke(&path)?);
        }
    }
    if let [with_shared, with_static] = runs.as_mut_slice() {
        require_same_output(with_shared, with_static)?;
    }
    Ok(runs.into_iter().map(|run| run.case).collect())
}

/// Fails the run with the static library if both runs succeeded but printed different things.
fn require_same_output(with_shared: &CaseRun, with_static: &mut CaseRun) -> Result<()> {
    let both_passed =
        with_shared.case.outcome == CaseOutcome::Passed && with_static.case.outcome == CaseOutcome::Passed;
    if both_passed && file_digest::sha256(&with_shared.stdout)? != file_digest::sha256(&with_static.stdout)? {
        let end_of = |stdout: &Path| log_file::tail(stdout, SMOKE_LINES);
        with_static.case.outcome = CaseOutcome::Failed;
        with_static.case.log = Some(with_static.stdout.clone());
        with_static.case.output = format!(
            "with the shared library it prints:\n{}\nwith the static library it prints:\n{}",
            end_of(&with_shared.stdout)?,
            end_of(&with_static.stdout)?
        );
    }
    Ok(())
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

/// Fails if the files of the stage or of its tests are no longer those that `stage` and `suite` describe.
fn check_unchanged(stage: &Stage, suite: &Suite) -> Result<()> {
    let present = Stage::open(&stage.dir)?;
    let is_same = Suite::open(&present)?.subject(&present)?.digest == suite.subject(stage)?.digest;
    ensure!(is_same, "{INFO} or {} in {} was rewritten", suite::SUITE, files::display(&stage.dir));
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outcome for a static smoke program that succeeds and prints `42`, given how the shared one did.
    fn static_outcome(shared_outcome: CaseOutcome, shared_stdout: &str) -> CaseOutcome {
        let dir = tempfile::tempdir().unwrap();
        let run = |name: &str, outcome: CaseOutcome, printed: &str| {
            files::write(&dir.path().join(name), printed).unwrap();
            CaseRun { case: Case::new(SMOKE, name, outcome), stdout: dir.path().join(name) }
        };
        let mut with_static = run("static", CaseOutcome::Passed, "42");
        require_same_output(&run("shared", shared_outcome, shared_stdout), &mut with_static).unwrap();
        with_static.case.outcome
    }

    #[test]
    fn the_static_library_must_print_what_a_working_shared_one_does() {
        assert_eq!(static_outcome(CaseOutcome::Passed, "42"), CaseOutcome::Passed);
        assert_eq!(static_outcome(CaseOutcome::Passed, "41"), CaseOutcome::Failed);
        assert_eq!(static_outcome(CaseOutcome::Failed, ""), CaseOutcome::Passed);
    }
}
