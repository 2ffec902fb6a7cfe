//! Tries a jar with a JVM.

use std::path::PathBuf;

use anyhow::Result;
use fs_err::os::unix::fs::symlink;

use super::javac;
use crate::formats::trial::{CheckResult, Trial};
use crate::sys::{env, process};

/// Runs the loader with only itself and the variant's jar on the class path.
pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
    let Some(java) = find_java() else { return Ok(CheckResult::missing_client("java")) };
    // A class path cannot hold every path, such as one with a colon, so it names symlinks.
    symlink(trial.required_loader()?, trial.dir.join("loader.jar"))?;
    symlink(&trial.package, trial.dir.join("variant.jar"))?;
    trial.run_loader(trial.command(java).args(["-cp", "loader.jar:variant.jar", &javac::main_class(trial.plan)]))
}

/// Finds `java` in `JAVA_HOME`, or else on PATH.
fn find_java() -> Option<PathBuf> {
    let in_java_home = env::var("JAVA_HOME").and_then(|home| process::find(&format!("{home}/bin/java")));
    in_java_home.or_else(|| process::find("java"))
}
