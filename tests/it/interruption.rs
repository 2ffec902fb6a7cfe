//! Runs that are cut short by a signal or a full disk.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use crate::support::{Project, Run, fixture, folder_destination, read, sh, wait_until};

#[test]
fn a_signal_stops_the_children_and_leaves_nothing_half_written() {
    let in_a_frontend = fixture!("interruption/hanging-frontend.toml");
    let in_a_test = "test-command = ['sh', 'hang.sh']";
    for (name, number, matrix) in [("INT", 2, in_a_frontend), ("TERM", 15, in_a_test)] {
        let project = Project::bare();
        project.write("hang.sh", fixture!("interruption/hang.sh"));
        let temporary = project.write("tmp/.keep", "").path("tmp");
        let id = project.dir.with_file_name("id");
        let tool = project
            .c_matrix(matrix)
            .tool("release")
            .env("TMPDIR", &temporary)
            .env("ID", &id)
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        wait_until("id", || id.exists());
        sh(r#"kill -"$1" "$2""#, [&name, &tool.id().to_string()]).ok();
        let ended = tool.wait_with_output().unwrap();
        assert!(ended.status.signal() == Some(number), "{ended:?}");
        assert!(ended.stderr.ends_with(b"error: interrupted\n"), "{ended:?}");
        let state = fs_err::read_to_string(format!("/proc/{}/stat", read(&id).trim()));
        assert!(state.is_err() || state.unwrap().contains(") Z "));
        // The build's copy links to the project's neighbours, among which are the temporary files of other tests.
        let mut left = project.sh("find dist tmp ! '(' -type l -path 'dist/work/*/target/package/*' ')'");
        left.ok().never_says(".aside").never_says("packages").never_says("manifest.json");
        assert_eq!(project.stage("cpu").join("evidence.json").exists(), name == "INT");
    }
}

#[test]
#[ignore = "needs namespaces"]
fn a_disk_with_no_room_is_foreseen_by_doctor_and_is_a_clear_error() {
    let project = Project::bare();
    project.c_matrix(folder_destination("small")).write("small/.keep", "").tool("package").ok();
    let on_small_disk = |arguments: &str| {
        sh(fixture!("interruption/on-small-disk.sh"), [&project.tool("").get_program()])
            .args(arguments.split(' '))
            .current_dir(&project.dir)
            .env("XTASK_DIST_CACHE", &project.cache)
            .fails(1)
    };
    on_small_disk("doctor --out small/dist").says("missing: the disk of").says("has 8.00 KiB free");
    for arguments in ["publish --to small", "release --out small/dist"] {
        let listing = on_small_disk(arguments).says("the disk is full").stdout;
        assert!(!listing.contains(".aside"), "{listing}");
    }
}
