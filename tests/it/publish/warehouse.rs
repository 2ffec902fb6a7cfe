//! PyPI's own rules on tokens and new projects, which a proxy applies in front of pypiserver.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use base64::Engine;

use crate::support::clients::Site;
use crate::support::github::{Github, TOKEN};
use crate::support::http::{Request, Server, answer};
use crate::support::servers::{BASIC, Daemon};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, destination, folder_destination, snapshot};

const API_TOKEN: &str = "pypi-of-the-account";

#[derive(Default)]
struct State {
    projects: BTreeSet<String>,
    /// How many more projects the account may create today.
    quota: usize,
    /// The project of the pending publisher, which the next exchange creates.
    pending: Option<String>,
    /// The identity tokens that have been exchanged. Each gave the API token `minted-IDENTITY`.
    used_identities: Vec<String>,
    /// How many seconds such a token lasts.
    lifetime: i64,
    /// The projects of the wheels that were sent, in order, whether or not they were accepted.
    attempts: Vec<String>,
}

struct Warehouse {
    index: Daemon,
    front: Server,
    state: Arc<Mutex<State>>,
}

impl State {
    fn mint(&mut self, request: &Request) -> Vec<u8> {
        let body: serde_json::Value = serde_json::from_slice(&request.body).unwrap();
        let identity = body["token"].as_str().unwrap().to_owned();
        if self.used_identities.contains(&identity) || !identity.starts_with("signed-for-the-index") {
            return answer(422, "", r#"{"errors": [{"code": "invalid-reuse-token"}]}"#);
        }
        self.projects.extend(self.pending.take());
        self.used_identities.push(identity.clone());
        let expires = jiff::Timestamp::now().as_second() + self.lifetime;
        answer(200, "", format!(r#"{{"success": true, "token": "minted-{identity}", "expires": {expires}}}"#))
    }

    /// The answer to an upload that PyPI refuses. It judges the login, then the form, and only then the project.
    fn refusal(&mut self, request: &Request) -> Option<Vec<u8>> {
        let login = base64::prelude::BASE64_STANDARD.decode(&request.header("authorization").unwrap()[6..]).unwrap();
        let token = String::from_utf8(login).unwrap().replace("__token__:", "");
        let is_minted = self.used_identities.iter().any(|identity| token == format!("minted-{identity}"));
        if !is_minted && token != API_TOKEN {
            return Some(answer(403, "", "Invalid or non-existent authentication information."));
        }
        let form = String::from_utf8_lossy(&request.body);
        let Some((_, rest)) = form.split_once("name=\"name\"\r\n\r\n") else { return Some(answer(400, "", "no name")) };
        let project = rest.lines().next().unwrap().to_owned();
        self.attempts.push(project.clone());
        if self.projects.contains(&project) {
            None
        } else if is_minted {
            Some(answer(400, "", "Non-user identities cannot create new projects."))
        } else if self.quota == 0 {
            Some(answer(429, "ratelimit: \"project.create.user\";r=0;t=7000\r\n", "Too many new projects created"))
        } else {
            self.quota -= 1;
            self.projects.insert(project);
            None
        }
    }
}

impl Warehouse {
    fn start() -> Self {
        let index = Daemon::pypiserver();
        let state = Arc::new(Mutex::new(State { quota: 4, lifetime: 900, ..State::default() }));
        let (shared, port) = (state.clone(), index.port);
        let front = Server::start(move |request| {
            let mut state = shared.lock().unwrap();
            match request.path.as_str() {
                "/_/oidc/audience" => answer(200, "", r#"{"audience": "the-index"}"#),
                "/_/oidc/mint-token" => state.mint(request),
                "/legacy/" => state.refusal(request).unwrap_or_else(|| {
                    Request { path: "/".to_owned(), ..request.with_header("authorization", BASIC) }.forward(port)
                }),
                path => {
                    let response = request.forward(port);
                    let has_project = state.projects.iter().any(|project| path == format!("/simple/{project}/"));
                    if has_project && response[9..12] == *b"404" { answer(200, "", "<html></html>") } else { response }
                }
            }
        });
        Self { index, front, state }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    /// A project with two variants, the destinations `it` and `folder`, and these further tables.
    fn project(&self, more: &str) -> Project {
        let project = Project::bare().with_toolkit();
        let it = destination("it", "pypi", &format!("{}/legacy/", self.front.url()));
        project.c_matrix(format!("{GPU_MATRIX}{it}{}{more}", folder_destination("folder")));
        project
    }

    fn add_all_projects(&self) {
        self.state().projects.extend(["demo-native", "demo-native-cpu", "demo-native-gpu-cu101"].map(str::to_owned));
    }

    fn wheel_count(&self) -> usize {
        snapshot(self.index.data()).lines().count()
    }
}

fn on_gitlab(project: &Project, arguments: &str, job: u32) -> Command {
    let mut command = project.tool(&format!("release --allow-untested --to it {arguments}"));
    command.env("PYPI_ID_TOKEN", format!("signed-for-the-index-{job}"));
    command
}

#[test]
#[ignore = "needs pypiserver"]
fn gitlabs_one_identity_survives_a_dry_run_and_uploads_every_wheel() {
    let warehouse = Warehouse::start();
    warehouse.add_all_projects();
    let project = warehouse.project("");
    on_gitlab(&project, "--dry-run", 1).ok().says("Write access: not checked");
    assert!(warehouse.state().used_identities.is_empty());
    on_gitlab(&project, "", 1).ok().never_says("new project").never_says("minted-");
    assert_eq!(warehouse.wheel_count(), 3);
    assert_eq!(warehouse.state().attempts[2], "demo-native");
}

#[test]
#[ignore = "needs pypiserver"]
fn githubs_token_is_kept_until_it_is_about_to_expire() {
    for (lifetime, exchanges) in [(900, 1), (60, 3)] {
        let warehouse = Warehouse::start();
        warehouse.add_all_projects();
        warehouse.state().lifetime = lifetime;
        let issued = Mutex::new(0);
        let issuer = Server::start(move |request| match (request.path.as_str(), request.header("authorization")) {
            ("/id?v=2&audience=the-index", Some("Bearer of-the-runner")) => {
                *issued.lock().unwrap() += 1;
                answer(200, "", format!(r#"{{"value": "signed-for-the-index-{}"}}"#, issued.lock().unwrap()))
            }
            _ => answer(401, "", ""),
        });
        let project = warehouse.project("");
        let mut release = project.tool("release --allow-untested --to it");
        release.env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/id?v=2", issuer.url()));
        release.env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-the-runner").ok();
        assert_eq!((warehouse.wheel_count(), warehouse.state().used_identities.len()), (3, exchanges));
    }
}

#[test]
#[ignore = "needs pypiserver"]
fn a_trusted_publisher_is_told_that_it_creates_only_its_pending_project() {
    let warehouse = Warehouse::start();
    warehouse.state().pending = Some("demo-native".to_owned());
    let project = warehouse.project("");
    on_gitlab(&project, "--dry-run", 1).ok().says("needs 3 new projects").says("with an API token of your account");
    assert!(warehouse.state().projects.is_empty());
    on_gitlab(&project, "", 1).fails(1).says("register a pending publisher for demo-native-");
    assert_eq!(warehouse.wheel_count(), 1);
}

#[test]
#[ignore = "needs pypiserver, pip"]
fn over_the_quota_the_loaders_name_is_safe_the_others_finish_and_the_next_day_completes_it() {
    let warehouse = Warehouse::start();
    warehouse.state().quota = 2;
    let github = Github::start();
    let project = warehouse.project(&destination("hub", "github", &github.url()));
    let release = || {
        let mut command = project.tool("release --allow-untested --to it,folder,hub");
        command.env("XTASK_DIST_IT_TOKEN", API_TOKEN).env("GITHUB_TOKEN", TOKEN).ran()
    };
    let first = release().exits(1).says("again in 2 hours").never_says("Retrying");
    let warning = first.stderr.find("needs 3 new projects on PyPI").unwrap();
    assert!(
        warning < first.stderr.find("Uploading").unwrap() && first.stderr.contains("allows 4 new projects in 24 hours")
    );
    assert_eq!(warehouse.state().attempts[0], "demo-native");
    assert_eq!(warehouse.state().attempts.len(), 3);
    let states = project.tool("status --json --from folder,it").ok().json()["destinations"].clone();
    assert_eq!([&states[0]["releases"][0]["state"], &states[1]["releases"][0]["state"]], ["complete", "partial"]);
    assert_eq!(github.repository().release("v1.0.0")["draft"], true);

    warehouse.state().quota = 4;
    release().exits(0).says("needs 1 new project on");
    Site::install(&format!("{}/simple/", warehouse.index.url()), &["demo-native[cpu,gpu-cu101]"]);
    assert_eq!(github.repository().release("v1.0.0")["draft"], false);

    let by_hand = project.tool("yank 1.0.0 --from it,folder").fails(1).says("1.0.0 is now yanked at folder");
    by_hand.says(&format!("{}/manage/project/demo-native-gpu-cu101/release/1.0.0/", warehouse.front.url()));
}
