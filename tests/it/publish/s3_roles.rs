//! Temporary S3 keys, from loopback mocks of STS and of a container's agent.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::json;

use super::s3_stores::enlarge;
use crate::support::http::{Request, Server, answer, get};
use crate::support::servers::Daemon;
use crate::support::strict_s3::{self, error, for_minio, is_signed_with, parameter};
use crate::support::{Project, Run, destination, fill, fixture, read, write};

const ROLE: &str = "arn:aws:iam::123456789012:role/publisher";
const IDENTITY: &str = "header.identity-token.signature";
const AGENT_TOKEN: &str = "agent-token-value";
const SECRET: &str = "temporary-secret";

/// Issues keys, and judges the requests that are signed with them. The keys' id is their index in `expiries`.
struct Issuer {
    lifetime: Duration,
    expiries: Mutex<Vec<Timestamp>>,
    /// The token that STS and the agent accept in place of the first one.
    rotated_token: Mutex<Option<&'static str>>,
}

impl Issuer {
    fn new(seconds: u64) -> Arc<Self> {
        Arc::new(Self {
            lifetime: Duration::from_secs(seconds),
            expiries: Mutex::default(),
            rotated_token: None.into(),
        })
    }

    /// Returns the id, the session token and the expiry of new keys.
    fn issue(&self) -> [String; 3] {
        let mut expiries = self.expiries.lock().unwrap();
        let id = expiries.len();
        expiries.push(Timestamp::now() + self.lifetime);
        [id.to_string(), session_token(id), expiries[id].to_string()]
    }

    fn sts(&self, request: &Request) -> Vec<u8> {
        let url = format!("http://localhost/?{}", String::from_utf8_lossy(&request.body));
        let form: BTreeMap<String, String> = url.parse::<reqwest::Url>().unwrap().query_pairs().into_owned().collect();
        let field = |name: &str| form.get(name).map_or("", String::as_str);
        let is_valid = request.method == "POST"
            && request.header("content-type") == Some("application/x-www-form-urlencoded")
            && [field("Action"), field("Version"), field("RoleArn")]
                == ["AssumeRoleWithWebIdentity", "2011-06-15", ROLE]
            && (2..=64).contains(&field("RoleSessionName").len());
        if !is_valid {
            return error(400, "ValidationError", "");
        }
        if field("WebIdentityToken") != self.rotated_token.lock().unwrap().unwrap_or(IDENTITY) {
            return error(400, "ExpiredTokenException", field("WebIdentityToken"));
        }
        let [id, token, expiry] = self.issue();
        let values: [(&str, &dyn std::fmt::Display); 4] =
            [("id", &id), ("secret", &SECRET), ("token", &token), ("expiry", &expiry)];
        answer(200, "", fill(fixture!("publish/assumed-role.xml"), &values))
    }

    fn agent(&self, request: &Request) -> Vec<u8> {
        if request.header("authorization") != Some(self.rotated_token.lock().unwrap().unwrap_or(AGENT_TOKEN)) {
            return answer(401, "", request.header("authorization").unwrap_or_default());
        }
        let [id, token, expiry] = self.issue();
        let keys = json!({"AccessKeyId": id, "SecretAccessKey": SECRET, "Token": token, "Expiration": expiry});
        answer(200, "", keys.to_string())
    }

    /// Amazon S3's answer to a request whose keys are wrong or have expired.
    fn refusal(&self, request: &Request) -> Option<Vec<u8>> {
        let credential = parameter(request, "X-Amz-Credential").unwrap();
        let id: usize = credential.split('/').next().unwrap().parse().unwrap();
        if !is_signed_with(request, &id.to_string(), SECRET, &session_token(id)) {
            return Some(error(403, "SignatureDoesNotMatch", ""));
        }
        let has_expired = self.expiries.lock().unwrap()[id] < Timestamp::now();
        has_expired.then(|| error(400, "ExpiredToken", "")).or_else(|| strict_s3::refusal(request))
    }
}

fn session_token(id: usize) -> String {
    format!("session/token+{id}==")
}

/// A server that is STS at `/sts`, and a container's agent at any other path.
fn services(issuer: &Arc<Issuer>) -> Server {
    let issuer = issuer.clone();
    Server::start(move |request| if request.path == "/sts" { issuer.sts(request) } else { issuer.agent(request) })
}

fn publish_to(project: &Project, store: &Server) {
    let table = destination("it", "s3", &format!("{}/releases", store.url()));
    project.c_matrix(format!("{table}allow-untested = true"));
}

/// A run that has the variables of a web identity. The token's file is outside the project.
fn with_identity(project: &Project, arguments: &str, services: &Server) -> Command {
    let mut command = project.tool(arguments);
    command
        .env("AWS_ENDPOINT_URL_STS", format!("{}/sts", services.url()))
        .env("AWS_WEB_IDENTITY_TOKEN_FILE", project.path("../token"))
        .env("AWS_ROLE_ARN", ROLE);
    command
}

fn with_agent(project: &Project, arguments: &str, services: &Server) -> Command {
    let mut command = project.tool(arguments);
    command.env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/secret-path", services.url()));
    command
}

/// Publishes while the keys expire between two parts of a file, and the platform replaces the token in its file.
fn check_renewal(first_token: &str, command: impl Fn(&Project, &Server) -> Command) {
    let minio = Daemon::minio();
    let port = minio.port;
    let issuer = Issuer::new(6);
    let services = services(&issuer);
    let project = Project::bare();
    let token_file = project.path("../token");
    write(&token_file, format!("\u{feff}{first_token}\r\n"));
    let store = Server::start(move |request| {
        if let Some(refusal) = issuer.refusal(request) {
            return refusal;
        }
        if request.path.contains("partNumber=1&") && issuer.rotated_token.lock().unwrap().is_none() {
            write(token_file.with_extension("new"), "rotated-token");
            fs_err::rename(token_file.with_extension("new"), &token_file).unwrap();
            *issuer.rotated_token.lock().unwrap() = Some("rotated-token");
            std::thread::sleep(issuer.lifetime);
        }
        for_minio(request, &[]).forward(port)
    });
    publish_to(&project, &store);
    enlarge(&project);
    command(&project, &services).ok().never_says(first_token).never_says(SECRET).never_says("token+");
    assert_eq!(get(port, "/releases/simple/demo-native/", &[]).0, 200);
    let issued = services.take_log().len();
    assert!(issued > 1 && issued < store.take_log().len() / 2, "{issued}");
}

#[test]
#[ignore = "needs minio"]
fn the_keys_of_a_web_identity_are_renewed_during_a_long_upload() {
    check_renewal(IDENTITY, |project, services| with_identity(project, "release --to it -v", services));
}

#[test]
#[ignore = "needs minio"]
fn the_keys_of_a_container_are_renewed_during_a_long_upload() {
    check_renewal(AGENT_TOKEN, |project, services| {
        let mut command = with_agent(project, "release --to it -v", services);
        command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "loses-to-the-file");
        command.env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", project.path("../token"));
        command
    });
}

/// A packaged project, the mocks, and a store that refuses each request and quotes its query.
fn refused_project() -> (Project, Server, Server) {
    let store = Server::start(|request| {
        let token = request.path.split('&').find(|it| it.starts_with("X-Amz-Security-Token")).unwrap_or_default();
        error(403, "AccessDenied", &format!("{token} {SECRET}"))
    });
    let project = Project::bare();
    write(project.path("../token"), IDENTITY);
    publish_to(&project, &store);
    project.tool("package").ok();
    (project, services(&Issuer::new(3600)), store)
}

#[test]
fn the_sources_of_keys_come_in_the_order_of_the_sdks_and_only_the_first_is_asked() {
    let (project, services, store) = refused_project();
    write(project.path("../aws"), "[default]\naws_access_key_id = file\naws_secret_access_key = file-secret\n");
    let mut publish = with_identity(&project, "publish --to it", &services);
    publish
        .env("AWS_ACCESS_KEY_ID", "variable")
        .env("AWS_SECRET_ACCESS_KEY", "variable-secret")
        .env("AWS_ROLE_SESSION_NAME", "job-7")
        .env("AWS_SHARED_CREDENTIALS_FILE", project.path("../aws"))
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", format!("{}/secret-path", services.url()))
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN", AGENT_TOKEN);
    // Each case has the id of the keys in use, the requests for them, and what to unset for the next case.
    let cases: [(&str, &[&str], &str); 4] = [
        ("variable/", &[], "AWS_ACCESS_KEY_ID"),
        ("0/", &["/sts"], "AWS_WEB_IDENTITY_TOKEN_FILE"),
        ("file/", &[], "AWS_SHARED_CREDENTIALS_FILE"),
        ("1/", &["/secret-path"], "AWS_CONTAINER_CREDENTIALS_FULL_URI"),
    ];
    for (id, paths, variable) in cases {
        publish.fails(1).says("refuses the keys").never_says("session%2Ftoken");
        assert!(parameter(&store.take_log()[0], "X-Amz-Credential").unwrap().starts_with(id), "{id}");
        let log = services.take_log();
        assert_eq!(log.iter().map(|it| it.path.as_str()).collect::<Vec<_>>(), paths);
        for exchange in log.iter().filter(|it| it.path == "/sts") {
            assert!(String::from_utf8_lossy(&exchange.body).contains("&RoleSessionName=job-7&"));
        }
        publish.env(variable, "");
    }
    publish.fails(1).says("it has no credentials");
    assert!(services.take_log().is_empty() && store.take_log().is_empty());
}

#[test]
fn a_source_that_fails_says_why_and_shows_no_secret() {
    let (project, services, store) = refused_project();
    let identity = || with_identity(&project, "publish --to it -v", &services);
    let agent = || with_agent(&project, "publish --to it -v", &services);
    identity().env("AWS_ROLE_ARN", "").fails(1).says("AWS_ROLE_ARN is not");
    write(project.path("../token"), "stale-identity");
    identity().fails(1).says("ExpiredTokenException ***").says("has not expired").never_says("stale-identity");
    write(project.path("../token"), "\n");
    identity().fails(1).says("is empty");
    fs_err::remove_file(project.path("../token")).unwrap();
    identity().fails(1).says("cannot read AWS_WEB_IDENTITY_TOKEN_FILE");

    let refused = agent().env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "stale-agent-token").fails(1);
    refused.says("cannot get the container's keys").says("401").never_says("stale-agent").never_says("secret-path");
    agent().env("AWS_CONTAINER_AUTHORIZATION_TOKEN", "two\nlines").fails(1).says("contains a line break");
    assert!(store.take_log().is_empty());
}

#[test]
fn a_token_follows_no_redirect_to_another_server() {
    let (project, elsewhere, _store) = refused_project();
    let location = format!("location: {}/sts\r\n", elsewhere.url());
    let redirecting = Server::start(move |_| answer(307, &location, ""));
    with_identity(&project, "publish --to it", &redirecting).fails(1).says("answered 307");
    let mut publish = with_agent(&project, "publish --to it", &redirecting);
    publish.env("AWS_CONTAINER_AUTHORIZATION_TOKEN", AGENT_TOKEN).fails(1).says("answered 307");
    assert!(elsewhere.take_log().is_empty());
}

#[test]
fn a_build_sees_nothing_that_leads_to_the_keys_and_asks_for_none() {
    let services = services(&Issuer::new(3600));
    let project = Project::bare();
    project.append("build.sh", "env >\"$SEEN\"");
    publish_to(&project, &services);
    with_identity(&project, "build", &services)
        .env("AWS_CONTAINER_CREDENTIALS_FULL_URI", services.url())
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN", AGENT_TOKEN)
        .env("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "token")
        .env("SEEN", project.path("../seen"))
        .ok();
    let seen = read(project.path("../seen"));
    assert!(seen.contains("AWS_ENDPOINT_URL_STS="));
    for name in ["AWS_CONTAINER_", "AWS_WEB_IDENTITY_", "AWS_ROLE_"] {
        assert!(!seen.contains(name), "{name}");
    }
    assert!(services.take_log().is_empty());
}
