//! What a build needs to know of Cargo's own folder and settings.

use std::path::PathBuf;

use anyhow::Result;

use super::BuildOptions;
use crate::plan::platform::Platform;
use crate::project::cargo::Crate;
use crate::sdk::Network;
use crate::sys::{files, process, timings};

pub fn dir() -> Option<PathBuf> {
    let home = std::env::var_os("CARGO_HOME").map(PathBuf::from).or_else(|| Some(std::env::home_dir()?.join(".cargo")));
    std::path::absolute(home?).ok()
}

/// The folders in which the crates of each registry lie unpacked.
pub fn registries() -> Result<Vec<PathBuf>> {
    dir().map_or(Ok(Vec::new()), |home| files::children(&home.join("registry/src")))
}

/// A registry's folder can be kept out of the output only once it exists, and on a new machine none does.
pub fn fill(krate: &Crate, platforms: &[Platform], options: BuildOptions) -> Result<()> {
    if registries()?.is_empty() {
        let mut cargo = crate::project::cargo::command();
        cargo.current_dir(&krate.dir).arg("fetch").args(flags(krate, options));
        cargo.args(platforms.iter().flat_map(|platform| ["--target", platform.names().triple]));
        // What it fails at, the build reports if it matters there.
        timings::step("fetch", "crates", || process::capture(&mut cargo))?;
    }
    Ok(())
}

/// `--offline` and `--locked`, as they apply to Cargo.
pub fn flags(krate: &Crate, options: BuildOptions) -> impl Iterator<Item = &'static str> {
    let locked = options.locked && krate.workspace.join("Cargo.lock").exists();
    (options.network == Network::Offline).then_some("--offline").into_iter().chain(locked.then_some("--locked"))
}

/// The user's `build.jobs`, which Cargo does not heed under a job server. A negative one counts down from `cores`.
pub fn jobs(krate: &Crate, cores: usize) -> Option<usize> {
    let folders = krate.dir.ancestors().map(|dir| dir.join(".cargo")).chain(dir());
    let mut configured =
        folders.flat_map(|dir| ["config", "config.toml"].map(|name| dir.join(name))).filter_map(|path| {
            let config: toml::Table = toml::from_str(&fs_err::read_to_string(path).ok()?).ok()?;
            Some(config.get("build")?.get("jobs")?.as_integer())
        });
    let count =
        std::env::var("CARGO_BUILD_JOBS").map(|it| it.trim().parse().ok()).ok().or_else(|| configured.next())??;
    Some(usize::try_from(count).unwrap_or_else(|_| cores.saturating_sub(count.unsigned_abs() as usize)).max(1))
}
