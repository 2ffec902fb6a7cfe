//! `test`

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;

use super::shared::Shared;
use super::{outcomes, output};
use crate::pipeline::project::claim;
use crate::pipeline::{self, Goal};
use crate::sdk::Remote;
use crate::sdk::cache::Cache;
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::evidence::Evidence;
use crate::stage::suite::Suite;
use crate::test::{self, Mode};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only put the tests into the stage
    #[arg(long, conflicts_with_all = ["stage", "require_device"])]
    no_run: bool,
    /// Run a stage that was copied here, with no matrix, sources or compiler
    #[arg(long, value_name = "DIR")]
    stage: Option<PathBuf>,
    /// Fail, rather than leave a variant untested, if this host cannot run its device tests
    #[arg(long)]
    require_device: bool,
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let mode = if arguments.require_device { Mode::RequireDevice } else { Mode::Always };
    if let Some(dir) = &arguments.stage {
        return staged(shared, dir, mode);
    }
    let project = shared.project()?;
    let variants = shared.variants(&project)?;
    let (out, _claim) = claim(&project.out)?;
    let goal = if arguments.no_run { Goal::StageTests } else { Goal::Test(mode) };
    outcomes::finish(shared, &pipeline::run(&project.workshop(&out, project.lock_mode())?, &variants, goal)?)
}

fn staged(shared: &Shared, dir: &Path, mode: Mode) -> Result<()> {
    let (stage, here) = (Stage::open(dir)?, std::env::current_dir()?);
    let (suite, info) = (Suite::open(&stage)?, &stage.info);
    let cache = Cache::open(Remote::new(shared.network(), None, &here)?, &here)?;
    let sdk = Sdk::install(stage.pins_to_run(crate::host::platform()?), info.platform, &cache)?;
    let result = test::run(&stage, &suite, &sdk, None, mode);
    if let Some(evidence) = Evidence::of(&stage)?.filter(|evidence| result.is_ok() || !evidence.failed.is_empty()) {
        if shared.json {
            output::json(
                &json!({ "variants": [{ "name": info.variant, "platform": info.platform, "tests": evidence.verdict, "evidence": evidence }] }),
            )?;
        } else {
            output::table(["variant", "tests"], [[info.variant.clone(), evidence.summary()]]);
        }
    }
    result.map(drop)
}
