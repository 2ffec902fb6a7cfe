//! Publishing. The helpers here serve the tests that use a real server, and read it back with real clients.

mod central;
mod credentials;
mod github;
mod limits;
mod maven;
mod origins;
mod pypi;
mod records;
mod recovery;
mod registry;
mod registry_rules;
mod rules;
mod s3;
mod s3_roles;
mod s3_stores;
mod signing;
mod warehouse;

use crate::support::http::Server;
use crate::support::servers::logged_in;
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{MAVEN_GROUP, Project, Run, destination};

/// A project whose matrix ends in the destination `it`, which takes untested variants.
fn publishing_to(kind: &str, url: &str) -> Project {
    let project = Project::pinned().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{MAVEN_GROUP}{}allow-untested = true", destination("it", kind, url)));
    project
}

/// `release --to it`, with credentials.
fn release(project: &Project, arguments: &str) -> std::process::Command {
    logged_in(project.tool(&format!("release --to it {arguments}")), &["it"])
}

/// The writing requests that the proxy saw since the last call.
fn writes(proxy: &Server) -> Vec<String> {
    proxy.take_log().iter().filter(|it| it.writes()).map(|it| format!("{} {}", it.method, it.path)).collect()
}

/// Publishing again sends nothing, and other bytes are refused with nothing sent.
fn check_immutable(project: &Project, proxy: &Server) {
    proxy.take_log();
    release(project, "").ok().says(": 0 files");
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    release(project, "").fails(1).says("already published with different contents");
    assert_eq!(writes(proxy), Vec::<String>::new());
}
