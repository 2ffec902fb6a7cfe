//! Tries a wheel with pip.

use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::formats::trial::missing;
use crate::model::format::Format;
use crate::sys::process;
use anyhow::{Context, Result};
use std::process::Command;

pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
    // The program on PATH may be a shim that needs the user's environment.
    let ask = "import pip, sys; assert sys.version_info >= (3, 9); print(sys.executable)";
    let Ok(python) = process::run(Command::new("python3").args(["-c", ask])) else {
        return missing("Python 3.9 or later with pip");
    };
    let (python, names) = (python.trim_end(), &trial.plan.names);
    let loader = trial.loader.as_ref().context("the manifest has no loader")?;
    let mut pip = Command::new(python);
    pip.args([
        "-m",
        "pip",
        "--isolated",
        "--disable-pip-version-check",
        "install",
        "--no-index",
        "--no-cache-dir",
        "--target",
    ])
    .arg(trial.dir);
    if trial.plan.names.wheel_requires_sdk {
        // The vendor's wheels are on an index, and the SDK's own files stand in for them.
        pip.arg("--no-deps").args([loader, &trial.package]);
    } else {
        let wanted = format!("{}[{}]=={}", names.name(Format::Wheel), trial.variant.name, trial.plan.versions.python);
        pip.arg("--find-links").arg(loader.parent().unwrap_or(trial.dir)).arg(wanted);
    }
    process::run(&mut pip)?;
    trial.load(trial.command(python).args(["-S", "-m", &crate::formats::wheel::loader_module(trial.plan)]))
}
