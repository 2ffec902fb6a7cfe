//! `ci generate`

use anyhow::{Result, bail};

use super::output;
use super::shared::Shared;
use crate::pipeline::session::Session;
use crate::setup::ci::{self, Engine};
use crate::sys::text_file;
use crate::sys::{files, progress};

#[derive(Debug, clap::Subcommand)]
pub enum CiCommand {
    /// Write the pipeline for the whole matrix
    Generate {
        #[arg(long, value_enum)]
        engine: Engine,
        /// Write nothing, and fail if the file is stale
        #[arg(long)]
        check: bool,
        /// Where to write it [default: where the engine looks for it]
        #[arg(long, value_name = "FILE")]
        output: Option<std::path::PathBuf>,
    },
}

pub fn run(shared: &Shared, CiCommand::Generate { engine, check, output }: &CiCommand) -> Result<()> {
    let project = shared.project()?;
    let (usual, new) = ci::generate(&project.plan, *engine)?;
    let path = output.as_ref().unwrap_or(&usual);
    let (shown, old) = (files::display(path), path.exists().then(|| text_file::read(path)).transpose()?);
    let is_current = old.as_ref().is_some_and(|old| old.text == new);
    if old.is_some_and(|old| old.text.lines().next() != new.lines().next()) {
        bail!(
            "{shown} was not written by this command\nhelp: name another file with --output, and include that from yours"
        );
    }
    if *check && !is_current {
        bail!("{shown} is stale\nhelp: run this again without --check, and commit the file");
    }
    if !*check {
        // The pipeline is --locked.
        Session::open(&project)?;
        files::write(path, new)?;
        if project.plan.settings.ci.install.is_empty() {
            progress::warn("the runners must have xtask-dist on PATH, as [ci] has no `install`");
        }
    }
    if shared.json {
        return output::json(&serde_json::json!({ "path": shown, "changed": !is_current }));
    }
    output::line(if is_current { format!("{shown} is current.") } else { format!("Wrote {shown}.") });
    Ok(())
}
