//! `package` and `release`

use anyhow::Result;
use serde_json::json;

use super::shared::Shared;
use super::{outcomes, output, publish, verify};
use crate::package::manifest::Manifest;
use crate::pipeline::project::{Workshop, claim};
use crate::pipeline::{self, Goal, Outcome};
use crate::plan::variant::Variant;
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
    variants: &[&'a Variant],
    goal: Goal,
) -> Result<(Vec<Outcome<'a>>, Manifest)> {
    Manifest::withdraw(&shop.out)?;
    let outcomes = pipeline::run(shop, variants, goal)?;
    outcomes::stop_on_failure(shared, &outcomes)?;
    let manifest = pipeline::package(shop, &outcomes)?;
    if !shared.json {
        outcomes::table(&outcomes, Some(&manifest));
    }
    Ok((outcomes, manifest))
}

pub fn package(shared: &Shared) -> Result<()> {
    let project = shared.project()?;
    let variants = shared.variants(&project)?;
    let (out, _claim) = claim(&project.out)?;
    let (_, manifest) =
        packaged(shared, &project.workshop(&out, project.lock_mode())?, &variants, Goal::Test(Mode::IfNeeded))?;
    if shared.json {
        return output::json(&manifest);
    }
    output::line(format!(
        "\n{} lists {} artifacts.",
        files::shown(&out.join("manifest.json")),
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
    let (outcomes, manifest) = packaged(shared, &shop, &variants, Goal::Release)?;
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
