//! Child processes, with errors that name the command and show its output.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io::{ErrorKind, Read, Seek};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};

use anyhow::{Context, Result, anyhow, bail};

use super::{files, interrupt, progress, text};

pub type Env = BTreeMap<String, String>;

pub struct Finished {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    /// The end of all that the child printed.
    pub fn output(&self) -> String {
        text::tail(&format!("{}{}", self.stdout, self.stderr), 60)
    }
}

/// A command from an argument list, which no shell ever splits.
pub fn command<S: AsRef<OsStr>>(words: impl IntoIterator<Item = S>) -> Result<Command> {
    let mut words = words.into_iter();
    let mut command = Command::new(words.next().context("a command needs at least a program's name")?);
    command.args(words);
    Ok(command)
}

/// Runs a command to its end, whatever its exit status.
pub fn capture(command: &mut Command) -> Result<Finished> {
    let program = command.get_program().to_string_lossy().into_owned();
    let words = command.get_args().map(OsStr::to_string_lossy);
    progress::detail(format!("$ {program} {}", text::join(words, " ")));
    super::secrets::withhold_from(command);
    // Files rather than pipes: a daemon that the child starts, such as sccache, would hold a pipe open.
    let (mut out, mut err) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command.stdin(Stdio::null()).stdout(out.try_clone()?).stderr(err.try_clone()?);
    // No child starts after an interruption, and none that it ended is reported.
    drop(interrupt::hold());
    let status = command.status();
    drop(interrupt::hold());
    let status = status.map_err(|error| match error.kind() {
        ErrorKind::NotFound => {
            anyhow!("cannot find the program `{program}`\nhelp: install it, or put its folder on PATH")
        }
        _ => anyhow!("cannot run `{program}`: {error}"),
    })?;
    let read = |file: &mut std::fs::File| -> Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    };
    let finished = Finished { status, stdout: read(&mut out)?, stderr: read(&mut err)? };
    if !finished.stderr.trim().is_empty() {
        progress::detail(finished.stderr.trim_end());
    }
    Ok(finished)
}

/// Runs a command that must succeed, and returns its standard output.
pub fn run(command: &mut Command) -> Result<String> {
    let finished = capture(command)?;
    if !finished.status.success() {
        let program = files::name(Path::new(command.get_program()));
        bail!("`{program}` failed ({}):\n{}", finished.status, finished.output());
    }
    Ok(finished.stdout)
}

/// Where `program` is: on PATH, or at the path that it spells.
pub fn find(program: &str) -> Option<PathBuf> {
    if program.contains('/') {
        return Some(PathBuf::from(program)).filter(|path| files::is_executable(path));
    }
    std::env::split_paths(&std::env::var_os("PATH")?)
        .map(|dir| dir.join(program))
        .find(|path| files::is_executable(path))
}

/// A search path of `first`, then what this process has in `variable`.
pub fn search_path(variable: &str, first: &[PathBuf]) -> String {
    let inherited = std::env::var(variable).ok().filter(|value| !value.is_empty());
    text::join(first.iter().map(|dir| dir.display().to_string()).chain(inherited), ":")
}

/// Words as a POSIX shell must be given them.
pub fn quote<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let plain = |c: char| c.is_alphanumeric() || "/=-_.,:+@%".contains(c);
    let quoted = |word: &str| {
        if !word.is_empty() && word.chars().all(plain) {
            word.to_owned()
        } else {
            format!("'{}'", word.replace('\'', r"'\''"))
        }
    };
    text::join(words.into_iter().map(|word| quoted(word.as_ref())), " ")
}
