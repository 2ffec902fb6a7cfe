//! An S3 bucket on MinIO, behind the rules of Amazon S3.

use super::{check_immutable, publishing_to, release};
use crate::support::clients::{Site, maven, run_image};
use crate::support::http::{Server, answer, get};
use crate::support::servers::{Daemon, PASSWORD, USER};
use crate::support::{Project, Run, destination, fill, fixture, snapshot, strict_s3};

#[test]
#[ignore = "needs network, minio, pip, maven, skopeo, umoci, runc"]
fn a_bucket_is_a_static_repository_with_the_tree_of_a_folder() {
    let minio = Daemon::minio();
    let port = minio.port;
    let proxy = Server::start(move |request| strict_s3::forward(request, port));
    let public = format!("{}/releases/a%20b", minio.url());
    let project = publishing_to("s3", "s3://releases/a b");
    let more = fill(fixture!("publish/bucket-and-folder.toml"), &[("endpoint", &proxy.url()), ("public", &public)]);
    project.append("matrix.toml", &more);
    project.sh("head -c 20M /dev/urandom >> toolkit/lib/libcublas.so.10.2.1").ok();
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the keys");
    project.tool("publish --to it,folder").env("AWS_ACCESS_KEY_ID", USER).env("AWS_SECRET_ACCESS_KEY", PASSWORD).ok();
    let log = proxy.take_log();
    assert!(log.iter().any(|it| it.path.contains("partNumber=2")));
    assert!(log.iter().any(|it| it.header("if-match").is_some()));

    for line in snapshot(project.path("folder")).lines().filter(|line| !line.contains("maven-metadata")) {
        let path = &line[68..];
        assert!(
            get(minio.port, &format!("/releases/a%20b/{path}"), &[]).1
                == fs_err::read(project.path("folder").join(path)).unwrap(),
            "{path}"
        );
    }
    assert_eq!(
        Site::install(&format!("{public}/simple/"), &["demo-native[cpu]"])
            .python()
            .args(["-m", "demo_native"])
            .ok()
            .stdout,
        "cpu\n"
    );
    maven(
        &project.dir.with_file_name("user"),
        &format!("{public}/maven"),
        &["org.example:demo-native:[1,2):linux-x86_64-cpu"],
    )
    .ok();
    run_image(&format!("oci:{}:latest-cpu", project.path("folder/oci").display())).exits(0);
    check_immutable(&project, &proxy);
}

#[test]
#[ignore = "needs minio"]
fn instance_metadata_is_asked_only_when_the_destination_says_so() {
    let minio = Daemon::minio();
    let project = Project::bare();
    let metadata =
        Server::start(|request| match (request.path.rsplit('/').next(), request.header("x-aws-ec2-metadata-token")) {
            (Some("token"), _) => answer(200, "", "ticket"),
            (Some(""), Some("ticket")) => answer(200, "", "builder"),
            (Some("builder"), Some("ticket")) => {
                answer(200, "", format!(r#"{{"AccessKeyId": "{USER}", "SecretAccessKey": "{PASSWORD}"}}"#))
            }
            _ => answer(401, "", ""),
        });
    let release = || project.tool("release --to it").env("AWS_EC2_METADATA_SERVICE_ENDPOINT", metadata.url()).ran();
    project.c_matrix(destination("it", "s3", &format!("{}/releases", minio.url())));
    release().exits(1).says("it has no credentials");
    assert!(metadata.take_log().is_empty());
    project.edit("matrix.toml", "kind =", "instance-metadata = true\nkind =");
    release().exits(0);
}
