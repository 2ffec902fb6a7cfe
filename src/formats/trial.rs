//! What every format needs in order to try a package with its own client.

use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sys::{process, text};
use anyhow::Result;
use serde::Serialize;
use std::path::{Path, PathBuf};
use std::process::Command;

#[derive(Debug, Serialize)]
#[serde(tag = "result", content = "reason", rename_all = "kebab-case")]
pub enum CheckResult {
    Passed,
    Failed(String),
    NotChecked(String),
}

/// One package, and the clean folder in which it is tried.
pub struct Trial<'a> {
    pub core: &'a Core,
    pub sources: &'a Sources,
    pub plan: &'a Plan,
    pub variant: &'a Variant,
    pub package: PathBuf,
    /// The loader's package of the same format.
    pub loader: Option<PathBuf>,
    pub dir: &'a Path,
    /// Only for a package that says that it needs an SDK.
    pub sdk_dirs: Vec<PathBuf>,
    /// This host would not choose the variant, as it has no GPU for it.
    pub must_be_named: bool,
}

impl Trial<'_> {
    /// A command that sees nothing of the user's environment but where programs are.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.dir).env_clear().env("HOME", self.dir).env("LC_ALL", "C.UTF-8");
        command.envs(
            ["PATH", "CUDA_VISIBLE_DEVICES"].into_iter().filter_map(|name| Some((name, std::env::var_os(name)?))),
        );
        if !self.sdk_dirs.is_empty() {
            command.env("LD_LIBRARY_PATH", text::join(self.sdk_dirs.iter().map(|dir| dir.display()), ":"));
        }
        if self.must_be_named {
            command.env(format!("{}_VARIANT", self.plan.names.env_prefix), self.variant.name.as_str());
        }
        command
    }

    /// Runs a loader, which must print the variant's name.
    pub fn load(&self, command: &mut Command) -> Result<CheckResult> {
        let printed = process::run(command)?;
        anyhow::ensure!(printed.trim() == self.variant.name.as_str(), "the loader chose `{}`", printed.trim());
        Ok(CheckResult::Passed)
    }
}

pub fn missing(client: &str) -> Result<CheckResult> {
    Ok(CheckResult::NotChecked(format!("{client} is not installed")))
}
