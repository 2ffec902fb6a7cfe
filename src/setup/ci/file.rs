//! The file that holds a generated CI pipeline: comparing it with the matrix, and writing it.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};

use super::Engine;
use crate::pipeline::project::Project;
use crate::pipeline::session::Session;
use crate::plan::Plan;
use crate::sys::error::Help;
use crate::sys::{files, text_file};

/// A pipeline that has been generated and compared with its file, but not written.
#[derive(Debug)]
pub struct PipelineFile {
    pub path: PathBuf,
    /// Whether the file already had this pipeline when it was compared.
    pub is_current: bool,
    text: String,
}

impl PipelineFile {
    /// Generates the pipeline for the file `output`, or else for the file in which the engine looks for it.
    ///
    /// It is an error if that file exists and was not generated, so that a hand-written pipeline is never overwritten.
    pub fn generate(plan: &Plan, engine: Engine, output: Option<&Path>) -> Result<Self> {
        let text = super::generate(plan, engine)?;
        let path = match output {
            Some(path) => path.to_owned(),
            None => super::repository_root(plan).join(engine.default_path()),
        };
        if !path.exists() {
            return Ok(Self { path, is_current: false, text });
        }
        let existing = text_file::read(&path)?;
        // The first line is a comment that names this command and the engine.
        if existing.text.lines().next() != text.lines().next() {
            let error = anyhow!("{} was not written by this command", files::display(&path));
            return Err(error.help("name another file with --output, and include that from yours"));
        }
        Ok(Self { path, is_current: existing.text == text, text })
    }

    /// Fails if the file is missing, or differs from the generated pipeline.
    pub fn check(&self) -> Result<()> {
        if self.is_current {
            return Ok(());
        }
        let error = anyhow!("{} is stale", files::display(&self.path));
        Err(error.help("run this again without --check, and commit the file"))
    }

    /// Writes the file, after bringing `matrix.lock` up to date: the pipeline's jobs run with `--locked`.
    pub fn write(&self, project: &Project) -> Result<()> {
        // Opening a session updates the lock, or under `--locked` checks it. The session itself is not needed.
        Session::open(project)?;
        files::write(&self.path, &self.text)
    }
}
