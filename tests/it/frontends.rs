//! The team's own frontends.

use crate::support::clients::{file_url, jars_in, maven};
use crate::support::{Project, Run, fill, fixture, strings};

const BUILD: &str = fixture!("frontends/build-jar.sh");

#[test]
#[ignore = "needs network, jdk, maven"]
fn a_frontends_jar_and_pom_are_published_with_the_natives_that_it_names() {
    let project = Project::pinned();
    project.write("front.sh", BUILD).write("target/front-0.9.0.jar", "of an earlier release");
    project.c_matrix(fixture!("frontends/java.toml"));
    let sent = strings(&project.tool("release --json").ok().json()["destinations"][0]["files"], "file");
    assert_eq!(sent[sent.len() - 2..], ["front-1.0.0.jar", "front-1.0.0.pom"]);
    maven(&project.path("user"), &file_url(&project.path("dist/repo/maven")), &["org.example:front:1.0.0"]).ok();
    assert_eq!(jars_in(&project.path("user/jars")).len(), 3);
}

#[test]
fn a_frontend_that_fails_or_makes_nothing_stops_the_release() {
    let project = Project::bare();
    for (command, message) in
        [("echo no compiler; exit 1", "no compiler"), ("true", "made no file that matches `*.whl`")]
    {
        project.c_matrix(fill(fixture!("frontends/python.toml"), &[("command", &command)]));
        project.tool("release").fails(1).says("the frontend py").says(message);
        assert!(!project.path("dist/repo").exists());
        assert!(!project.path("dist/manifest.json").exists());
    }
}
