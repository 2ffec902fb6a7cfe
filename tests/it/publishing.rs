//! The rules that hold at every destination, shown on folders.

use crate::support::http::{Server, answer};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, read, snapshot, strings};

fn with_shelves(first: &str, second: &str) -> Project {
    let project = Project::bare().with_toolkit();
    let shelf = |name: &str, keys: &str| {
        format!("[publish.{name}]\nkind = 'dir'\npath = '{name}'\nallow-untested = true\n{keys}\n")
    };
    project.c_matrix(format!("{GPU_MATRIX}{}{}", shelf("first", first), shelf("second", second)));
    project
}

fn actions(project: &Project, arguments: &str) -> Vec<String> {
    strings(&project.tool(&format!("publish --json {arguments}")).ok().json()["destinations"][0]["files"], "action")
}

#[test]
fn a_dry_run_prints_the_plan_and_a_second_run_sends_nothing() {
    let project = with_shelves("", "");
    project.tool("package").ok();
    project.tool("publish --to first --dry-run").ok().says("upload   demo_native-1.0.0-py3-none-any.whl");
    assert!(!project.path("first").exists());
    assert_eq!(actions(&project, "--to first --dry-run"), actions(&project, "--to first"));
    let inodes = || project.sh("find first -type f -printf '%i %T@ %p\n' | sort").ok().stdout;
    let before = inodes();
    assert_eq!((actions(&project, "--to first"), inodes()), (vec!["skip".to_owned(); 9], before));
}

#[test]
fn other_bytes_under_a_published_version_change_nothing_anywhere() {
    let project = with_shelves("", "");
    project.tool("release --to second --to local").ok();
    let before = snapshot(project.path("second"));
    project
        .edit("demo.c", "a + b", "a + b + (a == 77)")
        .tool("release --to first --to second")
        .fails(1)
        .says("second: already published with other bytes");
    assert!(snapshot(project.path("second")) == before && !project.path("first").exists());
    assert!(actions(&project, "").contains(&"replace".to_owned()));
    project.sh("cmp dist/packages/*cpu.tar.gz dist/repo/archives/*cpu.tar.gz").ok();
}

#[test]
fn a_byte_that_changed_since_packaging_is_refused() {
    let project = with_shelves("", "");
    project.tool("package").ok();
    project.sh("printf X | dd of=\"$(echo dist/packages/*any.whl)\" bs=1 seek=40 conv=notrunc").ok();
    project.tool("publish --to first").fails(1).says("has changed since it was packaged");
    assert!(!project.path("first").exists());
}

#[test]
fn packages_whose_names_the_matrix_has_changed_since_are_refused() {
    let project = with_shelves("", "");
    project.tool("package").ok();
    project.edit("matrix.toml", "[publish.first]", "[wheel]\nname = 'other'\n[publish.first]");
    project.tool("publish --to first").fails(2).says("demo-native-cpu==1.0.0, which the matrix no longer gives");
    assert!(!project.path("first").exists());
}

#[test]
fn a_file_over_one_limit_stops_all_and_filters_route_it_elsewhere() {
    let project = with_shelves("", "max-size = '2 kB'");
    project.tool("release --to first,second").fails(1).says("over the limit of 1.95 KiB");
    assert!(!project.path("first").exists());

    let project = with_shelves("variants = ['cpu']\nformats = ['wheel']", "variants = ['gpu-*']");
    project.tool("release --to first,second").ok();
    assert_eq!(
        project.sh("ls first first/simple second/simple | xargs").ok().stdout.trim(),
        "first: simple first/simple: demo-native demo-native-cpu index.html second/simple: demo-native demo-native-gpu-cu101 index.html"
    );
}

#[test]
fn a_release_is_whole_or_partial_and_the_loader_comes_last() {
    let project = with_shelves("", "");
    project.tool("release --to first --variant cpu").fails(1).says("not whole without linux-x86_64-gpu-cu101");
    project.tool("publish --to first --partial").ok();
    assert!(
        project.path("first/simple/demo-native-cpu").exists() && !project.path("first/simple/demo-native").exists()
    );
    assert!(!project.path("first/archives/Artifacts.toml").exists());

    project.tool("release --to first --variant gpu-cu101").ok();
    project.tool("release --to second").ok();
    project.sh("sed -i 's|/second/|/first/|' second/archives/*.toml; diff -r first second").ok();
}

#[test]
fn an_index_keeps_earlier_releases_and_the_newest_stays_the_default() {
    let project = with_shelves("", "");
    for version in ["1.10.0", "1.9.0", "2.0.0-rc.1"] {
        project.tool(&format!("package --set-version {version}")).ok();
        project.tool("publish --to first").ok();
    }
    assert_eq!(read(project.path("first/simple/demo-native/index.html")).matches("<a ").count(), 3);
    assert!(read(project.path("first/archives/Artifacts.toml")).contains("demo-1.10.0-linux-x86_64-cpu.tar.gz"));
}

#[test]
fn jars_need_a_group_and_a_destination_must_be_known() {
    let project = with_shelves("", "");
    project.tool("release --to frist").fails(2).says("did you mean `first`?");
    project
        .edit("matrix.toml", "[maven]\nenabled = false", "")
        .tool("release --to first")
        .fails(2)
        .says("need a Maven group");
    assert!(!project.path("dist").exists());
}

#[test]
fn secrets_reach_no_build_no_output_and_no_file() {
    const TOKEN: &str = "pypi-very-secret-token";
    let echo = Server::start(|request| {
        answer(
            if request.writes() { 403 } else { 404 },
            "",
            format!("{:?} is {TOKEN}", request.header("authorization")),
        )
    });
    let project = Project::bare();
    project
        .write("build.sh", format!("env > seen\n{}", read(project.path("build.sh"))))
        .write("test.sh", "env >> seen");
    project
        .c_matrix(format!("test-command = ['sh', 'test.sh']\n[publish.index]\nkind = 'pypi'\nurl = '{}'", echo.url()));
    let mut release = project.tool("release --to index -v");
    release
        .env("XTASK_DIST_INDEX_TOKEN", TOKEN)
        .env("TWINE_PASSWORD", TOKEN)
        .fails(1)
        .says("Basic ***")
        .never_says(TOKEN);
    assert!(read(project.path("seen")).contains("XTASK_DIST_LIBRARY"));
    project.sh(&format!("grep -r {TOKEN} .")).fails(1);

    project
        .edit("matrix.toml", "http://", &format!("http://user:{TOKEN}@"))
        .tool("list")
        .fails(2)
        .says("holds credentials")
        .never_says(TOKEN);
}

#[test]
fn credentials_go_over_plain_http_only_by_leave() {
    // The proxy is where a request for this host would go.
    let (project, proxy) = (Project::bare(), Server::start(|_| answer(403, "", "")));
    project.c_matrix("[publish.index]\nkind = 'pypi'\nurl = 'http://index.example.org/'\n").tool("package").ok();
    let publish = || {
        project
            .tool("publish --to index")
            .env("XTASK_DIST_INDEX_TOKEN", "secret")
            .env("HTTP_PROXY", proxy.url())
            .env("NO_PROXY", "")
            .fails(1)
    };
    publish().says("would go over plain HTTP");
    assert!(proxy.take_log().is_empty());
    project.edit("matrix.toml", "kind =", "allow-http = true\nkind =");
    publish().says("refuses the credentials");
    assert!(proxy.take_log()[0].header("authorization").is_some());
}
