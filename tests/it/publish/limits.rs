//! The limits of a publish on time and memory.

use std::time::Duration;

use super::writes;
use crate::support::clients::{PYTHON, clean};
use crate::support::http::{Server, answer};
use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, destination, fixture};

#[test]
fn a_server_that_never_answers_or_always_fails_is_given_up_on() {
    let project = Project::bare();
    for stalls in [true, false] {
        let server = Server::start(move |request| match request.writes() {
            true if stalls => {
                std::thread::sleep(Duration::from_secs(600));
                Vec::new()
            }
            writes => answer(if writes { 503 } else { 404 }, "", ""),
        });
        let mut release = project.c_matrix(destination("it", "pypi", &server.url())).tool("release --to it");
        let ran = release.env("XTASK_DIST_HTTP_TIMEOUT", "1").env("XTASK_DIST_HTTP_RETRIES", "2").fails(1);
        ran.says(if stalls { "no progress for 1 s" } else { "answered 503" }).says("tried 3 times");
        assert_eq!(writes(&server).len(), 3);
    }
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio, python, disk-10gb"]
fn full_a_gigabyte_is_published_in_under_200_mib_of_memory() {
    let nginx = Daemon::nginx();
    let index = Daemon::pypiserver();
    let registry = Daemon::registry();
    let minio = Daemon::minio();
    let places =
        [("maven", nginx.url()), ("pypi", index.url()), ("oci", registry.url()), ("s3", minio.url() + "/releases")];
    let tables = places.each_ref().map(|(kind, url)| destination(kind, kind, url) + "allow-untested = true\n").concat();
    let project = Project::pinned().with_toolkit();
    let bundled = fixture!("matrix/bundled-wheels-and-jars.toml");
    // The group lands in [maven], and the formats in the last destination.
    project.c_matrix(format!("{GPU_MATRIX}{bundled}group = 'org.example'\n{tables}formats = ['jar']"));
    project.sh("head -c 1000M /dev/urandom >> toolkit/lib/libcublas.so.10.2.1").ok();
    project.tool("package").env("XTASK_DIST_CACHE", project.path("cache")).ok();
    let script = fixture!("publish/peak_memory.py");
    let mut measured = logged_in(clean(&*PYTHON, &project.dir), &places.map(|(kind, _)| kind));
    let kib: u64 = measured
        .args(["-c", script])
        .arg(project.tool("").get_program())
        .args(["publish", "--to", "maven,pypi,oci,s3"])
        .ok()
        .stdout
        .trim()
        .parse()
        .unwrap();
    eprintln!("peak memory: {} MiB", kib >> 10);
    assert!(kib < 200 << 10);
    assert!(project.artifact("wheel", "gpu-cu101").metadata().unwrap().len() > 1_000_000_000);
}
