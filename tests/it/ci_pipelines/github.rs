//! The GitHub workflow, as actionlint reads it and as a stand-in for the runner executes it.

use std::process::Command;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::{Machine, caching_crates, tool_directory, with_the_repositorys_variants};
use crate::sharing::times_compiled;
use crate::support::http::{Server, answer};
use crate::support::servers::{BASIC, Daemon};
use crate::support::{MAVEN_GROUP, Project, Run, fixture, read, repository, snapshot};

const WORKFLOW: &str = ".github/workflows/xtask-dist.yml";
const CPU_BUILD: &str = "build-linux-x86_64-cpu";

/// Runs the workflow for an event. It prints the jobs that ran.
fn workflow(project: &Project, event: &str, git_ref: &str) -> Command {
    let mut runner = Command::new("python3");
    runner.arg(repository("tests/fixtures/ci/run_workflow.py")).args([event, git_ref]).current_dir(&project.dir);
    runner.env("XTASK_DIST_CACHE", &project.cache).env("TOOL_DIRECTORY", tool_directory());
    runner.env_remove("CARGO_TARGET_DIR").env_remove("ACTIONS_ID_TOKEN_REQUEST_URL");
    runner
}

fn pushed_tag(project: &Project, tag: &str) -> Command {
    project.sh(&format!("git tag {tag}")).ok();
    workflow(project, "push", &format!("refs/tags/{tag}"))
}

fn generate_and_commit(project: &Project) {
    project.tool("ci generate --engine github").ok().never_says("warning");
    project.lock_and_commit();
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_the_workflow_for_the_repositorys_matrix() {
    let project = with_the_repositorys_variants(fixture!("ci/awkward-settings.toml"));
    project.write(".gitattributes", "*.bin filter=lfs\n").sh("mkdir native; mv matrix.* native").ok();
    project.tool("ci generate --engine github --matrix native/matrix.toml").ok();
    project.sh("actionlint").ok();
    let workflow = read(project.path(WORKFLOW));
    assert_eq!(workflow.matches("\n  build-").count(), 22);
    assert_eq!(workflow.matches("--require-device").count(), 12);
    for text in [
        "hashFiles('native/matrix.lock')",
        "--matrix native/matrix.toml",
        "secrets.XTASK_DIST_MY_INDEX_TOKEN",
        "actions/checkout@v5",
        "lfs: true",
        r#""version": "1.10""#,
    ] {
        assert!(workflow.contains(text), "{text}");
    }
}

#[test]
#[ignore = "needs actionlint"]
fn actionlint_accepts_every_channel_and_login() {
    let project = Project::bare();
    generate_and_commit(project.c_matrix(fixture!("ci/channels.toml")));
    project.sh("actionlint").ok();
}

#[test]
#[ignore = "needs pyyaml"]
fn each_channel_reaches_only_its_own_destination() {
    let machine = Machine::new();
    let project = Project::bare();
    generate_and_commit(project.c_matrix(machine.gpu_matrix() + &machine.three_folders()));
    project.sh(fixture!("ci/add-submodule.sh")).ok();
    let api = Server::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/api/v3/repos/team/demo/actions/runs/7", Some(token)) if token.contains("actions=read") => {
            answer(200, "", r#"{"created_at": "2099-01-31T23:59:00Z", "run_started_at": "2099-02-01T08:00:00Z"}"#)
        }
        _ => answer(404, "", ""),
    });
    let run = |mut workflow: Command| {
        workflow.env("GPU_LIBRARY_PATH", &machine.driver).env("GITHUB_API_URL", format!("{}/api/v3", api.url())).ok()
    };
    let gpu_build = "build-linux-x86_64-gpu-cu101";
    let ending_in = |job: &str| json!(["tool", CPU_BUILD, gpu_build, "device-linux-x86_64-gpu-cu101", job]);

    let pull_request = run(workflow(&project, "pull_request", "refs/heads/main"));
    assert_eq!(pull_request.json(), json!(["tool", CPU_BUILD, gpu_build]), "{}", pull_request.stderr);
    let mismatch = run(pushed_tag(&project, "v0.9.0")).says("v0.9.0 does not match the version of demo");
    assert_eq!(mismatch.json(), json!(["tool failed"]));
    assert!(machine.published().is_empty());

    assert_eq!(run(pushed_tag(&project, "v1.0.0")).json(), ending_in("release"));
    assert_eq!(machine.published(), ["production 1.0.0"]);

    assert_eq!(run(workflow(&project, "schedule", "refs/heads/main")).json(), ending_in("nightly"));
    let nightly = snapshot(machine.files.path("nightlies"));
    assert_eq!(run(workflow(&project, "schedule", "refs/heads/main")).json(), ending_in("nightly"));
    assert_eq!(snapshot(machine.files.path("nightlies")), nightly);

    project.edit("matrix.toml", "\"1.0.0\"", "\"1.1.0-rc.1\"").lock_and_commit();
    assert_eq!(run(pushed_tag(&project, "v1.1.0-rc.1")).json(), ending_in("prerelease"));
    assert_eq!(machine.published(), ["production 1.0.0", "staging 1.1.0rc1", "nightlies 1.0.1.dev20990131"]);
}

#[test]
#[ignore = "needs network, pyyaml, curl, jq, nginx"]
fn a_release_needs_no_stored_keys() {
    let repository = Daemon::nginx();
    let port = repository.port;
    let packages = Server::start(move |request| {
        let encoded = request.header("authorization").unwrap_or_default().trim_start_matches("Basic ");
        let login = String::from_utf8(BASE64_STANDARD.decode(encoded).unwrap()).unwrap();
        if login.starts_with("publisher:") && login.contains("packages=write") {
            request.with_header("authorization", BASIC).forward(port)
        } else {
            answer(401, "", "")
        }
    });
    let issuer = Server::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/id?v=2&audience=sts.amazonaws.com", Some("Bearer of-the-runner")) => {
            answer(200, "", r#"{"value": "signed-identity"}"#)
        }
        _ => answer(401, "", ""),
    });
    let machine = Machine::new();
    let project = Project::pinned();
    generate_and_commit(project.c_matrix(format!("{MAVEN_GROUP}{}", machine.logins("maven", &packages.url()))));
    let ran = pushed_tag(&project, "v1.0.0")
        .env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/id?v=2", issuer.url()))
        .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-the-runner")
        .env("SECRET_KEY", "stored")
        .ok()
        .says("::add-mask::signed-identity");
    assert_eq!(ran.json(), json!(["tool", CPU_BUILD, "release"]), "{}", ran.stderr);
    assert_eq!(read(machine.files.path("seen")), "arn:aws:iam::123456789012:role/release signed-identity stored\n");
    assert!(snapshot(repository.data()).contains("demo-native-1.0.0.pom"));
}

#[test]
#[ignore = "needs pyyaml"]
fn a_project_that_embeds_the_tool_below_the_top_passes_with_the_defaults() {
    let project = Project::bare();
    project.copy_fixture("ci/embedded").c_matrix("");
    project.sh("mkdir ../native; mv -- * .cargo ../native; mv ../native 'the core'; git init -q").ok();
    project.tool("ci generate --engine github").current_dir(project.path("the core")).ok().never_says("warning");
    project.sh(fixture!("demo/commit.sh")).ok();
    let mut release = pushed_tag(&project, "demo-v1.0.0");
    let ran =
        release.env("TOOL_DIRECTORY", "/nonexistent").env("EMBEDDED_PROGRAM", env!("CARGO_BIN_EXE_xtask-dist")).ok();
    assert_eq!(ran.json(), json!(["tool", CPU_BUILD, "release"]), "{}", ran.stderr);
}

#[test]
#[ignore = "needs pyyaml"]
fn a_job_takes_the_crates_that_another_variants_has_cached() {
    let project = caching_crates();
    generate_and_commit(&project);
    let ran = workflow(&project, "push", "refs/heads/main").ok();
    assert_eq!(ran.json(), json!(["tool", "build-linux-x86_64-cpu-a", "build-linux-x86_64-cpu-b"]), "{}", ran.stderr);
    assert_eq!(["plain", "by_file"].map(|name| times_compiled(&project, name)), [1, 2]);
}
