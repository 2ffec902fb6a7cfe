//! Every gate draws the same verdict from the recorded runs.

use serde_json::json;

use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Ran, Run, fixture, folder_destination, read, strings};

const GPU_STAGE: &str = "dist/stage/linux-x86_64-gpu-cu101";
/// A script that fails while a file outside the project exists.
const FAILS_IF_BROKEN: &str = "test ! -e \"$BROKEN\"";

/// A committed GPU variant with a `check.sh`, a `device.sh` and the destination `shelf`.
fn gpu_project() -> Project {
    let project = Project::bare().with_toolkit();
    project.write("check.sh", "true").write("device.sh", FAILS_IF_BROKEN).write(".gitignore", "driver-*\nshelf\n");
    let shelf = folder_destination("shelf");
    let matrix = GPU_MATRIX.replace("\"cpu\", ", "");
    project.c_matrix(format!("{}{matrix}{shelf}allow-untested = true", fixture!("evidence/test-commands.toml")));
    project.driver("418.39", &[75]);
    project.lock_and_commit();
    project
}

#[derive(Clone, Copy)]
enum Device {
    Working,
    Broken,
}

fn on_device(project: &Project, arguments: &str, device: Device) -> Ran {
    let broken = match device {
        Device::Working => "/nonexistent",
        Device::Broken => "/",
    };
    project.tool(arguments).env("LD_LIBRARY_PATH", project.path("driver-418.39-75_")).env("BROKEN", broken).ran()
}

fn packaged_verdicts(project: &Project) -> Vec<String> {
    strings(&project.json("dist/manifest.json")["variants"], "tests")
}

#[test]
fn a_failure_on_a_device_stops_every_gate_until_that_test_passes_and_is_then_flaky() {
    let project = gpu_project();
    project.tool("package").ok();
    project.tool("stage push").ok();
    on_device(&project, &format!("test --stage {GPU_STAGE}"), Device::Broken).exits(1);
    project.tool("publish --to shelf").fails(1).says("has failed its tests: device-test-command");
    project.tool("stage push").fails(1).says("failed its tests");
    project.tool("stage pull").ok();
    project.tool("package --stages dist/stage").fails(1).says("failed its tests: device-test-command");
    for arguments in ["test", "package", "release --to shelf"] {
        let ran = project.tool(arguments).fails(1).says("tests failed: device-test-command");
        ran.says("in an earlier run (driver 418.39, compute capability 7.5)");
    }
    assert!(strings(&project.tool("support --json").ok().json()["versions"], "evidence").contains(&"failed".into()));

    on_device(&project, "test", Device::Working).exits(0).says("(1 flaky)");
    project.tool("release --to shelf").ok().says("flaky tests failed earlier");
    assert_eq!(project.json(&format!("{GPU_STAGE}/evidence.json"))["flaky"], json!(["device-test-command"]));
}

#[test]
fn a_pass_does_not_outlive_its_tests_their_data_or_the_run_time_libraries() {
    let project = gpu_project();
    project.write("device.sh", "cat unlisted.txt").write("unlisted.txt", "1");
    for file in ["device.sh", "unlisted.txt", "toolkit/lib/libcudart.so.10.1.243"] {
        on_device(&project, "test", Device::Working).exits(0);
        project.tool("package").ok();
        assert_eq!(packaged_verdicts(&project), ["passed"]);
        project.sh(&format!("echo >>{file}")).ok();
        project.tool("test --no-run").ok();
        assert_eq!(project.json(&format!("{GPU_STAGE}/evidence.json"))["verdict"], "untested", "{file}");
        for arguments in ["package --stages dist/stage", "package"] {
            project.tool(arguments).ok();
            assert_eq!(packaged_verdicts(&project), ["untested"], "{file}");
        }
    }
}

#[test]
fn test_data_counts_file_by_file_when_its_names_are_not_utf_8() {
    let project = gpu_project();
    let names = [r"$(printf 'data-\350')", r"$(printf 'data-\351')"];
    project.write("device.sh", "cat data-*").sh(&format!("echo 1 >{}; echo 2 >{}", names[0], names[1])).ok();
    project.lock_and_commit();
    for name in names {
        on_device(&project, "test", Device::Working).exits(0);
        project.tool("package").ok();
        assert_eq!(packaged_verdicts(&project), ["passed"]);
        project.sh(&format!("echo >>{name}")).ok();
        project.tool("package").ok();
        assert_eq!(packaged_verdicts(&project), ["untested"], "{name}");
    }
}

#[test]
fn gathering_bundles_no_library_under_a_pass_that_another_earned() {
    let project = gpu_project();
    project.append("matrix.toml", "[archive]\nruntime = 'bundled'");
    on_device(&project, "test", Device::Working).exits(0);
    project.sh("echo >>toolkit/lib/libcudart.so.10.1.243").ok();
    project.tool("package --stages dist/stage").ok().says("not those that it was tested with");
    assert_eq!(packaged_verdicts(&project), ["untested"]);
}

#[test]
fn a_pass_in_one_copy_of_a_stage_does_not_hide_a_failure_in_another() {
    let project = gpu_project();
    project.tool("test").ok();
    project.sh(&format!("cp -r {GPU_STAGE} dist/a; cp -r {GPU_STAGE} dist/b")).ok();
    on_device(&project, "test --stage dist/a", Device::Working).exits(0);
    on_device(&project, "test --stage dist/b", Device::Broken).exits(1);
    project.tool("package --stages dist/a dist/b").fails(1).says("dist/b failed its tests");
    project.sh("cp -r dist/b dist/c").ok();
    on_device(&project, "test --stage dist/c", Device::Working).exits(0);
    project.tool("package --stages dist/a dist/b dist/c").ok().says("flaky");
}

#[test]
fn publish_refuses_files_that_failed_a_newer_test_and_a_verdict_that_was_edited() {
    let project = gpu_project();
    project.tool("package").ok();
    let manifest = read(project.path("dist/manifest.json"));
    project.edit("dist/manifest.json", "\"untested\"", "\"passed\"");
    project.tool("publish --to shelf").fails(1).says("as passed, but it was packaged as untested");

    project.write("dist/manifest.json", manifest).write("check.sh", "false").tool("test").fails(1);
    project.tool("publish --to shelf").fails(1).says("has failed its tests: test-command");
    project.write("check.sh", "true").edit("demo.c", "a + b", "a + b + (a == 77)").lock_and_commit();
    project.tool("test").ok();
    project.tool("publish --to shelf").fails(1).says("has failed its tests").says("but this checkout is at commit");
    assert!(!project.path("shelf").exists());
}

#[test]
fn a_test_that_changes_the_stage_fails() {
    let project = Project::bare();
    project.c_matrix("test-command = ['sh', 'check.sh']");
    for script in ["echo >>\"$XTASK_DIST_LIBRARY\"", "touch \"$XTASK_DIST_STAGE/include/extra.h\""] {
        project.write("check.sh", script).tool("release").fails(1).says("a test changed the stage");
        assert!(!project.path("dist/manifest.json").exists());
    }
    project.write("check.sh", "echo >scratch.txt").tool("release").ok();
}

#[test]
fn a_command_with_a_cache_of_its_own_runs_again_after_a_test_is_edited() {
    let project = Project::bare().with_crate(&[]);
    project.write("tests/more.rs", "#[test] fn more() { assert_eq!(1, 1) }");
    project.matrix("[core]\ncrate = '.'\ntest-command = ['cargo', 'test', '--test', 'more']");
    project.tool("test").ok();
    project.tool("test").ok();
    project.edit("tests/more.rs", "1, 1", "1, 2").sh("touch -d 2020-01-01 tests/more.rs").ok();
    project.tool("release").fails(1).says("tests failed: test-command");
    project.edit("tests/more.rs", "1, 2", "2, 2").tool("release").ok().never_says("flaky");
}

#[test]
fn a_pass_under_a_variable_that_updates_snapshots_is_not_reused_without_it() {
    let project = Project::bare();
    project
        .write("../check.sh", "[ -z \"$UPDATE\" ] || echo new >snapshot; grep new snapshot")
        .write("snapshot", "old");
    project.c_matrix(format!("test-command = ['sh', {:?}]", project.dir.with_file_name("check.sh")));
    project.tool("package").env("UPDATE", "1").ok().says("the tests changed snapshot in their copy");
    project.tool("package").env("UPDATE", "1").ok().never_says("Testing");
    project.tool("package").fails(1).says("tests failed");
    assert_eq!(read(project.path("snapshot")), "old");
}
