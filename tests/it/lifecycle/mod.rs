//! Retiring old toolkit versions.

mod dead_guards;
mod notices;
mod policy;
mod prune;
mod report;

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture, strings};

/// Four toolkits of 2017 to 2019.
const OLD: &str = fixture!("lifecycle/old-toolkits.toml");

/// The versions that have this state on this day.
fn in_state(project: &Project, day: &str, state: &str) -> String {
    let versions = project.tool(&format!("support --json --as-of {day}")).ok().json()["versions"].clone();
    strings(&versions.as_array().unwrap().iter().filter(|it| it["state"] == state).cloned().collect(), "version")
        .join(" ")
}

/// `gpu-cu101` on the stand-in toolkit, and after it CUDA 12.9, which is never built.
fn aging(project: Project) -> Project {
    let project = project.with_toolkit();
    let matrix = GPU_MATRIX.replace("[\"10.1\"]", "[\"10.1\", \"12.9\"]").replace("[\"7\"]", "[\"7\", \"9\"]");
    project.c_matrix(format!("device-test-command = ['true']\n{matrix}{}", fixture!("lifecycle/successor.toml")));
    project
}
