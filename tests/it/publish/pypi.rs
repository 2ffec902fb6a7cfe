//! A Python index on pypiserver.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{check_immutable, publishing_to, release, writes};
use crate::support::clients::{PYTHON, Site, clean};
use crate::support::http::{Request, Server, answer};
use crate::support::servers::{Daemon, PASSWORD, USER};
use crate::support::{Project, Run, destination, fill, fixture, snapshot};

#[test]
#[ignore = "needs network, pypiserver, pip, uv"]
fn pip_and_uv_read_an_index_that_lost_a_reply_and_asked_for_a_pause() {
    let index = Daemon::pypiserver();
    let port = index.port;
    let count = AtomicUsize::new(0);
    let proxy = Server::start(move |request| {
        let is_wheel = request.body.len() > 2000;
        if !is_wheel {
            return request.forward(port);
        }
        match count.fetch_add(1, Ordering::Relaxed) {
            // The index takes the first wheel, and its reply is lost.
            0 => {
                request.forward(port);
                Vec::new()
            }
            1 => answer(429, "retry-after: 2\r\n", ""),
            _ => request.forward(port),
        }
    });
    let project = publishing_to("pypi", &proxy.url());
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the credentials");
    assert_eq!(snapshot(index.data()), "");

    project.write(
        "pypirc",
        fill(fixture!("publish/pypirc"), &[("url", &proxy.url()), ("user", &USER), ("password", &PASSWORD)]),
    );
    proxy.take_log();
    project.tool("publish --to it").env("XTASK_DIST_PYPIRC", "pypirc").ok().says("Retrying in 2.0 s");
    // The check of the credentials, three wheels, and the one that was told to wait.
    assert_eq!(writes(&proxy).len(), 5);
    let simple = format!("{}/simple/", index.url());
    assert_eq!(Site::install(&simple, &["demo-native[cpu]"]).python().args(["-m", "demo_native"]).ok().stdout, "cpu\n");
    let mut uv = clean("uv", &project.dir);
    uv.args([
        "--no-config",
        "--no-cache",
        "pip",
        "install",
        "--python",
        &PYTHON,
        "--target",
        "site",
        "--default-index",
        &simple,
        "demo-native[gpu-cu101]",
    ])
    .ok();
    check_immutable(&project, &proxy);
}

#[test]
#[ignore = "needs pypiserver"]
fn an_upload_that_is_cut_inside_the_wheel_leaves_nothing_on_the_index() {
    let index = Daemon::pypiserver();
    let project = Project::bare();
    let port = index.port;
    let proxy = Server::start(move |request| {
        let Some(end) = request.body.windows(4).position(|bytes| bytes == b"PK\x05\x06") else {
            return request.forward(port);
        };
        Request { body: request.body[..end].to_vec(), ..request.with_header("content-length", &end.to_string()) }
            .forward(port)
    });
    release(project.c_matrix(destination("it", "pypi", &proxy.url())), "").fails(1);
    assert_eq!(snapshot(index.data()), "");
}
