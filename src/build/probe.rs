//! Asks Cargo for the project's own rustflags, and rustc for its version and sysroot.
//!
//! Cargo takes rustflags from one source only, so setting xtask-dist's flags would drop the project's. To combine them,
//! `cargo check` runs on an empty "probe" crate from the project's directory, and the probe's build script reports the
//! flags that Cargo chose.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use cargo_metadata::Message;

use crate::plan::platform::Platform;
use crate::project::cargo::{self, Crate};
use crate::sys::digest::Sha256;
use crate::sys::process::{self, Env};
use crate::sys::{files, jobs, template, text};

/// The separator between the flags in `CARGO_ENCODED_RUSTFLAGS`.
pub const RUSTFLAGS_SEPARATOR: &str = "\x1f";
/// How many lines of Cargo's output a failure shows.
const ERROR_LINES: usize = 30;

/// The Rust compiler and flags that Cargo would use for the project by itself.
#[derive(Debug)]
pub struct RustSetup {
    /// The rustflags from the project's config or the environment.
    pub flags: Vec<String>,
    /// The linker that the project's config sets for the platform.
    linker: Option<String>,
    /// The version of rustc, such as `1.88.0`.
    pub version: String,
    /// All that `rustc --version` prints, which also tells two nightly builds apart.
    pub banner: String,
    /// The directory in which the Rust toolchain is installed.
    pub sysroot: PathBuf,
}

/// Returns the project's own linker: the last that `flags` name, or else the one of Cargo's config.
pub fn linker(setup: &RustSetup, flags: &[String]) -> Option<String> {
    let named = flags.iter().rev().find_map(|flag| {
        // `-C` and `--codegen` may be words of their own.
        let option = flag.strip_prefix("-C").or(flag.strip_prefix("--codegen=")).unwrap_or(flag);
        option.strip_prefix("linker=")
    });
    named.or(setup.linker.as_deref()).map(str::to_owned)
}

/// Caches probe results during a run. Variants with the same platform and `RUST*` and `CARGO*` variables share one.
#[derive(Debug, Default)]
pub struct Probes {
    answers: Mutex<HashMap<Sha256, Arc<RustSetup>>>,
}

impl Probes {
    /// Returns the rustc and the rustflags that Cargo would use for `krate` on `platform`, given the variables `env`.
    ///
    /// The probe's crate is written to a directory next to `work_dir`.
    pub(super) fn rust_setup(
        &self,
        krate: &Crate,
        platform: Platform,
        env: &Env,
        work_dir: &Path,
    ) -> Result<Arc<RustSetup>> {
        let rust_variables: Vec<_> =
            env.iter().filter(|(name, _)| name.starts_with("RUST") || name.starts_with("CARGO")).collect();
        let key = Sha256::of_value(&(platform, rust_variables))?;
        // The lock is held during the probe, so that other variants wait for its answer.
        let mut answers = jobs::lock(&self.answers);
        if let Some(setup) = answers.get(&key) {
            return Ok(Arc::clone(setup));
        }
        let probe_dir = work_dir.with_file_name(format!("probe-{}", key.short()));
        let setup = Arc::new(probe(&krate.dir, platform, env, &probe_dir)?);
        answers.insert(key, Arc::clone(&setup));
        Ok(setup)
    }
}

/// Gets the rustflags from Cargo, and the version and sysroot from rustc, in parallel.
fn probe(crate_dir: &Path, platform: Platform, env: &Env, probe_dir: &Path) -> Result<RustSetup> {
    // The shared thread pool could deadlock here: all its threads may be tests waiting for a job slot, while this build
    // holds one. So a dedicated thread is used.
    std::thread::scope(|scope| {
        let rustc = scope.spawn(|| ask_rustc(crate_dir, env));
        let answer = ask_cargo(crate_dir, platform, env, probe_dir);
        let setup = rustc.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let CargoAnswer { flags, linker } = answer?;
        Ok(RustSetup { flags, linker, ..setup? })
    })
}

/// Returns rustc's version and sysroot, with the rest left empty.
fn ask_rustc(crate_dir: &Path, env: &Env) -> Result<RustSetup> {
    let banner = process::run(rustc_command(crate_dir, env).arg("--version"))?;
    let sysroot = process::run(rustc_command(crate_dir, env).arg("--print=sysroot"))?;
    let version = banner.split_whitespace().nth(1).unwrap_or_default().to_owned();
    Ok(RustSetup { flags: Vec::new(), linker: None, version, banner, sysroot: sysroot.trim_end().into() })
}

/// Returns a command that starts the rustc that Cargo would use, given the variables `env`.
///
/// rustup selects the toolchain by `RUSTUP_TOOLCHAIN`, or else by the directory, so rustc runs in `crate_dir`.
pub(super) fn rustc_command(crate_dir: &Path, env: &Env) -> Command {
    let program = env.get("RUSTC").cloned().or_else(|| std::env::var("RUSTC").ok()).unwrap_or("rustc".to_owned());
    let mut command = Command::new(program);
    command.current_dir(crate_dir);
    if let Some(toolchain) = env.get("RUSTUP_TOOLCHAIN") {
        command.env("RUSTUP_TOOLCHAIN", toolchain);
    }
    command
}

/// What the probe's build script has reported.
#[derive(Debug)]
struct CargoAnswer {
    flags: Vec<String>,
    linker: Option<String>,
}

/// Returns the project's rustflags and linker, by running `cargo check` on the probe crate.
///
/// Cargo runs in `crate_dir`, so that it reads the project's config. The probe's build script prints the flags as
/// `cargo:rustc-env=FLAGS=...`, which Cargo repeats in its JSON message about that script.
fn ask_cargo(crate_dir: &Path, platform: Platform, env: &Env, probe_dir: &Path) -> Result<CargoAnswer> {
    write_probe_crate(probe_dir)?;
    let target_dir = probe_dir.join("target");
    let mut command = cargo::command();
    command.current_dir(crate_dir).envs(env).env("CARGO_BUILD_BUILD_DIR", &target_dir);
    command.args(["check", "--offline", "--message-format=json"]);
    command.args(["--target", platform.names().triple, "--target-dir"]).arg(&target_dir);
    command.arg("--manifest-path").arg(probe_dir.join("Cargo.toml"));
    let finished = process::capture(&mut command)?;
    // The exit status is ignored: the project's flags may deny a lint that the probe crate triggers, but by then the
    // build script has already reported.
    for message in Message::parse_stream(finished.stdout.as_bytes()) {
        if let Ok(Message::BuildScriptExecuted(script)) = message {
            let mut reported: HashMap<String, String> = script.env.into_iter().collect();
            let flags = decode_flags(reported.get("FLAGS").map_or("", String::as_str));
            return Ok(CargoAnswer { flags, linker: reported.remove("LINKER") });
        }
    }
    Err(finished.failure(format!("Cargo cannot build here:\n{}", text::tail(&finished.stderr, ERROR_LINES))))
}

/// Writes the probe crate into `dir`: an empty library, and the build script that reports the rustflags.
fn write_probe_crate(dir: &Path) -> Result<()> {
    // The template is not named Cargo.toml, because `cargo package` would then omit its directory from xtask-dist.
    files::write(&dir.join("Cargo.toml"), template::render("rustflags-probe/manifest.toml", &())?)?;
    files::write(&dir.join("build.rs"), template::render("rustflags-probe/build.rs", &())?)?;
    files::write(&dir.join("lib.rs"), template::render("rustflags-probe/lib.rs", &())?)
}

/// Splits what the probe's build script reported, which is `CARGO_ENCODED_RUSTFLAGS` followed by a dot.
///
/// The script appends the dot because Cargo trims the line, which would lose any white space that ends the last flag.
fn decode_flags(reported: &str) -> Vec<String> {
    let encoded = reported.strip_suffix('.').unwrap_or(reported);
    encoded.split(RUSTFLAGS_SEPARATOR).filter(|flag| !flag.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::host;

    #[test]
    fn reported_flags_keep_their_spaces_and_dots() {
        assert_eq!(decode_flags("--cfg\x1fa=\"b c\"\x1f-L.."), ["--cfg", "a=\"b c\"", "-L."]);
        assert!(decode_flags(".").is_empty());
    }

    #[test]
    fn the_probe_crate_reports_the_flags_that_cargo_was_given() {
        let dir = tempfile::tempdir().unwrap();
        let env = Env::from([("CARGO_ENCODED_RUSTFLAGS".to_owned(), "--cfg\x1ffast".to_owned())]);
        let crate_dir = Path::new(env!("CARGO_MANIFEST_DIR"));
        assert_eq!(ask_cargo(crate_dir, host::platform().unwrap(), &env, dir.path()).unwrap().flags, ["--cfg", "fast"]);
    }

    #[test]
    fn rustc_sees_the_toolchain_that_the_variant_selects() {
        let variables = [("RUSTC", "printenv"), ("RUSTUP_TOOLCHAIN", "the-variants")];
        let env = Env::from(variables.map(|(name, value)| (name.to_owned(), value.to_owned())));
        let printed = process::run(rustc_command(Path::new("/"), &env).arg("RUSTUP_TOOLCHAIN")).unwrap();
        assert_eq!(printed.trim_end(), "the-variants");
    }
}
