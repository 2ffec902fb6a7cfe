//! The SBOM, judged by the CycloneDX library.

use std::process::Command;

use crate::support::clients::tool;
use crate::support::real::RELEASE;
use crate::support::{CRATE, Project, Run, fixture, read};

#[test]
#[ignore = "needs network, cyclonedx"]
fn the_sbom_is_valid_and_lists_crates_sdks_and_compilers_with_licences() {
    let script = fixture!("sbom/validate.py");
    let listed = Command::new(tool("cyclonedx/bin/python"))
        .args(["-c", script])
        .arg(RELEASE.project.artifact("sbom", "gpu-cu101"))
        .ok();
    let listed = listed
        .says("pkg:conda/cudatoolkit@10.1.243?")
        .says("pkg:conda/cudnn@7.6.5.32?")
        .says("pkg:generic/rustc@")
        .says("pkg:generic/gcc@");
    // `cc` only runs in the build script.
    listed.says("pkg:cargo/matrixmultiply@").says("{'expression': 'MIT OR Apache-2.0'}").never_says("pkg:cargo/cc@");
}

#[test]
fn a_path_dependency_may_inherit_its_licence_from_the_workspace() {
    let project = Project::bare().with_crate(&[]);
    project.copy_fixture("sbom/inherited-license").depend_on("helper.path = 'helper'");
    project.append("Cargo.toml", "[workspace.package]\nlicense = 'Zlib'");
    project.matrix(CRATE).tool("package").ok();
    let sbom: serde_json::Value = serde_json::from_str(&read(project.artifact("sbom", "cpu"))).unwrap();
    let helper = sbom["components"].as_array().unwrap().iter().find(|component| component["name"] == "helper");
    assert_eq!(helper.unwrap()["licenses"][0]["expression"], "Zlib");
}

#[test]
fn the_serial_number_changes_with_the_content_and_only_then() {
    let serial_number = |version: &str| {
        let project = Project::bare();
        project.c_matrix("").tool(&format!("package --set-version {version}")).ok();
        let sbom: serde_json::Value = serde_json::from_str(&read(project.artifact("sbom", "cpu"))).unwrap();
        sbom["serialNumber"].as_str().unwrap().to_owned()
    };
    let first = serial_number("1.0.0");
    assert!(first.starts_with("urn:uuid:"), "{first}");
    assert_eq!(serial_number("1.0.0"), first);
    assert_ne!(serial_number("1.0.1"), first);
}
