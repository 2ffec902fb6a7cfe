//! Runs Cargo with `--message-format=json`, and reads what it built from its messages.

use std::io::{BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use cargo_metadata::diagnostic::DiagnosticLevel;
use cargo_metadata::{Artifact, Message};

use super::copy::Place;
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

/// Returns the directories of the downloaded packages, and the `OUT_DIR` of each that has a build script.
pub fn dependency_dirs(messages: &[Message]) -> Vec<PathBuf> {
    let mut dirs = Vec::new();
    for message in messages {
        match message {
            Message::CompilerArtifact(artifact) if !artifact.package_id.repr.starts_with("path+") => {
                dirs.extend(artifact.manifest_path.parent().map(PathBuf::from));
            }
            Message::BuildScriptExecuted(script) if !script.package_id.repr.starts_with("path+") => {
                dirs.push(script.out_dir.clone().into());
            }
            _ => {}
        }
    }
    dirs
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cargos_own_error_is_shown_without_its_progress() {
        let dir = tempfile::tempdir().unwrap();
        let log = dir.path().join("build.log");
        files::write(&log, "   Compiling demo v1.0.0\nerror: no such feature\n  details\n").unwrap();
        assert_eq!(cargos_error(&log).unwrap(), "error: no such feature\n  details");
    }
}
