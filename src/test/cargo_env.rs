//! Finds the environment variables that `cargo test` gives to a crate's tests.
//!
//! Cargo itself is asked: it "runs" each test program through a command that only prints its environment. So `[env]`,
//! `rustc-env` and whatever a later Cargo adds are all included.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

use crate::build::cargo_home;
use crate::build::variables::Variables;
use crate::sys::digest::Sha256;
use crate::sys::process::{self, Env};
use crate::sys::{file_digest, json};

/// The runner that prints its environment. Cargo splits it at spaces. Without `true`, sh would become `cat`.
const PRINT_ENVIRONMENT: &str = "sh -c cat</proc/$$/environ;true";
/// How the names of the variables start that count even if this process has the same values, as under `cargo run`.
const PACKAGE_PREFIXES: [&str; 2] = ["CARGO_PKG_", "CARGO_MANIFEST_"];
/// How the names of the variables start that describe this machine's Rust installation.
const MACHINE_PREFIXES: [&str; 4] = ["RUSTUP_", "RUST_RECURSION_COUNT", "CARGO_HOME", "SSL_CERT_"];
/// The variables that a shell or a job server sets anew for each process.
const PER_PROCESS: [&str; 7] = ["_", "PWD", "OLDPWD", "SHLVL", "CARGO_MAKEFLAGS", "MAKEFLAGS", "MFLAGS"];
const LIBRARY_PATH: &str = "LD_LIBRARY_PATH";

/// What Cargo adds to the environment of a test.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct CargoEnv {
    pub variables: Env,
    /// The directories that it adds to `LD_LIBRARY_PATH`.
    pub library_dirs: Vec<PathBuf>,
}

/// An earlier answer, and the digest of what it depends on.
#[derive(Debug, Serialize, Deserialize)]
struct Cached {
    key: Sha256,
    env: CargoEnv,
}

impl CargoEnv {
    /// Asks `cargo_test`, whose tests for `triple` are already built.
    ///
    /// The answer is kept in the file `cache` for as long as the environment, Cargo's configuration and `build`, a
    /// digest of the sources and of what build scripts have set, stay the same.
    pub fn ask(mut cargo_test: Command, triple: &str, build: Sha256, cache: &Path) -> Result<Self> {
        let runner = format!("CARGO_TARGET_{}_RUNNER", triple.to_uppercase().replace('-', "_"));
        cargo_test.args(["--tests", "--quiet"]).env(runner, PRINT_ENVIRONMENT);
        let given = environment_of(&cargo_test);
        let mut configs = BTreeMap::new();
        for path in cargo_home::config_files(cargo_test.get_current_dir().unwrap_or(Path::new("/"))) {
            configs.insert(path.display().to_string(), file_digest::sha256(&path).ok());
        }
        let key = Sha256::of_value(&(build, configs, Variables::of(&given)))?;
        if let Ok(cached) = json::read::<Cached>(cache)
            && cached.key == key
        {
            return Ok(cached.env);
        }
        let printed = process::run(&mut cargo_test).context("cannot ask Cargo for the environment of the tests")?;
        let cached = Cached { key, env: Self::added_to(&given, &printed) };
        json::write(cache, &cached)?;
        Ok(cached.env)
    }

    /// Returns what the environments in `printed` have, and the one that Cargo was `given` does not.
    fn added_to(given: &Env, printed: &str) -> Self {
        let mut variables = Env::new();
        for (name, value) in printed.split('\0').filter_map(|assignment| assignment.split_once('=')) {
            let is_added = given.get(name).is_none_or(|old| old != value) || has_prefix(name, &PACKAGE_PREFIXES);
            if is_added && !PER_PROCESS.contains(&name) {
                variables.insert(name.to_owned(), value.to_owned());
            }
        }
        let given_dirs: Vec<PathBuf> = given.get(LIBRARY_PATH).iter().flat_map(std::env::split_paths).collect();
        let all_dirs = variables.remove(LIBRARY_PATH);
        let library_dirs = all_dirs.iter().flat_map(std::env::split_paths).filter(|dir| !given_dirs.contains(dir));
        Self { library_dirs: library_dirs.collect(), variables }
    }

    /// Returns the variables for another machine. Each directory of `moved` is replaced by the text beside it.
    pub fn portable(&self, moved: &[(PathBuf, String)]) -> Env {
        let mut portable = self.variables.clone();
        portable.retain(|name, _| name != "PATH" && !has_prefix(name, &MACHINE_PREFIXES));
        for value in portable.values_mut() {
            for (dir, replacement) in moved {
                *value = value.replace(dir.to_string_lossy().as_ref(), replacement);
            }
        }
        if !portable.is_empty() {
            portable.insert("CARGO".to_owned(), "cargo".to_owned());
        }
        portable
    }
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the environment that `command` would start with, without the [`PER_PROCESS`] variables.
fn environment_of(command: &Command) -> Env {
    let own = command.get_envs().filter_map(|(name, value)| Some((name.to_owned(), value?.to_owned())));
    let mut env = Env::new();
    for (name, value) in std::env::vars_os().chain(own) {
        env.insert(name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned());
    }
    env.retain(|name, _| !PER_PROCESS.contains(&name.as_str()));
    env
}

#[cfg(test)]
mod tests {
    use super::*;

    fn env(pairs: &[(&str, &str)]) -> Env {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }

    #[test]
    fn only_what_cargo_added_is_kept() {
        let given = env(&[("TOKEN", "secret"), ("CARGO_PKG_NAME", "demo"), ("MODE", "a"), (LIBRARY_PATH, "/sdk")]);
        let printed = "TOKEN=secret\0CARGO_PKG_NAME=demo\0MODE=b=c\0PWD=/x\0LD_LIBRARY_PATH=/deps:/sdk\0";
        let added = CargoEnv::added_to(&given, printed);
        assert_eq!(added.variables, env(&[("CARGO_PKG_NAME", "demo"), ("MODE", "b=c")]));
        assert_eq!(added.library_dirs, [PathBuf::from("/deps")]);
    }

    #[test]
    fn another_machine_gets_no_path_of_this_one() {
        let variables = env(&[("DATA", "/copy/data"), ("CARGO", "/rust/cargo"), ("RUSTUP_HOME", "/rust")]);
        let portable = CargoEnv { variables, library_dirs: Vec::new() }.portable(&[("/copy".into(), "{x}".into())]);
        assert_eq!(portable, env(&[("CARGO", "cargo"), ("DATA", "{x}/data")]));
    }
}
