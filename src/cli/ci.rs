//! The `ci generate` command.

use std::path::PathBuf;

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::setup::ci::Engine;
use crate::setup::ci_file::PipelineFile;
use crate::sys::files;

// The doc comments of the variant and its fields are the help text.
#[derive(Debug, clap::Subcommand)]
pub enum CiCommand {
    /// Write the pipeline for all variants of the matrix
    Generate {
        #[arg(long, value_enum)]
        engine: Engine,
        /// Write nothing, and fail if the file is stale
        #[arg(long)]
        check: bool,
        /// Where to write it [default: where the engine looks for it]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
}

/// The JSON document of `ci generate`.
#[derive(Debug, Serialize)]
struct GenerateJson {
    /// The pipeline's file.
    path: String,
    /// Whether this run created or changed it.
    changed: bool,
}

/// Writes the CI pipeline file. With `--check` it writes nothing, and fails if the existing file is out of date.
pub fn run(shared: &Shared, command: &CiCommand) -> Result<()> {
    let CiCommand::Generate { engine, check, output: output_path } = command;
    let project = shared.project()?;
    let file = PipelineFile::generate(&project.plan, *engine, output_path.as_deref())?;
    if *check {
        file.check()?;
    } else {
        file.write(&project)?;
    }
    let path = files::display(&file.path);
    if shared.json {
        return output::json(&GenerateJson { path, changed: !file.is_current });
    }
    if file.is_current {
        output::line(format!("{path} is current."));
    } else {
        output::line(format!("Wrote {path}."));
    }
    Ok(())
}
