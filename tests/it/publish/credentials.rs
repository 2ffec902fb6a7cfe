//! Credentials stay out of builds, output and plain HTTP.

use crate::support::http::{Server, answer};
use crate::support::{Project, Run, destination, fill, fixture, read};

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
        .write("build.sh", format!("env >\"$SEEN\"\n{}", read(project.path("build.sh"))))
        .write("test.sh", "env >>\"$SEEN\"");
    project.c_matrix(format!("test-command = ['sh', 'test.sh']\n{}", destination("index", "pypi", &echo.url())));
    let mut release = project.tool("release --to index -v");
    release
        .env("XTASK_DIST_INDEX_TOKEN", TOKEN)
        .env("TWINE_PASSWORD", TOKEN)
        .env("SEEN", project.dir.with_file_name("seen"))
        .fails(1)
        .says("Basic ***")
        .never_says(TOKEN);
    assert!(read(project.path("../seen")).contains("XTASK_DIST_LIBRARY"));
    project.sh(&format!("grep -r {TOKEN} ..")).fails(1);

    project
        .edit("matrix.toml", "http://", &format!("http://user:{TOKEN}@"))
        .tool("list")
        .fails(2)
        .says("contains credentials")
        .never_says(TOKEN);
}

#[test]
fn credentials_go_over_plain_http_only_when_allowed() {
    // The proxy is where a request for this host would go.
    let project = Project::bare();
    let proxy = Server::start(|_| answer(403, "", ""));
    project.c_matrix(destination("index", "pypi", "http://index.example.org/")).tool("package").ok();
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

#[test]
fn the_password_variable_of_a_malformed_settings_xml_reaches_no_build() {
    let project = Project::bare();
    let settings = fill(fixture!("publish/settings.xml"), &[("user", &"me")]);
    project
        .write("settings.xml", settings.replace("</servers>", ""))
        .append("build.sh", r#"echo "${SECRET:-withheld} $HARMLESS""#);
    project.c_matrix(destination("releases", "maven", "https://repo.example.org/releases"));
    let mut build = project.tool("build");
    build.env("XTASK_DIST_MAVEN_SETTINGS", "settings.xml").env("SECRET", "hunter2").env("HARMLESS", "kept").ok();
    assert_eq!(project.build_log("cpu"), "withheld kept\n");
}
