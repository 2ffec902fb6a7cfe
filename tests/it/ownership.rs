//! The tool replaces and frees only what it made, in the output directory and in the cache.

use crate::support::{Project, Run, fill, fixture, read, sh, sha256, snapshot};

const ARCHIVE: &str = "demo-1.0.0-linux-x86_64-cpu.tar.gz";

fn project() -> Project {
    let project = Project::bare();
    project.c_matrix("");
    project
}

fn listing(project: &Project, dir: &str) -> String {
    project.sh(&format!("ls -A {dir}")).ok().stdout
}

#[test]
fn the_users_files_among_the_packages_survive_every_run() {
    let project = project();
    project.write("packages/web/index.js", "mine").tool("package --out .").ok();
    let signature = format!("packages/{ARCHIVE}.asc");
    project.write(&signature, "mine").write("packages/demo-0.9.0.tar.gz", "mine");
    project.sh("cd packages; sha256sum demo-0.9.0.tar.gz >>SHA256SUMS").ok();

    project.tool("package --out . --set-version 2.0.0").ok();
    for path in ["packages/web/index.js", "packages/demo-0.9.0.tar.gz", &signature] {
        assert_eq!(read(project.path(path)), "mine");
    }
    assert_eq!(project.sh("cd packages; echo *1.0.0*").ok().stdout, format!("{ARCHIVE}.asc\n"));
    project.sh("cd packages; sha256sum --strict --check SHA256SUMS").ok().says("2.0.0");
}

#[test]
fn a_collision_is_refused_before_anything_is_built_or_removed() {
    let sums = format!("{}  mine.cdx.json\n", "0".repeat(64));
    let archive = format!("packages/{ARCHIVE}");
    for (command, path, content) in [
        ("package", "manifest.json", r#"{"name": "My app"}"#),
        ("release", "manifest.json", "not JSON"),
        ("package", "packages", "mine"),
        ("package", "packages/SHA256SUMS", &sums),
        ("package", &archive, "mine"),
        ("report", "report.html", "<p>mine"),
        ("build", "stage/linux-x86_64-cpu/notes", "mine"),
        ("package", "stage/linux-x86_64-cpu/notes", "mine"),
        ("test", "work/linux-x86_64-cpu/notes", "mine"),
        ("build --profile debug", "stage-debug/linux-x86_64-cpu/notes", "mine"),
        ("debug", "stage-debug/python/demo_native/__init__.py", "mine"),
    ] {
        let project = project();
        let mut tool = project.write(path, content).tool(&format!("{command} --out ."));
        if command == "debug" {
            tool.args(["--", "true"]);
        }
        tool.fails(2).says("was not written by xtask-dist").says("--out").never_says("Building");
        assert_eq!(read(project.path(path)), content);
    }
}

#[test]
fn a_wheel_of_the_users_is_not_replaced_and_the_old_packages_stay() {
    let project = project();
    project.tool("package").ok();
    project.write("dist/packages/demo_native-2.0.0-py3-none-any.whl", "mine");
    let before = snapshot(project.path("dist/packages"));
    project.tool("package --set-version 2.0.0").fails(2).says("demo_native-2.0.0-py3-none-any.whl was not written");
    assert_eq!(snapshot(project.path("dist/packages")), before);
}

#[test]
fn files_of_the_users_that_a_command_does_not_write_are_no_collision() {
    let project = project();
    let paths = ["manifest.json", "report.html", "stage/props/list", "work/notes", "packages/SHA256SUMS"];
    for path in paths {
        project.write(path, "mine");
    }
    project.tool("test --out .").ok();
    for path in paths {
        assert_eq!(read(project.path(path)), "mine");
    }
}

#[test]
fn an_output_directory_without_a_ledger_is_adopted() {
    for lost in ["dist/.xtask-dist", "dist/.xtask-dist dist/manifest.json"] {
        let project = project();
        project.tool("package").ok();
        project.write("dist/packages/notes.txt", "mine").sh(&format!("rm -r {lost}")).ok();
        project.tool("package --set-version 2.0.0").ok();
        let names = listing(&project, "dist/packages");
        assert!(names.contains("notes.txt") && !names.contains("1.0.0"), "{names}");
    }
}

#[test]
fn damaged_files_of_the_tools_own_are_replaced() {
    let project = project();
    project.tool("package").ok();
    project.tool("report").ok();
    let before = snapshot(project.path("dist/packages"));
    project.write("dist/manifest.json", "{").write("dist/packages/SHA256SUMS", "damaged");
    project.write(&format!("dist/packages/{ARCHIVE}"), "damaged");
    project.sh("rm dist/stage/*/stage.json dist/work/*/toolchain.fingerprint").ok();
    project.tool("package").ok();
    project.tool("report").ok();
    assert_eq!(snapshot(project.path("dist/packages")), before);
}

#[test]
fn gc_frees_the_tools_entries_and_none_of_the_users_files() {
    let project = Project::bare();
    project.sh("mkdir -p kit/lib; echo kit >kit/lib/file; tar czf kit.tar.gz kit").ok();
    project.c_matrix(fill(fixture!("sdk/archive.toml"), &[("sha256", &sha256(project.path("kit.tar.gz")))]));
    sh(fixture!("ownership/fill-cache.sh"), [&project.cache]).ok();
    let before = snapshot(&project.cache);

    project.tool("package").ok();
    project.tool("sdk gc").ok();
    assert!(snapshot(&project.cache).contains("lib/file"));
    project.tool("sdk gc --all").ok();
    fs_err::remove_dir_all(project.cache.join("locks")).unwrap();
    assert_eq!(snapshot(&project.cache), before);
}
