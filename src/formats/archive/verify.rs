//! Tries an archive with a C compiler.

use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::formats::trial::missing;
use crate::model::format::Format;
use crate::sys::{files, process};
use anyhow::Result;

/// Links the smoke program, or else an empty one, with the flags that pkg-config gives.
pub fn run(trial: &Trial<'_>) -> Result<CheckResult> {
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
        &trial.plan.name,
    ]))?;
    files::write(&trial.dir.join("empty.c"), "int main(void) { return 0; }\n")?;
    let mut cc = trial.command("cc");
    cc.arg(trial.sources.smoke.clone().unwrap_or("empty.c".into()))
        .arg("-Wl,--no-as-needed")
        .args(flags.split_whitespace());
    process::run(cc.args(["-lm", &format!("-Wl,-rpath,$ORIGIN/{lib}"), "-o", "program"]))?;
    process::run(trial.command(trial.dir.join("program")).envs(trial.variant.settings.runtime_env.clone()))?;
    Ok(CheckResult::Passed)
}
