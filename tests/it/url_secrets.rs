//! What an environment variable puts into an SDK's `url` is in no output and no file.

use std::process::Command;

use crate::support::http::{Request, Server, answer};
use crate::support::{Project, Run, fill, fixture, sha256};

/// The URL parser escapes its space, so the tests look for [`MARK`], which every spelling of it has.
const TOKEN: &str = "a b-hunter2";
const MARK: &str = "hunter2";

/// A project with an SDK's archive, and a server that serves it, or fails as the last segment of the path says.
fn project_and_server() -> (Project, Server) {
    let project = Project::bare();
    project.sh("mkdir -p kit/lib; echo kit >kit/lib/file; tar czf kit.tar.gz kit").ok();
    let archive = fs_err::read(project.path("kit.tar.gz")).unwrap();
    let server = Server::start(move |request| respond(request, &archive));
    (project, server)
}

fn respond(request: &Request, archive: &[u8]) -> Vec<u8> {
    match request.path.rsplit('/').next().unwrap() {
        "kit.tar.gz" => answer(200, "", archive),
        "other" => answer(200, "", "other bytes"),
        "moved" => answer(302, "location: forbidden\r\n", ""),
        "forbidden" => answer(403, "", format!("no access to {}", request.path)),
        "busy" => answer(503, "", &request.path),
        "dropped" => Vec::new(),
        _ => answer(404, "", ""),
    }
}

fn release(project: &Project, url: &str) -> Command {
    let digest = sha256(project.path("kit.tar.gz"));
    project.c_matrix(fill(fixture!("sdk/archive-at-url.toml"), &[("url", &url), ("sha256", &digest)]));
    let mut tool = project.tool("release -v --json --timings");
    tool.env("TOKEN", TOKEN).env("XTASK_DIST_HTTP_RETRIES", "0");
    tool
}

#[test]
fn a_download_that_works_leaves_the_token_in_no_output_and_no_file() {
    let (project, server) = project_and_server();
    project.write(&format!("mirror/{TOKEN}/notes"), "a file that nothing reads");
    let url = format!("{}/t/${{TOKEN}}/kit.tar.gz", server.url());
    release(&project, &url).ok().says(&format!("GET {url}")).never_says(MARK);
    assert_eq!(server.take_log()[0].path, "/t/a%20b-hunter2/kit.tar.gz");
    Command::new("grep").args(["-r", MARK]).args([&project.dir, &project.cache]).fails(1);
}

#[test]
fn a_failed_download_shows_the_url_as_it_was_written() {
    let (project, server) = project_and_server();
    for fault in ["missing", "other", "moved", "forbidden", "busy", "dropped"] {
        let url = format!("{}/t/${{TOKEN}}/{fault}", server.url());
        release(&project, &url).fails(1).says(&url).never_says(MARK);

        let whole = format!("{}/t/{TOKEN}/{fault}", server.url());
        release(&project, "${SDK_URL}").env("SDK_URL", whole).fails(1).says("${SDK_URL}").never_says(MARK);
    }
    release(&project, "vendor/${TOKEN}/kit.tar.gz").fails(1).says("no file at vendor/${TOKEN}/").never_says(MARK);
    release(&project, "htps://me:${TOKEN}@localhost/kit.tar.gz").fails(2).says("htps://localhost/").never_says(MARK);
}

#[test]
fn a_build_that_prints_the_token_does_not_show_it() {
    let (project, server) = project_and_server();
    let url = format!("{}/t/${{TOKEN}}/kit.tar.gz", server.url());
    release(&project, &url).ok();
    project.append("build.sh", "echo \"error: the token is $TOKEN\"; exit 1");
    release(&project, &url).fails(1).says("the token is ***").never_says(MARK);
}
