//! `test`: the evidence that it records, and the gate before publishing.

use serde_json::{Value, json};

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{C_CORE, CRATE, LIB_RS, Project, Run, fixture, folder_destination, read, sha256};

fn evidence(project: &Project, variant: &str) -> Value {
    project.json(&format!("dist/stage/linux-x86_64-{variant}/evidence.json"))
}

#[test]
fn a_failing_test_stops_the_release_by_name() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(CRATE).tool("package").ok();
    project.write("tests/more.rs", fixture!("evidence/failing-tests.rs"));
    project.edit("src/lib.rs", "a + b", "a - b").tool("release").fails(1).says("tests failed: adds, crashes, leaves");
    assert!(!project.path("dist/repo").exists());
    project.tool("publish").fails(1).says("there is no dist/manifest.json");
    let junit = read(project.stage("cpu").join("junit.xml"));
    assert!(junit.contains(r#"tests="6" failures="3" errors="0" skipped="1""#), "{junit}");
    assert!(junit.contains("left: -1"), "{junit}");
}

#[test]
fn evidence_names_the_libraries_and_tells_source_from_shipped() {
    let project = Project::bare().with_crate(&[]);
    let test = fixture!("evidence/loads-shipped.rs");
    project.write("tests/shipped.rs", test).edit("Cargo.toml", "doctest = false", "");
    project.write("src/lib.rs", format!("{}{LIB_RS}", fixture!("evidence/doctest.rs.in")));
    project.matrix(CRATE).tool("test").ok().says("5 passed");
    let found = evidence(&project, "cpu");
    assert_eq!(&found["passed_on_shipped"], &json!(3));
    assert_eq!(&found["passed_on_source"], &json!(2));
    assert_eq!(found["libraries"]["lib/libdemo.so.1"], sha256(project.stage("cpu").join("lib/libdemo.so")));

    project.tool("package").ok().never_says("Testing");
    project.edit("src/lib.rs", "(1, 1), 2", "(1, 1), 3").tool("package").fails(1).says("demo_add (line");
}

#[test]
fn the_two_smoke_programs_must_print_the_same() {
    let project = Project::bare();
    project.write("smoke.c", fixture!("evidence/prints-own-name.c"));
    project
        .c_matrix("")
        .tool("test")
        .fails(1)
        .says("tests failed: smoke-static")
        .says("with the shared library it prints");
}

#[test]
fn a_core_with_no_test_is_untested() {
    let project = Project::bare();
    project
        .matrix(C_CORE.replace("smoke = \"smoke.c\"\n", ""))
        .tool("package")
        .ok()
        .says("untested: the core has no tests");
    assert_eq!(project.json("dist/manifest.json")["variants"][0]["tests"], "untested");
}

/// A crate with one device test, which reads a file of the project.
fn gpu_crate() -> Project {
    let project = Project::bare().with_crate(&["cuda", "cudnn"]).with_toolkit();
    let device = fixture!("evidence/device-test.rs");
    project.write("src/lib.rs", format!("{LIB_RS}{device}")).write("data/input", "7");
    let keys = fixture!("evidence/device-tests.toml");
    project.matrix(format!("{CRATE}{keys}{GPU_MATRIX}{}", folder_destination("shelf")));
    project
}

#[test]
fn a_gpu_variant_is_untested_without_a_device_and_is_published_only_when_allowed() {
    let project = gpu_crate();
    project.tool("test --variant cu101 --require-device").fails(1).says("needs an NVIDIA GPU");
    project
        .tool("test --variant cu101")
        .env("LD_LIBRARY_PATH", project.driver("384.81", &[70]))
        .ok()
        .says("1 need a GPU");
    project
        .tool("release --to shelf")
        .fails(1)
        .says("untested: 3 passed, 1 need a GPU")
        .says("untested: gpu-cu101 (linux-x86_64)");
    assert!(!project.path("shelf").exists());
    assert!(read(project.stage("gpu-cu101").join("junit.xml")).contains("not run: it needs a GPU"));
    project.tool("publish --to shelf --allow-untested").ok();
    project.sh("cat shelf/simple/demo-native-gpu-cu101/*.metadata").ok().says("untested: no test has run on a GPU");
}

#[test]
fn a_copied_stage_passes_on_a_device_and_no_run_without_one_undoes_that() {
    let project = gpu_crate();
    project.tool("test --variant cu101 --no-run").ok();
    assert!(!project.stage("gpu-cu101").join("evidence.json").exists());

    // The other machine has the toolkit, but no sources or compiler, and its copy has lost links and permissions.
    let machine = Project::bare().with_toolkit();
    machine
        .sh("cp -r \"$STAGE\" stage; find stage -type l -delete; find stage -type f -exec chmod 644 {} +")
        .env("STAGE", project.stage("gpu-cu101"))
        .ok();
    let on_device = || {
        let mut tool = machine.tool("test --stage stage --require-device");
        tool.env("PATH", "/nonexistent").env("LD_LIBRARY_PATH", machine.driver("418.39", &[75])).ran()
    };
    on_device().exits(0).says("4 passed");
    machine.sh("cp stage/evidence.json \"$STAGE\"").env("STAGE", project.stage("gpu-cu101")).ok();
    project.tool("test --variant cu101").ok().says("Keeping the earlier pass");
    assert_eq!(evidence(&project, "gpu-cu101")["device"], "driver 418.39, compute capability 7.5");
    project.tool("release --to shelf").ok();

    project.edit("src/lib.rs", "a + b", "(a + b).max(-9)").tool("package --variant cu101").ok().says("untested");
    machine.sh("echo >> stage/lib/libdemo.so.1").ok();
    on_device().exits(1).says("is not as its build left it");
}

#[test]
fn commands_test_a_non_cargo_project() {
    let project = Project::bare().with_toolkit();
    project.write("check.sh", "test -f \"$XTASK_DIST_LIBRARY\"").write("device.sh", "echo the kernel is wrong; exit 3");
    project.c_matrix(format!("{}{GPU_MATRIX}", fixture!("evidence/test-commands.toml")));
    project.tool("test").ok().says("untested: 3 passed, 1 need a GPU");
    let mut staged = project.tool("test --stage dist/stage/linux-x86_64-gpu-cu101");
    staged
        .env("LD_LIBRARY_PATH", project.driver("418.39", &[75]))
        .fails(1)
        .says("device-test-command")
        .says("the kernel is wrong");
}

#[test]
fn damaged_evidence_is_refused_with_the_way_out() {
    let project = Project::bare();
    project.c_matrix("").tool("test").ok();
    project.write("dist/stage/linux-x86_64-cpu/evidence.json", "{").tool("release").fails(1).says("or delete it");
    project.sh("rm dist/stage/*/evidence.json").ok();
    project.tool("release").ok().says("2 passed");
}
