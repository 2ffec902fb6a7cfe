//! The GitLab pipeline, which gitlab-ci-local checks against GitLab's schema and then runs.

use std::process::Command;

use super::{Machine, caching_crates, tool_directory};
use crate::sharing::times_compiled;
use crate::support::clients::tool;
use crate::support::http::{Server, answer};
use crate::support::servers::{BASIC, Daemon};
use crate::support::{Project, Run, fixture, read, snapshot, strings};

const NIGHTLY: &str = "CI_PIPELINE_SOURCE=schedule CI_DEFAULT_BRANCH=main CI_PIPELINE_CREATED_AT=2099-01-31T23:59:00Z";

/// Runs gitlab-ci-local with these options, and with variables that are written as `A=1 B=2`.
fn pipeline(project: &Project, options: &str, variables: &str) -> Command {
    let mut script = format!("gitlab-ci-local --home ../home --force-shell-executor --shell-isolation {options}");
    for variable in variables.split_whitespace() {
        script += &format!(" --variable '{variable}'");
    }
    let path = std::env::join_paths([tool("nodejs/bin"), tool("gitlab-ci-local/node_modules/.bin"), tool_directory()]);
    let mut shell = project.sh(&script);
    shell.env("PATH", format!("{}:{}", path.unwrap().display(), std::env::var("PATH").unwrap()));
    shell.env("XTASK_DIST_CACHE", &project.cache).env_remove("ACTIONS_ID_TOKEN_REQUEST_URL");
    shell
}

fn generate_and_commit(project: &Project) {
    project.tool("ci generate --engine gitlab").ok().never_says("warning");
    project.lock_and_commit();
}

#[test]
#[ignore = "needs network, gitlab-ci-local"]
fn the_gitlab_pipeline_gives_the_bytes_of_a_release_on_one_machine() {
    let machine = Machine::new();
    let project = Project::pinned();
    generate_and_commit(project.c_matrix(machine.gpu_matrix() + "[ci]\ninstall = []"));
    pipeline(&project, "", &format!("CI_COMMIT_TAG=v1.0.0 LD_LIBRARY_PATH={}", machine.driver.display())).ok();
    project.tool("release --out ../alone").env("LD_LIBRARY_PATH", &machine.driver).ok();
    assert_eq!(snapshot(project.path("dist/packages")), snapshot(project.path("../alone/packages")));
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
}

#[test]
#[ignore = "needs gitlab-ci-local"]
fn the_rules_choose_the_channel_that_the_first_job_does() {
    let project = Project::bare();
    generate_and_commit(project.c_matrix(fixture!("ci/channels.toml")));
    let cases = [
        ("1.0.0", "CI_PIPELINE_SOURCE=push", None),
        ("1.0.0", "CI_COMMIT_TAG=1.0.0", Some("release")),
        ("1.0.0", "CI_COMMIT_TAG=demo/v1.0.0", Some("release")),
        ("1.0.0-rc.1", "CI_COMMIT_TAG=demo@1.0.0-rc.1", Some("prerelease")),
        ("1.0.0", "CI_COMMIT_TAG=docs", None),
        ("1.0.0", &format!("{NIGHTLY} CI_COMMIT_BRANCH=main"), Some("nightly")),
        ("1.0.0", &format!("{NIGHTLY} CI_COMMIT_BRANCH=other"), None),
    ];
    for (version, variables, channel) in cases {
        let mut decide = project.tool(&format!("ci version --engine gitlab --json --set-version {version}"));
        decide.env_remove("CI_COMMIT_TAG").envs(variables.split(' ').map(|it| it.split_once('=').unwrap()));
        assert_eq!(decide.ok().json()["channel"].as_str(), channel, "{variables}");
        let listed = pipeline(&project, "--list-csv", variables).ok().stdout;
        let rows = listed.lines().filter(|row| row.split(';').skip(1).any(|cell| cell == "release"));
        let jobs: Vec<&str> = rows.map(|row| row.split(';').next().unwrap()).collect();
        assert_eq!(jobs, Vec::from_iter(channel), "{variables}: {listed}");
    }
}

#[test]
#[ignore = "needs gitlab-ci-local"]
fn each_channel_reaches_only_its_own_destination() {
    let machine = Machine::new();
    let project = Project::bare();
    generate_and_commit(project.c_matrix(machine.three_folders()));
    let mismatch = pipeline(&project, "", "CI_COMMIT_TAG=v1.0.1").fails(1);
    mismatch.says("v1.0.1 does not match the version of demo").never_says("xtask-dist test");
    pipeline(&project, "", "CI_COMMIT_TAG=v1.0.0").ok();
    assert_eq!(machine.published(), ["production 1.0.0"]);
    // The job's artifacts are copied here. The packages would be too large for GitLab.
    assert!(project.path("dist/manifest.json").exists() && !project.path("dist/packages").exists());

    // A release from another branch.
    project.sh("git tag v1.0.4").ok();
    pipeline(&project, "", &format!("{NIGHTLY} CI_COMMIT_BRANCH=main")).ok();
    project.sh("git clean -fdxq").ok();
    project.edit("matrix.toml", "\"1.0.0\"", "\"1.1.0-rc.1\"").lock_and_commit();
    pipeline(&project, "", "CI_COMMIT_TAG=v1.1.0-rc.1").ok();
    assert_eq!(machine.published(), ["production 1.0.0", "staging 1.1.0rc1", "nightlies 1.0.5.dev20990131"]);
}

#[test]
#[ignore = "needs gitlab-ci-local, pypiserver"]
fn a_release_needs_no_stored_keys() {
    let index = Daemon::pypiserver();
    let port = index.port;
    let packages = Server::start(move |request| match request.header("authorization") {
        // gitlab-ci-token:of-the-job
        Some("Basic Z2l0bGFiLWNpLXRva2VuOm9mLXRoZS1qb2I=") => request.with_header("authorization", BASIC).forward(port),
        _ => answer(401, "", ""),
    });
    let machine = Machine::new();
    let project = Project::bare();
    generate_and_commit(project.c_matrix(machine.logins("pypi", &packages.url())));
    // gitlab-ci-local issues no tokens, so the one that the pipeline asks for is given as a variable.
    let generated = read(project.path(".gitlab-ci.yml"));
    let (identity, _) = generated.split_once(": {aud: \"sts.amazonaws.com\"}").unwrap();
    let identity = identity.split_whitespace().last().unwrap();
    let variables = format!("CI_COMMIT_TAG=v1.0.0 CI_JOB_TOKEN=of-the-job {identity}=signed-identity KEY=stored");
    pipeline(&project, "", &variables).ok();
    assert_eq!(read(machine.files.path("seen")), "arn:aws:iam::123456789012:role/release signed-identity stored\n");
    assert_eq!(snapshot(index.data()).lines().count(), 2);
}

#[test]
#[ignore = "needs gitlab-ci-local"]
fn a_job_takes_the_crates_that_another_variants_has_cached() {
    let project = caching_crates();
    generate_and_commit(&project);
    pipeline(&project, "--concurrency 1", "CI_COMMIT_TAG=v1.0.0").ok();
    assert_eq!(["plain", "by_file"].map(|name| times_compiled(&project, name)), [1, 2]);
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
}
