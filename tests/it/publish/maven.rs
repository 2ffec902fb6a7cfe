//! A Maven repository on nginx.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{check_immutable, publishing_to, release, writes};
use crate::support::clients::{jars_in, java, maven};
use crate::support::http::{Server, answer};
use crate::support::servers::{BASIC, Daemon, PASSWORD, USER};
use crate::support::{Run, fill, fixture, folder_destination, read, sh, sha256, strings, write};

const METADATA: &str = "org/example/demo-native/maven-metadata.xml";

#[test]
#[ignore = "needs network, nginx, jdk, maven"]
fn maven_reads_a_release_and_older_versions_never_take_its_place() {
    let nginx = Daemon::nginx();
    let proxy = Server::before(nginx.port);
    let project = publishing_to("maven", &proxy.url());
    project.tool("release --to it").fails(1).says("wants credentials").says("XTASK_DIST_IT_USERNAME");
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the credentials");
    assert_eq!(writes(&proxy), Vec::<String>::new());

    project.write("settings.xml", fill(fixture!("publish/settings.xml"), &[("user", &USER)]));
    project.tool("publish --to it").env("XTASK_DIST_MAVEN_SETTINGS", "settings.xml").env("SECRET", PASSWORD).ok();
    let sent: Vec<String> = writes(&proxy)
        .into_iter()
        .filter(|it| [".jar", ".pom", ".xml"].iter().any(|ending| it.ends_with(ending)))
        .collect();
    assert!(sent[..2].iter().all(|it| it.contains("linux")), "{sent:#?}");
    // The three artifacts have three jars each. The loader's POM is the first, and its metadata the last.
    assert!(sent[11].ends_with("demo-native-1.0.0.pom"), "{sent:#?}");
    assert!(sent[12..14].iter().all(|it| it.ends_with(".pom")), "{sent:#?}");
    assert!(sent[16].ends_with(METADATA), "{sent:#?}");
    check_immutable(&project, &proxy);

    for version in ["0.9.0", "1.1.0-rc.1"] {
        release(&project, &format!("--set-version {version}")).ok();
    }
    maven(
        &project.path("user"),
        &nginx.url(),
        &["org.example:demo-native:RELEASE", "org.example:demo-native:1.0.0:linux-x86_64-cpu"],
    )
    .ok();
    assert_eq!(
        java(&project.dir, &jars_in(&project.path("user/jars"))).arg("org.example.demo.NativeLoader").ok().stdout,
        "cpu\n"
    );
    assert_eq!(read(nginx.data().join(METADATA)).matches("<version>").count(), 3);
}

#[test]
#[ignore = "needs network, nginx, maven"]
fn a_snapshots_classifiers_share_one_build_and_an_unchanged_one_sends_nothing() {
    let nginx = Daemon::nginx();
    let proxy = Server::before(nginx.port);
    let project = publishing_to("maven", &proxy.url());
    let publish = || release(&project, "--set-version 1.1.0-SNAPSHOT").ok();
    let builds = || sh(fixture!("publish/snapshot-builds.sh"), [&nginx.data()]).ok().stdout;
    publish();
    proxy.take_log();
    publish();
    assert_eq!(writes(&proxy), Vec::<String>::new());
    assert_eq!(builds(), "1\n");
    project.edit("demo.c", "return 0;", "return -1;");
    publish();
    assert_eq!(builds(), "1 2\n");
    maven(
        &project.path("user"),
        &nginx.url(),
        &["org.example:demo-native:1.1.0-SNAPSHOT", "org.example:demo-native:1.1.0-SNAPSHOT:linux-x86_64-cpu"],
    )
    .ok();
    sh(r#"cmp "$1" user/jars/*cpu.jar"#, [&project.artifact("jar", "cpu")]).current_dir(&project.dir).ok();
}

#[test]
#[ignore = "needs network, nginx"]
fn metadata_that_another_publisher_overwrites_is_merged_again() {
    let nginx = Daemon::nginx();
    let port = nginx.port;
    let file = nginx.data().join(METADATA);
    let count = AtomicUsize::new(0);
    let proxy = Server::start(move |request| {
        let answer = request.forward(port);
        if request.writes() && request.path.ends_with(METADATA) && count.fetch_add(1, Ordering::Relaxed) == 0 {
            write(&file, fixture!("publish/rival-metadata.xml"));
        }
        answer
    });
    release(&publishing_to("maven", &proxy.url()), "").ok();
    let metadata = read(nginx.data().join(METADATA));
    assert!(metadata.contains("<version>1.0.0</version>"), "{metadata}");
    assert!(metadata.contains("<release>3.0.0</release>"), "{metadata}");
    assert_eq!(read(nginx.data().join(format!("{METADATA}.sha256"))), sha256(nginx.data().join(METADATA)));
}

#[test]
#[ignore = "needs network, nginx"]
fn a_redirect_to_another_origin_is_followed_without_credentials() {
    let nginx = Daemon::nginx();
    let port = nginx.port;
    let elsewhere = Server::before(nginx.port);
    let url = elsewhere.url();
    let origin = Server::start(move |request| match request.method.as_str() {
        "GET" | "HEAD" => answer(307, &format!("location: {url}{}\r\n", request.path), ""),
        _ => request.forward(port),
    });
    release(&publishing_to("maven", &origin.url()), "").ok();
    let own = origin.take_log();
    let other = elsewhere.take_log();
    assert!(own.iter().all(|it| it.header("authorization") == Some(BASIC)));
    assert!(!other.is_empty());
    assert!(other.iter().all(|it| it.header("authorization").is_none()));
}

/// Nexus takes OPTIONS for a read, which here anyone may do. `reader` is how it answers a user who may not even read.
fn as_nexus(port: u16, reader: u16) -> Server {
    Server::start(move |request| match (request.method.as_str(), request.header("authorization")) {
        ("OPTIONS", None) => answer(200, "", ""),
        ("OPTIONS", Some(BASIC)) => answer(reader, "", ""),
        _ => request.forward(port),
    })
}

#[test]
#[ignore = "needs network, nginx"]
fn access_that_nexus_does_not_prove_is_not_checked_and_is_tried_before_other_destinations() {
    let nginx = Daemon::nginx();
    let nexus = as_nexus(nginx.port, 200);
    let project = publishing_to("maven", &nexus.url());
    project.append("matrix.toml", &format!("{}allow-untested = true", folder_destination("folder")));
    project.tool("release --to folder,it --dry-run").ok().says("Write access: not checked: it has no credentials");
    let report = project.tool("publish --to folder,it --dry-run --json").ok().json();
    assert_eq!(strings(&report["destinations"], "access"), ["granted", "not-checked"]);
    project.tool("publish --to folder,it").fails(1).says("wants credentials");
    assert_eq!(project.sh("ls folder").ok().stdout, "releases\n");

    let forbidding = as_nexus(nginx.port, 403);
    release(project.edit("matrix.toml", &nexus.url(), &forbidding.url()), "--dry-run")
        .fails(1)
        .says("refuses the credentials");
}
