//! A CI pipeline from the plan: a job for each variant, one for each device test, and one that gathers and publishes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::model::destination::DestinationKind;
use crate::plan::Plan;
use crate::plan::selection::ByVariant;
use crate::plan::variant::Variant;
use crate::store::destination::Destination;
use crate::sys::error::ConfigError;
use crate::sys::{process, template, text};

#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Github,
    Gitlab,
}

/// Returns where the engine looks for its file, and the file's text.
pub fn generate(plan: &Plan, engine: Engine) -> Result<(PathBuf, String)> {
    let (table, top) = (
        &plan.settings.ci,
        plan.settings.root.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&plan.settings.root),
    );
    let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).display().to_string();
    let matrix = Some(relative(&plan.settings.matrix_file.path)).filter(|path| path != "matrix.toml");
    // Jobs run at the top of the repository, and keep all of theirs in one folder there.
    let command = |words: &[&str]| {
        let shared = ["--locked", "--out", "dist"].into_iter().chain(matrix.iter().flat_map(|path| ["--matrix", path]));
        process::quote(["xtask-dist"].into_iter().chain(words.iter().copied()).chain(shared))
    };
    let job = |variant: &Variant| -> Result<Value> {
        let (id, platform) = (variant.id().to_string(), variant.platform.to_string());
        let chosen = ["--variant", &variant.name, "--platform", &platform];
        let runner = variant.settings.runner.first().filter(|program| program.starts_with("qemu-"));
        let emulator = runner.map(|it| {
            format!(
                "command -v {} || $(command -v sudo) sh -c 'apt-get update && apt-get install -y qemu-user'",
                process::quote([it])
            )
        });
        let abi = plan.settings.core.abi_baseline.exists().then(|| command(&[&["abi", "check"][..], &chosen].concat()));
        let pack = format!("mkdir -p stages && tar -C dist/stage -czf stages/{id}.tar.gz {id}");
        let script: Vec<String> =
            emulator.into_iter().chain(abi).chain([command(&[&["test"][..], &chosen].concat()), pack]).collect();
        let on_device = [
            format!("rm -rf dist/stage/{id} && mkdir -p dist/stage && tar -C dist/stage -xzf stages/{id}.tar.gz"),
            format!("xtask-dist test --stage dist/stage/{id} --require-device"),
            format!("tar -C dist/stage -czf stages/{id}.tested.tar.gz {id}"),
        ];
        Ok(
            json!({ "id": id, "key": id.replace('.', "_"), "script": script, "on_device": on_device, "gpu_labels": gpu_labels(plan, variant)? }),
        )
    };
    let to: Vec<String> = table.to.clone();
    let targets = Destination::named(plan, top, &to)?;
    let publish: Vec<&str> =
        ["publish"].into_iter().chain(targets.iter().flat_map(|target| ["--to", &target.name])).collect();
    let unpack = "for stage in stages/*.tar.gz; do mkdir -p \"gathered/$stage\" && tar -C \"gathered/$stage\" -xzf \"$stage\"; done".to_owned();
    let secrets = |target: &Destination<'_>| {
        let suffixes =
            if target.table.kind == DestinationKind::Dir { &[][..] } else { &["USERNAME", "PASSWORD", "TOKEN"] };
        suffixes.iter().map(|suffix| format!("{}_{suffix}", target.table.variable_prefix())).collect::<Vec<_>>()
    };
    let signing = plan
        .settings
        .signing
        .iter()
        .flat_map(|_| ["KEY", "PASSPHRASE"].map(|suffix| format!("XTASK_DIST_SIGNING_{suffix}")));
    let values = json!({
        "install": table.install,
        "setup": table.setup,
        "image": table.image,
        "labels": table.runner.clone().unwrap_or_else(|| if engine == Engine::Github { vec!["ubuntu-latest".to_owned()] } else { Vec::new() }),
        "lock": relative(&plan.settings.lock_path),
        "jobs": plan.variants.iter().map(job).collect::<Result<Vec<_>>>()?,
        "release": [unpack, command(&["package", "--stages", "gathered/stages"]), command(&publish)],
        "secrets": text::unique(targets.iter().flat_map(secrets).chain(signing)),
        "has_pypi": targets.iter().any(|target| target.table.kind == DestinationKind::Pypi),
    });
    let (source, place) = match engine {
        Engine::Github => ("ci/github.yml", ".github/workflows/xtask-dist.yml"),
        Engine::Gitlab => ("ci/gitlab.yml", ".gitlab-ci.yml"),
    };
    Ok((top.join(place), template::render(source, &values)?))
}

/// With no label, a variant has no device job. Of several globs, the longest wins.
fn gpu_labels(plan: &Plan, variant: &Variant) -> Result<Vec<String>, ConfigError> {
    if variant.needs.gpu.is_none() {
        return Ok(Vec::new());
    }
    let table = ByVariant::new(
        plan.settings.ci.gpu_runners.iter().map(|(glob, labels)| (glob.as_str(), labels)),
        plan.choices(),
    )?;
    Ok(table.get(variant).map(|labels| labels.to_vec()).unwrap_or_default())
}
