//! The origin of a release: no mix of sources at a destination, and uncommitted changes.

use std::collections::HashSet;
use std::process::Stdio;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use super::{publishing_to, release, writes};
use crate::support::clients::{maven, skopeo};
use crate::support::http::{Request, Server, answer};
use crate::support::servers::{Daemon, PASSWORD, USER, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, destination, fixture, folder_destination, snapshot, wait_until};

const RECORDS: &str = "it/releases/demo/1.0.0/origins.json";
const MIXED: &str = "the release would mix sources: linux-x86_64-cpu was built from commit";
const UNKNOWN: &str = "cannot check that what an earlier run published is from the same sources: linux-x86_64-cpu";

/// A project with two variants, whose matrix ends in this table of a destination.
fn project_with(table: &str) -> Project {
    let project = Project::bare().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{table}allow-untested = true\n"));
    project
}

fn with_folder() -> Project {
    project_with(&folder_destination("it"))
}

/// Commits everything but the output, and returns the commit's id. A new commit alone changes no package.
fn commit(project: &Project) -> String {
    project.write(".gitignore", "/dist*\n/it\n/user\n");
    project.sh(fixture!("demo/commit.sh")).ok().stdout.trim().to_owned()
}

fn change_library(project: &Project) -> &Project {
    project.edit("demo.c", "a + b", "a + b + (a == 77)")
}

fn recorded_commit(project: &Project, variant: &str) -> String {
    let records = project.json(RECORDS);
    assert_eq!(records["schema"], 1);
    records["variants"][format!("linux-x86_64-{variant}")]["origin"]["commit"].as_str().unwrap().to_owned()
}

fn remove_origin_from_manifest(project: &Project) {
    let mut manifest = project.json("dist/manifest.json");
    manifest.as_object_mut().unwrap().remove("origin").unwrap();
    project.write("dist/manifest.json", manifest.to_string());
}

#[test]
fn variants_of_two_commits_are_not_one_release() {
    let project = with_folder();
    let first = commit(&project);
    release(&project, "--variant cpu --partial --dry-run").ok();
    assert!(!project.path("it").exists());
    release(&project, "--variant cpu --partial").ok();
    assert_eq!(recorded_commit(&project, "cpu"), first);

    let before = snapshot(project.path("it"));
    commit(change_library(&project));
    for flags in ["", "--partial", "--dry-run"] {
        let refused = release(&project, &format!("--variant cu101 {flags}")).fails(1);
        refused.says("nothing was published").says(&format!("it: {MIXED} {first:.12}"));
    }
    assert_eq!(snapshot(project.path("it")), before);

    project.sh(&format!("git checkout -q {first}")).ok();
    release(&project, "--variant cu101").ok().never_says("warning");
    assert_eq!(recorded_commit(&project, "gpu-cu101"), first);
}

#[test]
fn the_same_files_from_a_later_commit_update_their_record() {
    let project = with_folder();
    commit(&project);
    release(&project, "--variant cpu --partial").ok();
    let second = commit(project.write("NOTES", "Not in any package.\n"));
    release(&project, "--variant cu101").fails(1).says(MIXED);
    release(&project, "--variant cpu --partial").ok().says(": 0 files");
    assert_eq!(recorded_commit(&project, "cpu"), second);
    release(&project, "--variant cu101").ok();
}

#[test]
fn a_record_whose_files_never_arrived_does_not_block() {
    let project = with_folder();
    commit(&project);
    release(&project, "--variant cpu --partial").ok();
    project.sh("rm -r it/archives it/simple").ok();
    let second = commit(change_library(&project));
    release(&project, "--variant cu101 --partial").ok();
    release(&project, "--variant cpu").ok();
    assert_eq!(recorded_commit(&project, "cpu"), second);
}

#[test]
fn a_snapshot_is_replaced_by_a_complete_run_that_finishes() {
    let project = with_folder();
    let publish = |flags: &str| release(&project, &format!("--set-version 1.1.0-SNAPSHOT {flags}"));
    commit(&project);
    publish("").ok();
    commit(change_library(&project));
    publish("--variant cu101").fails(1).says(MIXED).says("with all its variants in one run");

    // A directory in the place of a wheel's metadata stops the upload halfway.
    project.sh("cd it/simple/demo-native-cpu; file=$(echo *.metadata); rm $file; mkdir $file").ok();
    publish("").fails(1).says("cannot publish");
    publish("--variant cu101").fails(1).says("is being replaced by a run that has not finished");
    project.sh("rmdir it/simple/demo-native-cpu/*.metadata").ok();
    publish("").ok();
    project.sh("cmp dist/packages/*cpu.tar.gz it/archives/*cpu.tar.gz").ok();
    publish("--variant cu101").ok().never_says("warning");
}

#[test]
fn a_manifest_without_an_origin_records_nothing_and_its_variants_cannot_be_checked() {
    let project = with_folder();
    commit(&project);
    project.tool("package --variant cpu").ok();
    remove_origin_from_manifest(&project);
    project.tool("publish --to it --partial").ok().never_says("warning");
    assert!(!project.path(RECORDS).exists());
    release(&project, "--variant cu101").ok().says(UNKNOWN).says("package --stages");
}

#[test]
fn a_record_of_a_later_schema_is_refused() {
    let project = with_folder();
    project.write(RECORDS, r#"{"schema": 2}"#);
    release(&project, "").fails(1).says("origins.json has schema 2").says("upgrade xtask-dist");
    assert!(!project.path("it/archives").exists());
}

#[test]
fn uncommitted_changes_warn_everywhere_but_in_the_preview_which_keeps_no_origins() {
    let project = with_folder();
    commit(&project);
    change_library(&project).tool("release").ok().never_says("uncommitted");
    assert!(!project.path("dist/repo/releases/demo/1.0.0/origins.json").exists());
    project.tool("publish --to it").ok().says("warning: publishing to it, although the sources have uncommitted");
}

#[test]
fn require_clean_takes_only_a_commit_without_changes() {
    let project = project_with(&format!("{}require-clean = true\n", folder_destination("it")));
    release(&project, "").fails(1).says("it: `require-clean` is set, but the release was not built from a commit");
    commit(&project);
    release(change_library(&project), "").fails(1).says("but the sources have uncommitted changes");
    assert!(!project.path("it").exists());

    commit(&project);
    release(&project, "").ok().never_says("warning");
    remove_origin_from_manifest(&project);
    project.tool("publish --to it").fails(1).says("the manifest does not name its sources");
}

/// Publishes `cpu`, and checks that the other variant is refused from another commit, and accepted from the same.
fn check_no_mix(project: &Project, proxy: &Server) {
    let first = commit(project);
    release(project, "--variant cpu --partial").ok();
    commit(change_library(project));
    proxy.take_log();
    release(project, "--variant cu101 --partial").fails(1).says(MIXED);
    release(project, "--variant cu101").fails(1).says(MIXED);
    // A POST, or a manifest under a digest, is a check of the credentials.
    assert_eq!(writes(proxy).iter().find(|it| it.starts_with("PUT") && !it.contains("/manifests/sha256:")), None);
    project.sh(&format!("git checkout -q {first}")).ok();
    release(project, "--variant cu101 --partial").ok();
    release(project, "--variant cu101").ok().never_says("cannot check");
}

/// A proxy that refuses to write a release's file or tag twice, as repository managers and registries can be set to.
fn accepting_names_once(port: u16) -> Server {
    let written = Mutex::new(HashSet::new());
    Server::start(move |request| {
        let is_repeated = request.method == "PUT" && !written.lock().unwrap().insert(request.path.clone());
        if is_repeated { answer(400, "", "redeploying is disabled") } else { request.forward(port) }
    })
}

#[test]
#[ignore = "needs network, nginx, maven"]
fn a_maven_repository_keeps_the_origins_of_partial_runs_as_artifacts() {
    let nginx = Daemon::nginx();
    let proxy = accepting_names_once(nginx.port);
    let project = publishing_to("maven", &proxy.url());
    check_no_mix(&project, &proxy);
    maven(&project.path("user"), &nginx.url(), &["org.example:demo-native:1.0.0:linux-x86_64-cpu"]).ok();
    assert!(nginx.data().join("org/example/demo-native/1.0.0/demo-native-1.0.0-linux-x86_64-cpu-origin.json").exists());

    commit(project.write("NOTES", "Not in any package.\n"));
    release(&project, "").ok().says("linux-x86_64-cpu stays recorded as from commit");
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_registry_keeps_the_origins_of_partial_runs_under_tags() {
    let registry = Daemon::registry();
    let proxy = accepting_names_once(registry.port);
    let project = publishing_to("oci", &proxy.url());
    check_no_mix(&project, &proxy);
    // A complete run adds no record. As a prerelease, it moves no tag.
    release(&project, "--set-version 1.1.0-rc.1").ok();

    let image = format!("docker://127.0.0.1:{}/demo-runtime", registry.port);
    let ask = |command: &str, image: &str| {
        skopeo().args([command, "--tls-verify=false", &format!("--creds={USER}:{PASSWORD}"), image]).ok().json()
    };
    let listed = ask("list-tags", &image);
    let tags = listed["Tags"].as_array().unwrap().iter().map(|tag| tag.as_str().unwrap());
    let records: Vec<&str> = tags.filter(|tag| tag.starts_with("origin-")).collect();
    assert_eq!(records.len(), 2, "{listed}");
    assert_eq!(ask("inspect", &format!("{image}:{}", records[0]))["Os"], "unknown");
}

#[test]
#[ignore = "needs pypiserver"]
fn a_python_index_is_checked_only_by_the_machine_that_published_to_it() {
    let index = Daemon::pypiserver();
    let project = project_with(&destination("it", "pypi", &index.url()));
    commit(&project);
    release(&project, "--variant cpu --partial").ok();
    commit(change_library(&project));
    release(&project, "--variant cu101").fails(1).says(MIXED);
    assert_eq!(snapshot(index.data()).lines().count(), 1);
    release(&project, "--variant cu101").env("XTASK_DIST_CACHE", project.path("../elsewhere")).ok().says(UNKNOWN);
}

/// Holds back a run that publishes `cu101` to a bucket at the requests that `is_held` accepts, and meanwhile
/// publishes `cpu` from another commit. Returns what the held run printed as it failed, and the bucket's files.
fn overlap_with_another_commit(is_held: impl Fn(&Request) -> bool + Send + Sync + 'static) -> (String, String) {
    let minio = Daemon::minio();
    let port = minio.port;
    let is_holding = Arc::new(AtomicBool::new(false));
    let may_continue = Arc::new(AtomicBool::new(false));
    let proxy = Server::start({
        let is_holding = is_holding.clone();
        let may_continue = may_continue.clone();
        move |request| {
            if is_held(request) {
                is_holding.store(true, Ordering::SeqCst);
                wait_until("the other publisher", || may_continue.load(Ordering::SeqCst));
            }
            request.forward(port)
        }
    });
    let project = project_with(&destination("it", "s3", &format!("{}/releases", proxy.url())));
    commit(&project);
    project.tool("package --variant cu101 --out dist-held").ok();
    commit(change_library(&project));
    project.tool("package --variant cpu").ok();

    let publish = |flags: &str| logged_in(project.tool(&format!("publish --to it --partial {flags}")), &["it"]);
    let held = publish("--out dist-held").stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    wait_until("the request to hold", || is_holding.load(Ordering::SeqCst));
    let other = publish("").ran();
    may_continue.store(true, Ordering::SeqCst);
    let held = held.wait_with_output().unwrap();
    other.exits(0);
    assert_eq!(held.status.code(), Some(1));
    (String::from_utf8(held.stderr).unwrap(), snapshot(minio.data().join("releases")))
}

#[test]
#[ignore = "needs minio"]
fn of_two_publishers_that_record_at_once_one_uploads_nothing() {
    let was_seen = AtomicBool::new(false);
    let is_first_record = move |request: &Request| {
        request.writes() && request.path.contains("origins.json") && !was_seen.swap(true, Ordering::SeqCst)
    };
    let (said, files) = overlap_with_another_commit(is_first_record);
    assert!(said.contains(&format!("nothing was published: it: {MIXED}")), "{said}");
    assert!(files.contains("cpu") && !files.contains("cu101"), "{files}");
}

#[test]
#[ignore = "needs minio"]
fn of_two_publishers_that_upload_at_once_the_later_one_fails() {
    let (said, _) = overlap_with_another_commit(|request| request.writes() && request.path.contains("cu101"));
    assert!(said.contains(&format!("cannot complete the release at it: {MIXED}")), "{said}");
}
