//! `debug`

use std::os::unix::process::CommandExt;

use anyhow::{Context, Result};

use super::outcomes;
use super::shared::Shared;
use crate::pipeline::project::claim;
use crate::pipeline::{self, Goal};
use crate::stage::Profile;
use crate::sys::error::ConfigError;

#[derive(clap::Args)]
pub struct Arguments {
    /// Set a breakpoint, which waits for the library to load; repeatable
    #[arg(long = "break", value_name = "PLACE")]
    breakpoints: Vec<String>,
    /// Run a gdb command; repeatable
    #[arg(long, value_name = "COMMAND")]
    ex: Vec<String>,
    /// The program and its arguments
    #[arg(last = true, required = true)]
    program: Vec<String>,
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let mut project = shared.project()?;
    project.options.profile = Profile::Debug;
    let variant = shared.one_variant(&project)?;
    if variant.platform != project.plan.host {
        return Err(ConfigError::new("gdb runs only this host's platform").help("leave out --platform").into());
    }
    let (out, _claim) = claim(&project.out)?;
    let shop = project.workshop(&out, project.lock_mode())?;
    let outcomes = pipeline::run(&shop, &[variant], Goal::Build)?;
    outcomes::stop_on_failure(shared, &outcomes)?;
    let (stage, sdk) = outcomes[0].built.as_ref().context("nothing was built")?;
    let commands: Vec<String> = arguments
        .breakpoints
        .iter()
        .map(|place| format!("break {place}"))
        .chain(arguments.ex.iter().cloned())
        .collect();
    // gdb takes this process's place, and with it the terminal and its signals. The locks close on the way.
    Err(pipeline::debug::gdb(&shop, stage, sdk, &commands, &arguments.program)?.exec()).context("cannot start gdb")
}
