//! Jars with several libraries, programs and data.

use std::process::Command;

use super::{ONLY_JARS, every_java, jars};
use crate::support::clients::{class_path, clean, java};
use crate::support::{Project, Run, fixture};

fn package(project: &Project) {
    project.copy_fixture("jvm/products").matrix(format!("{}{ONLY_JARS}", fixture!("jvm/products/matrix.toml")));
    project.tool("package").ok();
    let mut javac = clean("javac", &project.dir);
    javac.args(["--release", "8", "-d", "classes", "Main.java", "-cp"]).arg(project.artifact("jar", "")).ok();
}

fn main_class(project: &Project, java: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = clean(java, &project.dir);
    command.arg("-cp").arg(class_path(&[jars(project), vec!["classes".into()]].concat())).arg("Main");
    command
}

#[test]
#[ignore = "needs network, jdk, java8"]
fn programs_find_their_libraries_and_data_in_any_locale_and_plugins_are_not_loaded() {
    let project = Project::pinned();
    package(&project);
    let listing = Command::new("jar").arg("tf").arg(project.artifact("jar", "cpu")).ok();
    listing.says("linux-x86_64-cpu/libdemo.so.1\n").says("linux-x86_64-cpu/libplugin.so\n");
    for java in every_java(&project) {
        for locale in ["C", "C.UTF-8"] {
            project.sh("rm -rf .cache").ok();
            let ran = main_class(&project, &java).env("LC_ALL", locale).args(["demo-cli", "demo-alias"]).ok();
            assert_eq!(ran.stdout, "demo-cli 42\ndemo-alias 42\nwords\nlibbase.so.0\nlibdemo.so.1\n");
            project
                .sh("cd .cache/*/*; test -x lib/libplugin.so; stat -c %A share/demo/'a, b #1 100% é.txt'")
                .ok()
                .never_says("x");
        }
    }
    main_class(&project, "java").arg("helper").fails(1).says("has no program helper").says("demo-cli, demo-alias");

    project.sh("rm .cache/*/*/bin/demo-alias; echo wordz | tee .cache/*/*/share/demo/*.txt").ok();
    main_class(&project, "java").arg("demo-alias").ok().says("demo-alias 42\nwords\n");

    let library = project.stage("cpu").join("lib/libdemo.so.1");
    project.sh("rm -r .cache").ok();
    main_class(&project, "java").env("DEMO_LIBRARY", library).arg("demo-cli").ok().says("demo-cli 42\nwords\n");
    assert!(!project.path(".cache").exists());
}

#[test]
#[ignore = "needs network, jdk"]
fn programs_alone_can_be_run_and_verified_but_not_loaded() {
    let project = Project::pinned();
    package(project.write("programs-only", ""));
    let ran = main_class(&project, "java").arg("demo-cli").fails(1);
    assert_eq!(ran.stdout, "demo-cli 42\nwords\n");
    ran.says("demo 1.0.0 has programs, and no library to load").says("programPath");
    assert_eq!(java(&project.dir, &jars(&project)).arg("local.demo.NativeLoader").ok().stdout, "cpu\n");
    let checks = project.tool("verify --json").ok().json();
    let of_jar = checks["checks"].as_array().unwrap().iter().find(|check| check["format"] == "jar").unwrap();
    assert_eq!(of_jar["result"], "passed");
}
