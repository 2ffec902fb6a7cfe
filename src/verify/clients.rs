//! Tries an archive with a C compiler, a jar with a JVM, and a wheel with pip.

use std::process::Command;

use anyhow::{Context, Result};

use super::{Outcome, Trial, missing};
use crate::config::matrix::Format;
use crate::sys::{files, process};

/// Links the smoke program, or else an empty one, with the flags that pkg-config gives.
pub fn c(trial: &Trial<'_>) -> Result<Outcome> {
    if let Some(client) = ["cc", "pkg-config"].into_iter().find(|client| process::find(client).is_none()) {
        return missing(client);
    }
    crate::archive::unpack::unpack(&trial.package, &files::name(&trial.package), trial.dir)?;
    // Relative, so that pkg-config has no path to quote.
    let lib = format!("{}/lib", trial.plan.names.variant_name(Format::Archive, trial.variant));
    let mut pkg_config = trial.command("pkg-config");
    let flags = process::run(pkg_config.env("PKG_CONFIG_PATH", format!("{lib}/pkgconfig")).args([
        "--cflags",
        "--libs",
        &trial.config.core.name,
    ]))?;
    files::write(&trial.dir.join("empty.c"), "int main(void) { return 0; }\n")?;
    let mut cc = trial.command("cc");
    cc.arg(trial.config.core.smoke.clone().unwrap_or("empty.c".into()))
        .arg("-Wl,--no-as-needed")
        .args(flags.split_whitespace());
    process::run(cc.args(["-lm", &format!("-Wl,-rpath,$ORIGIN/{lib}"), "-o", "program"]))?;
    process::run(trial.command(trial.dir.join("program")).envs(trial.variant.runtime_env()))?;
    Ok(Outcome::Passed)
}

pub fn java(trial: &Trial<'_>) -> Result<Outcome> {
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

pub fn pip(trial: &Trial<'_>) -> Result<Outcome> {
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
    if trial.config.file.wheel.require_sdk {
        // The vendor's wheels are on an index, and the SDK's own files stand in for them.
        pip.arg("--no-deps").args([loader, &trial.package]);
    } else {
        let wanted = format!("{}[{}]=={}", names.name(Format::Wheel), trial.variant.name, trial.plan.versions.python);
        pip.arg("--find-links").arg(loader.parent().unwrap_or(trial.dir)).arg(wanted);
    }
    process::run(&mut pip)?;
    trial.load(trial.command(python).args(["-S", "-m", &names.python_module()]))
}
