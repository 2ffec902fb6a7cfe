//! One release from a nightly to its yank, on real servers, as pip, Maven and skopeo see it.

use super::states_in;
use crate::support::clients::{Site, jars_in, maven, skopeo};
use crate::support::http::Server;
use crate::support::servers::{Daemon, PASSWORD, USER, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{MAVEN_GROUP, Project, Run, destination, folder_destination, sha256, strict_s3};

/// The version of the `cpu` variant that pip installs for a requirement.
fn pip_gets(index: &str, arguments: &[&str]) -> String {
    let site = Site::install(index, arguments);
    assert_eq!(site.python().args(["-m", "demo_native"]).ok().stdout, "cpu\n");
    site.python().args(["-c", "import demo_native_cpu; print(demo_native_cpu.VERSION, end='')"]).ok().stdout
}

/// The version that skopeo finds under a tag, after copying all of the image. It is empty if there is no such image.
fn skopeo_gets(project: &Project, image: &str) -> String {
    project.sh("rm -rf ../pulled").ok();
    let copy = format!("dir:{}", project.path("../pulled").display());
    let login = format!("--src-creds={USER}:{PASSWORD}");
    if skopeo().args(["copy", "--src-tls-verify=false", &login, image, &copy]).ran().code != Some(0) {
        return String::new();
    }
    skopeo().args(["inspect", &copy]).ok().json()["Labels"]["org.opencontainers.image.version"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
#[ignore = "needs network, nginx, docker-registry, minio, pip, maven, skopeo"]
fn a_release_goes_from_a_nightly_through_staging_to_production_and_is_yanked_and_the_nightlies_expire() {
    let (nginx, registry, minio) = (Daemon::nginx(), Daemon::registry(), Daemon::minio());
    let port = minio.port;
    let amazon = Server::start(move |request| strict_s3::forward(request, port));
    let tables = [
        destination("nightly", "s3", &format!("{}/releases/nightly", amazon.url())),
        destination("night", "oci", &format!("{}/night", registry.url())) + "floating-tag = 'nightly'\n",
        folder_destination("staging"),
        destination("bucket", "s3", &format!("{}/releases/prod", amazon.url())),
        destination("jars", "maven", &nginx.url()),
        destination("images", "oci", &format!("{}/prod", registry.url())),
    ];
    let project = Project::pinned().with_toolkit();
    project.c_matrix(format!(
        "{GPU_MATRIX}{MAVEN_GROUP}{}",
        tables.map(|table| table + "allow-untested = true\n").concat()
    ));
    let tool = |arguments: &str| logged_in(project.tool(arguments), &["nightly", "night", "bucket", "jars", "images"]);
    let (nightly, bucket) = (format!("{}/releases/nightly", minio.url()), format!("{}/releases/prod", minio.url()));
    let image = |name: &str| skopeo_gets(&project, &format!("docker://127.0.0.1:{}/{name}", registry.port));
    let user = project.dir.with_file_name("user");
    let jar = |repository: &str, version: &str| {
        let resolved =
            maven(&user, repository, &[&format!("org.example:demo-native:{version}:linux-x86_64-cpu")]).ran();
        (resolved.code == Some(0)).then(|| jars_in(&user.join("jars")).remove(0))
    };
    let maven_gets = |repository: &str, version: &str| {
        let name = jar(repository, version)?.file_name().unwrap().to_str().unwrap().to_owned();
        Some(name.replace("demo-native-", "").replace("-linux-x86_64-cpu.jar", ""))
    };

    tool("release --to bucket,jars,images").ok();
    for day in 1..=3 {
        project.append("demo.c", &format!("int demo_day_{day}(void) {{ return {day}; }}"));
        tool(&format!("release --to nightly,night --set-version 1.1.0-dev.{day}")).ok();
    }
    tool("release --to nightly --set-version 1.1.0").ok();
    let packaged_jar = sha256(project.artifact("jar", "cpu"));
    project.sh("rm -r dist demo.c build.sh").ok();
    tool("promote 1.1.0 --from nightly --to staging").ok();
    assert_eq!(skopeo_gets(&project, &format!("oci:{}:latest-cpu", project.path("staging/oci").display())), "1.1.0");
    tool("promote 1.1.0 --from staging --to bucket,jars,images").ok();
    assert_eq!(pip_gets(&format!("{bucket}/simple"), &["demo-native[cpu]"]), "1.1.0");
    assert_eq!(sha256(jar(&nginx.url(), "RELEASE").unwrap()), packaged_jar);
    assert_eq!(image("prod/demo-runtime:latest-cpu"), "1.1.0");

    tool("yank 1.1.0 --from bucket,jars,images --reason wrong-results").ok();
    for name in ["bucket", "jars", "images"] {
        assert_eq!(states_in(tool(&format!("status --json --from {name}"))), ["1.1.0 yanked", "1.0.0 complete"]);
    }
    assert_eq!(pip_gets(&format!("{bucket}/simple"), &["demo-native[cpu]"]), "1.0.0");
    let pinned = Site(tempfile::tempdir().unwrap());
    pinned.pip(&format!("{bucket}/simple")).arg("demo-native[cpu]==1.1.0").ok().says("wrong-results");
    assert_eq!(maven_gets(&nginx.url(), "RELEASE").unwrap(), "1.0.0");
    assert_eq!(maven_gets(&format!("{bucket}/maven"), "[1,2)").unwrap(), "1.0.0");
    assert_eq!(maven_gets(&nginx.url(), "1.1.0").unwrap(), "1.1.0");
    assert_eq!([image("prod/demo-runtime:latest-cpu"), image("prod/demo-runtime:1.1.0-cpu")], ["1.0.0", "1.1.0"]);

    tool("yank 1.1.0-dev.3 --from night").ok();
    tool("expire --from nightly,night --keep 1 --apply").ok();
    assert_eq!(states_in(tool("status --json --from nightly")), ["1.1.0 complete", "1.1.0-dev.3 complete"]);
    assert_eq!(states_in(tool("status --json --from night")), ["1.1.0-dev.3 yanked", "1.1.0-dev.2 complete"]);
    assert_eq!(pip_gets(&format!("{nightly}/simple"), &["--pre", "demo-native[cpu]<=1.1.0.dev9"]), "1.1.0.dev3");
    pinned
        .pip(&format!("{nightly}/simple"))
        .arg("demo-native==1.1.0.dev2")
        .fails(1)
        .says("from versions: 1.1.0.dev3, 1.1.0)");
    assert_eq!(maven_gets(&format!("{nightly}/maven"), "1.1.0-alpha-alpha.dev.2"), None);
    assert_eq!(
        [image("night/demo-runtime:nightly-cpu"), image("night/demo-runtime:1.1.0-dev.1-cpu")],
        ["1.1.0-dev.2", ""]
    );
}
