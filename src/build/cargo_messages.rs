//! Runs Cargo with `--message-format=json`, and reads what it built from its messages.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, BuildScript, Message};

use super::unsealed::NativeLibraries;
use crate::sys::{process, progress, text};

/// How many of the compiler's errors a failure shows.
const MAX_ERRORS: usize = 10;
/// How many lines of Cargo's own output a failure shows.
const MAX_CARGO_LINES: usize = 80;

/// Runs a Cargo command and returns its JSON messages. On failure, the error has rustc's errors and then Cargo's.
pub fn run(command: &mut Command) -> Result<Vec<Message>> {
    let finished = process::capture(command.env("CARGO_TERM_COLOR", "never"))?;
    let messages: Vec<Message> = Message::parse_stream(finished.stdout.as_bytes()).collect::<Result<_, _>>()?;
    if !finished.status.success() {
        let mut errors = rendered(&messages, &[DiagnosticLevel::Error, DiagnosticLevel::Ice]);
        errors.truncate(MAX_ERRORS);
        let details = errors.concat() + &without_progress(&finished.stderr);
        return Err(finished.failure(format!("Cargo failed ({}):\n{details}", finished.status)));
    }
    for warning in rendered(&messages, &[DiagnosticLevel::Warning]) {
        progress::detail(warning);
    }
    Ok(messages)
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

/// Returns the end of Cargo's standard error, without the progress lines before its first error or warning.
fn without_progress(stderr: &str) -> String {
    let lines = stderr.lines().skip_while(|line| !line.starts_with("error") && !line.starts_with("warning"));
    text::tail(&text::join(lines, "\n"), MAX_CARGO_LINES)
}

/// Returns everything that Cargo compiled or found to be up to date.
pub fn artifacts(messages: &[Message]) -> impl Iterator<Item = &Artifact> {
    messages.iter().filter_map(|message| match message {
        Message::CompilerArtifact(artifact) => Some(artifact),
        _ => None,
    })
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
    fn a_failure_starts_at_cargos_first_error_or_warning() {
        let stderr = "   Compiling demo v1.0.0\nerror: could not compile `demo`\n  details\n";
        assert_eq!(without_progress(stderr), "error: could not compile `demo`\n  details");
    }
}
