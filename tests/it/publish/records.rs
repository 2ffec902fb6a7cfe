//! Release records, and the indexes that are worked out from them.

use crate::support::clients::{Site, file_url, skopeo};
use crate::support::docs::code_blocks;
use crate::support::http::{Request, Server};
use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{
    MAVEN_GROUP, Project, Run, destination, folder_destination, read, repository, snapshot, strict_s3, strings,
};

/// A project with two variants and the folder destination `it`, whose table ends the matrix.
fn with_folder(project: Project, more: &str) -> Project {
    let project = project.with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}{more}{}allow-untested = true\n", folder_destination("it")));
    project
}

fn release(project: &Project, version: &str) {
    project.tool(&format!("release --to it --set-version {version}")).ok();
}

fn states(project: &Project) -> Vec<String> {
    let releases = &project.tool("status --json").ok().json()["destinations"][0]["releases"];
    strings(releases, "version")
        .iter()
        .zip(strings(releases, "state"))
        .map(|(version, state)| format!("{version} {state}"))
        .collect()
}

/// The digests of the files of `it`, apart from those that have the time in them.
fn timeless(project: &Project) -> String {
    let metadata = project.sh("grep -rhv lastUpdated --include=maven-metadata.xml it || true").ok().stdout;
    snapshot(project.path("it")).lines().filter(|line| !line.contains("maven-metadata")).collect::<Vec<_>>().join("\n")
        + &metadata
}

#[test]
#[ignore = "needs network"]
fn any_index_that_is_cut_short_emptied_or_lost_is_rebuilt() {
    let project = with_folder(Project::pinned(), MAVEN_GROUP);
    for version in ["1.1.0", "1.2.0", "1.0.0"] {
        release(&project, version);
    }
    project.tool("yank 1.2.0 --from it --reason <broken>").ok();
    let intact = timeless(&project);
    let indexes = "find it -name index.html -o -name index.json -o -name maven-metadata.xml -o -name '*Artifacts.toml'";
    for damage in ["truncate -s 150", "truncate -s 0", "rm"] {
        project.sh(&format!("{indexes} | xargs {damage}")).ok();
        project.tool("publish --to it").ok();
        assert_eq!(timeless(&project), intact, "{damage}");
    }

    project.sh("truncate -s 0 it/oci/index.json").ok();
    project.edit("demo.c", "a + b", "a + b + (a == 77)").edit("matrix.toml", "kind = ", "formats = ['image']\nkind = ");
    project.tool("release --to it").fails(1).says("already published with different contents");
}

#[test]
fn a_damaged_record_is_named_and_without_it_the_release_is_found_again() {
    let project = with_folder(Project::bare(), "");
    release(&project, "1.0.0");
    project.tool("yank 1.0.0 --from it").ok();
    project.sh("truncate -s 100 it/releases/demo/1.0.0/manifest.json").ok();
    project.tool("status").fails(1).says("releases/demo/1.0.0/manifest.json is damaged").says("delete it");
    project.sh("rm it/releases/demo/1.0.0/manifest.json").ok();
    assert_eq!(states(&project), ["1.0.0 yanked"]);
}

#[test]
fn a_release_that_has_lost_a_file_is_partial_and_is_not_linked_again() {
    let project = with_folder(Project::bare(), "");
    release(&project, "1.0.0");
    project.sh("rm -r it/simple/demo-native-cpu").ok();
    release(&project, "1.1.0");
    assert_eq!(states(&project), ["1.1.0 complete", "1.0.0 partial"]);
    assert!(!read(project.path("it/simple/demo-native-cpu/index.html")).contains("1.0.0"));
    release(&project, "1.0.0");
    assert_eq!(states(&project), ["1.1.0 complete", "1.0.0 complete"]);
}

#[test]
#[ignore = "needs network"]
fn whatever_keeps_a_client_from_installing_makes_a_release_partial_until_it_is_published_again() {
    let project = with_folder(Project::pinned(), MAVEN_GROUP);
    release(&project, "1.0.0");
    let intact = timeless(&project);
    let mut damages = vec!["rm it/simple/demo-native-cpu/index.html", "rm it/simple/demo-native-cpu/*.metadata"];
    damages.extend(["rm it/maven/*/*/*/maven-metadata.xml", "truncate -s 99 it/archives/demo-1.0.0.Artifacts.toml"]);
    let blobs = project.sh("for blob in it/oci/blobs/sha256/*; do echo rm $blob; done").ok().stdout;
    damages.extend(blobs.lines());
    for damage in damages {
        project.sh(damage).ok();
        assert_eq!(states(&project), ["1.0.0 partial"], "{damage}");
        project.tool("publish --to it").ok();
        assert_eq!(timeless(&project), intact, "{damage}");
    }

    project.sh("truncate -s +1 it/simple/demo-native-cpu/*.whl").ok();
    project.tool("status").ok().says("1.0.0 lacks demo-native-cpu==1.0.0");
    project.tool("publish --to it").fails(1).says("changed since they were published: simple/demo-native-cpu/");
}

#[test]
#[ignore = "needs network"]
fn a_lost_file_is_noticed_without_a_record_too() {
    let project = with_folder(Project::pinned(), MAVEN_GROUP);
    release(&project, "1.0.0");
    for file in ["simple/demo-native-cpu/*.whl*", "maven/*/*/*/1.0.0/*-cpu.jar*", "archives/*-cpu.tar.gz"] {
        project.sh(&format!("rm -r it/releases it/{file}")).ok();
        assert_eq!(states(&project), ["1.0.0 partial"], "{file}");
        project.tool("publish --to it").ok();
        assert_eq!(states(&project), ["1.0.0 complete"], "{file}");
    }
}

#[test]
fn releases_without_records_are_adopted_with_variants_that_the_matrix_has_lost() {
    let project = with_folder(Project::bare(), "");
    for version in ["1.0.0", "1.1.0-nightly.1", "1.1.0-SNAPSHOT"] {
        release(&project, version);
    }
    let paths = |version: &str| {
        strings(&project.json(&format!("it/releases/demo/{version}/manifest.json"))["artifacts"], "path")
    };
    let recorded = ["1.0.0", "1.1.0-nightly.1", "1.1.0-SNAPSHOT"].map(paths);
    project.sh("rm -r it/releases").ok();
    project.c_matrix(folder_destination("it"));
    let before = snapshot(project.path("it"));
    assert_eq!(states(&project), ["1.1.0-nightly.1 complete", "1.1.0-SNAPSHOT complete", "1.0.0 complete"]);
    assert_eq!(snapshot(project.path("it")), before);

    project.tool("release --to it --set-version 2.0.0 --allow-untested").ok();
    assert_eq!(["1.0.0", "1.1.0-nightly.1", "1.1.0-SNAPSHOT"].map(paths), recorded);
}

#[test]
#[ignore = "needs curl, jq"]
fn the_manuals_script_finds_the_newest_good_archive() {
    let project = with_folder(Project::bare(), "");
    let url = file_url(&project.path("it"));
    project.edit("matrix.toml", "kind = ", &format!("public-url = '{url}'\nkind = "));
    for version in ["1.0.0", "1.1.0", "1.2.0-rc.1"] {
        release(&project, version);
    }
    project.tool("release --to it --set-version 2.0.0 --partial").ok();
    project.tool("yank 1.1.0 --from it").ok();
    let manual = read(repository("docs/releases.md"));
    let script = code_blocks(&manual, "sh").into_iter().find(|block| block.contains("jq")).unwrap();
    let found = project.sh(&script.replace("https://downloads.example.org", &url)).ok().stdout;
    assert_eq!(found.trim(), format!("{url}/archives/demo-1.0.0-linux-x86_64-cpu.tar.gz"));
}

#[test]
fn a_snapshot_replaces_neither_the_wheels_of_dev_0_nor_a_releases_unversioned_archive() {
    let unversioned = "[archive]\nvariant-name = '{name}-{platform}-{variant}'\n";
    for (tables, version) in [("", "1.5.0-dev.0"), (unversioned, "1.0.0")] {
        for has_records in [true, false] {
            let project = with_folder(Project::bare(), tables);
            release(&project, version);
            if !has_records {
                project.sh("rm -r it/releases").ok();
            }
            let before = snapshot(project.path("it"));
            project.tool("release --to it --set-version 1.5.0-SNAPSHOT").fails(1).says("replaces only its own files");
            assert_eq!(snapshot(project.path("it")), before);
        }
    }
    let project = with_folder(Project::bare(), unversioned);
    release(&project, "1.5.0-SNAPSHOT");
    release(project.edit("demo.c", "a + b", "a + b + (a == 77)"), "1.5.0-SNAPSHOT");
    project.sh("cmp dist/packages/*cpu.tar.gz it/archives/*cpu.tar.gz").ok();
}

#[test]
#[ignore = "needs network, skopeo, pip"]
fn a_second_project_takes_nothing_from_the_first() {
    let first = with_folder(Project::pinned(), MAVEN_GROUP);
    release(&first, "1.0.0");
    release(&first, "1.1.0-dev.1");
    // This leaves what a tool without records would have written.
    first.sh("rm -r it/releases it/oci/project.json it/archives/demo.Artifacts.toml").ok();
    let before = snapshot(first.path("it"));
    let second = with_folder(Project::pinned(), MAVEN_GROUP);
    second.edit("matrix.toml", "name = \"demo\"", "name = \"demo-extra\"\nlib-name = \"demo\"");
    second.sh(&format!("ln -s '{}' it", first.path("it").display())).ok();
    for version in ["1.0.0", "1.1.0-dev.1", "2.0.0"] {
        release(&second, version);
    }
    second.tool("expire --from it --keep 0 --apply").ok();
    second.tool("yank 2.0.0 --from it").ok();

    let after = snapshot(first.path("it"));
    for line in before.lines().filter(|line| !line.ends_with("/Artifacts.toml") && !line.ends_with("simple/index.html"))
    {
        assert!(after.contains(line), "{line}");
    }
    assert_eq!(states(&first), ["1.1.0-dev.1 complete", "1.0.0 complete"]);
    assert_eq!(states(&second), ["2.0.0 yanked", "1.0.0 complete"]);
    for (layout, name) in [("oci", "demo"), ("oci-demo-extra", "demo-extra")] {
        let image = skopeo()
            .args(["inspect", &format!("oci:{}:latest-cpu", first.path("it").join(layout).display())])
            .ok()
            .json();
        assert_eq!(image["Labels"]["org.opencontainers.image.title"], name);
    }
    Site::install(&file_url(&first.path("it/simple")), &["demo-native[cpu]", "demo-extra-native[cpu]"]);

    // The first project repairs the shared indexes for both.
    first.sh("truncate -s 0 it/archives/Artifacts.toml it/simple/index.html").ok();
    first.tool("publish --to it").ok();
    let julia: toml::Table = read(first.path("it/archives/Artifacts.toml")).parse().unwrap();
    assert_eq!(julia.keys().collect::<Vec<_>>(), ["demo", "demo_extra"]);
    assert!(julia["demo_extra"].to_string().contains("demo-extra-1.0.0-linux"));
    assert_eq!(read(first.path("it/simple/index.html")).matches("<a ").count(), 6);
}

#[test]
#[ignore = "needs minio"]
fn a_bucket_is_listed_across_pages_also_when_its_host_names_it() {
    let minio = Daemon::minio();
    let port = minio.port;
    // This stands for the host of the bucket `releases`, and gives three keys to a page.
    let host = Server::start(move |request| {
        let mut path = format!("/releases{}", request.path);
        if path.contains("list-type=2") {
            path += "&max-keys=3";
        }
        strict_s3::for_minio(&Request { path, ..request.clone() }, &[]).forward(port)
    });
    let project = Project::bare();
    project.c_matrix(destination("it", "s3", &format!("{}/team/demo", host.url())));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["it"]).ok();
    for version in ["1.0.0-dev.1", "1.0.0-dev.2", "1.0.0"] {
        tool(&format!("release --allow-untested --to it --set-version {version}"));
    }
    tool("expire --from it --keep 1 --apply");
    let releases = &tool("status --json").json()["destinations"][0]["releases"];
    assert_eq!(strings(releases, "version"), ["1.0.0", "1.0.0-dev.2"]);
    assert_eq!(strings(releases, "state"), ["complete"; 2]);
    assert!(host.take_log().iter().any(|request| request.path.contains("continuation-token")));
}
