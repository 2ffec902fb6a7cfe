//! `abi check|update`

use anyhow::{Context, Result, anyhow};

use super::shared::Shared;
use super::{outcomes, output};
use crate::abi::Api;
use crate::abi::compare::compare;
use crate::pipeline::project::claim;
use crate::pipeline::{self, Goal};
use crate::sys::error::ConfigError;
use crate::sys::{files, progress};

#[derive(clap::Subcommand, PartialEq)]
pub enum Command {
    /// Fail if the C API breaks the baseline, unless the version's step allows it
    Check,
    /// Write the baseline from the C API as it is now
    Update,
}

pub fn run(shared: &Shared, command: &Command) -> Result<()> {
    let project = shared.project()?;
    let (path, shown) = (&project.config.core.abi, files::display(&project.config.core.abi));
    if *command == Command::Check && !path.exists() {
        return Err(ConfigError::new(format!("there is no baseline at {shown}"))
            .help("run `xtask-dist abi update`, and commit the file")
            .into());
    }
    // All variants have the same headers and exports, so by default the first serves.
    let variants =
        if shared.variant.is_empty() { vec![shared.one_variant(&project)?] } else { shared.variants(&project)? };
    let (out, _claim) = claim(&project.out)?;
    let mut outcomes = pipeline::run(&project.workshop(&out, project.lock_mode())?, &variants, Goal::ReadApi)?;
    outcomes::stop_on_failure(shared, &outcomes)?;
    let api = outcomes.iter_mut().find_map(|outcome| outcome.api.take()).context("no variant was built")?;

    if *command == Command::Update {
        let comparison = Api::read(path).ok().map(|old| compare(&old, &api)).filter(|it| it.refusal().is_some());
        comparison.iter().for_each(|it| {
            progress::warn(format!("the new baseline breaks that of {}: {}", it.baseline, it.breaks.join("; ")))
        });
        api.write(path)?;
        if shared.json {
            return output::json(&api);
        }
        output::line(format!(
            "Wrote {shown}: {} symbols and {} types of version {}.",
            api.symbols.len(),
            api.types.len(),
            api.version
        ));
        return Ok(());
    }
    let comparison = compare(&Api::read(path)?, &api);
    if shared.json {
        output::json(&comparison)?;
    } else if comparison.refusal().is_none() {
        let verdict = if comparison.breaks.is_empty() { "keeps" } else { "may break, and does break," };
        output::line(format!("Version {} {verdict} the C API of {}.", comparison.version, comparison.baseline));
        comparison.breaks.iter().for_each(|it| output::line(format!("  {it}")));
        comparison.additions.iter().for_each(|it| output::line(format!("  added: {it}")));
        if !comparison.breaks.is_empty() || !comparison.additions.is_empty() {
            output::line("Run `xtask-dist abi update` with the release, so that later ones must keep this too.");
        }
    }
    comparison.refusal().map_or(Ok(()), |refusal| Err(anyhow!(refusal)))
}
