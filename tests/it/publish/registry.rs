//! An image registry.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::{check_immutable, publishing_to, release, writes};
use crate::support::clients::skopeo;
use crate::support::http::{Server, answer};
use crate::support::servers::{BASIC, Daemon, PASSWORD, USER};
use crate::support::{Project, Run, fill, fixture, path_with, sh, snapshot};

fn version_at(registry: &Daemon, image: &str) -> String {
    let mut inspect = skopeo();
    inspect.args([
        "inspect",
        "--tls-verify=false",
        &format!("--creds={USER}:{PASSWORD}"),
        &format!("docker://127.0.0.1:{}/{image}", registry.port),
    ]);
    inspect.ok().json()["Labels"]["org.opencontainers.image.version"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn skopeo_reads_a_registry_whose_floating_tags_only_move_forward() {
    let registry = Daemon::registry();
    let proxy = Server::before(registry.port);
    let host = format!("127.0.0.1:{}", proxy.port);
    let project = publishing_to("oci", &format!("{host}/team"));
    project.append("matrix.toml", &fill(fixture!("publish/nightly-registry.toml"), &[("host", &host)]));
    project.tool("release --to it").fails(1).says("wants credentials");
    project.write("docker/config.json", format!(r#"{{"auths": {{"{host}": {{"auth": "{}"}}}}}}"#, &BASIC[6..]));
    project.tool("publish --to it").env("DOCKER_CONFIG", "docker").ok();
    // The two images share their glibc, which is sent once.
    assert_eq!(writes(&proxy).iter().filter(|it| it.starts_with("PUT") && it.contains("/blobs/")).count(), 6);
    check_immutable(&project, &proxy);

    for (version, latest) in [("0.9.0", "1.0.0"), ("1.2.0-rc.1", "1.0.0"), ("1.1.0", "1.1.0")] {
        release(&project, &format!("--set-version {version}")).ok();
        assert_eq!(version_at(&registry, "team/demo-runtime:latest-cpu"), latest);
    }
    project.write("helper/config.json", format!(r#"{{"credHelpers": {{"{host}": "test"}}}}"#));
    project
        .write(
            "helper/docker-credential-test",
            fill(fixture!("publish/docker-credential-test.sh"), &[("user", &USER), ("password", &PASSWORD)]),
        )
        .sh("chmod +x helper/d*")
        .ok();
    proxy.take_log();
    for day in ["20190619", "20190618"] {
        let mut nightly = project.tool(&format!("release --to nightly --set-version 1.2.0-dev.{day}"));
        nightly.env("DOCKER_CONFIG", "helper").env("PATH", path_with(&project.path("helper"))).ok();
    }
    assert_eq!(version_at(&registry, "night/demo-runtime:nightly-gpu-cu101"), "1.2.0-dev.20190619");
    // Each image's own layer and configuration. The glibc and the SDK are mounted.
    assert_eq!(writes(&proxy).iter().filter(|it| it.starts_with("PUT") && it.contains("/blobs/")).count(), 8);
}

/// Signs a token for `team/demo-runtime` with `key.pem`.
const TOKEN: &str = fixture!("publish/sign-token.sh");

#[test]
#[ignore = "needs network, docker-registry, openssl"]
fn a_push_outlives_an_expired_token_odd_answers_and_a_cut() {
    let keys = Project::bare();
    keys.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=issuer").ok();
    let dir = keys.dir.clone();
    let issuer = Server::start(move |request| match request.header("authorization") {
        // The registry allows a minute for clocks that differ, so each token lasts three seconds.
        Some(BASIC) => answer(200, "", sh(TOKEN, [&dir, &"-57"]).ok().stdout),
        _ => answer(401, "", ""),
    });
    let registry = Daemon::registry_with(&format!(
        "{{token: {{realm: '{}/token', service: registry, issuer: issuer, rootcertbundle: {}}}}}",
        issuer.url(),
        keys.path("cert.pem").display()
    ));
    let port = registry.port;
    let count = AtomicUsize::new(0);
    let proxy = Server::start(move |request| {
        if request.body.len() > 1_000_000 && count.fetch_add(1, Ordering::Relaxed) == 0 {
            std::thread::sleep(Duration::from_secs(4));
            return Vec::new();
        }
        let whole = request.forward(port);
        let odd = String::from_utf8_lossy(&whole)
            .replace("202 Accepted", "201 Created")
            .replace(&format!("Location: http://{}", request.header("host").unwrap()), "Location: ");
        if request.method == "POST" { odd.into_bytes() } else { whole }
    });
    let project = publishing_to("oci", &format!("{}/team", proxy.url()));
    release(&project, "").ok();
    let log = proxy.take_log();
    assert!(log.iter().filter_map(|it| it.header("authorization")).all(|value| value.starts_with("Bearer ")));
    assert!(log.iter().filter_map(|it| it.header("authorization")).collect::<std::collections::HashSet<_>>().len() > 1);
    assert_eq!(snapshot(registry.data()).matches("/current/link").count(), 6);
}
