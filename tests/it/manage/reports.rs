//! What `report` and `prune` take from the destinations.

use super::{stage, with_two_folders};
use crate::support::clients::{PYTHON, clean};
use crate::support::http::{Server, answer};
use crate::support::{Project, Run, destination, fixture, read};

#[test]
fn the_report_shows_one_version_and_only_the_sizes_and_states_of_that() {
    let project = with_two_folders(Project::bare(), "");
    let report = |more: &str| project.tool(&format!("report --markdown {more}")).ok();
    report("").says("## demo 1.0.0\n").never_says(" at staging");
    stage(&project, &["1.3.0", "1.4.0", "2.0.0-dev.1"]);
    report("").says("## demo 2.0.0-dev.1\n").says("### 2.0.0-dev.1 at staging");
    report("--set-version 3.0.0").says("## demo 3.0.0\n").says("`cpu`: not built |").says("### 1.4.0 at staging");
    project.tool("build --variant cpu,cu101 --set-version 1.5.0").ok();
    report("").says("## demo 1.5.0\n").says("`cpu`: built |");

    project.sh("rm -r dist").ok();
    project.tool("yank 1.4.0 --from staging").ok();
    report("").says("## demo 1.3.0\n").says("`cpu`: tested (archive ").never_says("1.4.0");
}

#[test]
#[ignore = "needs pip, curl"]
fn the_reports_commands_install_and_its_links_lead_to_files() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.3.0"]);
    let section = project.tool("report --json").ok().json()["published"][0].clone();
    for command in section["commands"].as_array().unwrap() {
        let script =
            format!("pip() {{ '{}' -m pip \"$@\" --target site; }}\n{}", *PYTHON, command["text"].as_str().unwrap());
        clean("bash", &project.dir).args(["-eo", "pipefail", "-c", &script]).ok();
    }
    project.sh("test -d site/demo_native_cpu && test -f demo-1.3.0-linux-x86_64-cpu/lib/libdemo.a").ok();

    let page = read(project.path("dist/report.html"));
    let links: Vec<&str> = page.split("href=\"file://").skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert_eq!(links.len(), 8);
    assert!(links.iter().all(|path| std::path::Path::new(path).is_file()), "{links:?}");
}

#[test]
fn prune_records_the_last_good_release_that_had_the_dropped_variant() {
    let closed = Server::start(|_| answer(401, "", ""));
    let project = with_two_folders(Project::bare(), &destination("closed", "pypi", &closed.url()));
    stage(&project, &["0.7.0", "0.8.0", "0.9.0-rc.1"]);
    project.tool("yank 0.8.0 --from staging").ok();
    project.edit("matrix.toml", "[publish.prod]", "[publish.prod]\nvariants = ['cpu']");
    project.tool("release --to prod --set-version 0.9.0").ok();
    project.edit("matrix.toml", "[\"10.1\"]", "[\"10.1\", \"12.9\"]").edit("matrix.toml", "[\"7\"]", "[\"7\", \"9\"]");
    project.append("matrix.toml", fixture!("lifecycle/successor.toml"));
    let prune = |more: &str| project.tool(&format!("prune --cuda 10.1 --now --force {more}")).ok();
    prune("").says("The last release that has them is 0.7.0").says("the releases at closed are left out");
    prune("--last-release 0.5.0").says("last release 0.5.0").never_says("closed");
}

#[test]
fn the_report_says_where_its_version_is_yanked_or_partial() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.0.0"]);
    project.tool("publish --to prod --partial --allow-untested").ok();
    project.tool("yank 1.0.0 --from staging --reason slow").ok();
    let report = project.tool("report --json").ok().json();
    assert_eq!(
        report["warnings"],
        serde_json::json!(["1.0.0 is only partly at prod", "1.0.0 is yanked at staging: slow"])
    );
    project.tool("report --markdown").ok().says("is yanked at staging");
}
