//! Generates a CI pipeline from the plan: a job for each variant, one for each device test, and one that publishes.
//!
//! The plan is the resolved `matrix.toml`. A variant's stage is the directory of its build results, which is passed
//! between jobs. A device job runs the tests that need a GPU. A destination is a place that a release is published to.
//!
//! Users commit the result and check it with `ci generate --check`, so any change to its text fails their CI.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::model::destination::DestinationKind;
use crate::plan::Plan;
use crate::plan::destination::DestinationSettings;
use crate::plan::selection::ByVariant;
use crate::plan::variant::Variant;
use crate::store::destination::Destination;
use crate::sys::error::ConfigError;
use crate::sys::{process, template, text};

/// A CI service for which a pipeline can be generated.
#[derive(Debug, Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Engine {
    Github,
    Gitlab,
}

impl Engine {
    /// Returns where the engine looks for its pipeline, relative to the top of the repository.
    pub fn default_path(self) -> &'static str {
        match self {
            Self::Github => ".github/workflows/xtask-dist.yml",
            Self::Gitlab => ".gitlab-ci.yml",
        }
    }

    fn template(self) -> &'static str {
        match self {
            Self::Github => "ci/github.yml",
            Self::Gitlab => "ci/gitlab.yml",
        }
    }

    /// Returns the labels of the CPU runners, if `[ci]` gives none.
    fn default_labels(self) -> Vec<String> {
        match self {
            Self::Github => vec!["ubuntu-latest".to_owned()],
            Self::Gitlab => Vec::new(),
        }
    }
}

/// What an engine's template is filled in with. A step is one shell command.
#[derive(Debug, Serialize)]
struct PipelineValues<'a> {
    /// The user's steps that put xtask-dist on PATH.
    install: &'a [String],
    /// The user's steps that run before each build and before the release.
    setup: &'a [String],
    /// The image of GitLab's CPU jobs.
    image: &'a str,
    /// The labels of the CPU runners.
    labels: Vec<String>,
    /// The path of `matrix.lock`, which is the key of the SDK cache.
    lock: String,
    jobs: Vec<VariantJobs>,
    /// The steps of the job that packages and publishes.
    release: Vec<String>,
    /// The environment variables that the release job takes from the repository's secrets.
    secrets: Vec<String>,
    /// Whether it publishes to a Python index, for which GitHub can issue a token.
    has_pypi: bool,
}

/// The build job of one variant, and its device job.
#[derive(Debug, Serialize)]
struct VariantJobs {
    /// The name of the variant's stage.
    id: String,
    /// The same name without dots, which GitHub does not allow in the name of a job.
    key: String,
    /// The steps of the build job.
    script: Vec<String>,
    /// The steps of the device job.
    on_device: Vec<String>,
    /// The labels of the device job's runner. Without any, there is no device job.
    gpu_labels: Vec<String>,
}

/// What the steps that handle one stage are filled in with.
#[derive(Debug, Serialize)]
struct StageValues<'a> {
    id: &'a str,
}

/// What the step that installs an emulator is filled in with.
#[derive(Debug, Serialize)]
struct EmulatorValues {
    /// The emulator's name, quoted for the shell.
    program: String,
}

/// Returns the top of the git repository that the project is in, or else the project's own directory. Every job runs
/// there.
pub fn repository_root(plan: &Plan) -> &Path {
    let project_root = &plan.settings.root;
    project_root.ancestors().find(|dir| dir.join(".git").exists()).unwrap_or(project_root)
}

/// Returns the text of the pipeline for all variants of the plan.
pub fn generate(plan: &Plan, engine: Engine) -> Result<String> {
    let generator = Generator { plan, repository: repository_root(plan) };
    let settings = &plan.settings.ci;
    let destinations = generator.destinations()?;
    let mut jobs = Vec::new();
    for variant in &plan.variants {
        jobs.push(generator.variant_jobs(variant)?);
    }
    let values = PipelineValues {
        install: &settings.install,
        setup: &settings.setup,
        image: &settings.image,
        labels: settings.runner.clone().unwrap_or_else(|| engine.default_labels()),
        lock: generator.path_in_repository(&plan.settings.lock_path),
        jobs,
        release: generator.release_steps(&destinations)?,
        secrets: generator.secrets(&destinations),
        has_pypi: destinations.iter().any(|destination| destination.kind == DestinationKind::Pypi),
    };
    template::render(engine.template(), &values)
}

/// Works out the parts of a pipeline that are the same for every engine.
#[derive(Debug)]
struct Generator<'a> {
    plan: &'a Plan,
    /// The top of the repository.
    repository: &'a Path,
}

impl Generator<'_> {
    fn path_in_repository(&self, path: &Path) -> String {
        path.strip_prefix(self.repository).unwrap_or(path).display().to_string()
    }

    /// Returns the step that runs xtask-dist with these arguments, plus `--locked`, `--out dist` and, if the matrix is
    /// not at its default path, `--matrix`.
    fn tool_step(&self, arguments: &[&str]) -> String {
        let matrix = self.path_in_repository(&self.plan.settings.matrix_file.path);
        let mut words = vec!["xtask-dist"];
        words.extend(arguments);
        words.extend(["--locked", "--out", "dist"]);
        if matrix != "matrix.toml" {
            words.extend(["--matrix", &matrix]);
        }
        process::quote(words)
    }

    /// Returns the template values for a variant's build job and its device job.
    fn variant_jobs(&self, variant: &Variant) -> Result<VariantJobs> {
        let id = variant.id().to_string();
        let device_script = template::render("ci/test-on-device.sh", &StageValues { id: &id })?;
        Ok(VariantJobs {
            key: id.replace('.', "_"),
            script: self.build_steps(variant, &id)?,
            on_device: device_script.lines().map(str::to_owned).collect(),
            gpu_labels: self.gpu_labels(variant)?,
            id,
        })
    }

    /// Returns the steps that build and test a variant, and pack its stage, which is called `id`.
    fn build_steps(&self, variant: &Variant, id: &str) -> Result<Vec<String>> {
        let name = variant.name.as_str();
        let platform = variant.platform.names().name;
        let mut steps = Vec::new();
        // This `runner` is the command that runs another platform's programs, not a CI runner.
        if let Some(runner) = variant.settings.runner.first()
            && runner.starts_with("qemu-")
        {
            steps.push(render_step("ci/install-qemu.sh", &EmulatorValues { program: process::quote([runner]) })?);
        }
        if self.plan.settings.core.abi_baseline.exists() {
            steps.push(self.tool_step(&["abi", "check", "--variant", name, "--platform", platform]));
        }
        steps.push(self.tool_step(&["test", "--variant", name, "--platform", platform]));
        steps.push(render_step("ci/pack-stage.sh", &StageValues { id })?);
        Ok(steps)
    }

    /// Returns the labels of the CI runner that has a GPU for this variant, from the most specific pattern that matches
    /// it. The result is empty if the variant needs no GPU, or if no pattern matches.
    fn gpu_labels(&self, variant: &Variant) -> Result<Vec<String>, ConfigError> {
        if variant.needs.gpu.is_none() {
            return Ok(Vec::new());
        }
        let runners = &self.plan.settings.ci.gpu_runners;
        let by_pattern = runners.iter().map(|(pattern, labels)| (pattern.as_str(), labels.clone()));
        let labels = ByVariant::new(by_pattern, self.plan.choices())?;
        Ok(labels.get(variant).cloned().unwrap_or_default())
    }

    /// Returns the destinations in `[ci] to`, or `local` if there are none, validated as `publish` validates them.
    fn destinations(&self) -> Result<Vec<DestinationSettings>> {
        let destinations = Destination::named(self.plan, self.repository, &self.plan.settings.ci.to)?;
        Ok(destinations.into_iter().map(|destination| destination.settings).collect())
    }

    /// Returns the steps that gather the stages of all jobs, package them, and publish the packages.
    fn release_steps(&self, destinations: &[DestinationSettings]) -> Result<Vec<String>> {
        let mut publish = vec!["publish"];
        for destination in destinations {
            publish.extend(["--to", &destination.name]);
        }
        Ok(vec![
            render_step("ci/gather-stages.sh", &())?,
            self.tool_step(&["package", "--stages", "gathered/stages"]),
            self.tool_step(&publish),
        ])
    }

    /// Returns the environment variables from which publishing may read a credential or the signing key.
    fn secrets(&self, destinations: &[DestinationSettings]) -> Vec<String> {
        let mut names = Vec::new();
        for destination in destinations {
            if destination.kind != DestinationKind::Dir {
                let prefix = destination.variable_prefix();
                names.extend(["USERNAME", "PASSWORD", "TOKEN"].map(|suffix| format!("{prefix}_{suffix}")));
            }
        }
        if self.plan.settings.signing.is_some() {
            names.push("XTASK_DIST_SIGNING_KEY".to_owned());
            names.push("XTASK_DIST_SIGNING_PASSPHRASE".to_owned());
        }
        text::unique(names)
    }
}

/// Renders a template that holds one step, and leaves out its final line break.
fn render_step(template_name: &str, values: &impl Serialize) -> Result<String> {
    Ok(template::render(template_name, values)?.trim_end().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::{plan, variant};

    fn generator(plan: &Plan) -> Generator<'_> {
        Generator { plan, repository: &plan.settings.root }
    }

    #[test]
    fn a_cross_compiled_variant_gets_its_emulator_first_and_packs_its_stage_last() {
        let plan = plan("[matrix]\nbackend = ['cpu']\nplatform = ['linux-aarch64']");
        let jobs = generator(&plan).variant_jobs(variant(&plan, "cpu")).unwrap();
        let expected = [
            "command -v qemu-aarch64 || $(command -v sudo) sh -c 'apt-get update && apt-get install -y qemu-user'",
            "xtask-dist test --variant cpu --platform linux-aarch64 --locked --out dist",
            "mkdir -p stages && tar -C dist/stage -czf stages/linux-aarch64-cpu.tar.gz linux-aarch64-cpu",
        ];
        assert_eq!(jobs.script, expected);
        assert!(jobs.gpu_labels.is_empty());
    }

    #[test]
    fn a_gpu_variant_is_tested_on_the_runner_of_its_longest_pattern() {
        let plan = plan(
            "[matrix]
            backend = ['gpu']
            cuda = ['10.1', '12.9']
            [ci]
            gpu-runner = { 'gpu-*' = ['new'], 'gpu-cu10*' = ['old'] }",
        );
        let jobs = generator(&plan).variant_jobs(variant(&plan, "gpu-cu101")).unwrap();
        assert_eq!(jobs.gpu_labels, ["old"]);
        assert_eq!(jobs.on_device.len(), 3);
        assert_eq!(jobs.on_device[1], "xtask-dist test --stage dist/stage/linux-x86_64-gpu-cu101 --require-device");
        assert_eq!(generator(&plan).gpu_labels(variant(&plan, "gpu-cu129")).unwrap(), ["new"]);
    }

    #[test]
    fn without_a_destination_the_release_goes_to_local_and_needs_no_secrets() {
        let plan = plan("[matrix]\nbackend = ['cpu']");
        let generator = generator(&plan);
        let destinations = generator.destinations().unwrap();
        let gather = concat!(
            r#"for stage in stages/*.tar.gz; do mkdir -p "gathered/$stage" && "#,
            r#"tar -C "gathered/$stage" -xzf "$stage"; done"#
        );
        let expected = [
            gather,
            "xtask-dist package --stages gathered/stages --locked --out dist",
            "xtask-dist publish --to local --locked --out dist",
        ];
        assert_eq!(generator.release_steps(&destinations).unwrap(), expected);
        assert!(generator.secrets(&destinations).is_empty());
    }
}
