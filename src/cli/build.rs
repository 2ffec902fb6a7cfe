//! `build`

use anyhow::Result;

use super::outcomes;
use super::shared::Shared;
use crate::pipeline::project::claim;
use crate::pipeline::{self, Goal};
use crate::stage::Profile;

#[derive(clap::Args)]
pub struct Arguments {
    /// `debug` is unoptimised, and goes to stage-debug/, from which nothing is packaged
    #[arg(long, value_enum, default_value_t)]
    profile: Profile,
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let mut project = shared.project()?;
    project.options.profile = arguments.profile;
    let variants = shared.variants(&project)?;
    let (out, _claim) = claim(&project.out)?;
    outcomes::finish(shared, &pipeline::run(&project.workshop(&out, project.lock_mode())?, &variants, Goal::Build)?)
}
