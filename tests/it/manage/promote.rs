//! `promote` sends the same bytes through the same gates as `publish`.

use super::{stage, states, with_two_folders};
use crate::support::servers::{Daemon, logged_in};
use crate::support::{MAVEN_GROUP, Project, Run, destination, fixture, folder_destination, snapshot};

fn promote(project: &Project, more: &str) -> std::process::Command {
    project.tool(&format!("promote 1.0.0 --from staging --to prod {more}"))
}

#[test]
#[ignore = "needs network"]
fn a_promotion_needs_only_the_matrix_and_gives_what_publishing_does() {
    let frontend =
        "[frontend.java]\ncommand = ['sh', '-c', 'cp frontend.xml {out}/pom.xml']\nartifacts = ['{out}/pom.xml']\n";
    let project = with_two_folders(Project::pinned(), &format!("{MAVEN_GROUP}{frontend}"));
    project.write(
        "frontend.xml",
        "<project><groupId>org.example</groupId><artifactId>api</artifactId><version>1.0.0</version></project>",
    );
    project.tool("release --to staging").env("SOURCE_DATE_EPOCH", "1500000000").ok();
    project.sh("find . -mindepth 1 -maxdepth 1 ! -name matrix.toml ! -name staging -exec rm -r {} +").ok();
    promote(&project, "--allow-untested --dry-run").env("PATH", "").ok().says("Plan for prod");
    assert_eq!(project.sh("ls -A | xargs").ok().stdout, "matrix.toml staging\n");

    promote(&project, "--allow-untested").env("PATH", "").ok();
    project.sh("sed -i 's|/prod/|/staging/|' prod/archives/*.toml; diff -r -x 'maven-metadata.*' staging prod").ok();
}

#[test]
fn an_untested_variant_needs_permission_also_when_only_its_package_says_so() {
    let project = with_two_folders(Project::bare(), "");
    stage(&project, &["1.0.0"]);
    promote(&project, "").fails(1).says("untested: gpu-cu101");
    project.edit("staging/releases/demo/1.0.0/manifest.json", "untested", "passed");
    promote(&project, "").fails(1).says("untested: gpu-cu101");
    project.sh("rm -r staging/releases staging/archives").ok();
    project.edit("matrix.toml", "[publish.prod]", "[publish.prod]\nformats = ['wheel']");
    promote(&project, "").fails(1).says("untested: gpu-cu101 (linux-x86_64)").never_says("cpu (");
    assert!(!project.path("prod").exists());
}

#[test]
fn a_failure_that_this_machine_has_seen_since_stops_a_promotion() {
    let project = with_two_folders(Project::bare(), "");
    project.edit("matrix.toml", "smoke =", "test-command = ['sh', '-c', 'test ! -e \"$BROKEN\"']\nsmoke =");
    let broken = project.path("../broken");
    project.tool("release --to staging").env("BROKEN", &broken).ok();
    project.write("../broken", "").tool("test --variant cpu").env("BROKEN", &broken).fails(1);
    promote(&project, "--allow-untested").fails(1).says("linux-x86_64-cpu has failed its tests");
}

#[test]
fn the_targets_own_rules_apply() {
    let project = with_two_folders(Project::bare(), "");
    project.write(".gitignore", "/dist\n/staging\n/prod\n").sh(fixture!("demo/commit.sh")).ok();
    stage(project.edit("demo.c", "a + b", "b + a"), &["1.0.0"]);
    for (key, error) in [("require-clean = true", "uncommitted changes"), ("max-size = '1 kB'", "over the limit")] {
        project.edit("matrix.toml", "[publish.prod]", &format!("[publish.prod]\n{key}"));
        promote(&project, "--allow-untested").fails(1).says(error);
        project.edit("matrix.toml", key, "");
    }
    assert!(!project.path("prod").exists());
    project.edit("demo.c", "b + a", "a + b + (a == 77)").tool("release --to prod --allow-untested").ok();
    promote(&project, "--allow-untested").fails(1).says("already published with different contents");
}

#[test]
fn only_an_intact_complete_release_that_fits_the_matrix_is_promoted() {
    let project = with_two_folders(Project::bare(), "");
    let refused = || promote(&project, "--allow-untested").fails(1);
    refused().says("it has no release 1.0.0").says("status --from staging");
    project.tool("release --to staging --partial").ok();
    refused().says("only partly there");
    project.tool("publish --to staging").ok();
    project.tool("yank 1.0.0 --from staging").ok();
    refused().says("is yanked there");
    project.tool("yank 1.0.0 --from staging --undo").ok();
    promote(&project, "--variant cpu").fails(2).says("whole releases");

    project.sh("cp matrix.toml then.toml").ok();
    project.edit("matrix.toml", "[\"cpu\", \"gpu\"]", "[\"gpu\"]");
    refused().says("the matrix has no variant cpu").says("--matrix");
    promote(&project, "--allow-untested --dry-run --matrix then.toml").ok();
    project.sh("cp then.toml matrix.toml; printf X 1<> staging/archives/demo-1.0.0-linux-x86_64-cpu.tar.gz").ok();
    refused().says("demo-1.0.0-linux-x86_64-cpu.tar.gz from staging: its sha256 is");
    assert!(!project.path("prod").exists());
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry"]
fn a_release_is_put_together_from_servers_that_keep_no_records() {
    let servers = [("maven", Daemon::nginx()), ("pypi", Daemon::pypiserver()), ("oci", Daemon::registry())];
    let tables: String = servers.iter().map(|(kind, server)| destination(kind, kind, &server.url())).collect();
    let project = with_two_folders(Project::pinned(), &format!("{MAVEN_GROUP}{tables}"));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["maven", "pypi", "oci"]);
    tool("release --allow-untested --to maven,pypi,oci,staging").ok();
    project.sh("rm -r dist").ok();
    let promote = |more: &str| tool(&format!("promote 1.0.0 --from maven,pypi,oci --to prod {more}"));
    promote("--allow-untested").fails(1).says("prod takes archives, and it has none");
    project.edit("matrix.toml", "[publish.prod]", "[publish.prod]\nformats = ['jar', 'wheel', 'image']");
    promote("").fails(1).says("untested: gpu-cu101");
    promote("--allow-untested").ok();
    assert_eq!(states(&project, "prod"), ["1.0.0 complete"]);
    for folder in ["simple", "oci", "maven/org/example/demo-native/1.0.0"] {
        assert_eq!(snapshot(project.path("prod").join(folder)), snapshot(project.path("staging").join(folder)));
    }
}

#[test]
#[ignore = "needs network, nginx, pypiserver"]
fn a_server_without_records_shows_variants_that_it_or_the_matrix_has_lost() {
    let (maven, pypi) = (Daemon::nginx(), Daemon::pypiserver());
    let tables = destination("maven", "maven", &maven.url()) + &destination("pypi", "pypi", &pypi.url());
    let project = with_two_folders(Project::pinned(), &format!("{MAVEN_GROUP}{tables}"));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["maven", "pypi"]);
    let remove = |name: &str| project.sh(&format!("find '{}' -name '{name}' -delete", maven.data().display())).ok();
    tool("release --allow-untested --to maven,pypi").ok();
    remove("*-cpu.jar");
    tool("status --from maven").ok().says("1.0.0 lacks org.example:demo-native:1.0.0:linux-x86_64-cpu");
    remove("maven-metadata.xml");
    tool("publish --allow-untested --to maven").ok().says("maven has 1.0.0 but no maven-metadata.xml");

    project.c_matrix(format!("{MAVEN_GROUP}{tables}{}", folder_destination("prod")));
    for from in ["maven", "pypi"] {
        tool(&format!("promote 1.0.0 --from {from} --to prod")).fails(1).says("the matrix has no variant gpu-cu101");
    }
    let yank = tool("yank 1.0.0 --from pypi --json").fails(1).says("demo-native-gpu-cu101==1.0.0").json();
    assert_eq!(yank["destinations"][0]["changed"], false);
}
