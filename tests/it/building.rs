//! Building other people's crates.

use std::process::Command;

use crate::support::{CRATE, LIB_RS, Project, Run, read, sh, sha256, snapshot, stand_ins};

/// Prints the value of a C expression that calls the stage's library, linked both ways.
fn evaluate(project: &Project, variant: &str, library: &str, declarations: &str, expression: &str) -> String {
    project.write(
        "probe.c",
        format!("#include <stdio.h>\n{declarations}\nint main(void) {{ printf(\"%d\", {expression}); }}"),
    );
    let script = r#"cc probe.c "$1/lib/lib$2.so" -Wl,-rpath,"$1/lib" -o shared; cc probe.c "$1/lib/lib$2.a" -o static; [ "$(./shared)" = "$(./static)" ]; ./shared"#;
    sh(script, [&project.stage(variant), &library]).current_dir(&project.dir).ok().stdout
}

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
    project.write(
        "Cargo.toml",
        "[workspace]\nmembers = ['crates/*']\nresolver = '3'\n[workspace.package]\nversion = '0.3.1'",
    );
    project.write(
        "crates/a/Cargo.toml",
        "[package]\nname = 'my-core'\nversion.workspace = true\nedition = '2024'\n[lib]\nname = 'other'",
    );
    project.write("crates/a/src/lib.rs", LIB_RS).write(".cargo/config.toml", "build.target-dir = 'by-config'");
    project.matrix("[core]\ncrate = 'crates/a'");
    project.tool("release").ok().says("1 passed");
    Command::new("readelf").arg("-d").arg(project.stage("cpu").join("lib/libother.so")).ok().says("[libother.so.0.3]");
    assert!(
        project.path("dist/repo/archives/my-core-0.3.1-linux-x86_64-cpu.tar.gz").exists()
            && project.path("by-config/xtask-dist").exists()
    );
    project.tool("build").env("CARGO_TARGET_DIR", project.path("by-variable")).ok();
    assert!(project.path("by-variable/xtask-dist").exists() && !project.path("target").exists());
}

#[test]
fn the_projects_rustflags_still_apply() {
    let project = Project::bare().with_crate(&[]);
    project.write(
        "src/lib.rs",
        "#[unsafe(no_mangle)] extern \"C\" fn flags() -> i32 { cfg!(theirs) as i32 * 10 + cfg!(ours) as i32 }",
    );
    project.matrix("[core]\ncrate = '.'\n[variants.backend.cpu]\nrustflags = ['--cfg=ours']");
    let flags = || evaluate(&project, "cpu", "demo", "int flags(void);", "flags()");
    project.tool("build").env("RUSTFLAGS", "--cfg theirs").ok();
    assert_eq!(flags(), "11");
    project.tool("build").ok();
    assert_eq!(flags(), "1");
    for config in ["build.rustflags = '--cfg theirs'", "[target.'cfg(unix)']\nrustflags = ['--cfg', 'theirs']"] {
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
    project
        .write("../outside/Cargo.toml", "[package]\nname = 'outside'\nedition = '2024'")
        .write("../outside/src/lib.rs", "");
    project.edit("Cargo.toml", "[features]", "[dependencies]\noutside.path = '../outside'\n[features]");
    project.matrix(CRATE).tool("build").ok().says("not reproducible in another folder: `outside`");
}

#[test]
fn a_change_of_the_sdk_alone_rebuilds_and_variants_share_nothing() {
    let project = Project::bare().with_crate(&[]);
    let script = r#"fn main() { println!("cargo::rerun-if-changed=build.rs");
        println!("cargo::rustc-env=SEEN={}", std::fs::read_to_string(std::env::var("KIT").unwrap() + "/include/number").unwrap()); }"#;
    project
        .write("build.rs", script)
        .write("src/lib.rs", "#[unsafe(no_mangle)] extern \"C\" fn seen() -> i32 { env!(\"SEEN\").parse().unwrap() }");
    project.write("a/include/number", "1").write("b/include/number", "2");
    project.matrix("[core]\ncrate = '.'\n[matrix]\nkit = ['a', 'b']\n[variants.kit]\n_defaults.env.KIT = '{sdk}'\na.path = 'a'\nb.path = 'b'");
    let seen = || ["cpu-a", "cpu-b"].map(|variant| evaluate(&project, variant, "demo", "int seen(void);", "seen()"));
    project.tool("build").ok();
    assert_eq!(seen(), ["1", "2"]);
    project.write("a/include/number", "3");
    let variants = project.tool("build --json").ok().json()["variants"].clone();
    assert_eq!(
        (seen(), &variants[0]["fresh"], &variants[1]["fresh"]),
        (["3".into(), "2".into()], &false.into(), &true.into())
    );
}

#[test]
fn a_sibling_that_turns_the_gpu_feature_on_does_not_reach_cpu() {
    let project = Project::bare().with_crate(&["cuda"]);
    project.edit("Cargo.toml", "[workspace]", "[workspace]\nmembers = ['sibling']\ndefault-members = ['.', 'sibling']");
    project.write(
        "sibling/Cargo.toml",
        "[package]\nname = 'sibling'\nedition = '2024'\n[dependencies]\ndemo = { path = '..', features = ['cuda'] }",
    );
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
    assert!(!library.exists() && read(project.stage("cpu").join("include/demo.h")).contains("new"));
}

#[test]
fn a_build_script_sees_each_new_version() {
    let project = Project::bare().with_crate(&[]);
    let script = r#"fn main() { println!("cargo::rerun-if-changed=build.rs"); println!("cargo::rustc-env=V={}", std::env::var("XTASK_DIST_VERSION").unwrap()); }"#;
    project.write("build.rs", script).write(
        "src/lib.rs",
        "#[unsafe(no_mangle)] extern \"C\" fn minor() -> i32 { env!(\"V\")[2..3].parse().unwrap() }",
    );
    for minor in ["1", "2"] {
        project.matrix("[core]\ncrate = '.'").tool(&format!("build --set-version 1.{minor}.0")).ok();
        assert_eq!(evaluate(&project, "cpu", "demo", "int minor(void);", "minor()"), minor);
    }
}

#[test]
fn one_variants_failure_lets_the_others_build_and_publishes_nothing() {
    let project = Project::bare();
    project.c_matrix("[matrix]\nkit = ['bad', 'good']\n[variants.kit]\nbad.env.CFLAGS = '-Dreturn=oops'\ngood = {}");
    project.tool("release").fails(1).says("cpu-bad    FAILED").says("oops").says("2 passed");
    assert!(
        project.stage("cpu-good").exists()
            && !project.path("dist/repo").exists()
            && !project.path("dist/manifest.json").exists()
    );
}

/// A crate with a dependency that exports `stray`, and C code with an export and a constructor.
fn mixed(exports: &str) -> Project {
    let project = Project::bare().with_crate(&[]);
    project.edit("Cargo.toml", "[features]", "[dependencies]\ndep.path = 'dep'\n[features]");
    project
        .write("dep/Cargo.toml", "[package]\nname = 'dep'\nedition = '2024'")
        .write("dep/LICENSE", "The licence of dep.");
    project.write("dep/src/lib.rs", "#[unsafe(no_mangle)] pub extern \"C\" fn stray() -> i32 { 1 }");
    project.write("src/lib.rs", format!("use dep as _;\n{LIB_RS}"));
    project.write("ops.c", "int ops; int demo_ops(void) { return ops; }");
    project.write("op.c", "extern int ops; __attribute__((constructor)) static void enlist(void) { ops += 7; }");
    let script = r#"fn main() {
        let compile = "cc -fPIC -c ops.c -o $OUT_DIR/ops.o && cc -fPIC -c op.c -o $OUT_DIR/op.o && ar rcs $OUT_DIR/libops.a $OUT_DIR/*.o";
        assert!(std::process::Command::new("sh").args(["-c", compile]).status().unwrap().success());
        println!("cargo::rerun-if-changed=op.c\ncargo::rustc-link-lib=static=ops\ncargo::rustc-link-search=native={}", std::env::var("OUT_DIR").unwrap());
    }"#;
    project.write("build.rs", script).matrix(format!("{CRATE}{exports}"));
    project
}

#[test]
fn both_libraries_export_exactly_the_list_and_keep_constructors() {
    let project = mixed("exports = ['demo_*']");
    project.tool("build").ok();
    for library in ["lib/libdemo.so", "lib/libdemo.a"] {
        assert_eq!(exported(project.stage("cpu").join(library)), "demo_add demo_ops");
    }
    assert_eq!(evaluate(&project, "cpu", "demo", "int demo_ops(void);", "demo_ops()"), "7");
    assert_eq!(read(project.stage("cpu").join("licenses/dep-0.0.0/LICENSE")), "The licence of dep.");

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
