//! Stages that move between machines: gathering them, and the stage store.

use crate::support::servers::{Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, destination, fill, fixture, folder_destination, snapshot, strings};

/// The variants `cpu` and `gpu-cu101`, committed.
pub fn committed(project: Project, more: &str) -> Project {
    let project = project.with_toolkit();
    project.c_matrix(format!("device-test-command = ['true']\n{GPU_MATRIX}{more}"));
    project.lock_and_commit();
    project
}

#[test]
fn gathered_stages_give_one_machines_packages_with_nothing_rebuilt() {
    let project = committed(Project::bare(), "");
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("test --variant cu101 --out dist/b").ok();
    project.sh("cp -r dist/b/stage dist/c").ok();
    let driver = project.driver("418.39", &[75]);
    project.tool("test --stage dist/c/linux-x86_64-gpu-cu101").env("LD_LIBRARY_PATH", &driver).ok();
    let mut gather = project.tool("package --stages dist/a dist/b/stage dist/c/linux-x86_64-gpu-cu101");
    gather.env("CC", "/nonexistent").ok().never_says("Building").never_says("Testing");
    assert_eq!(strings(&project.json("dist/manifest.json")["variants"], "tests"), ["passed", "passed"]);
    project.tool("package --out dist/one").env("LD_LIBRARY_PATH", &driver).ok();
    assert_eq!(snapshot(project.path("dist/packages")), snapshot(project.path("dist/one/packages")));
}

#[test]
fn stages_that_are_not_one_release_are_refused() {
    let project = committed(Project::bare(), "");
    let refused = |message: &str| {
        project.tool("package --stages dist/a dist/b").fails(1).says(message);
    };
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("package --stages dist/a").fails(1).says("there is no stage of linux-x86_64-gpu-cu101");
    project.tool("test --variant cu101 --out dist/b --set-version 1.0.1").ok();
    refused("was built as version 1.0.1");
    project.write("LICENSE", "Changed.").tool("test --variant cu101 --out dist/b").ok();
    refused("with changes, but dist/a/stage/linux-x86_64-cpu from commit");
    let second = project.lock_and_commit();
    project.tool("test --variant cu101 --out dist/b").ok();
    refused(&format!("was built from commit {}", &second[..12]));
    project.tool("test --variant cpu --out dist/a").ok();
    project.tool("package --stages dist/a dist/b").ok();
    let info = "dist/b/stage/linux-x86_64-gpu-cu101/stage.json";
    project.sh(&format!(r#"sed -i -E 's/"lock": "......../"lock": "00000000/' {info}"#)).ok();
    refused("was built with a different matrix.lock");
    assert!(!project.path("dist/manifest.json").exists());
}

#[test]
fn stages_of_different_sources_are_refused_without_git_and_when_git_fails() {
    let project = Project::bare().with_toolkit();
    project.c_matrix(GPU_MATRIX);
    for has_repository in [false, true] {
        let tool = |arguments: &str| {
            project
                .tool(arguments)
                .env("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
                .env("GIT_CONFIG_GLOBAL", "/dev/null")
                .env("GIT_CONFIG_NOSYSTEM", "1")
                .ran()
        };
        let first = tool("test --variant cpu").exits(0);
        assert_eq!(first.stderr.contains("git cannot read this repository"), has_repository, "{}", first.stderr);
        project.append("demo.c", "// edited");
        tool("test --variant cu101").exits(0);
        tool("package --stages dist/stage").exits(1).says("was built from different sources");
        tool("test --variant cpu").exits(0);
        tool("package --stages dist/stage").exits(0);
        assert_eq!(project.json("dist/manifest.json")["origin"]["sources"].as_str().unwrap().len(), 64);
        project.lock_and_commit();
    }
}

#[test]
fn the_store_refuses_one_commit_with_two_sets_of_files_and_an_uncommitted_input() {
    let project = committed(Project::bare(), &folder_destination("shelf"));
    project.tool("test --variant cpu").ok();
    project.tool("stage push --variant cpu").ok();
    project.append("demo.c", "// edited").sh("git update-index --assume-unchanged demo.c").ok();
    project.tool("test --variant cu101").ok();
    project.tool("stage push --variant cu101").fails(1).says("was built from different sources");

    project.edit("build.sh", "set -e", "set -e; . ./local.sh").lock_and_commit();
    project.write("local.sh", "true").tool("test").ok();
    project.tool("stage push").fails(1).says("the build read uncommitted files: local.sh");
}

/// Pushes and pulls stages through the destination `it`, which this table defines.
fn check_stage_store(table: &str) {
    let project = committed(Project::bare(), table);
    let stage =
        |project: &Project, arguments: &str| logged_in(project.tool(&format!("stage {arguments}")), &["it"]).ran();
    project.write("LICENSE", "Changed.").tool("test").ok();
    stage(&project, "push --to it").exits(1).says("only stages of a clean commit can be pushed");
    let id = project.lock_and_commit();
    project.tool("test").ok();
    stage(&project, "push --to it").exits(0).says("untested   pushed");
    project.tool("test --variant cu101").env("LD_LIBRARY_PATH", project.driver("418.39", &[75])).ok();
    stage(&project, "push").exits(0).says("passed   already there").says("passed   pushed");
    let pushed = snapshot(project.path("dist/stage"));
    project.sh("rm -r dist").ok();
    project.tool("test").ok();
    stage(&project, "push").exits(0).never_says("pushed");
    project.tool("test").env("CFLAGS", "-O3").ok();
    stage(&project, "push").exits(1).says("the store has different libraries");

    let frontend = Project::bare();
    frontend.matrix(format!("{}{table}", fixture!("stages/frontend-core.toml")));
    stage(&frontend, "pull --version 2.0.0").exits(1).says("no stage of version 2.0.0");
    stage(&frontend, "pull --version 1.0.0 --variant cu101").exits(0);
    assert!(!frontend.stage("cpu").exists());
    stage(&frontend, &format!("pull --from it --commit {id}")).exits(0);
    assert_eq!(snapshot(frontend.path("dist/stage")), pushed);
    stage(&project, "pull").exits(0);
    project.tool("package --stages dist/stage").ok().never_says("untested");
}

#[test]
fn a_folder_stores_the_stages_of_a_clean_commit_and_damage_is_noticed() {
    let store = Project::bare();
    let table = fill(fixture!("stages/folder-store.toml"), &[("path", &store.dir.display())]);
    check_stage_store(&table);
    store.sh("for file in stages/demo/archives/*; do echo >> \"$file\"; done").ok();
    store.c_matrix(&table).tool("stage pull --version 1.0.0").fails(1).says("is damaged");
    assert_eq!(snapshot(store.path("dist/stage")), "");
}

#[test]
#[ignore = "needs minio"]
fn a_bucket_stores_stages() {
    let minio = Daemon::minio();
    check_stage_store(&destination("it", "s3", &format!("{}/releases", minio.url())));
}
