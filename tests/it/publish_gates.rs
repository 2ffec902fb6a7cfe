//! `publish` refuses a manifest that does not match the matrix, and packages that failed `verify`.

use serde_json::Value;

use crate::support::{Project, Run, fixture, folder_destination, path_with};

/// Removes the entries of one of the manifest's lists that `is_removed` selects.
fn without(manifest: &Value, list: &str, is_removed: impl Fn(&Value) -> bool) -> Value {
    let mut edited = manifest.clone();
    edited[list].as_array_mut().unwrap().retain(|entry| !is_removed(entry));
    edited
}

#[test]
fn an_edited_manifest_is_neither_published_nor_verified() {
    let project = Project::bare();
    project.c_matrix(format!("[matrix]\nkit = ['a', 'b']\n{}", fixture!("matrix/two-kits.toml"))).tool("package").ok();
    let manifest = project.json("dist/manifest.json");
    for (edited, problem) in [
        (without(&manifest, "variants", |row| row["name"] == "cpu-b"), "belongs to no variant"),
        (
            without(&manifest, "artifacts", |it| it["variant"].is_null()),
            "the loader lacks its wheel demo-native==1.0.0",
        ),
        (without(&manifest, "artifacts", |it| it["kind"] == "sbom"), "lacks its sbom"),
    ] {
        project.write("dist/manifest.json", edited.to_string());
        for command in ["publish", "publish --variant cpu-a --partial", "verify"] {
            project.tool(command).fails(2).says(problem).says("xtask-dist package");
        }
    }
    assert!(!project.path("dist/repo").exists());
}

#[test]
fn a_package_that_failed_verify_is_not_published_until_it_passes() {
    let project = Project::bare();
    project.c_matrix(folder_destination("out") + fixture!("matrix/no-wheels.toml")).tool("package").ok();
    let verify_with = |pkg_config: &str| {
        project.write("bin/pkg-config", pkg_config).sh("chmod +x bin/pkg-config").ok();
        project.tool("verify").env("PATH", path_with(&project.path("bin"))).ran()
    };
    let refusal = "demo-1.0.0-linux-x86_64-cpu.tar.gz failed `verify`";

    verify_with("#!/bin/sh\nexit 1\n").exits(1);
    project.tool("publish --to out --allow-untested").fails(1).says(refusal);
    project.tool("release --to out").fails(1).says(refusal);
    project.tool("verify").env("PATH", "/nonexistent").ok().says("not checked");
    project.tool("publish --to out").fails(1).says(refusal);
    assert!(!project.path("out").exists());

    verify_with(fixture!("verify/pkg-config.sh")).exits(0).says("passed");
    project.tool("publish --to out").ok();
}
