//! `verify`, which runs each package with its real client.

use std::process::Command;

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture, strings};

#[test]
#[ignore = "needs network, pip, jdk, pkg-config, podman"]
fn verify_runs_each_package_and_never_passes_what_it_could_not() {
    let project = Project::pinned().with_toolkit();
    project.c_matrix(GPU_MATRIX).tool("package").ok();
    let results = |command: &mut Command| strings(&command.ran().json()["checks"], "result").join(" ");
    assert_eq!(results(&mut project.tool("verify --json")), ["passed"; 8].join(" "));
    assert_eq!(
        results(project.tool("verify --json --variant cpu").env("PATH", "/nonexistent")),
        ["not-checked"; 4].join(" ")
    );

    // The packages hold what the build machine has, and a clean folder lacks.
    project.append("demo.c", fixture!("verify/needs-variable.c"));
    let mut release = project.tool("release --variant cpu --verify --json");
    assert_eq!(results(release.env("HOME_OF_DEMO", "1")), ["failed"; 4].join(" "));
    assert!(!project.path("dist/repo").exists());
}
