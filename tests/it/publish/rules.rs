//! The rules that hold at every destination, shown on folders.

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, fixture, folder_destination, read, snapshot, strings};

/// A project with the folder destinations `first` and `second`, each with these further keys.
fn with_two_folders(first: &str, second: &str) -> Project {
    let project = Project::bare().with_toolkit();
    let folder = |name: &str, keys: &str| format!("{}allow-untested = true\n{keys}\n", folder_destination(name));
    project.c_matrix(format!("{GPU_MATRIX}{}{}", folder("first", first), folder("second", second)));
    project
}

/// What `publish` does with each file at its first destination.
fn actions(project: &Project, arguments: &str) -> Vec<String> {
    strings(&project.tool(&format!("publish --json {arguments}")).ok().json()["destinations"][0]["files"], "action")
}

#[test]
fn a_dry_run_prints_the_plan_and_a_second_run_sends_nothing() {
    let project = with_two_folders("", "");
    project.tool("package").ok();
    project.tool("publish --to first --dry-run").ok().says("upload   demo_native-1.0.0-py3-none-any.whl");
    assert!(!project.path("first").exists());
    assert_eq!(actions(&project, "--to first --dry-run"), actions(&project, "--to first"));
    let inodes = || project.sh("find first -type f -printf '%i %T@ %p\n' | sort").ok().stdout;
    let before = inodes();
    assert_eq!(actions(&project, "--to first"), ["skip"; 9]);
    assert_eq!(inodes(), before);
}

#[test]
fn different_contents_under_a_published_version_change_nothing_anywhere() {
    let project = with_two_folders("", "");
    project.tool("release --to second --to local").ok();
    let before = snapshot(project.path("second"));
    project
        .edit("demo.c", "a + b", "a + b + (a == 77)")
        .tool("release --to first --to second")
        .fails(1)
        .says("second: already published with different contents");
    assert!(snapshot(project.path("second")) == before);
    assert!(!project.path("first").exists());
    assert!(actions(&project, "").contains(&"replace".to_owned()));
    project.sh("cmp dist/packages/*cpu.tar.gz dist/repo/archives/*cpu.tar.gz").ok();
}

#[test]
fn a_byte_that_changed_since_packaging_is_refused() {
    let project = with_two_folders("", "");
    project.tool("package").ok();
    project.sh("printf X | dd of=\"$(echo dist/packages/*any.whl)\" bs=1 seek=40 conv=notrunc").ok();
    project.tool("publish --to first").fails(1).says("has changed since it was packaged");
    assert!(!project.path("first").exists());
}

#[test]
fn packages_whose_names_the_matrix_has_changed_since_are_refused() {
    let project = with_two_folders("", "");
    project.tool("package").ok();
    project.append("matrix.toml", fixture!("publish/renamed-wheel.toml"));
    project.tool("publish --to first").fails(2).says("demo-native-cpu==1.0.0, but the matrix no longer makes");
    assert!(!project.path("first").exists());
}

#[test]
fn a_file_over_one_limit_stops_all_and_filters_route_it_elsewhere() {
    let project = with_two_folders("", "max-size = '2 kB'");
    project.tool("release --to first,second").fails(1).says("over the limit of 1.95 KiB");
    assert!(!project.path("first").exists());

    let project = with_two_folders(fixture!("publish/only-cpu-wheels.toml"), "variants = ['gpu-*']");
    project.tool("release --to first,second").ok();
    assert_eq!(
        project.sh("ls first first/simple second/simple | xargs").ok().stdout.trim(),
        "first: releases simple first/simple: demo-native demo-native-cpu index.html second/simple: demo-native demo-native-gpu-cu101 index.html"
    );
}

#[test]
fn a_release_is_complete_or_partial_and_the_loader_comes_last() {
    let project = with_two_folders("", "");
    project.tool("release --to first --variant cpu").fails(1).says("is incomplete without linux-x86_64-gpu-cu101");
    project.tool("publish --to first --partial").ok();
    assert!(project.path("first/simple/demo-native-cpu").exists());
    assert!(!project.path("first/simple/demo-native").exists());
    assert!(!project.path("first/archives/Artifacts.toml").exists());

    project.tool("release --to first --variant gpu-cu101").ok();
    project.tool("release --to second").ok();
    project.sh("sed -i 's|/second/|/first/|' second/archives/*.toml; diff -r first second").ok();
}

#[test]
fn an_index_keeps_earlier_releases_and_the_newest_stays_the_default() {
    let project = with_two_folders("", "");
    for version in ["1.10.0", "1.9.0", "2.0.0-rc.1"] {
        project.tool(&format!("package --set-version {version}")).ok();
        project.tool("publish --to first").ok();
    }
    assert_eq!(read(project.path("first/simple/demo-native/index.html")).matches("<a ").count(), 3);
    assert!(read(project.path("first/archives/Artifacts.toml")).contains("demo-1.10.0-linux-x86_64-cpu.tar.gz"));
}

#[test]
fn jars_need_a_group_and_a_destination_must_be_known() {
    let project = with_two_folders("", "");
    project.tool("release --to frist").fails(2).says("did you mean `first`?");
    project
        .edit("matrix.toml", "[maven]\nenabled = false", "")
        .tool("release --to first")
        .fails(2)
        .says("need a Maven group");
    assert!(!project.path("dist").exists());
}
