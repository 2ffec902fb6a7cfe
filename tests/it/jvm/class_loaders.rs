//! Cores with JNI functions, in class loaders and module layers.

use std::sync::LazyLock;

use super::{ONLY_JARS, every_java, jars};
use crate::support::clients::{class_path, clean};
use crate::support::{Project, Run, fixture, sh};

/// Packages the C core with this source added. Its library stays in the process once it is loaded, as many do.
fn jni_core(source: &str, exports: &str) -> Project {
    let project = Project::pinned();
    project.copy_fixture("jvm/class-loaders").append("demo.c", source);
    project.c_matrix(ONLY_JARS);
    project.edit("matrix.toml", "\"demo_*\"", &format!("\"demo_*\", \"{exports}\""));
    project.tool("package").ok();
    project.sh("readelf -d dist/stage/*/lib/libdemo.so.1").ok().says("NODELETE");
    sh(fixture!("jvm/class-loaders/compile.sh"), [&project.artifact("jar", "")]).current_dir(&project.dir).ok();
    project
}

static NAMED: LazyLock<Project> = LazyLock::new(|| jni_core(fixture!("jvm/class-loaders/named.c"), "Java_*"));

/// What the host prints if each class with the native method has a library of its own, which starts afresh.
const COUNTS: &str = "siblings 1 1 2, children 1 1, redeployed 1 1 1 1, shared 1 2\n";

fn check_class_loaders(project: &Project, library: &str) {
    for java in every_java(project) {
        let mut host = clean(&java, &project.dir);
        host.env("DEMO_LIBRARY", library).args(["-cp", "host", "Host"]).args(jars(project));
        assert_eq!(host.ok().stdout, COUNTS, "{}", java.display());
    }
}

#[test]
#[ignore = "needs network, jdk, java8"]
fn a_named_native_method_works_in_every_class_loader() {
    check_class_loaders(&NAMED, "");
}

#[test]
#[ignore = "needs network, jdk, java8"]
fn a_jni_library_that_the_user_names_works_in_every_class_loader() {
    check_class_loaders(&NAMED, "dist/stage/linux-x86_64-cpu/lib/libdemo.so.1");
}

#[test]
#[ignore = "needs network, jdk, java8"]
fn a_registered_native_method_works_in_every_class_loader_that_sees_its_class() {
    let project = jni_core(fixture!("jvm/class-loaders/registered.c"), "JNI_OnLoad");
    check_class_loaders(&project, "");
    project.tool("verify").ok();
}

#[test]
#[ignore = "needs network, jdk"]
fn a_module_in_a_child_layer_works_if_it_is_open_and_is_told_so_otherwise() {
    let run = |directive: &str| {
        let script = fixture!("jvm/class-loaders/run-layer.sh");
        sh(script, [&class_path(&jars(&NAMED)), &directive]).current_dir(&NAMED.dir).ran()
    };
    run("")
        .exits(1)
        .says("cannot load the variant cpu")
        .says("open the package of that class to the module local.demo");
    assert_eq!(run("opens org.example.my_app to local.demo;").exits(0).stdout, "7\n");
}
