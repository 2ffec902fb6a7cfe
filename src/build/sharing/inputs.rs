//! What rustc turned out to read when it compiled a crate, and whether this variant has the same.

use std::path::Path;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};

use super::assembly;
use super::call::Call;
use super::settings::Settings;
use crate::sys::digest::Sha256;
use crate::sys::file_digest::{self, Stat};
use crate::sys::text;

/// How the lines of rustc's dep-info file start that name a variable.
const VARIABLE_LINE: &str = "# env-dep:";

/// The files and variables that rustc lists for a crate. Paths and values have no work directory in them.
#[derive(Debug, Serialize, Deserialize)]
pub struct Inputs {
    variables: Vec<Variable>,
    /// A file comes after the one that leads rustc to it.
    files: Vec<SourceFile>,
}

/// A variable that `env!` or `option_env!` reads.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Variable {
    name: String,
    /// The digest of its value, which may be secret. It is `None` if it is not set.
    value: Option<Sha256>,
    /// Whether the value names the work directory, and so really differs between the variants.
    has_work_dir: bool,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SourceFile {
    path: String,
    /// What it is called in debug information and in panics.
    remapped: String,
    digest: Sha256,
}

impl Variable {
    fn read(name: &str, settings: &Settings) -> Self {
        let value = std::env::var_os(name).map(|value| value.to_string_lossy().into_owned());
        let neutral = value.as_deref().map(|value| settings.neutral(value));
        Self { name: name.to_owned(), has_work_dir: neutral != value, value: neutral.map(Sha256::of) }
    }
}

impl SourceFile {
    fn read(path: &str, call: &Call, settings: &Settings) -> Result<Self> {
        Ok(Self {
            path: settings.neutral(path),
            remapped: settings.neutral(&call.remapped(Path::new(path)).to_string_lossy()),
            digest: file_digest::sha256(Path::new(path))?,
        })
    }
}

impl Inputs {
    /// Reads the inputs that the file `dep_info` lists. Fails if one was written after rustc `started`.
    pub fn read(dep_info: &Path, call: &Call, settings: &Settings, started: SystemTime) -> Result<Self> {
        let text = fs_err::read_to_string(dep_info)?;
        let mut inputs = Self { variables: Vec::new(), files: Vec::new() };
        for assignment in text.lines().filter_map(|line| line.strip_prefix(VARIABLE_LINE)) {
            inputs.variables.push(Variable::read(assignment.split('=').next().unwrap_or_default(), settings));
        }
        let (_, list) = text.lines().next().and_then(|rule| rule.split_once(": ")).context("rustc lists no source")?;
        for path in split_paths(list) {
            inputs.files.push(SourceFile::read(&path, call, settings)?);
            let is_settled = Stat::of(Path::new(&path)).is_some_and(|stat| !stat.has_changed_since(started));
            ensure!(is_settled, "{path} changed while it was compiled");
        }
        Ok(inputs)
    }

    /// Returns whether this variant has the same inputs.
    ///
    /// It stops at the first that differs, and so reads no file that rustc would not, which would count as a source.
    pub fn hold(&self, call: &Call, settings: &Settings) -> bool {
        let holds = |file: &SourceFile| {
            SourceFile::read(&settings.own(&file.path), call, settings).is_ok_and(|present| present == *file)
        };
        self.variables.iter().all(|variable| Variable::read(&variable.name, settings) == *variable)
            && self.files.iter().all(holds)
    }

    /// Returns whether `env!` or `file!` can put the work directory into the crate's code.
    pub fn show_work_dir(&self, settings: &Settings) -> bool {
        self.variables.iter().any(|variable| variable.has_work_dir)
            || self.files.iter().any(|file| settings.own(&file.remapped) != file.remapped)
    }

    /// Returns whether any of them has assembly that reads a further file.
    pub fn may_assemble_files(&self, settings: &Settings) -> bool {
        let mut values = self.variables.iter().filter_map(|variable| std::env::var(&variable.name).ok());
        let is_in_file = |file: &SourceFile| assembly::is_in_file(Path::new(&settings.own(&file.path))).unwrap_or(true);
        values.any(|value| assembly::reads_files(value.as_bytes())) || self.files.iter().any(is_in_file)
    }

    /// Returns the dep-info file that rustc would have written in this variant for its `output`.
    pub fn to_dep_info(&self, output: &Path, settings: &Settings) -> String {
        let paths = self.files.iter().map(|file| settings.own(&file.path).replace(' ', "\\ "));
        let mut dep_info = format!("{}: {}\n\n", output.display(), text::join(paths, " "));
        for Variable { name, .. } in &self.variables {
            dep_info += &match std::env::var(name) {
                Ok(value) => format!("{VARIABLE_LINE}{name}={}\n", escape_value(&value)),
                Err(_) => format!("{VARIABLE_LINE}{name}\n"),
            };
        }
        dep_info
    }
}

/// Splits a rule's list of files, in which a space within a name has a backslash before it.
fn split_paths(list: &str) -> Vec<String> {
    list.replace("\\ ", "\0").split(' ').filter(|path| !path.is_empty()).map(|path| path.replace('\0', " ")).collect()
}

fn escape_value(value: &str) -> String {
    value.replace('\\', "\\\\").replace('\n', "\\n").replace('\r', "\\r")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_with_spaces_stay_whole() {
        assert_eq!(split_paths("src/lib.rs /my\\ work/out/a\\ b.rs"), ["src/lib.rs", "/my work/out/a b.rs"]);
    }
}
