//! A CI pipeline from the plan: a job for each variant, one for each device test, and one that gathers and publishes.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};

use crate::config::Config;
use crate::config::destination::{Kind, variable_prefix};
use crate::config::matrix::Labels;
use crate::plan::Plan;
use crate::plan::variant::{self, Variant};
use crate::publish::target::Target;
use crate::sys::error::ConfigError;
use crate::sys::{process, template, text};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Github,
    Gitlab,
}

/// Returns where the engine looks for its file, and the file's text.
pub fn generate(config: &Config, plan: &Plan, engine: Engine) -> Result<(PathBuf, String)> {
    let (table, top) =
        (&config.file.ci, config.root.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(&config.root));
    let relative = |path: &Path| path.strip_prefix(top).unwrap_or(path).display().to_string();
    let matrix = Some(relative(&config.path)).filter(|path| path != "matrix.toml");
    // Jobs run at the top of the repository, and keep all of theirs in one folder there.
    let command = |words: &[&str]| {
        let shared = ["--locked", "--out", "dist"].into_iter().chain(matrix.iter().flat_map(|path| ["--matrix", path]));
        process::quote(["xtask-dist"].into_iter().chain(words.iter().copied()).chain(shared))
    };
    let job = |variant: &Variant| -> Result<Value> {
        let (id, platform) = (variant.id(), variant.platform.to_string());
        let chosen = ["--variant", &variant.name, "--platform", &platform];
        let runner = variant
            .last(|it| &it.runner)
            .and_then(|(words, _)| words.first())
            .filter(|program| program.starts_with("qemu-"));
        let emulator = runner.map(|it| {
            format!(
                "command -v {} || $(command -v sudo) sh -c 'apt-get update && apt-get install -y qemu-user'",
                process::quote([it])
            )
        });
        let abi = config.core.abi.exists().then(|| command(&[&["abi", "check"][..], &chosen].concat()));
        let pack = format!("mkdir -p stages && tar -C dist/stage -czf stages/{id}.tar.gz {id}");
        let script: Vec<String> =
            emulator.into_iter().chain(abi).chain([command(&[&["test"][..], &chosen].concat()), pack]).collect();
        let on_device = [
            format!("rm -rf dist/stage/{id} && mkdir -p dist/stage && tar -C dist/stage -xzf stages/{id}.tar.gz"),
            format!("xtask-dist test --stage dist/stage/{id} --require-device"),
            format!("tar -C dist/stage -czf stages/{id}.tested.tar.gz {id}"),
        ];
        Ok(
            json!({ "id": id, "key": id.replace('.', "_"), "script": script, "on_device": on_device, "gpu_labels": gpu_labels(config, plan, variant)? }),
        )
    };
    let to: Vec<String> =
        table.to.clone().unwrap_or_else(|| config.file.publish.keys().map(|name| name.get_ref().clone()).collect());
    let targets = Target::named(config, plan, top, &to)?;
    let publish: Vec<&str> =
        ["publish"].into_iter().chain(targets.iter().flat_map(|target| ["--to", &target.name])).collect();
    let unpack = "for stage in stages/*.tar.gz; do mkdir -p \"gathered/$stage\" && tar -C \"gathered/$stage\" -xzf \"$stage\"; done".to_owned();
    let secrets = |target: &Target<'_>| {
        let suffixes = if target.table.kind == Kind::Dir { &[][..] } else { &["USERNAME", "PASSWORD", "TOKEN"] };
        suffixes.iter().map(|suffix| format!("{}_{suffix}", variable_prefix(&target.name))).collect::<Vec<_>>()
    };
    let signing = config
        .file
        .sign
        .iter()
        .flat_map(|_| ["KEY", "PASSPHRASE"].map(|suffix| format!("XTASK_DIST_SIGNING_{suffix}")));
    let values = json!({
        "install": table.install,
        "setup": table.setup,
        "image": table.image.as_deref().unwrap_or("rust:1"),
        "labels": table.runner.clone().unwrap_or_else(|| if engine == Engine::Github { vec!["ubuntu-latest".to_owned()] } else { Vec::new() }),
        "lock": relative(&config.lock_path()),
        "jobs": plan.variants.iter().map(job).collect::<Result<Vec<_>>>()?,
        "release": [unpack, command(&["package", "--stages", "gathered/stages"]), command(&publish)],
        "secrets": text::unique(targets.iter().flat_map(secrets).chain(signing)),
        "has_pypi": targets.iter().any(|target| target.table.kind == Kind::Pypi),
    });
    let (source, place) = match engine {
        Engine::Github => ("ci/github.yml", ".github/workflows/xtask-dist.yml"),
        Engine::Gitlab => ("ci/gitlab.yml", ".gitlab-ci.yml"),
    };
    Ok((top.join(place), template::render(source, &values)?))
}

/// With no label, a variant has no device job. Of several globs, the longest wins.
fn gpu_labels(config: &Config, plan: &Plan, variant: &Variant) -> Result<Vec<String>, ConfigError> {
    match &config.file.ci.gpu_runner {
        _ if variant.needs.gpu.is_none() => Ok(Vec::new()),
        None => Ok(vec!["gpu".to_owned()]),
        Some(Labels::One(label)) => Ok(vec![label.clone()]),
        Some(Labels::All(labels)) => Ok(labels.clone()),
        Some(Labels::ByVariant(table)) => {
            let globs = table.iter().map(|(typed, labels)| {
                Ok((crate::plan::names::known_glob(typed, &plan.variants, &plan.dropped)?, labels))
            });
            Ok(variant::most_exact(&globs.collect::<Result<Vec<_>, ConfigError>>()?, variant)
                .map(|labels| labels.to_vec())
                .unwrap_or_default())
        }
    }
}
