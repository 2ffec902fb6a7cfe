//! Runs Cargo with `--message-format=json`, and reads what it built from its messages.

use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, BuildScript, Message};

use super::copy::Place;
use super::unsealed::NativeLibraries;
use crate::sys::digest::Sha256;
use crate::sys::supervise::Supervisor;
use crate::sys::{files, log_file, progress, text};

/// How many lines of its first error a failed build shows.
const MAX_ERROR_LINES: usize = 30;

/// Runs a Cargo command in the copy of the sources at `place`, and returns its JSON messages.
///
/// `title` and `log` are as for a [`Supervisor`]. The log ends with the compiler's messages. On failure, the error has
/// the compiler's first error, or else Cargo's.
pub fn run(command: &mut Command, place: &Place, title: String, log: &Path) -> Result<Vec<Message>> {
    let temp_dir = files::private_temp_dir()?;
    let stdout = temp_dir.path().join("messages");
    let supervisor = Supervisor { stdout: Some(&stdout), ..Supervisor::for_build(title, log) };
    let ending = supervisor.run(command.env("CARGO_TERM_COLOR", "never"))?;
    let reader = BufReader::new(fs_err::File::open(&stdout)?);
    let messages: Vec<Message> = Message::parse_stream(reader).collect::<Result<_, _>>()?;

    let errors = rendered(&messages, &[DiagnosticLevel::Error, DiagnosticLevel::Ice]);
    let first_error = match errors.first() {
        Some(error) => text::join(error.trim_end().lines().take(MAX_ERROR_LINES), "\n"),
        None if ending.is_success() => String::new(),
        None => cargos_error(log)?,
    };
    let mut log_end = fs_err::OpenOptions::new().append(true).open(log)?;
    for message in rendered(&messages, &[DiagnosticLevel::Warning]).into_iter().chain(errors) {
        progress::detail(message);
        log_end.write_all(message.as_bytes())?;
    }
    if !ending.is_success() {
        return Err(
            supervisor.failure(format!("Cargo failed ({ending}):\n{}", place.with_original_paths(&first_error)))
        );
    }
    Ok(messages)
}

/// Returns whether Cargo found everything up to date, and so ran neither a compiler nor a build script.
pub fn are_fresh(messages: &[Message]) -> bool {
    artifacts(messages).all(|artifact| artifact.fresh)
}

/// Returns the compiler's messages of the given levels, as it would print them.
fn rendered<'a>(messages: &'a [Message], levels: &[DiagnosticLevel]) -> Vec<&'a str> {
    let mut texts = Vec::new();
    for message in messages {
        if let Message::CompilerMessage(compiler) = message
            && levels.contains(&compiler.message.level)
        {
            texts.extend(compiler.message.rendered.as_deref());
        }
    }
    texts
}

/// Returns Cargo's own error from its log. For a build script, that is followed by the first error that it printed.
fn cargos_error(log: &Path) -> Result<String> {
    let mut from_error = log_file::lines(log)?.skip_while(|line| !line.starts_with("error"));
    match from_error.next() {
        Some(line) if line.contains("custom build command") => {
            let printed = from_error.filter(|line| !line.trim_start().starts_with("cargo:rerun-if"));
            Ok(format!("{line}\n{}", log_file::first_error(printed)))
        }
        Some(line) => Ok(text::join([line].into_iter().chain(from_error).take(MAX_ERROR_LINES), "\n")),
        None => log_file::tail(log, MAX_ERROR_LINES),
    }
}

/// Returns everything that Cargo compiled or found to be up to date.
pub fn artifacts(messages: &[Message]) -> impl Iterator<Item = &Artifact> {
    messages.iter().filter_map(|message| match message {
        Message::CompilerArtifact(artifact) => Some(artifact),
        _ => None,
    })
}

/// Returns the digest of the environment variables and the directories that build scripts have given Cargo.
pub fn script_settings(messages: &[Message]) -> Result<Sha256> {
    let mut settings = Vec::new();
    for message in messages {
        if let Message::BuildScriptExecuted(script) = message {
            settings.push((&script.out_dir, &script.env, &script.linked_paths));
        }
    }
    settings.sort();
    Sha256::of_value(&settings)
}

/// Returns the native libraries that a static library needs, according to rustc, the build scripts and `rustflags`.
///
/// Build scripts of host dependencies are skipped: only those whose output is below `platform_dir` are used. A relative
/// path from a build script is resolved against `workspace`.
pub fn native_libraries(
    messages: &[Message],
    platform_dir: &Path,
    workspace: &Path,
    rustflags: &[String],
) -> NativeLibraries {
    let mut native = NativeLibraries::default();
    for message in messages {
        match message {
            Message::CompilerMessage(compiler) => {
                if let Some(flags) = compiler.message.message.strip_prefix("native-static-libs:") {
                    native.flags.extend(flags.split_whitespace().map(str::to_owned));
                }
            }
            Message::BuildScriptExecuted(script) if script.out_dir.starts_with(platform_dir) => {
                add_build_script(&mut native, script, workspace);
            }
            _ => {}
        }
    }
    // Build scripts finish in no fixed order, so sort to keep the result reproducible.
    native.search_dirs.sort();
    for flag in rustflags {
        // A bare `native=DIR` is the second word of `-L native=DIR`.
        if let Some(dir) = flag.strip_prefix("-Lnative=").or(flag.strip_prefix("native=")) {
            native.search_dirs.push(PathBuf::from(dir));
        }
    }
    native.search_dirs = text::unique(native.search_dirs);
    native
}

/// Adds a build script's library search paths to `native`, and the names of the libraries that it links statically.
fn add_build_script(native: &mut NativeLibraries, script: &BuildScript, workspace: &Path) {
    for path in &script.linked_paths {
        native.search_dirs.push(workspace.join(without_kind(path.as_str())));
    }
    for library in &script.linked_libs {
        if library.as_str().starts_with("static") {
            native.declared_static.push(without_kind(library.as_str()).to_owned());
        }
    }
}

/// Removes the `KIND=` from a build script's `native=/usr/lib` or `static=z`. An `=` within a path stays.
fn without_kind(text: &str) -> &str {
    match text.split_once('=') {
        Some((kind, rest)) if !kind.contains('/') => rest,
        _ => text,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn build_script(out_dir: &str, libraries: &[&str], paths: &[&str]) -> Message {
        let message = json!({
            "reason": "build-script-executed",
            "package_id": "path+file:///project#demo@1.0.0",
            "linked_libs": libraries,
            "linked_paths": paths,
            "cfgs": [],
            "env": [],
            "out_dir": out_dir,
        });
        serde_json::from_value(message).unwrap()
    }

    #[test]
    fn search_directories_come_from_the_targets_scripts_and_then_from_rustflags() {
        let messages = [
            build_script("/target/x86/build/a", &["static:+whole-archive=z", "dylib=m"], &["native=vendor", "/a=b"]),
            build_script("/target/release/build/b", &["static=host"], &["/host"]),
        ];
        let rustflags = ["-Lnative=/0", "-L", "native=/sdk", "-Lnative=/a=b"].map(str::to_owned);
        let native = native_libraries(&messages, Path::new("/target/x86"), Path::new("/project"), &rustflags);
        assert_eq!(native.search_dirs, ["/a=b", "/project/vendor", "/0", "/sdk"].map(PathBuf::from));
        assert_eq!(native.declared_static, ["z"]);
    }

    #[test]
    fn cargos_own_error_is_shown_without_its_progress() {
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("build.log");
        files::write(&log, "   Compiling demo v1.0.0\nerror: no such feature\n  details\n").unwrap();
        assert_eq!(cargos_error(&log).unwrap(), "error: no such feature\n  details");
    }
}
