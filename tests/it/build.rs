//! Building other people's crates.

use std::process::Command;

use crate::support::{CRATE, LIB_RS, Project, Run, fill, fixture, read, sh, sha256, snapshot, stand_ins};

/// Prints the value of a C expression that calls the stage's library, linked both ways.
fn evaluate(project: &Project, variant: &str, library: &str, declarations: &str, expression: &str) -> String {
    project.write(
        "../probe/probe.c",
        fill(fixture!("build/probe.c.in"), &[("declarations", &declarations), ("expression", &expression)]),
    );
    sh(fixture!("build/run-probe.sh"), [&project.stage(variant), &library])
        .current_dir(project.path("../probe"))
        .ok()
        .stdout
}

/// The global symbols that a shared or static library defines, sorted.
fn exported(path: std::path::PathBuf) -> String {
    let dynamic = if path.extension().unwrap() == "so" { "-D" } else { "-g" };
    sh(r#"nm "$1" --defined-only "$2" | awk 'NF == 3 { print $3 }' | sort | xargs"#, [&dynamic, &path])
        .ok()
        .stdout
        .trim()
        .to_owned()
}

#[test]
fn names_version_and_target_folder_come_from_cargo() {
    let project = Project::bare();
    project.copy_fixture("build/workspace").write("crates/a/src/lib.rs", LIB_RS);
    project.matrix(fixture!("build/workspace-matrix.toml"));
    project.tool("release").ok().says("1 passed");
    Command::new("readelf").arg("-d").arg(project.stage("cpu").join("lib/libother.so")).ok().says("[libother.so.0.3]");
    assert!(project.path("dist/repo/archives/my-core-0.3.1-linux-x86_64-cpu.tar.gz").exists());
    assert!(project.path("by-config/xtask-dist").exists());
    project.tool("build").env("CARGO_TARGET_DIR", project.path("by-variable")).ok();
    assert!(project.path("by-variable/xtask-dist").exists());
    assert!(!project.path("target").exists());
}

#[test]
fn the_projects_rustflags_still_apply() {
    let project = Project::bare().with_crate(&[]);
    project.write("src/lib.rs", fixture!("build/rustflags/lib.rs"));
    project.matrix(fixture!("build/rustflags/matrix.toml"));
    let flags = || evaluate(&project, "cpu", "demo", "int flags(void);", "flags()");
    project.tool("build").env("RUSTFLAGS", "--cfg theirs").ok();
    assert_eq!(flags(), "11");
    project.tool("build").ok();
    assert_eq!(flags(), "1");
    for config in ["build.rustflags = '--cfg theirs'", fixture!("build/rustflags/target-config.toml")] {
        project.write(".cargo/config.toml", config).tool("build").ok();
        assert_eq!(flags(), "11", "{config}");
    }
}

#[test]
fn another_folder_umask_time_zone_and_job_count_give_the_same_bytes() {
    let release = |folder: &str, setup: &str, jobs: &str| {
        let project = Project::bare_in(folder).with_crate(&[]);
        project.matrix(CRATE).edit("src/lib.rs", "a + b", "a.checked_add(b).unwrap()");
        let tool = project.tool("");
        let mut shell = project.sh(&format!("{setup}; exec \"$TOOL\" release -j {jobs} --out \"$PWD/öut put\""));
        shell
            .env("TOOL", tool.get_program())
            .envs(tool.get_envs().filter_map(|(name, value)| Some((name, value?))))
            .ok();
        (snapshot(project.path("öut put/packages")), read(project.path("öut put/manifest.json")))
    };
    assert_eq!(
        release("plain", "umask 022", "1"),
        release("with späce 'and' $igns", "umask 077; export TZ=Asia/Tokyo", "2")
    );
}

#[test]
fn a_path_dependency_outside_the_workspace_is_said_not_to_reproduce() {
    let project = Project::bare().with_crate(&[]);
    project.write("../outside/Cargo.toml", fixture!("build/outside-Cargo.toml.in")).write("../outside/src/lib.rs", "");
    project.depend_on("outside.path = '../outside'");
    project.matrix(CRATE).tool("build").ok().says("not reproducible in another directory: `outside`");
}

#[test]
fn a_change_of_the_sdk_alone_rebuilds_and_variants_share_nothing() {
    let project = Project::bare().with_crate(&[]);
    let script = fixture!("build/two-sdks/build.rs");
    project.write("build.rs", script).write("src/lib.rs", fixture!("build/two-sdks/lib.rs"));
    project.write("a/include/number", "1").write("b/include/number", "2");
    project.matrix(fixture!("build/two-sdks/matrix.toml"));
    let seen = || ["cpu-a", "cpu-b"].map(|variant| evaluate(&project, variant, "demo", "int seen(void);", "seen()"));
    project.tool("build").ok();
    assert_eq!(seen(), ["1", "2"]);
    project.write("a/include/number", "3");
    let variants = project.tool("build --json").ok().json()["variants"].clone();
    assert_eq!(seen(), ["3", "2"]);
    assert_eq!(variants[0]["fresh"], false);
    assert_eq!(variants[1]["fresh"], true);
}

#[test]
fn a_sibling_that_turns_the_gpu_feature_on_does_not_reach_cpu() {
    let project = Project::bare().with_crate(&["cuda"]);
    project.edit("Cargo.toml", "[workspace]", fixture!("build/sibling/workspace.toml"));
    project.write("sibling/Cargo.toml", fixture!("build/sibling/Cargo.toml.in"));
    project
        .write("sibling/src/lib.rs", "")
        .write("src/lib.rs", format!("#[cfg(feature = \"cuda\")] compile_error!(\"CUDA is on\");\n{LIB_RS}"));
    project.matrix(CRATE).tool("test").ok();
    project.sh("cargo check --quiet").fails(101).says("CUDA is on");
}

#[test]
fn a_feature_that_the_crate_lacks_names_the_overlay() {
    let project = Project::bare().with_crate(&["nvidia"]).with_toolkit();
    project.matrix(format!("{CRATE}{}", stand_ins::GPU_MATRIX));
    project.tool("build --variant cu101").fails(2).says("set `features` in [variants.backend.gpu]").says("[nvidia]");
}

#[test]
fn a_stage_holds_only_what_this_build_made() {
    let project = Project::bare();
    project.c_matrix("").tool("build").ok();
    let library = project.stage("cpu").join("lib/libdemo.so.1");
    let digest = sha256(&library);
    project.tool("build").ok().says("fresh");
    project.write("dist/stage/linux-x86_64-cpu/lib/libold.so", "old").tool("build").ok();
    assert!(!project.stage("cpu").join("lib/libold.so").exists());
    project.write("dist/stage/linux-x86_64-cpu/lib/libdemo.so.1", "damaged").tool("build").ok();
    assert_eq!(sha256(&library), digest);
    project.write("demo.h", "int demo_add(int, int); /* new */").tool("build --set-version 2.0.0").ok();
    assert!(!library.exists());
    assert!(read(project.stage("cpu").join("include/demo.h")).contains("new"));
}

#[test]
fn a_build_script_sees_each_new_version() {
    let project = Project::bare().with_crate(&[]);
    let script = fixture!("build/version/build.rs");
    project.write("build.rs", script).write("src/lib.rs", fixture!("build/version/lib.rs"));
    for minor in ["1", "2"] {
        project.matrix("core.crate = '.'").tool(&format!("build --set-version 1.{minor}.0")).ok();
        assert_eq!(evaluate(&project, "cpu", "demo", "int minor(void);", "minor()"), minor);
    }
}

#[test]
fn one_variants_failure_lets_the_others_build_and_publishes_nothing() {
    let project = Project::bare();
    project.c_matrix(fixture!("build/one-bad-variant.toml"));
    project.tool("release").fails(1).says("cpu-bad    FAILED").says("oops").says("2 passed");
    assert!(project.stage("cpu-good").exists());
    assert!(!project.path("dist/repo").exists());
    assert!(!project.path("dist/manifest.json").exists());
}

/// A crate with a dependency that exports `stray`, and C code with an export and a constructor.
fn mixed_crate(exports: &str) -> Project {
    let project = Project::bare().with_crate(&[]);
    project.copy_fixture("build/mixed").depend_on("dep.path = 'dep'");
    project.write("src/lib.rs", format!("use dep as _;\n{LIB_RS}"));
    project.matrix(format!("{CRATE}{exports}"));
    project
}

#[test]
fn both_libraries_export_exactly_the_list_and_keep_constructors() {
    let project = mixed_crate("exports = ['demo_*']");
    project.tool("build").ok();
    for library in ["lib/libdemo.so", "lib/libdemo.a"] {
        assert_eq!(exported(project.stage("cpu").join(library)), "demo_add demo_ops");
    }
    assert_eq!(evaluate(&project, "cpu", "demo", "int demo_ops(void);", "demo_ops()"), "7");
    assert_eq!(read(project.stage("cpu").join("licenses/dep-0.0.0/LICENSE")), "The licence of dep.\n");

    project.matrix(CRATE).tool("build").ok();
    assert_eq!(exported(project.stage("cpu").join("lib/libdemo.a")), "demo_add");
    project
        .matrix(format!("{CRATE}exports = ['demo_add', 'demo_gone']"))
        .tool("build")
        .fails(1)
        .says("does not define: demo_gone");
}

#[test]
fn a_debug_build_has_a_stage_of_its_own() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).tool("build").ok();
    let release = snapshot(project.stage("cpu"));
    project.tool("build --profile debug").ok();
    project.sh("readelf -S dist/stage-debug/linux-x86_64-cpu/lib/libdemo.so").ok().says(".debug_info");
    project
        .sh("readelf -S dist/stage/linux-x86_64-cpu/lib/libdemo.so")
        .ok()
        .never_says(".debug_info")
        .never_says(".symtab");
    assert_eq!(snapshot(project.stage("cpu")), release);
}

#[test]
#[ignore = "needs sccache"]
fn a_rustc_wrapper_keeps_working() {
    let project = Project::bare().with_crate(&[]);
    let cached = |mut command: std::process::Command| {
        command
            .env("SCCACHE_DIR", project.path("../sccache"))
            .env("SCCACHE_SERVER_UDS", project.path("../socket"))
            .env("SCCACHE_IDLE_TIMEOUT", "60");
        command.env("RUSTC_WRAPPER", "sccache").ok()
    };
    project.matrix(CRATE).depend_on("dep.path = 'dep'");
    project.write("dep/Cargo.toml", fixture!("build/mixed/dep/Cargo.toml.in")).write("dep/src/lib.rs", "");
    let mut builds = Vec::new();
    for _ in 0..2 {
        project.sh("rm -rf target dist").ok();
        cached(project.tool("test"));
        builds.push(snapshot(project.stage("cpu").join("lib")));
    }
    let stats = cached(project.sh("sccache --show-stats --stats-format json; sccache --stop-server >&2")).json();
    assert!(builds[0] == builds[1], "{stats}");
    assert!(stats["stats"]["cache_hits"]["counts"]["Rust"].as_u64() > Some(0), "{stats}");
}

#[test]
fn a_compiler_may_have_a_wrapper_and_flags() {
    for compiler in ["cc -DFROM_CC=7", "env cc -DFROM_CC=7"] {
        let project = Project::bare();
        project.c_matrix("").append("demo.c", "_Static_assert(FROM_CC == 7, \"\");");
        project.append("smoke.c", "_Static_assert(FROM_CC == 7, \"\");");
        project.tool("doctor").env("CC", compiler).ok();
        project.tool("test").env("CC", compiler).ok().says("2 passed");
    }
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).tool("test").env("CC", "cc -m64").ok().says("3 passed");
}
