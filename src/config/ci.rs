//! The `[ci]` table. The doc comments of fields are their descriptions in the JSON Schema.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;

use super::spanned::Spanned;
use crate::model::gpu::ComputeCapability;
use crate::sys::version::NumericVersion;

/// The generated CI pipeline.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
pub struct CiTable {
    /// Steps that put xtask-dist on PATH. An empty list says that the runners have it. Default: `cargo xtask`.
    pub install: Option<Vec<StepEntry>>,
    /// Steps that run before each build and before the release.
    pub setup: Vec<StepEntry>,
    /// The image of GitLab's CPU jobs.
    pub image: Option<String>,
    /// The labels of the CPU runners.
    pub runner: Option<Vec<String>>,
    /// The labels of the GPU runners, or a table of them by variant glob.
    pub gpu_runner: Option<RunnerLabels>,
    /// The labels of the runners that test the stages of a Windows or macOS platform. An empty list means none.
    pub platform_runner: BTreeMap<Spanned<String>, Vec<String>>,
    /// The GPU that the runners with each label have.
    pub gpus: BTreeMap<Spanned<String>, RunnerGpuTable>,
    /// The destinations that a release's tag is published to. Default: all, or `local` if there are none.
    pub to: Option<Vec<String>>,
    /// The destinations that a prerelease's tag is published to. Default: those of `to`.
    pub prerelease_to: Option<Spanned<Vec<String>>>,
    /// The destinations that a scheduled run publishes a nightly to. Default: there are no nightlies.
    pub nightly_to: Option<Spanned<Vec<String>>>,
    /// When GitHub runs the nightly, as a cron expression in UTC.
    pub schedule: Option<Spanned<String>>,
    /// What comes before the version in a release's tag. Default: `v`, nothing, or the core's name as in `NAME-v`.
    pub tag_prefix: Option<Spanned<String>>,
    /// The CI service's deployment environment for each job that publishes.
    pub environments: EnvironmentsTable,
    /// How the pipeline gets the credentials of each destination, other than from stored secrets.
    pub login: BTreeMap<Spanned<String>, LoginTable>,
    /// Whether git submodules are checked out. Default: true.
    pub submodules: Option<bool>,
    /// Whether the CI service keeps the packages as an artifact of the job that publishes them.
    pub keep_packages: Option<bool>,
    /// Whether the build jobs share compiled crates through the CI service's cache.
    pub cache_crates: bool,
    /// Other versions or commits of the GitHub actions that the workflow uses.
    pub action_versions: ActionVersionsTable,
}

/// One step of a job.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected a shell command, a table with `run` and `secrets`, or one with `uses` and `with`"
)]
#[schemars(inline)]
pub enum StepEntry {
    Command(String),
    Run(RunTable),
    Action(ActionTable),
}

/// A shell command that sees secrets.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct RunTable {
    /// The shell command.
    pub run: String,
    /// The names of the stored secrets that it gets as environment variables.
    #[serde(default)]
    pub secrets: Vec<String>,
}

/// A GitHub action.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct ActionTable {
    /// The action and its version.
    pub uses: String,
    /// Its inputs.
    #[serde(default)]
    pub with: BTreeMap<String, ActionInput>,
}

/// The value of an action's input.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(inline)]
pub enum ActionInput {
    Text(String),
    Boolean(bool),
}

/// The value of `[ci] gpu-runner`.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a list of labels, or a table of such lists by variant")]
#[schemars(inline)]
pub enum RunnerLabels {
    One(String),
    All(Vec<String>),
    ByVariant(BTreeMap<String, Vec<String>>),
}

/// The GPU of a runner.
#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(inline)]
pub struct RunnerGpuTable {
    /// Its compute capability, such as 7.5.
    pub capability: ComputeCapability,
    /// The version of its driver. Default: one that is new enough.
    pub driver: Option<NumericVersion>,
}

/// The names of deployment environments, which can hold secrets of their own and ask for an approval.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
#[schemars(inline)]
pub struct EnvironmentsTable {
    pub release: Option<String>,
    pub prerelease: Option<String>,
    pub nightly: Option<String>,
}

/// How a job gets the credentials of one destination.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
pub struct LoginTable {
    /// Whether it is the CI service's own registry, which accepts the job's token.
    pub job_token: bool,
    /// The ARN of an AWS role that the job assumes with its identity token.
    pub aws_role: Option<String>,
    /// The audience of the job's identity token.
    pub audience: Option<String>,
    /// Steps that run just before publishing.
    pub steps: Vec<StepEntry>,
}

/// A tag or a commit for each action.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
#[schemars(inline)]
pub struct ActionVersionsTable {
    pub checkout: Option<String>,
    pub cache: Option<String>,
    pub upload_artifact: Option<String>,
    pub download_artifact: Option<String>,
}
