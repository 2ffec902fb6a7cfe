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

/// Returns a project that releases 1.5.0, in which `earlier` has run, and whose frontend runs `command`.
fn after_earlier_builds(earlier: &str, command: &str, globs: &str) -> Project {
    let project = Project::bare();
    project.write("functions.sh", fixture!("frontends/functions.sh"));
    project.sh(&format!(". ./functions.sh; mkdir made; {earlier}")).ok();
    project.c_matrix(fill(fixture!("frontends/any-files.toml"), &[("command", &command), ("globs", &globs)]));
    project.edit("matrix.toml", "1.0.0", "1.5.0");
    project
}

/// Packages the project, and returns the sorted names of the frontend's files.
fn packaged_files(project: &Project) -> Vec<String> {
    let mut paths = strings(&project.tool("package --json").ok().json()["artifacts"], "path");
    paths.sort();
    paths.iter().filter_map(|path| path.strip_prefix("packages/front")).map(|rest| format!("front{rest}")).collect()
}

#[test]
fn files_of_other_versions_are_not_packaged_even_if_the_command_copies_them() {
    let earlier = "cd made; \
        make_files front-{1.4.0,11.5.0,1.5.0-rc.1,1.5.0-rc.1-sources,1.5.0-SNAPSHOT,1.5.0-mine}.jar \
        front-{1.4.0,1.5.0.dev1,1.5.0rc1,1.5.0.post1}-py3-none-any.whl front-1.5.0-sources.jar; \
        pom front 1.4.0 >pom.xml; pom front 11.5.0 >front-11.5.0.pom; pom front 1.5.0-mine >front-1.5.0-mine.pom";
    let build = "cd made; make_files front-1.5.0.jar front-1.5.0-py3-none-any.whl; pom front 1.5.0 >front-1.5.0.pom";
    let expected = ["front-1.5.0-py3-none-any.whl", "front-1.5.0-sources.jar", "front-1.5.0.jar", "front-1.5.0.pom"];
    let project = after_earlier_builds(earlier, build, "'made/*'");
    assert_eq!(packaged_files(&project), expected);
    project.tool("package").ok().says("what is left of other versions: made/front-1.4.0");

    let copying = format!("{build}; rm -f *-mine.*; cp * {{out}}");
    assert_eq!(packaged_files(&after_earlier_builds(earlier, &copying, "'{out}/*'")), expected);
}

#[test]
#[ignore = "needs jdk"]
fn a_jar_that_maven_built_for_another_version_is_not_taken_for_a_classifier() {
    let earlier = "cd made; dir=META-INF/maven/org.example/front; mkdir -p $dir; \
        echo version=1.5.0-mine >$dir/pom.properties; jar cf front-1.5.0-mine.jar META-INF; \
        echo version=1.5.0 >$dir/pom.properties; jar cf front-1.5.0-all.jar META-INF";
    let project = after_earlier_builds(earlier, "pom front 1.5.0 >pom.xml", "'made/*.jar', 'pom.xml'");
    assert_eq!(packaged_files(&project), ["front-1.5.0-all.jar", "front-1.5.0.pom"]);
}

#[test]
fn a_frontend_may_have_its_own_version_with_its_poms_among_the_sources() {
    let earlier = "pom front 2.0 front-parent >made/pom.xml; pom front-parent 2.0 >pom.xml; \
        make_files made/front-1.0.jar made/front-2.0-rc.1.jar";
    let build = "make_files made/front-2.0.jar made/front-2.0+cpu-py3-none-any.whl made/front-2.0+gpu-py3-none-any.whl";
    assert_eq!(
        packaged_files(&after_earlier_builds(earlier, build, "'made/*', 'pom.xml'")),
        [
            "front-2.0+cpu-py3-none-any.whl",
            "front-2.0+gpu-py3-none-any.whl",
            "front-2.0.jar",
            "front-2.0.pom",
            "front-parent-2.0.pom"
        ]
    );
}

#[test]
fn a_frontend_that_has_only_leftovers_or_several_own_versions_stops_the_release() {
    let old_wheel = "make_files made/front-1.5.0.dev1-py3-none-any.whl";
    let two_wheels = "make_files made/front-2.0-py3-none-any.whl made/front-2.1-py3-none-any.whl";
    for (earlier, command, message) in [
        (old_wheel, "true", "left from other versions: made/front-1.5.0.dev1-py3-none-any.whl"),
        ("pom front 1.4.0 >made/pom.xml", "true", "left from other versions: made/pom.xml"),
        ("pom front 1.4.0 >made/pom.xml", "make_files made/front-1.5.0.jar", "front-1.5.0.jar has no POM"),
        ("pom front 2.0 >made/pom.xml", "make_files made/front-2.0-rc.1.jar", "front-2.0-rc.1.jar has no POM"),
        ("true", two_wheels, "several versions of front: 2.0, 2.1"),
    ] {
        after_earlier_builds(earlier, command, "'made/*'").tool("package").fails(1).says(message);
    }
}
