//! The text of the generated CI pipelines, which users commit and check with `ci generate --check`.

use insta::assert_snapshot;

use super::projects;
use crate::support::{Project, Run, fixture, read};

const GITHUB_WORKFLOW: &str = ".github/workflows/xtask-dist.yml";
const GITLAB_PIPELINE: &str = ".gitlab-ci.yml";

/// Generates a pipeline, and returns the text of the file in which the engine looks for it.
fn generate(project: &Project, engine: &str, file: &str) -> String {
    project.sh("git init --quiet").ok();
    project.tool(&format!("ci generate --offline --engine {engine}")).ok();
    read(project.path(file))
}

/// Returns a project with two platforms, GPU variants, destinations, signing and the `[ci]` keys of version 1.
fn configured() -> Project {
    projects::with_every_table()
}

/// Returns a project with one GPU variant, an ABI baseline and only the key of `[ci]` that has no default.
fn with_defaults() -> Project {
    let project = Project::bare();
    project.c_matrix("device-test-command = ['true']\n[matrix]\nbackend = ['gpu']\n[ci]\ninstall = []");
    // The pipeline checks the ABI if the baseline exists. Nothing reads it here.
    project.write("abi.toml", "");
    project
}

#[test]
fn the_github_workflow_follows_the_matrix_and_its_ci_table() {
    assert_snapshot!("github", generate(&configured(), "github", GITHUB_WORKFLOW));
}

#[test]
fn the_gitlab_pipeline_follows_the_matrix_and_its_ci_table() {
    assert_snapshot!("gitlab", generate(&configured(), "gitlab", GITLAB_PIPELINE));
}

#[test]
fn the_github_workflow_keeps_its_defaults() {
    assert_snapshot!("github_defaults", generate(&with_defaults(), "github", GITHUB_WORKFLOW));
}

#[test]
fn the_gitlab_pipeline_keeps_its_defaults() {
    assert_snapshot!("gitlab_defaults", generate(&with_defaults(), "gitlab", GITLAB_PIPELINE));
}

/// Returns a project with nightlies, prereleases and each way to log in.
fn with_channels() -> Project {
    let project = Project::bare();
    project.c_matrix(fixture!("ci/channels.toml"));
    project
}

#[test]
fn the_github_workflow_gives_each_channel_its_own_job_and_credentials() {
    assert_snapshot!("github_channels", generate(&with_channels(), "github", GITHUB_WORKFLOW));
}

#[test]
fn the_gitlab_pipeline_gives_each_channel_its_own_job_and_credentials() {
    assert_snapshot!("gitlab_channels", generate(&with_channels(), "gitlab", GITLAB_PIPELINE));
}
