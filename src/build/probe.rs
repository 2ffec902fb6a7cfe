//! Asks Cargo for the project's own rustflags, and which compiler it uses.
//!
//! Cargo takes rustflags from one source only, so each way to add ours would drop some of the project's. An
//! empty crate that is checked from the project's folder is told them all.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use cargo_metadata::Message;

use super::Job;
use super::toolchain::Toolchain;
use crate::project::cargo::Crate;
use crate::sys::digest::Sha256;
use crate::sys::{files, jobs, process};

const MANIFEST: &str = "[package]\nname = \"probe\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n";
const SCRIPT: &str = r#"fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-env=FLAGS={}.", std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default());
}"#;

pub struct Rust {
    pub flags: Vec<String>,
    pub version: String,
    pub sysroot: PathBuf,
}

/// The answers of one run. Variants that set Rust up alike share one.
#[derive(Default)]
pub struct Probes(Mutex<HashMap<Sha256, Arc<Rust>>>);

impl Probes {
    pub(super) fn ask(&self, job: &Job<'_>, toolchain: &Toolchain, krate: &Crate) -> Result<Arc<Rust>> {
        let of_rust = toolchain.env.iter().filter(|(name, _)| name.starts_with("RUST") || name.starts_with("CARGO"));
        let key = Sha256::of_value(&(job.variant.platform, of_rust.collect::<Vec<_>>()))?;
        let mut answers = jobs::lock(&self.0);
        if let Some(rust) = answers.get(&key) {
            return Ok(Arc::clone(rust));
        }
        let program =
            toolchain.env.get("RUSTC").cloned().or_else(|| std::env::var("RUSTC").ok()).unwrap_or("rustc".to_owned());
        let rustc = |question: &str| process::run(Command::new(&program).current_dir(&krate.dir).arg(question));
        let dir = toolchain.work.with_file_name(format!("probe-{}", key.short()));
        // Not in the pool, whose threads may all be tests that wait for this variant's token.
        let (flags, compiler) = std::thread::scope(|scope| {
            let compiler = scope.spawn(|| ["--version", "--print=sysroot"].map(rustc));
            (flags(job, toolchain, krate, &dir), compiler.join())
        });
        let [version, sysroot] = compiler.unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        let rust = Rust {
            flags: flags?,
            version: version?.split_whitespace().nth(1).unwrap_or_default().to_owned(),
            sysroot: sysroot?.trim_end().into(),
        };
        Ok(Arc::clone(answers.entry(key).or_insert(Arc::new(rust))))
    }
}

fn flags(job: &Job<'_>, toolchain: &Toolchain, krate: &Crate, dir: &Path) -> Result<Vec<String>> {
    for (name, text) in [("Cargo.toml", MANIFEST), ("build.rs", SCRIPT), ("lib.rs", "#![no_std]\n")] {
        files::write(&dir.join(name), text)?;
    }
    let mut command = crate::project::cargo::command();
    command.current_dir(&krate.dir).envs(&toolchain.env).env("CARGO_BUILD_BUILD_DIR", dir.join("target"));
    command.args(["check", "--offline", "--message-format=json"]);
    command.args(["--target", job.variant.platform.names().triple, "--target-dir"]).arg(dir.join("target"));
    let finished = process::capture(command.arg("--manifest-path").arg(dir.join("Cargo.toml")))?;
    // The check itself may fail on a lint that the project denies. The script has run by then.
    let flags = Message::parse_stream(finished.stdout.as_bytes()).find_map(|message| match message {
        Ok(Message::BuildScriptExecuted(mut script)) => script.env.pop(),
        _ => None,
    });
    let (_, flags) =
        flags.with_context(|| format!("Cargo cannot build here:\n{}", crate::sys::text::tail(&finished.stderr, 30)))?;
    Ok(flags
        .strip_suffix('.')
        .unwrap_or(&flags)
        .split('\x1f')
        .filter(|flag| !flag.is_empty())
        .map(str::to_owned)
        .collect())
}
