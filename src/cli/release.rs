//! `package` and `release`

use anyhow::Result;
use serde_json::json;

use super::shared::Shared;
use super::{outcomes, output, publish, verify};
use crate::package::manifest::Manifest;
use crate::pipeline::project::{Workshop, claim};
use crate::pipeline::{self, Goal, Outcome};
use crate::plan::Platforms;
use crate::publish::target::Target;
use crate::sys::files;
use crate::test::Mode;

#[derive(clap::Args)]
#[group(id = "release")]
pub struct Arguments {
    #[command(flatten)]
    publish: publish::Arguments,
    /// Run `verify` before anything is published
    #[arg(long)]
    verify: bool,
}

fn packaged<'a>(
    shared: &Shared,
    shop: &Workshop<'a>,
    outcomes: impl FnOnce() -> Result<Vec<Outcome<'a>>>,
) -> Result<(Vec<Outcome<'a>>, Manifest)> {
    Manifest::withdraw(&shop.out)?;
    let outcomes = outcomes()?;
    outcomes::stop_on_failure(shared, &outcomes)?;
    let manifest = pipeline::package(shop, &outcomes)?;
    if !shared.json {
        outcomes::table(&outcomes, Some(&manifest));
    }
    Ok((outcomes, manifest))
}

#[derive(clap::Args)]
pub struct Stages {
    /// Package these stages, or those in these folders, for all platforms; build and test nothing
    #[arg(long, value_name = "DIR", num_args = 1..)]
    stages: Vec<std::path::PathBuf>,
}

pub fn package(shared: &Shared, Stages { stages }: &Stages) -> Result<()> {
    let project = shared.project()?;
    let variants = if stages.is_empty() {
        shared.variants(&project)?
    } else {
        project.plan.select(&shared.variant, shared.platform.unwrap_or(Platforms::All))?
    };
    let (out, _claim) = claim(&project.out)?;
    let shop = project.workshop(&out, project.lock_mode())?;
    let (_, manifest) = packaged(shared, &shop, || match stages[..] {
        [] => pipeline::run(&shop, &variants, Goal::Test(Mode::IfNeeded)),
        _ => pipeline::gather::gather(&shop, &variants, stages),
    })?;
    if shared.json {
        return output::json(&manifest);
    }
    output::line(format!(
        "\n{} lists {} artifacts.",
        files::display(&out.join("manifest.json")),
        manifest.artifacts.len()
    ));
    Ok(())
}

pub fn run(shared: &Shared, arguments: &Arguments) -> Result<()> {
    let project = shared.project()?;
    let variants = shared.variants(&project)?;
    let targets = Target::named(&project.config, &project.plan, &project.out, &arguments.publish.to)?;
    let (out, _claim) = claim(&project.out)?;
    let shop = project.workshop(&out, project.lock_mode())?;
    let (outcomes, manifest) = packaged(shared, &shop, || pipeline::run(&shop, &variants, Goal::Release))?;
    let checks = arguments
        .verify
        .then(|| verify::check(shared, &project, &manifest, |variant| shop.sdk(variant)))
        .transpose()?;
    let reports = publish::send(shared, &arguments.publish, &project, &manifest, &targets)?;
    if shared.json {
        let (name, version) = (&manifest.name, &manifest.version);
        let variants = outcomes::to_json(&outcomes);
        output::json(
            &json!({ "name": name, "version": version, "variants": variants, "artifacts": manifest.artifacts, "checks": checks, "destinations": reports }),
        )?;
    }
    Ok(())
}
