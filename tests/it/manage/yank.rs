//! `yank`, and `status`, which shows it.

use super::{stage, states, with_two_folders};
use crate::support::http::{Server, answer};
use crate::support::servers::{Daemon, logged_in};
use crate::support::{MAVEN_GROUP, Project, Run, destination, read, snapshot};

#[test]
fn a_yank_deletes_nothing_outlasts_a_second_publish_and_is_undone_exactly() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.0.0", "1.1.0"]);
    let before = snapshot(project.path("staging"));
    project
        .tool("yank 1.1.0 --from staging --dry-run")
        .ok()
        .says("1.1.0 would be yanked at staging")
        .says("then 1.0.0");
    project.tool("yank 1.1.0 --from staging,prod").fails(1).says("nothing was changed").says("prod: it has no release");
    assert_eq!(snapshot(project.path("staging")), before);

    project.tool("yank 1.1.0 --from staging --reason").arg("bad \"<b>\" & worse").ok();
    assert_eq!(snapshot(project.path("staging")).lines().count(), before.lines().count());
    let page = read(project.path("staging/simple/demo-native/index.html"));
    assert!(page.contains("data-yanked=\"bad &quot;&lt;b&gt;&quot; &amp; worse\">demo_native-1.1.0"), "{page}");
    assert!(read(project.path("staging/archives/Artifacts.toml")).starts_with("# demo 1.0.0\n"));

    let yanked = snapshot(project.path("staging"));
    project.tool("publish --to staging").ok().says("1.1.0 stays yanked at staging");
    project.tool("yank 1.1.0 --from staging").ok().says("was already yanked");
    assert_eq!(snapshot(project.path("staging")), yanked);
    project.tool("status --from staging").ok().says("1.1.0     yanked     cpu gpu-cu101   bad \"<b>\" & worse");

    project.tool("yank 1.1.0 --from staging --undo").ok();
    assert_eq!(snapshot(project.path("staging")), before);
}

#[test]
fn a_link_that_was_yanked_by_hand_stays_so() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.0.0"]);
    project.edit("staging/simple/demo-native-cpu/index.html", "<a ", "<a data-yanked ");
    stage(&project, &["1.1.0"]);
    assert_eq!(read(project.path("staging/simple/demo-native-cpu/index.html")).matches("data-yanked").count(), 1);
}

#[test]
fn a_destination_that_cannot_be_read_does_not_hide_the_others() {
    let closed = Server::start(|_| answer(401, "", ""));
    let project = with_two_folders(Project::bare(), &destination("closed", "pypi", &closed.url()));
    stage(&project, &["1.0.0"]);
    project.tool("status").fails(1).says("1.0.0     complete").says("closed: the index wants credentials");
    let status = project.tool("status --json").fails(1).json();
    assert!(status["destinations"][0]["releases"].is_null());
    assert_eq!(states(&project, "prod"), Vec::<String>::new());
    project.tool("status --offline").fails(2).says("--offline forbids reaching `closed`");
}

#[test]
#[ignore = "needs network, docker-registry"]
fn a_floating_tag_with_nothing_to_fall_back_to_is_removed_or_named() {
    let registry = Daemon::registry();
    let port = registry.port;
    let never_deleting =
        Server::start(
            move |request| if request.method == "DELETE" { answer(405, "", "") } else { request.forward(port) },
        );
    let tables = destination("oci", "oci", &registry.url()) + &destination("strict", "oci", &never_deleting.url());
    let project = with_two_folders(Project::pinned(), &format!("{MAVEN_GROUP}{tables}"));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["oci", "strict"]);
    let tags = || {
        project
            .sh(&format!("ls '{}'/docker/registry/v2/repositories/*/_manifests/tags", registry.data().display()))
            .ok()
    };
    tool("release --allow-untested --to oci,staging").ok();
    tool("yank 1.0.0 --from strict")
        .fails(1)
        .says("the tag latest-cpu has no release to fall back to")
        .says("enable deletion");
    tool("yank 1.0.0 --from oci,staging").ok();
    tags().says("1.0.0-cpu\n").never_says("latest");
    assert!(!read(project.path("staging/oci/index.json")).contains("latest"));
    assert_eq!(read(project.path("staging/archives/Artifacts.toml")), "");

    tool("publish --allow-untested --to oci").ok().says("stays yanked");
    tags().never_says("latest");
    tool("yank 1.0.0 --from oci --undo").ok();
    tags().says("latest-cpu");
}
