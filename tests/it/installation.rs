//! Installing the tool, and a first release by the README's commands.

use std::path::Path;

use crate::sharing;
use crate::support::clients::{Site, clean, file_url};
use crate::support::docs::{example, readme_commands};
use crate::support::{Project, REPOSITORY, Run, fill, fixture, path_with, read, repository, sh, strings};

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

#[test]
#[ignore = "needs network, pip"]
fn full_the_tools_own_wheel_needs_no_rust_and_releases_a_crate() {
    let own = Project::kept("own-wheel");
    let sources = "Cargo.toml Cargo.lock LICENSE README.md build.rs src templates variants ship/{check.sh,matrix.*}";
    sh(&format!(r#"cd "$1" && cp -pR --parents {sources} "$2""#), [&REPOSITORY, &own.dir]).ok();
    own.tool("release --locked --matrix ship/matrix.toml").ok().says("1 passed").says("archive wheel");
    let manifest = own.json("ship/dist/manifest.json");
    assert!(strings(&manifest["artifacts"], "path").iter().any(|path| path.contains("manylinux_2_17_x86_64")));

    let site = Site::install(&file_url(&own.path("ship/dist/repo/simple")), &["xtask-dist"]);
    let program = site.0.path().join("bin/xtask-dist");
    let mut without_rust = clean(&program, site.0.path());
    without_rust.env("PATH", "/nonexistent").env("PYTHONPATH", site.0.path());
    without_rust.arg("--version").ok().says(env!("CARGO_PKG_VERSION"));

    with_tool_on_path(&newcomer(), &readme_commands("xtask-dist init"), &program)
        .env("PYTHONPATH", site.0.path())
        .ok()
        .says("1 passed")
        .says("archive jar wheel image");
    // The program in the wheel, and not the script that starts it, has to serve as the wrapper of rustc.
    let project = sharing::flavoured("project");
    sharing::log_calls(&project);
    with_tool_on_path(&project, "xtask-dist test", &program).env("PYTHONPATH", site.0.path()).ok();
    assert_eq!(sharing::times_compiled(&project, "plain"), 1);
}
