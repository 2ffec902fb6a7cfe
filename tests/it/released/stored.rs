//! The fields of the JSON files that today's binary writes into stages and archives, for other machines to read.
//!
//! The fields of `evidence.json`, `manifest.json` and the stage store's indexes are those of the `--json` documents.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::Value;

use super::fields::fields;
use super::projects::{self, OLD_DRIVER, fixture};
use crate::support::{CRATE, Project, Run, read};

/// Reads a JSON file of a stage without the entries of `files`, some of which are named by a build id.
fn stage_file(project: &Project, variant: &str, name: &str) -> Value {
    let mut document: Value = serde_json::from_str(&read(project.stage(variant).join(name))).unwrap();
    document["files"].as_object_mut().unwrap().clear();
    // Which variables there are is up to Cargo.
    if let Some(Value::Object(variables)) = document.get_mut("env") {
        variables.clear();
    }
    document
}

#[test]
fn stage_json_and_suite_json_keep_their_fields() {
    let in_c = projects::buildable();
    // The check of this library's version has a form of its own.
    in_c.edit("matrix.toml", "[core]", "[core]\nopens = ['libcudart']");
    projects::commit(&in_c);
    in_c.tool("test --no-run --variant gpu-cu101").ok();

    let in_rust = Project::bare().with_crate(&[]);
    in_rust.matrix(format!("{CRATE}device-tests = 'device::'\n"));
    in_rust.tool("test --no-run").ok();

    let stages = [stage_file(&in_c, "gpu-cu101", "stage.json"), stage_file(&in_rust, "cpu", "stage.json")];
    assert_snapshot!("stage_json", fields(&stages));
    let suites = [stage_file(&in_c, "gpu-cu101", "tests/suite.json"), stage_file(&in_rust, "cpu", "tests/suite.json")];
    assert_snapshot!("suite_json", fields(&suites));
}

#[test]
fn an_archives_variant_json_keeps_its_fields() {
    let project = projects::buildable();
    let deprecation = "[support.cuda.'10.1']\ndeprecated = 2020-01-01\nremoval = 2020-07-01";
    project.matrix(read(fixture("buildable.toml")) + deprecation);
    let library_path = projects::library_path_with_driver(&project, OLD_DRIVER);
    project.tool("package").env("LD_LIBRARY_PATH", library_path).ok();
    let mut documents = Vec::new();
    for variant in ["cpu", "gpu-cu101"] {
        let mut tar = Command::new("tar");
        tar.args(["--to-stdout", "--wildcards", "-xf"]).arg(project.artifact("archive", variant));
        documents.push(tar.arg("*/variant.json").ok().json());
    }
    assert_snapshot!("variant_json", fields(&documents));
}
