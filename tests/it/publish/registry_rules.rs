//! Registries that differ from docker-registry. A proxy applies their rules in front of it.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::{publishing_to, release, writes};
use crate::support::clients::skopeo;
use crate::support::http::{Request, Server, answer};
use crate::support::servers::{BASIC, Daemon, PASSWORD, USER};
use crate::support::{Project, Run, sh, snapshot};

/// The largest chunk that GitHub's registry takes, and the smallest that ECR takes.
const GITHUB_CHUNK: usize = 4 << 20;
const ECR_CHUNK: usize = 5 << 20;

/// A project that publishes to a registry through `respond`, which gets each request and the registry's port.
fn behind(respond: impl Fn(&Request, u16) -> Vec<u8> + Send + Sync + 'static) -> (Project, Server, Daemon) {
    let registry = Daemon::registry();
    let port = registry.port;
    let front = Server::start(move |request| respond(request, port));
    (publishing_to("oci", &format!("{}/team", front.url())), front, registry)
}

fn denied() -> Vec<u8> {
    answer(403, "", r#"{"errors": [{"code": "DENIED"}]}"#)
}

/// Has skopeo download an image, which checks the digest of each blob.
fn assert_pullable(project: &Project, registry: &Daemon) {
    let image = format!("docker://127.0.0.1:{}/team/demo-runtime:1.0.0-gpu-cu101", registry.port);
    let credentials = format!("--src-creds={USER}:{PASSWORD}");
    skopeo()
        .args(["copy", "--src-tls-verify=false", &credentials, &image, "dir:../pulled"])
        .current_dir(&project.dir)
        .ok();
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_refused_mount_falls_back_to_an_upload() {
    // Harbor answers 401 for a source that the user cannot read, and others 403 or 404.
    let (project, front, registry) = behind(|request, port| match request.path.split_once("&from=") {
        Some((_, status)) => answer(status.parse().unwrap(), "www-authenticate: Basic realm=\"it\"\r\n", ""),
        None => request.forward(port),
    });
    project.append("matrix.toml", "mount-from = ['401', '403', '404']");
    release(&project, "").ok();
    assert!(writes(&front).iter().any(|it| it.ends_with("&from=404")));
    assert_pullable(&project, &registry);
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_token_server_that_refuses_a_mount_source_still_allows_the_push() {
    let (project, front, registry) = behind(|request, port| {
        if request.path.starts_with("/token") {
            let is_allowed = request.header("authorization") == Some(BASIC) && !request.path.contains("private");
            return if is_allowed { answer(200, "", r#"{"token": "may-push"}"#) } else { denied() };
        }
        if request.header("authorization") != Some("Bearer may-push") || request.path.contains("from=private") {
            return answer(401, "www-authenticate: Bearer realm=\"/token\"\r\n", "");
        }
        request.with_header("authorization", BASIC).forward(port)
    });
    project.append("matrix.toml", "mount-from = ['private']");
    release(&project, "").ok();
    assert!(front.take_log().iter().any(|it| it.path.starts_with("/token") && it.path.contains("private")));
    assert_pullable(&project, &registry);
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_403_counts_as_a_missing_tag_only_if_the_tag_is_missing() {
    // The paths that are refused even where they exist.
    let blocked = Arc::new(Mutex::new(Vec::new()));
    let blocked_here = blocked.clone();
    let (project, front, registry) = behind(move |request, port| {
        if blocked_here.lock().unwrap().iter().any(|text| request.path.contains(text)) && !request.writes() {
            return denied();
        }
        // The first page of tags is empty.
        if request.path.ends_with("/tags/list") && request.forward(port).starts_with(b"HTTP/1.1 200") {
            return answer(200, &format!("link: <{}?last=>; rel=\"next\"\r\n", request.path), r#"{"tags": null}"#);
        }
        let reply = request.forward(port);
        // This is Artifactory.
        if reply.starts_with(b"HTTP/1.1 404") && !request.path.contains("/blobs/") { denied() } else { reply }
    });
    release(&project, "").ok();
    assert_pullable(&project, &registry);

    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    for path in ["/manifests/", "/v2/"] {
        *blocked.lock().unwrap() = vec![path];
        front.take_log();
        release(&project, "").fails(1).says("answered 403");
        assert_eq!(writes(&front), Vec::<String>::new());
    }
}

#[test]
#[ignore = "needs network, docker-registry"]
fn a_dry_run_proves_permission_to_push_and_leaves_nothing() {
    // With 0, writes reach the registry.
    let status_of_writes = Arc::new(AtomicUsize::new(0));
    let status = status_of_writes.clone();
    let (project, front, registry) = behind(move |request, port| match status.load(Ordering::SeqCst) as u16 {
        // A token for pulling and pushing does not allow cancelling an upload.
        _ if request.method == "DELETE" => denied(),
        status @ 1.. if request.writes() => answer(status, "", ""),
        _ => request.forward(port),
    });
    release(&project, "--dry-run").ok().never_says("not checked");
    assert!(!writes(&front).is_empty());
    assert_eq!(sh(r#"find "$1" -mindepth 1"#, [&registry.data()]).ok().stdout, "");
    status_of_writes.store(403, Ordering::SeqCst);
    release(&project, "--dry-run").fails(1).says("refuses the credentials");
    status_of_writes.store(405, Ordering::SeqCst);
    release(&project, "--dry-run").ok().says("Write access: not checked");
}

/// Gives the GPU image a layer of about 10 MB.
fn enlarge(project: &Project) {
    project.sh("head -c 10M /dev/urandom >> toolkit/lib/libcublas.so.10.2.1").ok();
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_layer_whose_upload_is_cut_each_time_arrives_in_chunks() {
    let (project, front, registry) = behind(|request, port| match request.method.as_str() {
        "PATCH" if request.body.len() > GITHUB_CHUNK => answer(416, "", "the request body is too large"),
        "PUT" if request.body.len() > GITHUB_CHUNK => Vec::new(),
        _ => request.forward(port),
    });
    enlarge(&project);
    release(&project, "").ok();
    assert!(front.take_log().iter().any(|it| it.header("content-range") == Some("4000000-7999999")));
    assert_pullable(&project, &registry);
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_registry_that_refuses_chunks_gets_one_request_again_and_an_endless_cut_is_explained() {
    let cuts_left = Arc::new(AtomicUsize::new(usize::MAX));
    let cuts = cuts_left.clone();
    let (project, front, registry) = behind(move |request, port| {
        if request.method == "PATCH" && request.body.len() < ECR_CHUNK {
            return answer(400, "", r#"{"errors": [{"code": "BLOB_UPLOAD_INVALID"}]}"#);
        }
        let is_cut = request.body.len() > 10_000_000
            && cuts.fetch_update(Ordering::SeqCst, Ordering::SeqCst, |left| left.checked_sub(1)).is_ok();
        if is_cut { Vec::new() } else { request.forward(port) }
    });
    enlarge(&project);
    release(&project, "").env("XTASK_DIST_HTTP_RETRIES", "3").fails(1).says("after 10 minutes").says("1 Mbit/s");
    assert!(!snapshot(registry.data()).contains("tags/1.0.0-gpu-cu101/"));
    cuts_left.store(2, Ordering::SeqCst);
    front.take_log();
    release(&project, "").ok();
    assert_eq!(writes(&front).iter().filter(|it| it.starts_with("PATCH")).count(), 1);
    assert_pullable(&project, &registry);
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn layers_that_are_too_slow_side_by_side_are_repeated_one_at_a_time() {
    let in_flight: Mutex<Vec<Arc<AtomicBool>>> = Mutex::default();
    let (project, front, registry) = behind(move |request, port| {
        if request.body.len() < 10_000_000 {
            return request.forward(port);
        }
        // An upload that shares the bandwidth with another one at any time runs into the registry's limit.
        let is_slow = Arc::new(AtomicBool::new(false));
        let mut uploads = in_flight.lock().unwrap();
        uploads.push(is_slow.clone());
        for upload in uploads.iter() {
            upload.store(uploads.len() > 1, Ordering::SeqCst);
        }
        drop(uploads);
        std::thread::sleep(Duration::from_secs(3));
        in_flight.lock().unwrap().retain(|upload| !Arc::ptr_eq(upload, &is_slow));
        if is_slow.load(Ordering::SeqCst) { Vec::new() } else { request.forward(port) }
    });
    // Each image holds the licence in a layer of its own.
    project.sh("head -c 10M /dev/urandom | base64 >LICENSE").ok();
    release(&project, "").env("XTASK_DIST_HTTP_RETRIES", "1").ok().says("Retrying");
    assert!(!writes(&front).iter().any(|it| it.starts_with("PATCH")));
    assert_pullable(&project, &registry);
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn a_login_that_podmans_library_stored_is_used() {
    let (project, front, registry) = behind(|request, port| request.forward(port));
    let with_runtime_dir = |mut command: std::process::Command| {
        command.env_remove("REGISTRY_AUTH_FILE").env("XDG_RUNTIME_DIR", project.path("../run"));
        command.env("XDG_CONFIG_HOME", project.path("../none"));
        command
    };
    // skopeo stores logins with the same code as Podman.
    let log_in = |namespace: &str| {
        let name = format!("127.0.0.1:{}/{namespace}", front.port);
        with_runtime_dir(skopeo()).args(["login", "--tls-verify=false", "-u", USER, "-p", PASSWORD, &name]).ok();
    };
    project.sh("mkdir ../run").ok();
    log_in("other");
    with_runtime_dir(project.tool("release --to it")).fails(1).says("wants credentials").says("podman login");
    log_in("team");
    with_runtime_dir(project.tool("publish --to it")).ok();
    assert_pullable(&project, &registry);
}
