//! `prune`

use anyhow::{Result, bail};
use serde_json::json;

use super::output;
use super::shared::Shared;
use super::support::{AsOf, find_guards, show_guards};
use crate::lifecycle::cost::Cost;
use crate::lifecycle::prune::{self, Action, Request, Step};
use crate::lifecycle::test_status::TestStatuses;
use crate::lifecycle::{edit, gpus, policy};
use crate::pipeline::project::Project;
use crate::plan::variant::Variant;
use crate::sdk::lock::LockFile;
use crate::sys::error::ConfigError;
use crate::sys::text_file;
use crate::sys::{files, text};

#[derive(Debug, clap::Args)]
pub struct PruneArguments {
    #[command(flatten)]
    as_of: AsOf,
    /// Edit matrix.toml and the lock, rather than only print the plan
    #[arg(long)]
    apply: bool,
    /// Retire this CUDA version, due or not, and no other; repeatable
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    cuda: Vec<String>,
    /// The same for cuDNN
    #[arg(long, value_name = "VERSION", value_delimiter = ',')]
    cudnn: Vec<String>,
    /// Drop at once, with no notice
    #[arg(long)]
    now: bool,
    /// Drop a tested version although no remaining one has passed its tests
    #[arg(long)]
    force: bool,
    /// The last release that has what is dropped [default: the core's version]
    #[arg(long, value_name = "VERSION", value_parser = super::shared::parse_version)]
    last_release: Option<semver::Version>,
}

pub fn run(shared: &Shared, arguments: &PruneArguments) -> Result<()> {
    let project = shared.project()?;
    let (plan, proofs) = (&project.plan, TestStatuses::read(&project.out));
    let named = [("cuda", &arguments.cuda), ("cudnn", &arguments.cudnn)]
        .into_iter()
        .flat_map(|(axis, typed)| typed.iter().map(move |it| (axis, it.clone())));
    let last_release = arguments.last_release.clone().unwrap_or(plan.versions.semver.clone());
    if last_release > plan.versions.semver {
        let message =
            format!("--last-release {last_release} is later than the core's version, {}", plan.versions.semver);
        return Err(ConfigError::new(message).help("name a version that was released").into());
    }
    let request = Request { named: named.collect(), now: arguments.now, today: arguments.as_of.day(), last_release };
    let standings = policy::judge(plan, &proofs, request.today)?;
    let steps = prune::steps(plan, &standings, &request)?;
    let cost = Cost::of(plan, &proofs, &steps, &request);
    let staying: Vec<&Variant> =
        plan.variants.iter().filter(|variant| !steps.iter().any(|step| step.takes(variant))).collect();
    let guards = find_guards(&project, &plan.settings.root, &staying)?;
    let refusal = prune::refusal(plan, &standings, &steps, |variant| proofs.of(variant)).filter(|_| !arguments.force);

    let applied = arguments.apply && refusal.is_none() && !steps.is_empty();
    if applied {
        apply(&project, &edit::edited(plan, &steps, &request)?)?;
    }
    if shared.json {
        output::json(
            &json!({ "as_of": request.today.to_string(), "applied": applied, "steps": steps, "cost": cost, "guards": guards, "refusal": refusal }),
        )?;
    } else {
        show(&steps, &cost, &request);
        for waiting in standings
            .iter()
            .filter(|it| it.state == policy::State::Deprecated && !steps.iter().any(|step| step.title() == it.title()))
        {
            output::line(format!("{} is deprecated: {}.", waiting.title(), waiting.reason));
        }
        output::line("\nGuards, in the GPU variants that remain:");
        show_guards(&guards, "  ");
        if applied {
            output::line(format!(
                "\nEdited {} and its lock. Published releases stay as they are.",
                files::display(&plan.settings.matrix_file.path)
            ));
        } else if !steps.is_empty() && refusal.is_none() {
            output::line("\nNothing was changed. Pass --apply to do this.");
        }
    }
    match refusal {
        Some(refusal) => bail!("this prune is refused: {refusal}"),
        None => Ok(()),
    }
}

/// Nothing is written until the new matrix is known to be valid.
fn apply(project: &Project, text: &str) -> Result<()> {
    if project.options.locked {
        return Err(ConfigError::new("--locked forbids --apply").help("pass one of them").into());
    }
    let plan = project.plan_with_text(text)?;
    let lock = LockFile::read(&plan.settings)?.trimmed(&plan);
    text_file::rewrite(&plan.settings.matrix_file.path, text)?;
    // If this is cut short, the lock only has pins to spare, which the next run drops.
    if plan.settings.lock_path.exists() { lock.write(&plan.settings) } else { Ok(()) }
}

fn show(steps: &[Step], cost: &Cost, request: &Request) {
    if steps.is_empty() {
        return output::line(format!("There is nothing to prune as of {}.", request.today));
    }
    let row = |step: &Step| match step.action {
        Action::Deprecate => [
            "deprecate".to_owned(),
            step.title(),
            format!("removal on {}", text::or_empty(step.removal)),
            step.reason.clone(),
        ],
        Action::Drop => {
            ["drop".to_owned(), step.title(), format!("last release {}", request.last_release), step.reason.clone()]
        }
    };
    output::table(["action", "what", "record", "reason"], steps.iter().map(row));

    output::line("\nVariants and artifacts that go:");
    for variant in &cost.variants {
        output::line(format!("  {} ({})", variant.name, variant.platform));
        variant.artifacts.iter().for_each(|artifact| output::line(format!("    {artifact}")));
    }
    let or_none = |text: String| if text.is_empty() { "none".to_owned() } else { text };
    output::line(format!("\nGPUs that lose their last variant: {}", or_none(gpus::named(&cost.lost_gpus))));
    let drivers = cost
        .lost_drivers
        .iter()
        .map(|it| format!("\n  {} to below {}, with {}", it.from, it.below, gpus::named(&it.gpus)));
    output::line(
        format!("Drivers that lose their last variant: {}", or_none(text::join(drivers, ""))).replace(" \n", "\n"),
    );
    output::line(format!(
        "Architectures no longer needed: {}",
        or_none(text::join(cost.architectures.iter().map(|arch| format!("sm_{}", arch.0)), ", "))
    ));
    let artifacts = Some(format!(", and {} of artifacts in each release", text::size(cost.artifact_bytes)))
        .filter(|_| cost.artifact_bytes > 0);
    let sdks = cost.sdk_bytes.map_or("unknown until `xtask-dist sdk lock` has run".to_owned(), |bytes| {
        format!("{} of SDKs", text::size(bytes))
    });
    output::line(format!("Downloads saved: {sdks}{}", artifacts.unwrap_or_default()));
    output::line(format!("\nFor the release notes:\n  {}", cost.release_notes));
}
