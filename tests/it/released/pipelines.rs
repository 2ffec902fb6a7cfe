//! The text of the generated CI pipelines, which users commit and check with `ci generate --check`.

use insta::assert_snapshot;

use super::projects;
use crate::support::{Project, Run, read};

const GITHUB_WORKFLOW: &str = ".github/workflows/xtask-dist.yml";
const GITLAB_PIPELINE: &str = ".gitlab-ci.yml";

/// Generates a pipeline, and returns the text of the file in which the engine looks for it.
fn generate(project: &Project, engine: &str, file: &str) -> String {
    project.sh("git init --quiet").ok();
    project.tool(&format!("ci generate --offline --engine {engine}")).ok();
    read(project.path(file))
}

/// Returns a project with two platforms, GPU variants, destinations, signing and every `[ci]` key.
fn configured() -> Project {
    projects::with_every_table()
}

/// Returns a project with one GPU variant, an ABI baseline and no `[ci]` table.
fn with_defaults() -> Project {
    let project = Project::bare();
    project.c_matrix("[matrix]\nbackend = ['gpu']");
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
