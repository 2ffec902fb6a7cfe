//! Tries a jar with a JVM.

use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::formats::trial::missing;
use crate::sys::process;
use anyhow::{Context, Result};

pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
    let of_home = std::env::var("JAVA_HOME").ok().and_then(|home| process::find(&format!("{home}/bin/java")));
    let Some(java) = of_home.or_else(|| process::find("java")) else { return missing("java") };
    // Links, as a class path cannot hold every folder's name.
    fs_err::os::unix::fs::symlink(
        trial.loader.as_ref().context("the manifest has no loader")?,
        trial.dir.join("loader.jar"),
    )?;
    fs_err::os::unix::fs::symlink(&trial.package, trial.dir.join("variant.jar"))?;
    let class = format!("{}.NativeLoader", trial.plan.names.java_package);
    trial.load(trial.command(java).args(["-cp", "loader.jar:variant.jar", &class]))
}
