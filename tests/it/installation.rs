//! Installing the tool, and a first release by the README's commands.

use std::path::Path;

use crate::support::docs::{example, readme_commands};
use crate::support::{Project, REPOSITORY, Run, fill, fixture, path_with, read, repository, sh};

fn with_tool_on_path(project: &Project, script: &str, program: &Path) -> std::process::Command {
    let mut shell = project.sh(script);
    shell.env("PATH", path_with(program.parent().unwrap()));
    shell.env("XTASK_DIST_CACHE", &project.cache).env_remove("CARGO_TARGET_DIR");
    shell
}

/// A crate with no matrix, and with pins that spare it the channel's index.
fn newcomer() -> Project {
    let project = Project::pinned().with_crate(&[]);
    project.write("matrix.lock", read(repository("matrix.lock")));
    project
}

#[test]
#[ignore = "needs network"]
fn the_readmes_three_commands_release_a_crate() {
    let project = newcomer();
    with_tool_on_path(&project, &readme_commands("xtask-dist init"), env!("CARGO_BIN_EXE_xtask-dist").as_ref())
        .ok()
        .says("1 passed")
        .says("archive jar wheel image");
    assert!(project.stage("cpu").join("include/demo.h").exists());
    assert!(project.stage("cpu").join("licenses/LICENSE").exists());
}

#[test]
#[ignore = "needs network"]
fn full_an_installed_or_embedded_tool_releases_with_no_checkout_around() {
    let tools = Project::bare();
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).join("installs");
    let script = fixture!("installation/install-both-ways.sh");
    sh(script, [&REPOSITORY, &target]).current_dir(&tools.dir).ok();
    for root in ["from-git", "from-package"] {
        with_tool_on_path(&newcomer(), &readme_commands("xtask-dist init"), &tools.path(root).join("bin/xtask-dist"))
            .ok()
            .says("archive jar wheel image");
    }

    let project = newcomer();
    let mut manifest: toml_edit::DocumentMut = read(project.path("Cargo.toml")).parse().unwrap();
    let ours: toml_edit::DocumentMut = read(repository("Cargo.toml")).parse().unwrap();
    manifest["workspace"]["members"] = toml_edit::value(toml_edit::Array::from_iter(["xtask"]));
    manifest["profile"] = ours["profile"].clone();
    project.write("Cargo.toml", manifest.to_string());
    let source = tools.sh("echo -n \"$PWD\"/xtask-dist-*").ok().stdout;
    project.write("xtask/Cargo.toml", fill(fixture!("installation/xtask-Cargo.toml.in"), &[("source", &source)]));
    // In the dev profile and with the same lock, the dependencies that were compiled above serve.
    project
        .write("xtask/src/main.rs", example("docs/adopting.md", "rust", "xtask_dist::"))
        .write(".cargo/config.toml", example("docs/adopting.md", "ini", "alias").replace("--release ", ""))
        .write("Cargo.lock", read(repository("Cargo.lock")));
    let mut shell = project.sh("cargo xtask init; cargo xtask release");
    shell.env("CARGO_TARGET_DIR", &target).env("XTASK_DIST_CACHE", &project.cache).ok().says("archive jar wheel image");
}
