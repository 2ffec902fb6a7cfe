//! Asks Cargo for the project's own rustflags.
//!
//! Cargo takes them from one source only, so each way to add ours would drop some of the project's. An
//! empty crate that is checked from the project's folder is told them all.

use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::Message;

use super::Job;
use super::toolchain::Toolchain;
use crate::config::core::{self, Crate};
use crate::sys::{files, process};

const MANIFEST: &str = "[package]\nname = \"probe\"\nedition = \"2021\"\n[lib]\npath = \"lib.rs\"\n[workspace]\n";
const SCRIPT: &str = r#"fn main() {
    println!("cargo:rerun-if-changed=build.rs");
    println!("cargo:rustc-env=FLAGS={}.", std::env::var("CARGO_ENCODED_RUSTFLAGS").unwrap_or_default());
}"#;

pub fn of_project(job: &Job<'_>, toolchain: &Toolchain, krate: &Crate) -> Result<Vec<String>> {
    let dir = toolchain.work.join("probe");
    for (name, text) in [("Cargo.toml", MANIFEST), ("build.rs", SCRIPT), ("lib.rs", "#![no_std]\n")] {
        files::write(&dir.join(name), text)?;
    }
    let mut command = core::cargo();
    command.current_dir(&krate.dir).envs(&toolchain.env).env("CARGO_BUILD_BUILD_DIR", dir.join("target"));
    command.args(["check", "--offline", "--message-format=json", "--config=build.rustc-wrapper=''"]);
    command.args(["--target", job.variant.platform.spelled().triple, "--target-dir"]).arg(dir.join("target"));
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

pub struct Rustc {
    pub version: String,
    pub sysroot: PathBuf,
}

/// The compiler that Cargo uses for the crate.
pub fn rustc(toolchain: &Toolchain, krate: &Crate) -> Result<Rustc> {
    let program =
        toolchain.env.get("RUSTC").cloned().or_else(|| std::env::var("RUSTC").ok()).unwrap_or("rustc".to_owned());
    let ask = |question: &str| process::run(Command::new(&program).current_dir(&krate.dir).arg(question));
    let version = ask("--version")?.split_whitespace().nth(1).unwrap_or_default().to_owned();
    Ok(Rustc { version, sysroot: ask("--print=sysroot")?.trim_end().into() })
}
