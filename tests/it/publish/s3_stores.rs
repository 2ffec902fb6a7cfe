//! Stores that differ from MinIO, and keys with few permissions. A proxy applies their rules in front of MinIO.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use super::{release, writes};
use crate::support::http::{Request, Server, get};
use crate::support::servers::Daemon;
use crate::support::strict_s3::{self, error, for_minio, not_implemented, parameter};
use crate::support::{Project, Run, destination, sh};

const CONDITIONS: [&str; 2] = ["if-match", "if-none-match"];

/// A project that publishes to MinIO through `respond`, which gets each request and MinIO's port.
fn behind(respond: impl Fn(&Request, u16) -> Vec<u8> + Send + Sync + 'static) -> (Project, Server, Daemon) {
    let minio = Daemon::minio();
    let port = minio.port;
    let front = Server::start(move |request| strict_s3::refusal(request).unwrap_or_else(|| respond(request, port)));
    let project = Project::bare();
    project.c_matrix(format!("{}allow-untested = true", destination("it", "s3", &format!("{}/releases", front.url()))));
    (project, front, minio)
}

/// Makes the packages so large that they are uploaded in parts. They all hold the licence.
pub fn enlarge(project: &Project) {
    project.sh("head -c 18M /dev/urandom | base64 >LICENSE").ok();
}

fn has_condition(request: &Request) -> bool {
    request.writes() && CONDITIONS.iter().any(|name| request.header(name).is_some())
}

fn is_completion(request: &Request) -> bool {
    request.method == "POST" && parameter(request, "uploadId").is_some()
}

fn path_of(request: &Request) -> &str {
    request.path.split('?').next().unwrap()
}

/// Writes another publisher's object at the path of `request`.
fn put_rival(request: &Request, port: u16, body: &str) {
    let signature = &request.path[request.path.find("X-Amz-").unwrap()..request.path.find("&X-Amz-SignedH").unwrap()];
    let rival = Request {
        method: "PUT".into(),
        path: format!("{}?{signature}&X-Amz-SignedHeaders=host", path_of(request)),
        headers: vec![
            ("host".into(), request.header("host").unwrap().into()),
            ("content-length".into(), body.len().to_string()),
        ],
        body: body.into(),
    };
    assert!(for_minio(&rival, &[]).forward(port).starts_with(b"HTTP/1.1 200"));
}

fn text_at(minio: &Daemon, path: &str) -> String {
    let (status, body) = get(minio.port, path, &[]);
    assert_eq!(status, 200, "{path}");
    String::from_utf8(body).unwrap()
}

/// Checks that the index of the bucket leads to the wheel as it was packaged.
fn assert_published(project: &Project, minio: &Daemon) {
    let wheel = project.artifact("wheel", "cpu");
    let name = wheel.file_name().unwrap().to_str().unwrap();
    assert!(text_at(minio, "/releases/simple/demo-native-cpu/").contains(name));
    assert!(
        get(minio.port, &format!("/releases/simple/demo-native-cpu/{name}"), &[]).1 == fs_err::read(&wheel).unwrap()
    );
}

/// Checks that MinIO has no object, and no part of one.
fn assert_empty(minio: &Daemon) {
    let script = r#"cd "$1"; find releases .minio.sys/multipart -mindepth 1"#;
    assert_eq!(sh(script, [&minio.data()]).ok().stdout, "");
}

#[test]
#[ignore = "needs minio"]
fn a_store_that_refuses_all_conditions_is_written_without_them() {
    // This is Backblaze B2.
    let (project, front, minio) =
        behind(|request, port| if has_condition(request) { not_implemented(501) } else { request.forward(port) });
    enlarge(&project);
    release(&project, "").ok();
    assert_published(&project, &minio);
    let log = front.take_log();
    assert!(log.iter().any(|it| is_completion(it) && !has_condition(it)));
    // The access check has already shown that conditions are refused, so no package is sent twice.
    assert!(!log.iter().any(|it| it.method == "PUT" && has_condition(it) && path_of(it).ends_with(".whl")));

    project.write("LICENSE", "Short.\n");
    release(&project, "--set-version 1.1.0").ok();
    assert_published(&project, &minio);
    assert!(text_at(&minio, "/releases/simple/demo-native-cpu/").contains("-1.0.0-"));
}

/// Answers as Google Cloud Storage: a condition is refused on a multipart upload, and ignored on a `PUT`.
fn as_google(request: &Request, port: u16) -> Vec<u8> {
    if is_completion(request) && has_condition(request) {
        return not_implemented(400);
    }
    for_minio(request, &CONDITIONS).forward(port)
}

#[test]
#[ignore = "needs minio"]
fn an_index_that_a_rival_overwrites_on_a_store_that_ignores_conditions_is_merged_again() {
    const RIVAL: &str = "demo_native_cpu-0.9.0-py3-none-any.whl";
    const WRITE_TIME: Duration = Duration::from_secs(1);
    let has_raced = AtomicBool::new(false);
    let (project, front, minio) = behind(move |request, port| {
        let answer = as_google(request, port);
        let is_index = request.method == "PUT" && path_of(request).ends_with("/demo-native-cpu/index.html");
        if is_index && !has_raced.swap(true, Ordering::SeqCst) {
            // The store is slow. The rival read the index before this write, and its own takes twice as long.
            std::thread::sleep(WRITE_TIME);
            let request = request.clone();
            std::thread::spawn(move || {
                std::thread::sleep(WRITE_TIME);
                put_rival(&request, port, &format!("<a href=\"{RIVAL}#sha256={}\">{RIVAL}</a>\n", "0".repeat(64)));
            });
        }
        answer
    });
    enlarge(&project);
    release(&project, "").ok();
    assert!(front.take_log().iter().any(|it| is_completion(it) && !has_condition(it)));
    assert_published(&project, &minio);
    let index = text_at(&minio, "/releases/simple/demo-native-cpu/index.html");
    assert!(index.contains(RIVAL) && index.contains("-1.0.0-"), "{index}");
}

#[test]
#[ignore = "needs minio"]
fn a_file_that_appears_during_a_long_upload_is_not_overwritten_and_parts_that_stay_are_reported() {
    let (project, front, minio) = behind(|request, port| {
        if parameter(request, "partNumber").is_some_and(|number| number == "2") {
            put_rival(request, port, "theirs");
        }
        if request.method == "DELETE" { error(403, "AccessDenied", "Access Denied") } else { as_google(request, port) }
    });
    enlarge(&project);
    release(&project, "").fails(1).says("another run has published").says("s3:AbortMultipartUpload");
    let log = front.take_log();
    let part = log.iter().find(|it| it.path.contains("partNumber=2")).unwrap();
    assert_eq!(text_at(&minio, path_of(part)), "theirs");
}

#[test]
#[ignore = "needs minio"]
fn a_dry_run_leaves_nothing_with_keys_that_may_only_get_put_and_list() {
    let (project, front, minio) = behind(|request, port| {
        if request.method == "DELETE" { error(403, "AccessDenied", "Access Denied") } else { request.forward(port) }
    });
    release(&project, "--dry-run").ok().never_says("not checked");
    assert!(!writes(&front).is_empty());
    assert_empty(&minio);
    release(&project, "").ok();
    assert_published(&project, &minio);
}

#[test]
#[ignore = "needs minio"]
fn a_dry_run_finds_out_that_the_keys_may_only_read() {
    // Without its signature a request is anonymous, and MinIO's own policy then allows only reads.
    let (project, _front, minio) =
        behind(|request, port| Request { path: path_of(request).to_owned(), ..request.clone() }.forward(port));
    release(&project, "--dry-run").fails(1).says("the keys cannot write to the bucket").says("s3:PutObject");
    assert_empty(&minio);
}

#[test]
#[ignore = "needs minio"]
fn a_dry_run_leaves_nothing_on_a_store_that_ignores_checksums() {
    let (project, front, minio) = behind(|request, port| for_minio(request, &["content-md5"]).forward(port));
    release(&project, "--dry-run").ok();
    assert!(writes(&front).iter().any(|it| it.starts_with("DELETE")));
    assert_empty(&minio);
}

#[test]
#[ignore = "needs minio"]
fn an_answer_that_proves_no_permission_is_reported_as_not_checked() {
    let (project, _front, _minio) =
        behind(
            |request, port| {
                if request.writes() { error(400, "InvalidRequest", "Something else") } else { request.forward(port) }
            },
        );
    release(&project, "--dry-run").ok().says("Write access: not checked").says("Something else");
}
