//! Maven Central, against a mock of the Portal's API.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Mutex;

use serde_json::json;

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

/// What the Portal has been sent.
struct Deployment {
    name: String,
    /// The states that it goes through. It stays in the last one.
    states: VecDeque<&'static str>,
}

/// Validates each bundle with this `verdict`, and on request publishes it into `repository`, which it also serves.
fn portal(repository: PathBuf, verdict: &'static str) -> Server {
    let deployments: Mutex<Vec<Deployment>> = Mutex::default();
    Server::start(move |request| {
        let Some(call) = request.path.strip_prefix("/api/v1/publisher/") else {
            return fs_err::read(repository.join(&request.path[1..]))
                .map_or(answer(404, "", ""), |bytes| answer(200, "", bytes));
        };
        let mut deployments = deployments.lock().unwrap();
        let staged = |number: usize| repository.with_file_name(format!("staged-{number}"));
        let (endpoint, query) = call.split_once('?').unwrap_or((call, ""));
        let number = || call.rsplit("deployment-").next().unwrap().parse::<usize>().unwrap();
        match (request.method.as_str(), endpoint.split('/').next().unwrap()) {
            _ if request.header("authorization") != Some(&BASIC.replace("Basic", "Bearer")) => answer(401, "", ""),
            ("GET", "published") => answer(200, "", json!({ "published": repository.exists() }).to_string()),
            ("GET", "deployments") => {
                let listed = deployments.iter().enumerate().map(|(number, it)| {
                    json!({ "deploymentId": format!("deployment-{number}"), "deploymentName": it.name, "deploymentState": it.states[0] })
                });
                answer(200, "", json!({ "deployments": listed.collect::<Vec<_>>() }).to_string())
            }
            ("POST", "upload") => {
                let name = query.strip_prefix("name=").unwrap().strip_suffix("&publishingType=USER_MANAGED").unwrap();
                unpack_bundle(request, &staged(deployments.len()));
                deployments
                    .push(Deployment { name: name.to_owned(), states: ["PENDING", "VALIDATING", verdict].into() });
                answer(201, "", format!("deployment-{}", deployments.len() - 1))
            }
            ("POST", "status") => {
                let states = &mut deployments[number()].states;
                let state = if states.len() > 1 { states.pop_front().unwrap() } else { states[0] };
                let errors = json!({ "common": ["Namespace is not allowed"] });
                answer(200, "", json!({ "deploymentState": state, "errors": errors }).to_string())
            }
            // The first answer is lost.
            ("POST", "deployment") if deployments[number()].states == ["VALIDATED"] => {
                deployments[number()].states = ["PUBLISHING", "PUBLISHED"].into();
                fs_err::rename(staged(number()), &repository).unwrap();
                answer(502, "", "")
            }
            _ => answer(400, "", ""),
        }
    })
}

fn publishing_to_portal(verdict: &'static str, more: &str) -> (Project, Server) {
    let project = Project::pinned();
    let portal = portal(project.path("../central"), verdict);
    let tables = fill(fixture!("publish/central.toml"), &[("url", &portal.url())]);
    project.c_matrix(format!("{MAVEN_GROUP}{NO_IMAGES}{tables}{more}"));
    (project, portal)
}

fn uploads(portal: &Server) -> usize {
    portal.take_log().iter().filter(|it| it.path.contains("/upload")).count()
}

#[test]
#[ignore = "needs network, python, gpg, maven"]
fn a_release_is_one_signed_bundle_that_maven_can_read() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal("VALIDATED", "");
    let release = || keyring.lend(logged_in(project.tool("release --to it"), &["it"])).ran();
    release().exits(0).never_says("a month");
    assert_eq!(uploads(&portal), 1);
    project.sh("ln -s ../central central").ok();
    let check = fixture!("publish/check-central-files.sh");
    assert_eq!(keyring.lend(project.sh(check)).ok().stderr.matches("Good signature").count(), 9);
    maven(&project.path("user"), &file_url(&project.path("central")), &["org.example:demo-native-platform:1.0.0"]).ok();

    project.sh("rm -r dist").ok();
    release().exits(0).says(": 0 files");
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    release().exits(1).says("already published with different contents");
    assert_eq!(uploads(&portal), 0);
    project.tool("yank 1.0.0 --from it").fails(1).says("Central never removes or hides a release");
}

#[test]
#[ignore = "needs network, python, gpg"]
fn centrals_rules_are_checked_before_anything_is_sent() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal("FAILED", "");
    let release = |arguments: &str| {
        keyring.lend(logged_in(project.tool(&format!("release --to local --to it {arguments}")), &["it"])).fails(1)
    };
    release("--partial").says("cannot be --partial");
    release("--set-version 1.0.0-SNAPSHOT").says("does not accept a SNAPSHOT");
    project.edit("matrix.toml", "repository =", "# repository =").edit("matrix.toml", "authors =", "# authors =");
    release("").says("is missing what Central requires: <url> (`repository` in [core]), <developers>");
    project.edit("matrix.toml", "# ", "").edit("matrix.toml", "[sign]", "# [sign]");
    release("").says("wants a signature for every file");
    assert_eq!(uploads(&portal), 0);
    assert!(!project.path("dist/repo").exists());
    project.edit("matrix.toml", "# ", "");
    release("").says("nothing was published").says("Namespace is not allowed").says("on a key server");
    assert!(!project.path("dist/repo").exists());
}

#[test]
#[ignore = "needs network, python, gpg"]
fn a_deployment_that_waits_for_its_owner_is_not_sent_twice() {
    let keyring = Keyring::new();
    let (project, portal) = publishing_to_portal("VALIDATED", "auto-publish = false");
    let release =
        |arguments: &str| keyring.lend(logged_in(project.tool(&format!("release --to it {arguments}")), &["it"])).ok();
    release("--dry-run").says("Write access: not checked");
    assert_eq!(uploads(&portal), 0);
    for _ in 0..2 {
        release("").says("deployment-0; publish it in the Portal");
    }
    // A CI job starts without the receipts.
    project.sh("rm -r dist").ok();
    release("").says("deployment-0; publish it in the Portal");
    assert_eq!(uploads(&portal), 1);
    assert!(!project.path("../central").exists());
    release("--dry-run --set-version 1.1.0-dev.1").says("80 MB, 1,000 files and 7 releases a month, and this nightly");
}
