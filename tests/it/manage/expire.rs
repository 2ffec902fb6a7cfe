//! `expire`.

use super::{stage, states, states_in, with_two_folders};
use crate::support::servers::{Daemon, logged_in};
use crate::support::{MAVEN_GROUP, Project, Run, destination, read, snapshot};

/// The names of the files below a folder.
fn files(project: &Project, folder: &str) -> String {
    project.sh(&format!("cd '{folder}'; find . -type f | sort")).ok().stdout
}

#[test]
#[ignore = "needs network"]
fn what_is_left_is_what_the_kept_releases_alone_would_have_made() {
    let project = with_two_folders(Project::pinned(), MAVEN_GROUP);
    stage(&project, &["1.1.0-dev.9", "1.1.0-SNAPSHOT"]);
    stage(project.edit("demo.c", "a + b", "a + b + (a == 77)"), &["1.1.0-SNAPSHOT"]);
    project.tool("release --to staging --set-version 1.1.0-dev.8 --variant cpu --partial").ok();
    for version in ["1.0.0", "1.1.0-dev.10"] {
        project.tool(&format!("release --to staging,prod --allow-untested --set-version {version}")).ok();
    }
    let before = snapshot(project.path("staging"));
    project
        .tool("expire --from staging --keep 1")
        .ok()
        .says("keep     1.1.0-dev.10\ndelete   1.1.0-dev.9\n")
        .says("--apply");
    assert_eq!(snapshot(project.path("staging")), before);

    project.tool("expire --from staging --keep 1 --apply").ok();
    assert_eq!(states(&project, "staging"), ["1.1.0-dev.10 complete", "1.0.0 complete"]);
    assert_eq!(files(&project, "staging"), files(&project, "prod"));
    project
        .sh("diff -r staging/simple prod/simple; diff -r staging/oci prod/oci; diff -r staging/releases prod/releases")
        .ok();
    project.tool("expire --from staging --keep 1 --apply").ok().says("nothing to expire");
}

#[test]
fn a_file_of_the_users_and_one_that_another_release_lists_stay() {
    let frontend =
        "[frontend.java]\ncommand = ['sh', '-c', 'cp frontend.xml {out}/pom.xml']\nartifacts = ['{out}/pom.xml']\n";
    let project = with_two_folders(Project::bare(), frontend);
    project.write(
        "frontend.xml",
        "<project><groupId>org.example</groupId><artifactId>api</artifactId><version>7.0</version></project>",
    );
    stage(&project, &["1.0.0-dev.1", "1.0.0-dev.2"]);
    let own = ["staging/archives/demo-1.0.0-dev.1-notes.txt", "staging/releases/demo/1.0.0-dev.1/notes.txt"];
    for path in own {
        project.write(path, "Mine.");
    }
    let metadata = || read(project.path("staging/maven/org/example/api/maven-metadata.xml"));
    project.tool("expire --from staging --keep 1 --apply").ok();
    assert!(project.path("staging/maven/org/example/api/7.0/api-7.0.pom").exists() && metadata().contains(">7.0<"));
    project.tool("expire --from staging --keep 0 --apply").ok();
    assert!(!project.path("staging/maven/org/example/api/7.0").exists() && !metadata().contains(">7.0<"));
    assert!(own.iter().all(|path| project.path(path).exists()));
}

#[test]
fn a_record_cannot_have_a_file_outside_the_destination_deleted() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.0.0-dev.1"]);
    let record = "staging/releases/demo/1.0.0-dev.1/manifest.json";
    project.edit(record, "archives/demo-1.0.0-dev.1-linux-x86_64-cpu.cdx.json", "../demo.c");
    project.tool("expire --from staging --keep 0 --apply").fails(1).says("lists a file outside the destination");
    assert!(project.path("demo.c").exists());
}

#[test]
#[ignore = "needs network, nginx, pypiserver"]
fn a_maven_server_loses_every_build_of_a_snapshot_and_a_python_index_is_left_to_its_owner() {
    let (nginx, index) = (Daemon::nginx(), Daemon::pypiserver());
    let tables = destination("maven", "maven", &nginx.url()) + &destination("pypi", "pypi", &index.url());
    let project = with_two_folders(Project::pinned(), &format!("{MAVEN_GROUP}{tables}"));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["maven", "pypi"]);
    tool("release --allow-untested --to maven,pypi --set-version 1.0.0-SNAPSHOT").ok();
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    tool("release --allow-untested --to maven --set-version 1.0.0-SNAPSHOT").ok();
    assert_eq!(states_in(tool("status --json --from maven")), ["1.0.0-SNAPSHOT complete"]);

    tool("expire --from maven,pypi --keep 0").ok().says("by hand");
    let applied = tool("expire --from maven,pypi --keep 0 --apply").fails(1);
    applied.says("Delete these with the index's own tools: demo-native==1.0.0.dev0, demo-native-cpu==1.0.0.dev0");
    assert!(!snapshot(nginx.data()).contains("1.0.0"));
    assert!(!read(nginx.data().join("org/example/demo-native/maven-metadata.xml")).contains("SNAPSHOT"));
    project.sh(&format!("rm '{}'/*", index.data().display())).ok();
    tool("expire --from maven,pypi --keep 0 --apply").ok();
}

#[test]
fn a_frontend_that_a_release_without_a_record_may_use_is_neither_yanked_nor_deleted() {
    let frontend =
        "[frontend.java]\ncommand = ['sh', '-c', 'cp frontend.xml {out}/pom.xml']\nartifacts = ['{out}/pom.xml']\n";
    for order in [["1.0.0", "1.1.0-dev.1"], ["1.1.0-dev.1", "1.0.0"]] {
        let project = with_two_folders(Project::bare(), frontend);
        project.write(
            "frontend.xml",
            "<project><groupId>org.example</groupId><artifactId>api</artifactId><version>0.5</version></project>",
        );
        for version in order {
            stage(&project, &[version]);
            project.sh("rm -rf staging/releases/demo/1.0.0").ok();
        }
        for command in ["yank 1.1.0.dev1 --from staging", "expire --from staging --keep 0 --apply"] {
            project.tool(command).ok();
            let dir = project.path("staging/maven/org/example/api");
            assert!(dir.join("0.5/api-0.5.pom").exists(), "{command}");
            assert!(read(dir.join("maven-metadata.xml")).contains("<release>0.5</release>"), "{command}");
        }
        let promoted = project.tool("promote 1.0.0 --from staging --to prod --allow-untested").ok();
        promoted.says("no record lists jars of the frontends (java)").never_says("wheels of the frontends");
    }
}
