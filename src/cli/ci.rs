//! The `ci` commands: the one that writes a pipeline, and those that its first job runs.

use std::path::{Path, PathBuf};

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::setup::ci::file::PipelineFile;
use crate::setup::ci::trigger::Trigger;
use crate::setup::ci::version::{self, CHANNEL_VARIABLE, VERSION_VARIABLE};
use crate::setup::ci::{Engine, tool};
use crate::sys::{files, text};

// The doc comments of the variants and their fields are the help text.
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
    /// Check a tag against the version, and print what a pipeline publishes
    Version(VersionArguments),
    /// Copy this program into a directory, for the other jobs of a pipeline
    CopyTool {
        /// The directory, in which it is named xtask-dist
        dir: PathBuf,
    },
}

#[derive(Debug, clap::Args)]
#[group(required = true, multiple = false)]
pub struct VersionArguments {
    /// Take the tag or the schedule from the job of this engine
    #[arg(long, value_enum)]
    engine: Option<Engine>,
    /// The tag that is released
    #[arg(long)]
    tag: Option<String>,
    /// Print the version of today's nightly
    #[arg(long)]
    nightly: bool,
}

/// The JSON document of `ci copy-tool`.
#[derive(Debug, Serialize)]
struct CopyToolJson {
    /// The copy's file.
    path: String,
}

/// The JSON document of `ci generate`.
#[derive(Debug, Serialize)]
struct GenerateJson {
    /// The pipeline's file.
    path: String,
    /// Whether this run created or changed it.
    changed: bool,
}

pub fn run(shared: &Shared, command: &CiCommand) -> Result<()> {
    match command {
        CiCommand::Generate { engine, check, output } => {
            let mode = if *check { Mode::Check } else { Mode::Write };
            generate(shared, *engine, mode, output.as_deref())
        }
        CiCommand::Version(arguments) => show_version(shared, arguments),
        CiCommand::CopyTool { dir } => copy_tool(shared, dir),
    }
}

/// Prints the version and the channel as `NAME=VALUE` lines, which both engines can pass on to other jobs.
fn show_version(shared: &Shared, arguments: &VersionArguments) -> Result<()> {
    let project = shared.project()?;
    let trigger = match (arguments.engine, &arguments.tag) {
        (Some(engine), _) => Trigger::detect(&project.plan, engine)?,
        (None, Some(tag)) => Trigger::Tag(tag.clone()),
        (None, None) => Trigger::Schedule(Timestamp::now()),
    };
    let decision = version::decide(&project.plan, &trigger)?;
    if shared.json {
        return output::json(&decision);
    }
    output::line(format!("{VERSION_VARIABLE}={}", decision.version));
    output::line(format!("{CHANNEL_VARIABLE}={}", output::or_none(text::or_empty(decision.channel))));
    Ok(())
}

fn copy_tool(shared: &Shared, dir: &Path) -> Result<()> {
    let path = files::display(&tool::copy_to(dir)?);
    if shared.json {
        return output::json(&CopyToolJson { path });
    }
    output::line(format!("Wrote {path}."));
    Ok(())
}

/// What `ci generate` does with the pipeline's file.
#[derive(Clone, Copy, Debug)]
enum Mode {
    Write,
    Check,
}

/// Writes the CI pipeline file. With `--check` it writes nothing, and fails if the existing file is out of date.
fn generate(shared: &Shared, engine: Engine, mode: Mode, output_path: Option<&Path>) -> Result<()> {
    let project = shared.project()?;
    let file = PipelineFile::generate(&project.plan, engine, output_path)?;
    match mode {
        Mode::Check => file.check()?,
        Mode::Write => file.write(&project)?,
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
