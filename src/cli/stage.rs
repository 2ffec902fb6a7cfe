//! The `stage push` and `stage pull` commands.
//!
//! A stage is the directory with one variant's build output. Stages are shared through a directory or a bucket.

use anyhow::Result;
use semver::Version;
use serde::Serialize;

use super::output;
use super::shared::{Shared, parse_version};
use crate::pipeline::stage_store::{self, PulledStage, StageSelection, StageTransfer};
use crate::publish::stages::{PushedStage, StoredStage};
use crate::sys::files;

// The doc comments of the variants and fields are the help text.
#[derive(Debug, clap::Subcommand)]
pub enum StageCommand {
    /// Store the stages in the output directory, with their evidence
    Push {
        /// A `dir` or `s3` destination [default: the only one]
        #[arg(long, value_name = "NAME")]
        to: Option<String>,
    },
    /// Verify stored stages, and unpack them into the output directory
    Pull {
        /// A `dir` or `s3` destination [default: the only one]
        #[arg(long, alias = "to", value_name = "NAME")]
        from: Option<String>,
        /// A full commit id, or any name for it that this repository knows [default: HEAD]
        #[arg(long)]
        commit: Option<String>,
        /// The last commit that was pushed with this version
        #[arg(long, value_parser = parse_version)]
        version: Option<Version>,
    },
}

/// The JSON document of `stage push` and `stage pull`.
#[derive(Debug, Serialize)]
struct StagesJson<'a> {
    stages: Vec<&'a StoredStage>,
}

/// A stage, and what the table's last column says happened to it.
#[derive(Debug)]
struct StageRow {
    stored: StoredStage,
    result: String,
}

/// Pushes or pulls the selected stages, and shows a row for each.
pub fn run(shared: &Shared, command: &StageCommand) -> Result<()> {
    let selection = StageSelection { patterns: &shared.variant, platforms: shared.platforms_or_all() };
    let matrix = shared.load_matrix()?;
    let rows: Vec<StageRow> = match command {
        StageCommand::Push { to } => {
            let transfer = StageTransfer::open(&matrix, to.as_deref(), shared.network())?;
            let project = shared.plan(matrix)?;
            transfer.push(&project, selection)?.into_iter().map(StageRow::pushed).collect()
        }
        StageCommand::Pull { from, commit, version } => {
            let transfer = StageTransfer::open(&matrix, from.as_deref(), shared.network())?;
            let query = stage_store::query(&matrix.settings.root, commit.as_deref(), version.as_ref())?;
            transfer.pull(&query, selection)?.into_iter().map(StageRow::pulled).collect()
        }
    };
    if shared.json {
        return output::json(&StagesJson { stages: rows.iter().map(|row| &row.stored).collect() });
    }
    output::table(["stage", "version", "commit", "tests", ""], rows.into_iter().map(StageRow::into_cells));
    Ok(())
}

impl StageRow {
    fn pushed(PushedStage { stored, is_new }: PushedStage) -> Self {
        let result = if is_new { "pushed" } else { "already there" };
        Self { stored, result: result.to_owned() }
    }

    fn pulled(PulledStage { stored, dir }: PulledStage) -> Self {
        Self { stored, result: files::display(&dir) }
    }

    fn into_cells(self) -> [String; 5] {
        let Self { stored, result } = self;
        let short_commit = format!("{:.12}", stored.commit);
        [stored.id().to_string(), stored.version.to_string(), short_commit, stored.tests.to_string(), result]
    }
}
