//! `ci generate`, and its pipelines as the CI engines read them.

use crate::stages::committed;
use crate::support::clients::tool;
use crate::support::real::matrix_without_core;
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture, read, repository, snapshot, strings};

#[test]
fn check_fails_on_a_stale_pipeline_and_a_foreign_file_is_kept() {
    let project = committed(Project::bare(), "");
    project.tool("ci generate --engine gitlab --check").fails(1).says(".gitlab-ci.yml is stale");
    project.tool("ci generate --engine gitlab").ok();
    project.tool("ci generate --engine gitlab --check").ok();
    project
        .append("matrix.toml", fixture!("ci/gpu-runner.toml"))
        .tool("ci generate --engine gitlab --check")
        .fails(1)
        .says("stale");
    project
        .write(".gitlab-ci.yml", "ours: {script: [make]}")
        .tool("ci generate --engine gitlab")
        .fails(1)
        .says("--output");
    assert_eq!(read(project.path(".gitlab-ci.yml")), "ours: {script: [make]}");
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflow_for_the_repositorys_matrix() {
    let project = Project::bare();
    project.write("native/matrix.toml", format!("{}{}", fixture!("ci/awkward-settings.toml"), matrix_without_core()));
    project.write("native/matrix.lock", read(repository("matrix.lock"))).sh("git init -q").ok();
    project.tool("ci generate --engine github --matrix native/matrix.toml").ok();
    project.sh("actionlint").ok();
    let workflow = read(project.path(".github/workflows/xtask-dist.yml"));
    assert_eq!(workflow.matches("\n  build-").count(), 12);
    assert_eq!(workflow.matches("--require-device").count(), 7);
    for text in [
        "hashFiles('native/matrix.lock')",
        "--matrix native/matrix.toml",
        "secrets.XTASK_DIST_MY_INDEX_TOKEN",
        "if: startsWith(github.ref, 'refs/tags/')",
    ] {
        assert!(workflow.contains(text), "{text}");
    }
}

#[test]
#[ignore = "needs network, gitlab-ci-local"]
fn the_gitlab_pipeline_gives_the_bytes_of_a_release_on_one_machine() {
    // The GPU runner has the toolkit and a driver, and no checkout.
    let project = Project::pinned();
    let machine = Project::bare().with_toolkit();
    let driver = machine.driver("418.39", &[75]);
    project.c_matrix(format!(
        "device-test-command = ['true']\n{}",
        GPU_MATRIX.replace("\"toolkit\"", &format!("{:?}", machine.path("toolkit")))
    ));
    project.tool("ci generate --engine gitlab").ok();
    project.lock_and_commit();
    let path = [
        tool("nodejs/bin"),
        tool("gitlab-ci-local/node_modules/.bin"),
        std::path::Path::new(env!("CARGO_BIN_EXE_xtask-dist")).with_file_name(""),
    ];
    let pipeline = |arguments: &str| {
        let mut shell = project.sh(&format!("gitlab-ci-local --home ../home --force-shell-executor --shell-isolation --variable \"LD_LIBRARY_PATH=$DRIVER\" {arguments}"));
        shell.env(
            "PATH",
            format!("{}:{}", std::env::join_paths(&path).unwrap().display(), std::env::var("PATH").unwrap()),
        );
        shell.env("XTASK_DIST_CACHE", &project.cache).env("DRIVER", &driver).ok()
    };
    pipeline("--list").says("device-linux-x86_64-gpu-cu101").never_says("release");
    pipeline("--variable CI_COMMIT_TAG=v1.0.0");
    project.tool("release --out ../alone").env("LD_LIBRARY_PATH", &driver).ok();
    assert_eq!(snapshot(project.path("dist/packages")), snapshot(project.path("../alone/packages")));
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
}
