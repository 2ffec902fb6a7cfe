//! Finds Cargo's home directory, registries and settings, and prepares its downloads and its lock file for a build.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::job::BuildOptions;
use crate::plan::platform::Platform;
use crate::project::cargo::{self, Crate};
use crate::sdk::Network;
use crate::sys::process::Env;
use crate::sys::{disk_cache, file_digest, files, process, timings};

/// Returns Cargo's home directory as an absolute path, or `None` if it cannot be determined.
pub fn dir() -> Option<PathBuf> {
    let home = match std::env::var_os("CARGO_HOME") {
        Some(home) => PathBuf::from(home),
        None => std::env::home_dir()?.join(".cargo"),
    };
    std::path::absolute(home).ok()
}

/// Returns the directories into which Cargo unpacks crates, one for each registry.
pub fn registries() -> Result<Vec<PathBuf>> {
    match dir() {
        Some(home) => files::children(&home.join("registry/src")),
        None => Ok(Vec::new()),
    }
}

/// Fetches the crate's dependencies if Cargo has never unpacked any crate on this machine.
///
/// The build remaps each registry's path to keep it out of the library, and can only do so for directories that exist
/// before it starts. A failed fetch is ignored.
pub fn fill(krate: &Crate, platforms: &[Platform], options: BuildOptions) -> Result<()> {
    if !registries()?.is_empty() {
        return Ok(());
    }
    let mut command = cargo::command();
    command.current_dir(&krate.dir).arg("fetch").args(flags(krate, options));
    for platform in platforms {
        command.args(["--target", platform.names().triple]);
    }
    // The exit status is ignored: if a failure matters, the build reports it.
    timings::step("fetch", "crates", || process::capture(&mut command))?;
    Ok(())
}

/// Has Cargo write or complete the workspace's `Cargo.lock`, unless it has seen these manifests with this lock before.
///
/// A build would do that only in its own copy of the sources, and each variant could then choose other versions. A
/// failure is ignored: if it matters, the build reports it.
pub fn complete_lock(krate: &Crate, host: Platform, options: BuildOptions) -> Result<()> {
    let key = || {
        let paths = krate.local_manifests.iter().cloned().chain([krate.workspace.join("Cargo.lock")]);
        ("cargo lock", Vec::from_iter(paths.map(|path| file_digest::sha256(&path).ok())))
    };
    if disk_cache::get::<bool>(&key()).is_some() {
        return Ok(());
    }
    // `cargo tree` is the cheapest command that changes the lock no more than a build would.
    let mut command = cargo::command();
    command.current_dir(&krate.dir).args(["tree", "--depth=0", "--edges=normal", "--no-default-features"]);
    command.args(["--package", &krate.package.id.repr, "--target", host.names().triple]).args(flags(krate, options));
    if timings::step("fetch", "Cargo.lock", || process::capture(&mut command))?.status.success() {
        disk_cache::put(&key(), &true);
    }
    Ok(())
}

/// Returns the `--offline` and `--locked` flags to pass on to Cargo. `--locked` is left out without a `Cargo.lock`.
pub fn flags(krate: &Crate, options: BuildOptions) -> Vec<&'static str> {
    let mut flags = Vec::new();
    if options.network == Network::Offline {
        flags.push("--offline");
    }
    if options.locked && krate.workspace.join("Cargo.lock").exists() {
        flags.push("--locked");
    }
    flags
}

/// Returns the number of jobs that the user's `build.jobs` asks for, or `None` if it is unset or not an integer.
///
/// xtask-dist has to apply the setting, because Cargo ignores it when it runs under a job server.
pub fn jobs(krate: &Crate, cores: usize) -> Option<usize> {
    let setting = match std::env::var("CARGO_BUILD_JOBS") {
        Ok(text) => text.trim().parse().ok()?,
        Err(_) => configured_jobs(&krate.dir)?.as_integer()?,
    };
    Some(job_count(setting, cores))
}

/// Returns the config files that Cargo would look for, searching upwards from `crate_dir` and then in Cargo's home.
pub fn config_files(crate_dir: &Path) -> Vec<PathBuf> {
    let config_dirs = crate_dir.ancestors().map(|ancestor| ancestor.join(".cargo")).chain(dir());
    config_dirs.flat_map(|config_dir| [config_dir.join("config"), config_dir.join("config.toml")]).collect()
}

/// Returns `--config` flags that keep each local registry at its own path when Cargo runs in a copy of the sources.
///
/// Cargo unpacks a registry's crates into a directory that is named after that path, and that must be remapped.
pub fn local_registry_flags(crate_dir: &Path) -> Vec<String> {
    let mut flags = Vec::new();
    // The nearest file comes last, and wins.
    for path in config_files(crate_dir).iter().rev() {
        let Some(toml::Value::Table(sources)) = read_config(path).and_then(|mut config| config.remove("source")) else {
            continue;
        };
        for (name, source) in sources {
            if let Some(written) = source.get("local-registry").and_then(toml::Value::as_str)
                && let Some(base) = path.ancestors().nth(2)
            {
                let dir = toml::Value::from(base.join(written).to_string_lossy().as_ref());
                flags.push(format!("--config=source.{}.local-registry={dir}", toml::Value::from(name)));
            }
        }
    }
    flags
}

/// Returns the value that `[env]` in Cargo's config gives a variable. Cargo applies it only if the variable is not set.
pub fn configured_variable(crate_dir: &Path, name: &str) -> Option<String> {
    config_files(crate_dir).iter().find_map(|path| {
        let setting = read_config(path)?.get("env")?.get(name)?.clone();
        let value = setting.get("value").unwrap_or(&setting).as_str()?;
        if setting.get("relative").and_then(toml::Value::as_bool) == Some(true) {
            return Some(path.ancestors().nth(2)?.join(value).display().to_string());
        }
        Some(value.to_owned())
    })
}

/// Returns the program through which Cargo would run rustc, given the variables `env`.
pub fn rustc_wrapper(crate_dir: &Path, env: &Env) -> Option<PathBuf> {
    if let Some(program) = env.get("RUSTC_WRAPPER").or(env.get("CARGO_BUILD_RUSTC_WRAPPER")) {
        return (!program.is_empty()).then(|| program_path(crate_dir, program));
    }
    let configured = config_files(crate_dir).iter().find_map(|path| {
        let program = read_config(path)?.get("build")?.get("rustc-wrapper")?.as_str()?.to_owned();
        Some(program_path(path.ancestors().nth(2)?, &program))
    });
    configured.filter(|program| !program.as_os_str().is_empty())
}

/// Cargo takes a program with a slash as relative to `base`, and looks for any other on `PATH`.
fn program_path(base: &Path, program: &str) -> PathBuf {
    if program.contains('/') { base.join(program) } else { program.into() }
}

/// Returns the first `build.jobs` in Cargo's config files.
fn configured_jobs(crate_dir: &Path) -> Option<toml::Value> {
    config_files(crate_dir).iter().find_map(|path| read_config(path)?.get("build")?.get("jobs").cloned())
}

/// Reads one config file. A missing or invalid one sets nothing.
fn read_config(path: &Path) -> Option<toml::Table> {
    toml::from_str(&fs_err::read_to_string(path).ok()?).ok()
}

/// Converts a `build.jobs` value to a count of at least 1. A negative value means that many fewer than `cores`.
fn job_count(setting: i64, cores: usize) -> usize {
    let count = match usize::try_from(setting) {
        Ok(count) => count,
        Err(_) => cores.saturating_sub(setting.unsigned_abs() as usize),
    };
    count.max(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_negative_job_count_is_taken_from_the_cores_and_one_job_always_runs() {
        assert_eq!(job_count(12, 8), 12);
        assert_eq!(job_count(-2, 8), 6);
        assert_eq!(job_count(-9, 8), 1);
        assert_eq!(job_count(0, 8), 1);
    }

    #[test]
    fn the_nearest_config_file_that_sets_the_jobs_wins() {
        let root = tempfile::tempdir().unwrap();
        files::write(&root.path().join(".cargo/config.toml"), "build.jobs = 3").unwrap();
        files::write(&root.path().join("a/.cargo/config"), "build.jobs = 'default'").unwrap();
        files::write(&root.path().join("b/.cargo/config.toml"), "build.incremental = false").unwrap();
        assert_eq!(configured_jobs(&root.path().join("a")), Some("default".into()));
        assert_eq!(configured_jobs(&root.path().join("b")), Some(3.into()));
    }
}
