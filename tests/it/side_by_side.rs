//! Variants that are built at once, and what they must not share.

use crate::support::{CRATE, LIB_RS, Project, Run, read};

/// For a build script or a test: `log` notes an event of its variant, and `meet` waits for another's.
const EVENTS: &str = r#"
#[allow(dead_code)]
mod events {
    pub fn variant() -> String { std::env::var("XTASK_DIST_VARIANT").unwrap() }
    pub fn log(event: &str) {
        let mut file = std::fs::OpenOptions::new().create(true).append(true).open("events").unwrap();
        std::io::Write::write_all(&mut file, format!("{event} {}\n", variant()).as_bytes()).unwrap();
    }
    pub fn meet(line: &str) {
        let pause = || std::thread::sleep(std::time::Duration::from_millis(50));
        assert!((0..2400).any(|_| std::fs::read_to_string("events").unwrap().contains(line) || (pause(), false).1));
    }
    pub fn linger() {
        log("begin");
        std::thread::sleep(std::time::Duration::from_millis(700));
        log("end");
    }
}"#;

fn project(values: &[&str], script: &str, test: &str) -> Project {
    let project = Project::bare().with_crate(&[]);
    let defined: String = values.iter().map(|value| format!("{value} = {{}}\n")).collect();
    project.matrix(format!("{CRATE}[matrix]\nkit = {values:?}\n[variants.kit]\n{defined}"));
    project.write(
        "build.rs",
        format!("{EVENTS} fn main() {{ println!(\"cargo::rerun-if-changed=build.rs\"); {script} }}"),
    );
    project.write("src/lib.rs", format!("{LIB_RS}{EVENTS} #[test] fn own() {{ {test} }}"));
    project
}

/// The most that had begun and not ended, in the events since the last call.
fn most_at_once(project: &Project) -> i32 {
    let events = read(project.path("events"));
    fs_err::remove_file(project.path("events")).unwrap();
    let running = events.lines().scan(0, |running, line| {
        *running += if line.starts_with("begin") { 1 } else { -1 };
        Some(*running)
    });
    running.max().unwrap()
}

#[test]
fn one_variant_is_tested_while_another_still_compiles() {
    let script = r#"events::log("compiles"); if events::variant() == "cpu-a" { events::meet("tests cpu-b") }"#;
    let project = project(&["a", "b"], script, r#"events::log("tests")"#);
    let ran = project.tool("test -j2 --json").ok();
    assert!(read(project.path("events")).ends_with("tests cpu-b\ntests cpu-a\n"));
    assert_eq!(ran.json()["variants"][0]["name"], "cpu-a");
}

#[test]
fn all_variants_together_keep_to_the_job_count() {
    let project = project(&["a", "b", "c"], "events::linger()", "");
    let most = |arguments: &str, variable: Option<(&str, &str)>| {
        project.edit("build.rs", "fn main", "fn  main").edit("build.rs", "fn  main", "fn main");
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
    let script = r#"let flags = std::env::var("CARGO_MAKEFLAGS").unwrap();
        let pipe = std::fs::read_link(format!("/proc/self/fd/{}", flags.rsplit(',').next().unwrap())).unwrap();
        events::log(&pipe.display().to_string())"#;
    let project = project(&["a", "b"], script, "");
    project.tool("build -j3").ok();
    let events = read(project.path("events"));
    let pipes: Vec<&str> = events.lines().map(|line| line.split(' ').next().unwrap()).collect();
    assert!(matches!(pipes[..], [a, b] if a == b && a.starts_with("pipe:")), "{events}");
}

#[test]
fn the_tests_of_two_variants_never_run_at_once() {
    let project = project(&["a", "b", "c"], "", "events::linger()");
    project.tool("test --no-run").ok();
    project.tool("test -j8").ok();
    assert_eq!(most_at_once(&project), 1);
}

#[test]
fn a_build_command_runs_for_one_variant_at_a_time() {
    let project = Project::bare();
    project.edit("build.sh", "set -e", "set -e; echo begin >>events; sleep 0.3; echo end >>events");
    project.c_matrix("[matrix]\nkit = ['a', 'b']\n[variants.kit]\na = {}\nb = {}").tool("build -j8").ok();
    assert_eq!(most_at_once(&project), 1);
}

#[test]
fn a_header_that_the_build_script_writes_is_staged_with_its_own_variant() {
    let script = r#"std::fs::write("demo.h", format!("// {}", events::variant())).unwrap();
        events::log("wrote"); events::meet("wrote cpu-a"); events::meet("wrote cpu-b")"#;
    let project = project(&["a", "b"], script, "");
    project.tool("build -j2").ok().says("demo.h was written during the build");
    assert_eq!(["cpu-a", "cpu-b"].map(|it| read(project.stage(it).join("include/demo.h"))), ["// cpu-a", "// cpu-b"]);
}

#[test]
fn a_job_count_beyond_any_machine_starts_no_more_threads_than_are_of_use() {
    let project = Project::bare().with_crate(&[]);
    project.matrix(format!("{CRATE}test-command = ['sh', '-c', 'ls /proc/$PPID/task >threads']"));
    project.tool("release -j 100000").ok();
    assert!(read(project.path("threads")).lines().count() < 300);
}
