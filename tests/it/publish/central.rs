//! Maven Central, against a mock of the Portal's API.

use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::support::clients::{file_url, maven};
use crate::support::gpg::Keyring;
use crate::support::http::{Request, Server, answer};
use crate::support::servers::{BASIC, logged_in};
use crate::support::{MAVEN_GROUP, NO_IMAGES, Project, Run, fill, fixture, write};

/// Has Python's own readers take the zip file out of an upload form, and unpack it into `target`.
fn unpack_bundle(upload: &Request, target: &std::path::Path) {
    let form = target.with_extension("form");
    let head = format!("Content-Type: {}\r\n\r\n", upload.header("content-type").unwrap());
    write(&form, [head.as_bytes(), &upload.body].concat());
    std::process::Command::new("python3")
        .args(["-c", fixture!("publish/unpack_bundle.py")])
        .arg(&form)
        .arg(target)
        .ok();
}

/// Unpacks each bundle into `repository`, which it also serves, and reports `states` in turn.
fn portal(repository: PathBuf, states: &'static [&str]) -> Server {
    let polls = AtomicUsize::new(0);
    Server::start(move |request| {
        let Some(call) = request.path.strip_prefix("/api/v1/publisher/") else {
            return fs_err::read(repository.join(&request.path[1..]))
                .map_or(answer(404, "", ""), |bytes| answer(200, "", bytes));
        };
        match call.split('?').next().unwrap() {
            _ if request.header("authorization") != Some(&BASIC.replace("Basic", "Bearer")) => answer(401, "", ""),
            "published" => answer(200, "", format!(r#"{{"published": {}}}"#, repository.exists())),
            "upload" => {
                let target = if states.contains(&"PUBLISHED") {
                    repository.clone()
                } else {
                    repository.with_extension("staged")
                };
                unpack_bundle(request, &target);
                answer(201, "", "deployment-1")
            }
            _ => {
                let state = states[polls.fetch_add(1, Ordering::Relaxed).min(states.len() - 1)];
                answer(
                    200,
                    "",
                    format!(
                        r#"{{"deploymentState": "{state}", "errors": {{"common": ["Namespace is not allowed"]}}}}"#
                    ),
                )
            }
        }
    })
}

fn publishing_to_portal(states: &'static [&str], more: &str) -> (Project, Server) {
    let project = Project::pinned();
    let portal = portal(project.path("central"), states);
    let tables = fill(fixture!("publish/central.toml"), &[("url", &portal.url())]);
    project.c_matrix(format!("{MAVEN_GROUP}{NO_IMAGES}{tables}{more}"));
    (project, portal)
}

fn uploads(portal: &Server) -> Vec<String> {
    portal.take_log().into_iter().map(|it| it.path).filter(|path| path.contains("/upload")).collect()
}

#[test]
#[ignore = "needs network, python, gpg, maven"]
fn a_release_is_one_signed_bundle_that_maven_can_read() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal(&["PENDING", "VALIDATING", "VALIDATED", "PUBLISHED"], "");
    let release = || keyring.lend(logged_in(project.tool("release --to it"), &["it"])).ran();
    release().exits(0);
    assert_eq!(uploads(&portal), ["/api/v1/publisher/upload?name=demo-native-1.0.0&publishingType=AUTOMATIC"]);
    let check = fixture!("publish/check-central-files.sh");
    assert_eq!(keyring.lend(project.sh(check)).ok().stderr.matches("Good signature").count(), 5);
    maven(
        &project.path("user"),
        &file_url(&project.path("central")),
        &["org.example:demo-native:1.0.0:linux-x86_64-cpu"],
    )
    .ok();

    project.sh("rm -r dist").ok();
    release().exits(0).says(": 0 files");
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    release().exits(1).says("already published with different contents");
    assert!(uploads(&portal).is_empty());
}

#[test]
#[ignore = "needs network, python, gpg"]
fn centrals_rules_are_checked_before_anything_is_sent() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal(&["FAILED"], "");
    let release = |arguments: &str| {
        keyring.lend(logged_in(project.tool(&format!("release --to local --to it {arguments}")), &["it"])).fails(1)
    };
    release("--partial").says("cannot be --partial");
    release("--set-version 1.0.0-SNAPSHOT").says("does not accept a SNAPSHOT");
    project.edit("matrix.toml", "repository =", "# repository =").edit("matrix.toml", "authors =", "# authors =");
    release("").says("is missing what Central requires: <url> (`repository` in [core]), <developers>");
    project.edit("matrix.toml", "# ", "").edit("matrix.toml", "[sign]", "# [sign]");
    release("").says("wants a signature for every file");
    assert!(uploads(&portal).is_empty());
    assert!(!project.path("dist/repo").exists());
    project.edit("matrix.toml", "# ", "");
    release("").says("Namespace is not allowed");
}

#[test]
#[ignore = "needs network, python, gpg"]
fn a_deployment_that_waits_for_its_owner_is_not_sent_twice() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal(&["VALIDATED"], "auto-publish = false");
    for _ in 0..2 {
        keyring
            .lend(logged_in(project.tool("release --to it"), &["it"]))
            .ok()
            .says("deployment-1; publish it in the Portal");
    }
    assert_eq!(uploads(&portal), ["/api/v1/publisher/upload?name=demo-native-1.0.0&publishingType=USER_MANAGED"]);
}
