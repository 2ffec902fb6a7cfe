//! `xtask_dist::run`, as a project's own `xtask` calls it.

use std::process::{Command, ExitCode};

use crate::support::{Project, Run, read};

/// Set in the copy of this test that plays the `xtask`. The tool's state is global, so it needs a process of its own.
const IS_XTASK: &str = "TEST_IS_XTASK";

#[test]
fn a_second_run_in_one_process_takes_its_own_options() {
    if std::env::var_os(IS_XTASK).is_some() {
        assert_eq!(xtask_dist::run(["xtask", "build", "-q", "-j", "77", "--timings"]), ExitCode::SUCCESS);
        eprintln!("second run");
        assert_eq!(xtask_dist::run(["xtask", "build"]), ExitCode::SUCCESS);
        return;
    }
    let project = Project::bare();
    project.c_matrix("").append("build.sh", "echo \"$XTASK_DIST_JOBS\" >>\"$JOBS_LOG\"");
    let ran = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "embedding::a_second_run_in_one_process_takes_its_own_options", "--nocapture"])
        .current_dir(&project.dir)
        .env(IS_XTASK, "1")
        .env("JOBS_LOG", project.dir.with_file_name("jobs.log"))
        .env("XTASK_DIST_CACHE", &project.cache)
        .env("RAYON_NUM_THREADS", "3")
        .ok();
    let (first, second) = ran.stderr.split_once("second run").unwrap();
    assert!(!first.contains("Building") && first.contains("total"), "{first}");
    assert!(second.contains("Building") && !second.contains("total"), "{second}");
    assert_eq!(read(project.path("../jobs.log")), "77\n3\n");
}
