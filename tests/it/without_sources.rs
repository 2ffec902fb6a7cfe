//! Commands that build nothing work without Cargo, and without the sources that they do not use.

use std::process::Command;

use crate::support::{CRATE, Project, Run, folder_destination, strings};

/// The tool on a machine where any attempt to run Cargo fails.
fn without_cargo(project: &Project, arguments: &str) -> Command {
    let mut command = project.tool(arguments);
    command.env("CARGO", "/nonexistent/cargo");
    command
}

#[test]
fn list_needs_only_the_manifest_of_the_crate() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE);
    project.sh("rm -r src demo.h smoke.c LICENSE").ok();
    let listing = without_cargo(&project, "list --json").ok().json();
    assert_eq!([&listing["name"], &listing["version"]], ["demo", "1.0.0"]);
    assert_eq!(strings(&listing["variants"], "name"), ["cpu"]);
    without_cargo(&project, "sdk lock").ok();
}

#[test]
fn a_command_that_needs_the_sources_says_what_is_missing_and_where_it_is_named() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE);
    project.sh("rm demo.h").ok();
    for command in ["doctor", "build", "release"] {
        project.tool(command).fails(2).says("no file matches `demo.h`").says("matrix.toml:");
    }
    assert!(!project.dir.join("matrix.lock").exists());
    project.sh("rm -r src").ok();
    project.tool("build").fails(2).says("Cargo cannot read this crate").says("can't find library `demo`");
}

#[test]
fn publish_needs_only_the_matrix_and_the_packages() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(format!("{CRATE}{}", folder_destination("shelf")));
    project.tool("package").ok();
    project.edit("Cargo.toml", "\"demo\"", "\"other\"");
    without_cargo(&project, "publish --to shelf").fails(2).says("the manifest is for demo 1.0.0, not other");
    project.sh("rm -r Cargo.* src target demo.h smoke.c LICENSE").ok();
    without_cargo(&project, "publish --to shelf").ok();
    assert!(project.path("shelf/archives/demo-1.0.0-linux-x86_64-cpu.tar.gz").is_file());
}

#[test]
fn a_frontend_pulls_stages_with_a_matrix_that_only_names_the_core() {
    let core = Project::bare();
    core.c_matrix(folder_destination("shelf"));
    core.lock_and_commit();
    core.tool("test").ok();
    core.tool("stage push").ok();

    let frontend = Project::bare();
    frontend.sh("rm -r ./*").ok();
    let store = core.path("shelf");
    frontend.write("matrix.toml", format!("core.name = 'demo'\npublish.shelf = {{ kind = 'dir', path = {store:?} }}"));
    without_cargo(&frontend, "stage pull --version 1.0.0").ok();
    assert!(frontend.stage("cpu").join("lib/libdemo.so.1").is_file());
    frontend.tool("build").fails(2).says("[core] needs either `crate` or `command`");
}
