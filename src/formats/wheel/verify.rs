//! Verifies a variant's wheel by installing it with pip, in the empty directory of a [`Trial`].
//!
//! The loader is the Python package that picks the best installed variant and loads it.

use std::process::Command;

use anyhow::Result;

use super::loader::requirement;
use super::names::loader_module;
use crate::formats::trial::{CheckResult, Trial};
use crate::sys::process;

/// Installs the loader and the variant into the trial's directory, and checks that the loader picks that variant.
pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
    let Some(python) = find_python() else {
        return Ok(CheckResult::missing_client("Python 3.9 or later with pip"));
    };
    install(trial, &python)?;
    trial.run_loader(trial.command(&python).args(["-S", "-m", &loader_module(trial.plan)]))
}

/// Returns the path of the interpreter behind `python3`, if that is new enough and has pip.
///
/// The program on PATH may be a shim that needs the user's environment, which a trial's commands do not see.
fn find_python() -> Option<String> {
    let script = "import pip, sys; assert sys.version_info >= (3, 9); print(sys.executable)";
    let output = process::run(Command::new("python3").args(["-c", script])).ok()?;
    Some(output.trim_end().to_owned())
}

/// Installs the loader's wheel and the variant's wheel with pip, without using any index.
fn install(trial: &Trial<'_>, python: &str) -> Result<()> {
    let loader = trial.required_loader()?;
    let mut pip = Command::new(python);
    pip.args(["-m", "pip", "--isolated", "--disable-pip-version-check"]);
    pip.args(["install", "--no-index", "--no-cache-dir", "--target"]).arg(trial.dir);
    let names = &trial.plan.names;
    if names.wheel_requires_sdk || names.default_wheels.is_some() || trial.plan.python.is_some() {
        // The vendor's wheels and the project's dependencies would need an index, and the default variant may not have
        // been built, or be preferred to this one.
        pip.arg("--no-deps").arg(loader).arg(&trial.package);
    } else {
        let packages_dir = loader.parent().unwrap_or(trial.dir);
        pip.arg("--find-links").arg(packages_dir).arg(requirement(trial.plan, trial.variant));
    }
    process::run(&mut pip)?;
    Ok(())
}
