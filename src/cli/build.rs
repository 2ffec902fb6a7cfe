//! The `build` command.

use anyhow::Result;

use super::outcomes;
use super::shared::Shared;
use crate::pipeline::session::{Session, lock_out_dir};
use crate::pipeline::variants::{self, Goal};
use crate::stage::Profile;

#[derive(Debug, clap::Args)]
pub struct BuildArguments {
    /// `debug` is unoptimised and goes to stage-debug/, from which nothing is packaged
    #[arg(long, value_enum, default_value_t)]
    profile: Profile,
}

/// Builds the selected variants, prints the outcome of each, and fails if any variant failed.
pub fn run(shared: &Shared, arguments: &BuildArguments) -> Result<()> {
    let mut project = shared.project()?;
    project.options.profile = arguments.profile;
    let selected = shared.variants(&project)?;
    let out = lock_out_dir(&project.out)?;
    project.claim_build_dirs(&selected)?;
    let session = Session::open_to_build(&project)?;
    outcomes::finish(shared, &variants::run(&session, &out, &selected, Goal::Build)?)
}
