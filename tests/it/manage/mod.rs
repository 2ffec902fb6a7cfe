//! `status`, `promote`, `yank` and `expire`.

mod expire;
mod journey;
mod promote;
mod reports;
mod yank;

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, folder_destination, strings};

/// A project with two variants and the folders `staging`, which takes untested variants, and `prod`, which is last.
fn with_two_folders(project: Project, more: &str) -> Project {
    let project = project.with_toolkit();
    let staging = format!("{}allow-untested = true\n", folder_destination("staging"));
    project.c_matrix(format!("{GPU_MATRIX}{more}{staging}{}", folder_destination("prod")));
    project
}

fn stage(project: &Project, versions: &[&str]) {
    for version in versions {
        project.tool(&format!("release --to staging --set-version {version}")).ok();
    }
}

/// The `VERSION STATE` of each release at the first destination in the output of `status --json`.
fn states_in(mut status: std::process::Command) -> Vec<String> {
    let releases = &status.ok().json()["destinations"][0]["releases"];
    strings(releases, "version")
        .iter()
        .zip(strings(releases, "state"))
        .map(|(version, state)| format!("{version} {state}"))
        .collect()
}

fn states(project: &Project, name: &str) -> Vec<String> {
    states_in(project.tool(&format!("status --json --from {name}")))
}
