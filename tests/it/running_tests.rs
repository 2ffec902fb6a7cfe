//! How tests and builds are run: what they see, how long they may take, and where their output goes.

use std::path::Path;
use std::process::Stdio;

use crate::support::{CRATE, Project, Run, fixture, read, wait_until};

#[test]
fn tests_see_what_cargo_gives_them_here_and_in_a_copied_stage() {
    let project = Project::bare().with_crate(&[]);
    project.copy_fixture("cargo_env").matrix(format!("{CRATE}test-files = ['fixtures']"));
    project.tool("test").ok().says("8 passed");
    project.tool("test").ok().says("8 passed");

    let machine = Project::bare();
    machine
        .sh("cp -r \"$STAGE\" stage; find stage -type f -exec chmod 644 {} +")
        .env("STAGE", project.stage("cpu"))
        .ok();
    project.sh("cargo test --quiet --target-dir target; rm -r target fixtures").ok();
    for _ in 0..2 {
        machine.tool("test --stage stage").ok().says("8 passed");
    }
}

#[test]
fn rust_test_threads_counts_from_the_environment_and_from_cargos_config() {
    let project = Project::bare().with_crate(&[]);
    project.write("tests/exclusive.rs", fixture!("children/exclusive-tests.rs")).matrix(CRATE);
    project.tool("test -j2").env_remove("RUST_TEST_THREADS").fails(1);
    project.tool("test -j2").env("RUST_TEST_THREADS", "1").ok();
    project.write(".cargo/config.toml", "[env]\nRUST_TEST_THREADS = '1'");
    for arguments in ["test -j2", "test -j2 --stage dist/stage/linux-x86_64-cpu"] {
        project.tool(arguments).env_remove("RUST_TEST_THREADS").ok();
    }
}

#[test]
fn a_failure_names_its_profile_its_log_and_a_command_that_runs_it_alone() {
    let project = Project::bare().with_crate(&[]);
    project.append("src/lib.rs", "mod more { #[test] #[should_panic] fn checks() { debug_assert!(false) } }");
    let rerun = "test --variant cpu --only more::checks";
    let log = "dist/logs/linux-x86_64-cpu/tests/lib.demo.test/more.checks.log";
    let ran = project.matrix(CRATE).tool("test").fails(1).says("`cargo test --release`");
    ran.says(log).says(&format!("xtask-dist {rerun}"));
    assert!(read(project.path(log)).contains("did not panic"));

    project.tool(rerun).fails(1).says("tests failed: more::checks");
    project.tool("test --only adds").ok().says("Passed adds");
    project.tool("test --only ads").fails(2).says("there is no test `ads`");
    assert_eq!(project.json("dist/stage/linux-x86_64-cpu/evidence.json")["verdict"], "failed");
}

#[test]
fn a_test_that_times_out_fails_by_name_and_leaves_no_process() {
    let project = Project::bare().with_crate(&[]);
    project.write("tests/hanging.rs", fixture!("children/hanging-test.rs"));
    project.edit("Cargo.toml", "doctest = false", "").append("src/lib.rs", fixture!("children/hanging-doctest.rs.in"));
    project.matrix(format!("{CRATE}test-timeout = '3s'"));
    let ran = project.tool("test").env("PIDS", project.path("../pids")).fails(1);
    ran.says("tests failed: hangs, src/lib.rs - documented").says("about to hang").says("timed out after 3s");
    let ids = read(project.path("../pids"));
    assert_eq!(ids.lines().count(), 2);
    for id in ids.lines() {
        // The command line of a process that has ended, and that nobody has waited for, is empty.
        assert_eq!(fs_err::read(Path::new("/proc").join(id).join("cmdline")).unwrap_or_default(), b"");
    }
}

#[test]
fn a_loud_test_fills_its_log_and_not_memory() {
    let project = Project::bare();
    project.write("check.sh", "yes 'a line of output' | head -c 300000000");
    // A frontend's command runs after the tests, and can ask for the tool's peak memory.
    project.write("peak.sh", "grep VmHWM /proc/$PPID/status");
    project.c_matrix(
        "test-command = ['sh', 'check.sh']\n[frontend.peak]\ncommand = ['sh', 'peak.sh']\nartifacts = ['none']",
    );
    project.tool("package").fails(1).says("made no file");
    let log = project.path("dist/logs/linux-x86_64-cpu/tests/commands/test-command.log");
    assert_eq!(fs_err::metadata(log).unwrap().len(), 300_000_000);
    let peak = read(project.path("dist/.xtask-dist/peak.log"));
    assert!(peak.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() < 150_000, "{peak}");
}

#[test]
fn verbose_output_is_shown_while_the_build_still_runs() {
    let project = Project::bare();
    project.append("build.sh", "echo halfway; until [ -e \"$GO\" ]; do sleep 0.05; done").c_matrix("");
    let said = project.path("../said");
    let stderr = fs_err::File::create(&said).unwrap().into_file();
    let mut tool = project.tool("build -v");
    let mut run = tool.env("GO", project.path("../go")).stdout(Stdio::null()).stderr(stderr).spawn().unwrap();
    wait_until("the build's output", || read(&said).contains("halfway"));
    project.write("../go", "");
    assert!(run.wait().unwrap().success());
}

#[test]
fn full_a_long_build_and_a_slow_test_show_signs_of_life() {
    let project = Project::bare();
    project.append("build.sh", "echo linking; sleep 32").c_matrix("test-command = ['sleep', '62']");
    let ran = project.tool("test").ok().says("the build of cpu, still running after 30s: linking");
    ran.says("the test test-command of cpu, still running after 1m");
}

#[test]
fn a_failed_build_shows_its_first_error_and_its_log() {
    let log = "dist/logs/linux-x86_64-cpu/build.log";
    let project = Project::bare().with_crate(&[]);
    project.write("build.sh", "seq 1000; echo 'a.c:1: error: first'; seq 1000; echo 'error: last'; exit 1");
    let ran = project.c_matrix("").tool("build").fails(1).says("error: first").never_says("error: last").says(log);
    assert!(ran.stderr.lines().count() < 40, "{}", ran.stderr);
    assert!(read(project.path(log)).contains("error: last"));

    project.append("src/lib.rs", "fn a() { first_name() }\nfn b() { last_name() }").matrix(CRATE);
    project.tool("build").fails(1).says("first_name").never_says("last_name").says(log);
    assert!(read(project.path(log)).contains("last_name"));
}
