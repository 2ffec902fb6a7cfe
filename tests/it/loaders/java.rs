//! What only the Java loader has to do: extraction, class loaders, modules and ways to call C.

use std::process::{Command, Stdio};

use super::{BUNDLED, EXTERNAL, MAIN};
use crate::support::clients::{class_path, clean, java};
use crate::support::{Project, Run, fixture, sh, snapshot};

fn compile(machine: &Project, source: &str) {
    machine.write("Main.java", source);
    Command::new("javac")
        .current_dir(&machine.dir)
        .arg("-cp")
        .arg(class_path(&EXTERNAL.jars()))
        .args(["-h", ".", "Main.java"])
        .ok();
}

/// How many copies of the library the loader has extracted.
fn copies(machine: &Project) -> usize {
    snapshot(machine.path(".cache")).lines().filter(|line| line.ends_with("libdemo.so.1")).count()
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn sixteen_jvms_make_one_copy_for_each_content() {
    let machine = Project::bare();
    let start =
        |_| java(&machine.dir, &BUNDLED.jars()).args([MAIN, "gpu-cu101"]).stdout(Stdio::piped()).spawn().unwrap();
    let mut jvms: Vec<_> = (0..16).map(start).collect();
    // No sleep, so that the first JVM is killed while it still extracts.
    while !machine.path(".cache/demo-native").exists() {
        std::thread::yield_now();
    }
    jvms[0].kill().unwrap();
    let printed: Vec<_> = jvms.into_iter().map(|jvm| jvm.wait_with_output().unwrap().stdout).collect();
    assert!(printed[1..].iter().all(|text| text == b"gpu-cu101\n"));
    assert!(copies(&machine) == 1);
    assert!(!snapshot(machine.path(".cache")).contains(".aside"));

    machine.sh("truncate -s 100 .cache/demo-native/*/lib/libcudnn.so.7").ok();
    java(&machine.dir, &BUNDLED.jars()).args([MAIN, "gpu-cu101"]).ok();
    // The same version and variant, with other files.
    java(&machine.dir, &EXTERNAL.jars())
        .env("CUDA_PATH", EXTERNAL.project.path("toolkit"))
        .args([MAIN, "gpu-cu101"])
        .ok();
    assert_eq!(copies(&machine), 2);
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn a_damaged_copy_is_replaced_while_other_jvms_start() {
    let machine = Project::bare();
    let load = || java(&machine.dir, &EXTERNAL.jars()).arg(MAIN).stdout(Stdio::piped()).spawn().unwrap();
    load().wait().unwrap();
    let intact = snapshot(machine.path(".cache"));
    let library = machine.sh("ls .cache/demo-native/*/lib/libdemo.so.1").ok().stdout;
    for damage in [fixture!("jvm/overwrite-middle.sh"), "truncate -s 100 \"$1\"", "rm \"$1\""] {
        sh(damage, [&library.trim()]).current_dir(&machine.dir).ok();
        assert_ne!(snapshot(machine.path(".cache")), intact);
        for jvm in [(); 4].map(|()| load()) {
            assert_eq!(jvm.wait_with_output().unwrap().stdout, b"cpu\n");
        }
        assert_eq!(snapshot(machine.path(".cache")), intact);
    }
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn a_library_that_has_changed_inside_its_jar_is_refused() {
    let machine = Project::bare();
    let jars = EXTERNAL.jars();
    clean("jar", &machine.dir).arg("xf").arg(&jars[1]).ok();
    let library = machine.path("META-INF/native/demo/linux-x86_64-cpu/libdemo.so.1");
    sh(fixture!("jvm/overwrite-middle.sh"), [&library]).ok();
    let mut unpacked = java(&machine.dir, &[jars[0].clone(), machine.dir.clone()]);
    unpacked.arg(MAIN).fails(1).says("lib/libdemo.so.1 is missing or has changed since it was packaged");
}

/// A release may have been begun with `--partial` before the tool was upgraded.
#[test]
#[ignore = "needs network, pip, jdk"]
fn a_variant_that_an_older_tool_has_packaged_loads() {
    let machine = Project::bare();
    let jars = EXTERNAL.jars();
    sh(fixture!("jvm/older-variant.sh"), [&jars[1]]).current_dir(&machine.dir).ok();
    assert_eq!(java(&machine.dir, &[jars[0].clone(), machine.dir.clone()]).arg(MAIN).ok().stdout, "cpu\n");
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn it_works_from_a_class_loader_with_urls_of_its_own() {
    let machine = Project::bare();
    machine.write("Nested.java", fixture!("jvm/Nested.java"));
    assert_eq!(clean("java", &machine.dir).arg("Nested.java").args(EXTERNAL.jars()).ok().stdout, "cpu\n");
}

#[test]
#[ignore = "needs network, pip, jdk, namespaces"]
fn a_noexec_or_read_only_cache_is_passed_over_or_named() {
    let machine = Project::bare();
    for (option, cause) in [("noexec", "it is mounted noexec"), ("ro", "Read-only file system")] {
        let run = |cache: &str| {
            let script = fixture!("loaders/java-on-mounted-cache.sh");
            sh(script, [&machine.dir, &option, &class_path(&EXTERNAL.jars()), &cache, &MAIN])
                .env_remove("XDG_CACHE_HOME")
                .ran()
        };
        assert_eq!(run("").exits(0).stdout, "cpu\n");
        run(".cache").exits(1).says(cause).says("set DEMO_CACHE");
    }
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn it_works_from_two_class_loaders_a_merged_jar_and_the_module_path() {
    let machine = Project::bare();
    let source = fixture!("loaders/two-class-loaders/Main.java");
    compile(&machine, source);
    let mut two = java(&machine.dir, std::slice::from_ref(&machine.dir));
    assert_eq!(
        two.env("LD_LIBRARY_PATH", machine.driver("418.39", &[75])).arg("Main").args(BUNDLED.jars()).ok().all(),
        "gpu-cu101\ngpu-cu101\n"
    );

    let merge = fixture!("loaders/merge-jars.sh");
    let jars = BUNDLED.jars();
    sh(merge, [&jars[0], &jars[1], &jars[2]]).current_dir(&machine.dir).ok();
    assert_eq!(
        clean("java", &machine.dir)
            .env("DEMO_CACHE", "fresh")
            .args(["-jar", "all in one.jar", "gpu-cu101"])
            .ok()
            .stdout,
        "gpu-cu101\n"
    );
    assert_eq!(
        clean("java", &machine.dir).arg("-p").arg(class_path(&jars)).args(["-m", "local.demo"]).ok().stdout,
        "cpu\n"
    );
}

#[test]
#[ignore = "needs network, pip, jdk"]
fn a_frontends_jni_library_links_to_the_core() {
    let machine = Project::bare();
    let source = fixture!("loaders/jni/Main.java");
    compile(&machine, source);
    machine.write("glue.c", fixture!("loaders/jni/glue.c"));
    machine
        .sh("cc -shared -fPIC glue.c -I. -L\"$LIB\" -ldemo -o glue.so")
        .env("LIB", EXTERNAL.project.stage("cpu").join("lib"))
        .ok();
    let jars = [EXTERNAL.jars(), vec![machine.dir.clone()]].concat();
    assert_eq!(java(&machine.dir, &jars).arg("Main").ok().stdout, "false 5 [gpu-cu101, cpu]\n");
}

#[test]
#[ignore = "needs network, pip"]
fn the_foreign_function_api_finds_the_loaded_library() {
    let machine = Project::bare();
    let source = fixture!("loaders/foreign-function/Main.java");
    let script = fixture!("loaders/foreign-function/run.sh");
    assert_eq!(
        sh(script, [&EXTERNAL.project.cache, &class_path(&EXTERNAL.jars())])
            .current_dir(&machine.write("Main.java", source).dir)
            .ok()
            .stdout,
        "5\n"
    );
}
