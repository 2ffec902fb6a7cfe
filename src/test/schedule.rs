//! Runs all of a stage's tests: the test programs, the documentation tests, the commands and the smoke programs.
//!
//! A stage is the directory with one variant's built libraries and compiled tests. A device test needs a GPU. The smoke
//! program is a C program of the project, linked once to the shared and once to the static library.

use std::process::Command;

use anyhow::Result;
use rayon::prelude::*;

use super::case::{Case, CaseOutcome};
use super::runner::{CaseRun, Listing, Runner};
use crate::stage::suite::{self, Program, SMOKE_SHARED, SMOKE_STATIC};
use crate::sys::{env, jobs};

/// Runs every test, and goes on after a failure. `doctests` is the Cargo command for the documentation tests.
pub fn run_all(runner: &Runner<'_>, doctests: Option<Command>) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for program in &runner.suite.programs {
        cases.extend(run_program(runner, program)?);
    }
    if let Some(cargo) = doctests {
        cases.extend(runner.doctests(cargo)?);
    }
    if let Some(words) = &runner.suite.command {
        cases.push(runner.test_command(words)?);
    }
    if let Some(words) = &runner.suite.device_command
        && runner.is_gpu_variant()
    {
        cases.push(runner.device_test_command(words)?);
    }
    cases.extend(run_smoke_programs(runner)?);
    Ok(cases)
}

/// Runs each test of a program in its own process, so that a crash is the failure of that test alone.
///
/// Tests run in parallel unless `RUST_TEST_THREADS` is 1. Device tests come last, and always run one at a time.
fn run_program(runner: &Runner<'_>, program: &Program) -> Result<Vec<Case>> {
    let names = match runner.list(program)? {
        Listing::Tests(names) => names,
        Listing::Failed(case) => return Ok(vec![case]),
    };
    let (device_tests, other_tests): (Vec<String>, Vec<String>) =
        names.into_iter().partition(|name| runner.is_device_test(name));
    let mut cases = if env::var("RUST_TEST_THREADS").is_some_and(|threads| threads.trim() == "1") {
        run_sequentially(runner, program, &other_tests)?
    } else {
        jobs::in_pool(|| other_tests.par_iter().map(|name| runner.test(program, name)).collect::<Result<_>>())?
    };
    // Running these one at a time gives each test the GPU to itself.
    cases.extend(run_sequentially(runner, program, &device_tests)?);
    Ok(cases)
}

fn run_sequentially(runner: &Runner<'_>, program: &Program, names: &[String]) -> Result<Vec<Case>> {
    let mut cases = Vec::new();
    for name in names {
        cases.push(runner.test(program, name)?);
    }
    Ok(cases)
}

/// Runs the smoke program with each library that the stage has. If there are two, they must print the same output.
fn run_smoke_programs(runner: &Runner<'_>) -> Result<Vec<Case>> {
    let mut runs = Vec::new();
    for name in [SMOKE_SHARED, SMOKE_STATIC] {
        if let Some(path) = suite::smoke(runner.stage, name) {
            runs.push(runner.smoke(&path)?);
        }
    }
    if let [with_shared, with_static] = runs.as_mut_slice() {
        require_same_output(with_shared, with_static);
    }
    Ok(runs.into_iter().map(|run| run.case).collect())
}

/// Fails the run with the static library if both runs succeeded but printed different things.
fn require_same_output(with_shared: &CaseRun, with_static: &mut CaseRun) {
    let both_passed =
        with_shared.case.outcome == CaseOutcome::Passed && with_static.case.outcome == CaseOutcome::Passed;
    if both_passed && with_shared.stdout != with_static.stdout {
        with_static.case.outcome = CaseOutcome::Failed;
        with_static.case.output = format!(
            "with the shared library it prints:\n{}\nwith the static library it prints:\n{}",
            with_shared.stdout, with_static.stdout
        );
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The outcome for a static smoke program that succeeds and prints `42`, given how the shared one did.
    fn static_outcome(shared_outcome: CaseOutcome, shared_stdout: &str) -> CaseOutcome {
        let with_shared = CaseRun { case: Case::new("smoke", "shared", shared_outcome), stdout: shared_stdout.into() };
        let mut with_static = CaseRun { case: Case::new("smoke", "static", CaseOutcome::Passed), stdout: "42".into() };
        require_same_output(&with_shared, &mut with_static);
        with_static.case.outcome
    }

    #[test]
    fn the_static_library_must_print_what_a_working_shared_one_does() {
        assert_eq!(static_outcome(CaseOutcome::Passed, "42"), CaseOutcome::Passed);
        assert_eq!(static_outcome(CaseOutcome::Passed, "41"), CaseOutcome::Failed);
        assert_eq!(static_outcome(CaseOutcome::Failed, ""), CaseOutcome::Passed);
    }
}
