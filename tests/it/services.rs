//! Each kind of destination on a real server, read back by real clients.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use crate::support::clients::{PYTHON, Site, clean, jars_in, java, maven, run_image, skopeo};
use crate::support::http::{Request, Server, answer, get};
use crate::support::servers::{BASIC, Daemon, PASSWORD, USER, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{Project, Run, read, sh, snapshot};

/// A project whose destination `it` has these keys.
fn publishing_to(keys: &str) -> Project {
    let project = Project::pinned().with_toolkit();
    project
        .c_matrix(format!("{GPU_MATRIX}[maven]\ngroup = 'org.example'\n[publish.it]\nallow-untested = true\n{keys}"));
    project
}

fn release(project: &Project, arguments: &str) -> std::process::Command {
    logged_in(project.tool(&format!("release --to it {arguments}")), &["it"])
}

fn writes(proxy: &Server) -> Vec<String> {
    proxy.take_log().iter().filter(|it| it.writes()).map(|it| format!("{} {}", it.method, it.path)).collect()
}

/// Publishing again sends nothing, and other bytes are refused with nothing sent.
fn is_settled(project: &Project, proxy: &Server) {
    proxy.take_log();
    release(project, "").ok().says(": 0 files");
    project.edit("demo.c", "a + b", "a + b + (a == 77)");
    release(project, "").fails(1).says("already published with other bytes");
    assert_eq!(writes(proxy), Vec::<String>::new());
}

const METADATA: &str = "org/example/demo-native/maven-metadata.xml";

#[test]
#[ignore = "needs network, nginx, jdk, maven"]
fn maven_reads_a_release_and_older_versions_never_take_its_place() {
    let nginx = Daemon::nginx();
    let proxy = Server::before(nginx.port);
    let project = publishing_to(&format!("kind = 'maven'\nurl = '{}'", proxy.url()));
    project.tool("release --to it").fails(1).says("wants credentials").says("XTASK_DIST_IT_USERNAME");
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the credentials");
    assert_eq!(writes(&proxy), Vec::<String>::new());

    project.write("settings.xml", format!("<settings><servers><server><id>it</id><username>{USER}</username><password>${{env.SECRET}}</password></server></servers></settings>"));
    project.tool("publish --to it").env("XTASK_DIST_MAVEN_SETTINGS", "settings.xml").env("SECRET", PASSWORD).ok();
    let sent: Vec<String> = writes(&proxy)
        .into_iter()
        .filter(|it| [".jar", ".pom", ".xml"].iter().any(|ending| it.ends_with(ending)))
        .collect();
    assert!(
        sent[..2].iter().all(|it| it.contains("linux")) && sent[5].ends_with(".pom") && sent[6].ends_with(METADATA),
        "{sent:#?}"
    );
    is_settled(&project, &proxy);

    for version in ["0.9.0", "1.1.0-rc.1"] {
        release(&project, &format!("--set-version {version}")).ok();
    }
    maven(
        &project.path("user"),
        &nginx.url(),
        &["org.example:demo-native:RELEASE", "org.example:demo-native:1.0.0:linux-x86_64-cpu"],
    )
    .ok();
    assert_eq!(
        java(&project.dir, &jars_in(&project.path("user/jars"))).arg("org.example.demo.NativeLoader").ok().stdout,
        "cpu\n"
    );
    assert_eq!(read(nginx.data().join(METADATA)).matches("<version>").count(), 3);
}

#[test]
#[ignore = "needs network, nginx, maven"]
fn a_snapshots_classifiers_share_one_build_and_an_unchanged_one_sends_nothing() {
    let nginx = Daemon::nginx();
    let proxy = Server::before(nginx.port);
    let project = publishing_to(&format!("kind = 'maven'\nurl = '{}'", proxy.url()));
    let publish = || release(&project, "--set-version 1.1.0-SNAPSHOT").ok();
    let builds = || {
        sh(r#"ls "$1"/org/example/demo-native/1.1.0-SNAPSHOT | grep -oE '[0-9]{8}\.[0-9]{6}-[0-9]+' | sort -u | cut -d- -f2 | xargs"#, [&nginx.data()]).ok().stdout
    };
    publish();
    proxy.take_log();
    publish();
    assert_eq!((writes(&proxy), builds()), (Vec::new(), "1\n".to_owned()));
    project.edit("demo.c", "return 0;", "return -1;");
    publish();
    assert_eq!(builds(), "1 2\n");
    maven(
        &project.path("user"),
        &nginx.url(),
        &["org.example:demo-native:1.1.0-SNAPSHOT", "org.example:demo-native:1.1.0-SNAPSHOT:linux-x86_64-cpu"],
    )
    .ok();
    sh(r#"cmp "$1" user/jars/*cpu.jar"#, [&project.artifact("jar", "cpu")]).current_dir(&project.dir).ok();
}

#[test]
#[ignore = "needs network, nginx"]
fn metadata_that_another_publisher_overwrites_is_merged_again() {
    let nginx = Daemon::nginx();
    let (port, file, count) = (nginx.port, nginx.data().join(METADATA), AtomicUsize::new(0));
    let proxy = Server::start(move |request| {
        let answer = request.forward(port);
        if request.writes() && request.path.ends_with(METADATA) && count.fetch_add(1, Ordering::Relaxed) == 0 {
            crate::support::write(
                &file,
                "<metadata><versioning><release>3.0.0</release><versions><version>3.0.0</version></versions></versioning></metadata>",
            );
        }
        answer
    });
    release(&publishing_to(&format!("kind = 'maven'\nurl = '{}'", proxy.url())), "").ok();
    let metadata = read(nginx.data().join(METADATA));
    assert!(
        metadata.contains("<version>1.0.0</version>") && metadata.contains("<release>3.0.0</release>"),
        "{metadata}"
    );
    assert_eq!(
        read(nginx.data().join(format!("{METADATA}.sha256"))),
        crate::support::sha256(nginx.data().join(METADATA))
    );
}

#[test]
#[ignore = "needs network, nginx"]
fn a_redirect_to_another_origin_is_followed_without_credentials() {
    let nginx = Daemon::nginx();
    let (port, elsewhere) = (nginx.port, Server::before(nginx.port));
    let url = elsewhere.url();
    let origin = Server::start(move |request| match request.method.as_str() {
        "GET" | "HEAD" => answer(307, &format!("location: {url}{}\r\n", request.path), ""),
        _ => request.forward(port),
    });
    release(&publishing_to(&format!("kind = 'maven'\nurl = '{}'", origin.url())), "").ok();
    let (own, other) = (origin.take_log(), elsewhere.take_log());
    assert!(own.iter().all(|it| it.header("authorization") == Some(BASIC)));
    assert!(!other.is_empty() && other.iter().all(|it| it.header("authorization").is_none()));
}

#[test]
#[ignore = "needs network, pypiserver, pip, uv"]
fn pip_and_uv_read_an_index_that_lost_a_reply_and_asked_for_a_pause() {
    let index = Daemon::pypiserver();
    let (port, count) = (index.port, AtomicUsize::new(0));
    let proxy = Server::start(move |request| {
        match (request.body.len() > 2000).then(|| count.fetch_add(1, Ordering::Relaxed)) {
            Some(0) => request.forward(port)[..0].to_vec(),
            Some(1) => answer(429, "retry-after: 2\r\n", ""),
            _ => request.forward(port),
        }
    });
    let project = publishing_to(&format!("kind = 'pypi'\nurl = '{}'", proxy.url()));
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the credentials");
    assert_eq!(snapshot(index.data()), "");

    project.write("pypirc", format!("[distutils]\nindex-servers =\n    ours\n\n[ours]\nrepository: {}/\nusername = {USER}\npassword = {PASSWORD}\n", proxy.url()));
    proxy.take_log();
    project.tool("publish --to it").env("XTASK_DIST_PYPIRC", "pypirc").ok().says("Retrying in 2.0 s");
    // The check of the credentials, three wheels, and the one that was told to wait.
    assert_eq!(writes(&proxy).len(), 5);
    let simple = format!("{}/simple/", index.url());
    assert_eq!(Site::install(&simple, &["demo-native[cpu]"]).python().args(["-m", "demo_native"]).ok().stdout, "cpu\n");
    let mut uv = clean("uv", &project.dir);
    uv.args([
        "--no-config",
        "--no-cache",
        "pip",
        "install",
        "--python",
        &PYTHON,
        "--target",
        "site",
        "--default-index",
        &simple,
        "demo-native[gpu-cu101]",
    ])
    .ok();
    is_settled(&project, &proxy);
}

#[test]
#[ignore = "needs pypiserver"]
fn an_upload_that_is_cut_inside_the_wheel_leaves_nothing_on_the_index() {
    let (index, project) = (Daemon::pypiserver(), Project::bare());
    let port = index.port;
    let proxy = Server::start(move |request| {
        let Some(end) = request.body.windows(4).position(|bytes| bytes == b"PK\x05\x06") else {
            return request.forward(port);
        };
        let headers = request.headers.iter().map(|(name, value)| {
            (name.clone(), if name == "content-length" { end.to_string() } else { value.clone() })
        });
        Request { body: request.body[..end].to_vec(), headers: headers.collect(), ..request.clone() }.forward(port)
    });
    release(project.c_matrix(format!("[publish.it]\nkind = 'pypi'\nurl = '{}'", proxy.url())), "").fails(1);
    assert_eq!(snapshot(index.data()), "");
}

#[test]
#[ignore = "needs pypiserver"]
fn trusted_publishing_trades_the_ci_identity_for_a_token() {
    let index = Daemon::pypiserver();
    let issuer = Server::start(|request| match (request.path.as_str(), request.header("authorization")) {
        ("/id?v=2&audience=the-index", Some("Bearer of-the-runner")) => {
            answer(200, "", r#"{"value": "signed-identity"}"#)
        }
        _ => answer(401, "", ""),
    });
    let port = index.port;
    let front = Server::start(move |request| match request.path.as_str() {
        "/_/oidc/audience" => answer(200, "", r#"{"audience": "the-index"}"#),
        "/_/oidc/mint-token" if request.body == br#"{"token":"signed-identity"}"# => {
            answer(200, "", r#"{"token": "minted"}"#)
        }
        // __token__:minted
        "/legacy/" if request.header("authorization") == Some("Basic X190b2tlbl9fOm1pbnRlZA==") => {
            let headers = request.headers.iter().map(|(name, value)| {
                (name.clone(), if name == "authorization" { BASIC.to_owned() } else { value.clone() })
            });
            Request { path: "/".to_owned(), headers: headers.collect(), ..request.clone() }.forward(port)
        }
        _ => request.forward(port),
    });
    let project = Project::bare();
    let mut release = project
        .c_matrix(format!("[publish.it]\nkind = 'pypi'\nurl = '{}/legacy/'", front.url()))
        .tool("release --to it");
    release
        .env("ACTIONS_ID_TOKEN_REQUEST_URL", format!("{}/id?v=2", issuer.url()))
        .env("ACTIONS_ID_TOKEN_REQUEST_TOKEN", "of-the-runner")
        .ok();
    assert_eq!(snapshot(index.data()).lines().count(), 2);
}

fn version_at(registry: &Daemon, image: &str) -> String {
    let mut inspect = skopeo();
    inspect.args([
        "inspect",
        "--tls-verify=false",
        &format!("--creds={USER}:{PASSWORD}"),
        &format!("docker://127.0.0.1:{}/{image}", registry.port),
    ]);
    inspect.ok().json()["Labels"]["org.opencontainers.image.version"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs network, docker-registry, skopeo"]
fn skopeo_reads_a_registry_whose_floating_tags_only_move_forward() {
    let registry = Daemon::registry();
    let proxy = Server::before(registry.port);
    let host = format!("127.0.0.1:{}", proxy.port);
    let more = format!(
        "[publish.nightly]\nkind = 'oci'\nurl = '{host}/night'\nfloating-tag = 'nightly'\nallow-untested = true\nmount-from = ['team/demo-runtime']"
    );
    let project = publishing_to(&format!("kind = 'oci'\nurl = '{host}/team'\n{more}"));
    project.tool("release --to it").fails(1).says("wants credentials");
    project.write("docker/config.json", format!(r#"{{"auths": {{"{host}": {{"auth": "{}"}}}}}}"#, &BASIC[6..]));
    project.tool("publish --to it").env("DOCKER_CONFIG", "docker").ok();
    // The two images share their glibc, which is sent once.
    assert_eq!(writes(&proxy).iter().filter(|it| it.starts_with("PUT") && it.contains("/blobs/")).count(), 6);
    is_settled(&project, &proxy);

    for (version, latest) in [("0.9.0", "1.0.0"), ("1.2.0-rc.1", "1.0.0"), ("1.1.0", "1.1.0")] {
        release(&project, &format!("--set-version {version}")).ok();
        assert_eq!(version_at(&registry, "team/demo-runtime:latest-cpu"), latest);
    }
    project.write("helper/config.json", format!(r#"{{"credHelpers": {{"{host}": "test"}}}}"#));
    project
        .write(
            "helper/docker-credential-test",
            format!("#!/bin/sh\ncat >/dev/null; echo '{{\"Username\": \"{USER}\", \"Secret\": \"{PASSWORD}\"}}'"),
        )
        .sh("chmod +x helper/d*")
        .ok();
    proxy.take_log();
    for day in ["20190619", "20190618"] {
        let mut nightly = project.tool(&format!("release --to nightly --set-version 1.2.0-dev.{day}"));
        nightly
            .env("DOCKER_CONFIG", "helper")
            .env("PATH", format!("{}:{}", project.path("helper").display(), std::env::var("PATH").unwrap()))
            .ok();
    }
    assert_eq!(version_at(&registry, "night/demo-runtime:nightly-gpu-cu101"), "1.2.0-dev.20190619");
    // Each image's own layer and configuration. The glibc and the SDK are mounted.
    assert_eq!(writes(&proxy).iter().filter(|it| it.starts_with("PUT") && it.contains("/blobs/")).count(), 8);
}

/// Signs a token for `team/demo-runtime` with `key.pem`.
const TOKEN: &str = r#"cd "$1"; encode() { basenc --base64url -w0 | tr -d =; }; now=$(date +%s)
    head=$(printf '{"typ":"JWT","alg":"RS256","x5c":["%s"]}' "$(openssl x509 -in cert.pem -outform der | base64 -w0)" | encode)
    access='[{"type":"repository","name":"team/demo-runtime","actions":["pull","push"]}]'
    body=$(printf '{"iss":"issuer","sub":"it","aud":"registry","exp":%d,"nbf":0,"iat":0,"access":%s}' $((now + $2)) "$access" | encode)
    printf '{"token":"%s"}' "$head.$body.$(printf %s "$head.$body" | openssl dgst -sha256 -sign key.pem | encode)""#;

#[test]
#[ignore = "needs network, docker-registry, openssl"]
fn a_push_outlives_an_expired_token_odd_answers_and_a_cut() {
    let keys = Project::bare();
    keys.sh("openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out cert.pem -subj /CN=issuer").ok();
    let dir = keys.dir.clone();
    let issuer = Server::start(move |request| match request.header("authorization") {
        // The registry allows a minute for clocks that differ, so each token lasts three seconds.
        Some(BASIC) => answer(200, "", sh(TOKEN, [&dir, &"-57"]).ok().stdout),
        _ => answer(401, "", ""),
    });
    let registry = Daemon::registry_with(&format!(
        "{{token: {{realm: '{}/token', service: registry, issuer: issuer, rootcertbundle: {}}}}}",
        issuer.url(),
        keys.path("cert.pem").display()
    ));
    let (port, count) = (registry.port, AtomicUsize::new(0));
    let proxy = Server::start(move |request| {
        if request.body.len() > 1_000_000 && count.fetch_add(1, Ordering::Relaxed) == 0 {
            std::thread::sleep(Duration::from_secs(4));
            return Vec::new();
        }
        let whole = request.forward(port);
        let odd = String::from_utf8_lossy(&whole)
            .replace("202 Accepted", "201 Created")
            .replace(&format!("Location: http://{}", request.header("host").unwrap()), "Location: ");
        if request.method == "POST" { odd.into_bytes() } else { whole }
    });
    let project = publishing_to(&format!("kind = 'oci'\nurl = '{}/team'", proxy.url()));
    release(&project, "").ok();
    let log = proxy.take_log();
    assert!(log.iter().filter_map(|it| it.header("authorization")).all(|value| value.starts_with("Bearer ")));
    assert!(log.iter().filter_map(|it| it.header("authorization")).collect::<std::collections::HashSet<_>>().len() > 1);
    assert_eq!(snapshot(registry.data()).matches("/current/link").count(), 6);
}

#[test]
#[ignore = "needs network, minio, pip, maven, skopeo, umoci, runc"]
fn a_bucket_is_a_static_repository_with_the_tree_of_a_folder() {
    let minio = Daemon::minio();
    let proxy = Server::before(minio.port);
    let public = format!("{}/releases/a%20b", minio.url());
    let folder =
        format!("[publish.folder]\nkind = 'dir'\npath = 'folder'\nallow-untested = true\npublic-url = '{public}'");
    let project = publishing_to(&format!(
        "kind = 's3'\nurl = 's3://releases/a b'\nendpoint = '{}'\npublic-url = '{public}'\n{folder}",
        proxy.url()
    ));
    project.sh("head -c 20M /dev/urandom >> toolkit/lib/libcublas.so.10.2.1").ok();
    release(&project, "").env("XTASK_DIST_IT_PASSWORD", "wrong").fails(1).says("refuses the keys");
    project.tool("publish --to it,folder").env("AWS_ACCESS_KEY_ID", USER).env("AWS_SECRET_ACCESS_KEY", PASSWORD).ok();
    let log = proxy.take_log();
    assert!(
        log.iter().any(|it| it.path.contains("partNumber=2")) && log.iter().any(|it| it.header("if-match").is_some())
    );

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
    maven(&project.path("user"), &format!("{public}/maven"), &["org.example:demo-native:[1,2):linux-x86_64-cpu"]).ok();
    run_image(&format!("oci:{}:latest-cpu", project.path("folder/oci").display())).exits(0);
    is_settled(&project, &proxy);
}

#[test]
#[ignore = "needs minio"]
fn instance_metadata_is_asked_only_when_the_destination_says_so() {
    let (minio, project) = (Daemon::minio(), Project::bare());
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
    project.c_matrix(format!("[publish.it]\nkind = 's3'\nurl = '{}/releases'", minio.url()));
    release().exits(1).says("it has no credentials");
    assert!(metadata.take_log().is_empty());
    project.edit("matrix.toml", "kind =", "instance-metadata = true\nkind =");
    release().exits(0);
}

#[test]
fn a_server_that_never_answers_or_always_fails_is_given_up_on() {
    let project = Project::bare();
    for stalls in [true, false] {
        let server = Server::start(move |request| match request.writes() {
            true if stalls => (std::thread::sleep(Duration::from_secs(600)), Vec::new()).1,
            writes => answer(if writes { 503 } else { 404 }, "", ""),
        });
        let mut release =
            project.c_matrix(format!("[publish.it]\nkind = 'pypi'\nurl = '{}'", server.url())).tool("release --to it");
        let ran = release.env("XTASK_DIST_HTTP_TIMEOUT", "1").env("XTASK_DIST_HTTP_RETRIES", "2").fails(1);
        ran.says(if stalls { "no progress for 1 s" } else { "answered 503" }).says("tried 3 times");
        assert_eq!(writes(&server).len(), 3);
    }
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio, python, disk-10gb"]
fn full_a_gigabyte_is_published_in_under_200_mib_of_memory() {
    let (nginx, index, registry, minio) = (Daemon::nginx(), Daemon::pypiserver(), Daemon::registry(), Daemon::minio());
    let places =
        [("maven", nginx.url()), ("pypi", index.url()), ("oci", registry.url()), ("s3", minio.url() + "/releases")];
    let tables = places
        .each_ref()
        .map(|(kind, url)| format!("[publish.{kind}]\nkind = '{kind}'\nurl = '{url}'\nallow-untested = true\n"))
        .concat();
    let project = Project::pinned().with_toolkit();
    project.c_matrix(format!("{GPU_MATRIX}[maven]\ngroup = 'org.example'\nruntime = 'bundled'\n[wheel]\nruntime = 'bundled'\n{tables}formats = ['jar']"));
    project.sh("head -c 1000M /dev/urandom >> toolkit/lib/libcublas.so.10.2.1").ok();
    project.tool("package").env("XTASK_DIST_CACHE", project.path("cache")).ok();
    let script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, stdout=sys.stderr); print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
    let mut measured = logged_in(clean(&*PYTHON, &project.dir), &places.map(|(kind, _)| kind));
    let kib: u64 = measured
        .args(["-c", script])
        .arg(project.tool("").get_program())
        .args(["publish", "--to", "maven,pypi,oci,s3"])
        .ok()
        .stdout
        .trim()
        .parse()
        .unwrap();
    eprintln!("peak memory: {} MiB", kib >> 10);
    assert!(kib < 200 << 10 && project.artifact("wheel", "gpu-cu101").metadata().unwrap().len() > 1_000_000_000);
}
