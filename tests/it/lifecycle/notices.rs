//! What users are told as a version is deprecated and dropped.

use super::{aging, in_state};
use crate::support::clients::{Site, file_url, java, skopeo};
use crate::support::{Project, Run, fixture, snapshot};

#[test]
#[ignore = "needs network, pip, jdk, skopeo"]
fn a_version_goes_from_supported_to_dropped_and_users_are_told_at_each_step() {
    let project = aging(Project::pinned());
    let driver = project.driver("418.39", &[75]);
    let loaders = |version: &str, variants: &[&str], named: &str| {
        project.tool(&format!("release --set-version {version} --variant {}", variants.join(","))).ok();
        let site = Site::install(
            &file_url(&project.path("dist/repo/simple")),
            &[&format!("demo-native[{}]", variants.join(","))],
        );
        let jars: Vec<_> = [""].iter().chain(variants).map(|variant| project.artifact("jar", variant)).collect();
        let mut python = site.python();
        let mut java = java(&project.dir, &jars);
        python.args(["-c", "import demo_native as it; it.load(); it.load(); print(it.variant())"]);
        java.arg("local.demo.NativeLoader");
        [python, java].map(|mut it| {
            it.env("LD_LIBRARY_PATH", &driver)
                .env("CUDA_PATH", project.path("toolkit"))
                .env("DEMO_VARIANT", named)
                .ran()
        })
    };
    project.edit("matrix.toml", "majors = 1", "transition-months = 12");
    assert_eq!([in_state(&project, "2026-04-30", "due"), in_state(&project, "2026-05-01", "due")], ["", "10.1"]);
    assert!(loaders("1.0.0", &["cpu", "gpu-cu101"], "").iter().all(|ran| ran.all() == "gpu-cu101\n"));

    project.tool("prune --apply --as-of 2026-08-31").ok();
    let notice = "is deprecated: CUDA 10.1 will be removed on 2027-02-28, and its successor is gpu-cu129";
    for ran in loaders("1.1.0", &["cpu", "gpu-cu101"], "") {
        assert_eq!(ran.stdout.as_str(), "gpu-cu101\n", "{}", ran.stderr);
        assert_eq!(ran.stderr.matches(notice).count(), 1, "{}", ran.stderr);
    }
    project.sh("cat dist/repo/simple/demo-native-gpu-cu101/*1.1.0*.metadata").ok().says(notice).says("7 - Inactive");
    let manifest = fixture!("lifecycle/Deprecation.java");
    java(&project.write("Deprecation.java", manifest).dir, &[])
        .arg("Deprecation.java")
        .arg(project.artifact("jar", "gpu-cu101"))
        .ok()
        .says(notice);
    skopeo()
        .args(["inspect", &format!("oci:{}:1.1.0-gpu-cu101", project.path("dist/repo/oci").display())])
        .ok()
        .says(notice);
    project.tool("support --check --as-of 2027-02-27").ok();
    project.tool("prune --apply --as-of 2027-02-27").ok().says("nothing to prune");
    project.tool("support --check --as-of 2027-02-28").fails(1);

    let published = snapshot(project.path("dist/repo"));
    project.tool("prune --apply --as-of 2027-02-28 --set-version 2.0.0 --last-release 1.1.0").ok();
    assert_eq!(in_state(&project, "2027-02-28", "dropped").as_str(), "10.1 7");
    assert_eq!(snapshot(project.path("dist/repo")), published);
    let last = "was dropped, and the last release that has it is 1.1.0";
    project.tool("build --variant cu101").fails(2).says(last);
    project.tool("select --driver 418.39 --gpu 7.5").ok().says(&format!("gpu-cu101 fits this host, but {last}"));
    project.tool("select --driver 580.65.06 --gpu 7.5").ok().never_says(last);
    for ran in loaders("2.0.0", &["cpu"], "") {
        assert_eq!(ran.says(&format!("gpu-cu101 fits this host, but {last}")).stdout, "cpu\n");
    }
    for ran in loaders("2.0.0", &["cpu"], "gpu-cu101") {
        ran.exits(1).says(last);
    }
}
