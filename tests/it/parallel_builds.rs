//! Variants and runs that build at the same time, and what they must not share.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use crate::support::{CRATE, Project, Run, fill, fixture, read, wait_until};

/// For a build script or a test: `log` notes an event of its variant, and `meet` waits for another's.
const EVENTS: &str = fixture!("parallel/events.rs");

/// A crate with a variant for each value, whose build script and test run this code with `EVENTS`.
fn with_kits(values: &[&str], script: &str, test: &str) -> Project {
    let project = Project::bare().with_crate(&[]);
    project.matrix(format!("{CRATE}{}", kit_axis(values)));
    let events = fill(EVENTS, &[("events", &project.path("../events").display())]);
    project
        .write("build.rs", &events)
        .append("build.rs", &fill(fixture!("parallel/build.rs.in"), &[("body", &script)]));
    project
        .append("src/lib.rs", &events)
        .append("src/lib.rs", &fill(fixture!("parallel/test.rs.in"), &[("body", &test)]));
    project
}

/// A matrix with one axis, whose values change nothing but the variant's name.
fn kit_axis(values: &[&str]) -> String {
    let tables: String = values.iter().map(|value| format!("[variants.kit.{value}]\n")).collect();
    fill(fixture!("parallel/kit-axis.toml.in"), &[("values", &format!("{values:?}")), ("tables", &tables)])
}

/// The most that had begun and not ended, in the events since the last call.
fn most_at_once(project: &Project) -> i32 {
    let events = read(project.path("../events"));
    fs_err::remove_file(project.path("../events")).unwrap();
    let mut running = 0;
    let mut most = 0;
    for line in events.lines() {
        running += if line.starts_with("begin") { 1 } else { -1 };
        most = most.max(running);
    }
    assert!(most > 0, "{events}");
    most
}

#[test]
fn one_variant_is_tested_while_another_still_compiles() {
    let script = fixture!("parallel/wait-for-tests.rs.in");
    let project = with_kits(&["a", "b"], script, r#"events::log("tests")"#);
    let ran = project.tool("test -j2 --json").ok();
    assert!(read(project.path("../events")).ends_with("tests cpu-b\ntests cpu-a\n"));
    assert_eq!(ran.json()["variants"][0]["name"], "cpu-a");
}

#[test]
fn all_variants_together_keep_to_the_job_count() {
    let project = with_kits(&["a", "b", "c"], "events::linger()", "");
    let most = |arguments: &str, variable: Option<(&str, &str)>| {
        project.append("build.rs", "// edited");
        project.tool(arguments).env_remove("CARGO_BUILD_JOBS").envs(variable).ok();
        most_at_once(&project)
    };
    assert!(most("build -j2", None) <= 2);
    assert_eq!(most("build -j1", None), 1);
    assert_eq!(most("build", Some(("CARGO_BUILD_JOBS", "1"))), 1);
    project.write(".cargo/config.toml", "build.jobs = 1");
    assert_eq!(most("build", None), 1);
}

#[test]
fn cargo_takes_its_further_jobs_from_the_one_server() {
    // With no server of ours, each Cargo would make a pipe of its own.
    let script = fixture!("parallel/log-jobserver.rs.in");
    let project = with_kits(&["a", "b"], script, "");
    project.tool("build -j3").ok();
    let events = read(project.path("../events"));
    let pipes: Vec<&str> = events.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert!(matches!(pipes[..], [a, b] if a == b && a.starts_with("pipe:")), "{events}");
}

#[test]
fn the_tests_of_two_variants_never_run_at_once() {
    let project = with_kits(&["a", "b", "c"], "", "events::linger()");
    project.tool("test --no-run").ok();
    project.tool("test -j8").ok();
    assert_eq!(most_at_once(&project), 1);
}

#[test]
fn commands_run_side_by_side_unless_they_are_told_where_the_checkout_is() {
    let project = Project::bare();
    let lingering = r#"set -e; echo begin >>"$EVENTS"; sleep 1; echo end >>"$EVENTS""#;
    project.edit("build.sh", "set -e", lingering).c_matrix(kit_axis(&["a", "b"]));
    let most = |arguments: &str, workspace: &Path| {
        project.tool(arguments).env("EVENTS", project.dir.with_file_name("events")).env("WORKSPACE", workspace).ok();
        most_at_once(&project)
    };
    assert_eq!(most("build -j8", Path::new("/")), 2);
    assert_eq!(most("build -j1", Path::new("/")), 1);
    assert_eq!(most("build -j8", &project.dir), 1);
}

#[test]
fn a_header_that_the_build_script_writes_is_staged_with_its_own_variant() {
    let script = fixture!("parallel/write-header.rs.in");
    let project = with_kits(&["a", "b"], script, "");
    project.tool("build -j2").ok().never_says("warning");
    assert_eq!(["cpu-a", "cpu-b"].map(|it| read(project.stage(it).join("include/demo.h"))), ["// cpu-a", "// cpu-b"]);
}

#[test]
fn a_job_count_beyond_any_machine_starts_no_more_threads_than_are_of_use() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(format!("{CRATE}test-command = ['sh', '-c', 'ls /proc/$PPID/task >\"$THREADS\"']"));
    project.tool("release -j 100000").env("THREADS", project.path("../threads")).ok();
    assert!(read(project.path("../threads")).lines().count() < 300);
}

#[test]
fn a_second_run_in_one_folder_waits_for_the_first() {
    let project = Project::bare();
    project
        .write("build.sh", format!("{}{}", fixture!("parallel/wait-for-go.sh"), read(project.path("build.sh"))))
        .c_matrix("");
    let log = || fs_err::File::create(project.path("../log")).unwrap().into_file();
    let mut first =
        project.tool("release -q").env("SIGNALS", project.path("..")).stdout(Stdio::null()).spawn().unwrap();
    wait_until("busy", || project.path("../busy").exists());
    let mut second =
        project.tool("release").env("SIGNALS", project.path("..")).stdout(Stdio::null()).stderr(log()).spawn().unwrap();
    while !read(project.path("../log")).contains("Waiting for another run") {
        assert!(second.try_wait().unwrap().is_none());
        std::thread::sleep(Duration::from_millis(10));
    }
    project.write("../go", "");
    assert!(first.wait().unwrap().success());
    assert!(second.wait().unwrap().success());
}
