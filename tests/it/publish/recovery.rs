//! Recovery from an interrupted publish: real servers behind a proxy that fails at random, and the tool killed at random.

use std::collections::BTreeMap;
use std::io::Write;
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use sha2::Digest;

use crate::support::http::{Request, Server, answer, get};
use crate::support::servers::{BASIC, Daemon, logged_in};
use crate::support::stand_ins::GPU_MATRIX;
use crate::support::{MAVEN_GROUP, Project, Run, Seeded, destination, sh, strings};

/// The kinds of destination. A server's index in this list picks its port and its proxy.
const KINDS: [&str; 4] = ["maven", "pypi", "oci", "s3"];
const MAVEN: usize = 0;
const PYPI: usize = 1;
const OCI: usize = 2;
const S3: usize = 3;

/// What the four proxies share.
#[derive(Default)]
struct Faults {
    /// With none, nothing fails.
    random: Mutex<Option<Seeded>>,
    writes: AtomicUsize,
    in_flight: AtomicUsize,
}

fn answer_with_faults(faults: &Faults, request: &Request, port: u16) -> Vec<u8> {
    faults.writes.fetch_add(request.writes().into(), Ordering::SeqCst);
    let roll =
        faults.random.lock().unwrap().as_mut().map(|random| random.below(if request.writes() { 60 } else { 600 }));
    let forward = || {
        faults.in_flight.fetch_add(1, Ordering::SeqCst);
        let answer = request.forward(port);
        faults.in_flight.fetch_sub(1, Ordering::SeqCst);
        answer
    };
    match roll {
        Some(0) => answer(503, "", "busy"),
        Some(1) => answer(429, "retry-after: 0\r\n", ""),
        // The server does its work, and the reply is lost, cut, or replaced by a gateway's.
        Some(2) => {
            forward();
            Vec::new()
        }
        Some(3) => {
            let mut reply = forward();
            reply.pop();
            reply.truncate(12);
            reply
        }
        Some(4) => {
            forward();
            answer(502, "", "")
        }
        // The request is cut inside its body.
        Some(5) => {
            let bytes = request.bytes();
            let _ = std::net::TcpStream::connect(("127.0.0.1", port))
                .unwrap()
                .write_all(&bytes[..bytes.len() - request.body.len().div_ceil(2)]);
            Vec::new()
        }
        Some(6) if faults.writes.load(Ordering::SeqCst).is_multiple_of(4) => {
            std::thread::sleep(Duration::from_secs(3));
            Vec::new()
        }
        _ => forward(),
    }
}

/// Reads as clients do, from each index, tag and loader to all that it points at, and fails where that is missing.
struct Reader<'a> {
    ports: [u16; 4],
    /// Sets one run's files apart in each server.
    run: &'a str,
    /// The digest of each artifact that was reached.
    seen: BTreeMap<String, String>,
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

impl Reader<'_> {
    fn get(&self, server: usize, path: &str) -> Option<Vec<u8>> {
        let accept = ("accept", "application/vnd.oci.image.index.v1+json, application/vnd.oci.image.manifest.v1+json");
        let headers = [accept, ("authorization", BASIC)];
        let (status, body) = get(self.ports[server], path, if server == OCI { &headers } else { &[] });
        assert!([200, 404].contains(&status), "{path}: {status}");
        (status == 200).then_some(body)
    }

    fn text(&self, server: usize, path: &str) -> String {
        String::from_utf8(self.get(server, path).unwrap_or_default()).unwrap()
    }

    fn require(&mut self, server: usize, path: &str, expected: &str) -> Vec<u8> {
        let bytes =
            self.get(server, path).unwrap_or_else(|| panic!("in {}, {path} is pointed at and missing", self.run));
        assert_eq!(digest(&bytes), expected.trim_start_matches("sha256:"), "{path}");
        self.seen.insert(format!("{server} {}", path.replace(self.run, "")), digest(&bytes));
        bytes
    }

    fn maven(&mut self, server: usize, root: &str) {
        let folder = format!("{root}/org/example/demo-native");
        let variants = ["-linux-x86_64-cpu.jar", "-linux-x86_64-gpu-cu101.jar"];
        let has = |ending: &str| self.get(server, &format!("{folder}/1.0.0/demo-native-1.0.0{ending}")).is_some();
        // Whether a file is there, and the files that must then be there too.
        let levels = [
            (has(".jar"), &variants[..]),
            (has(".pom"), &[".jar", "-sources.jar", "-javadoc.jar"]),
            (self.text(server, &format!("{folder}/maven-metadata.xml")).contains("1.0.0"), &[".pom"]),
        ];
        for (is_there, endings) in levels {
            if !is_there {
                continue;
            }
            for ending in endings {
                let path = format!("{folder}/1.0.0/demo-native-1.0.0{ending}");
                self.require(server, &path, &self.text(server, &format!("{path}.sha256")));
            }
        }
        if self.text(server, &format!("{folder}/maven-metadata.xml.sha256"))
            == digest(self.text(server, &format!("{folder}/maven-metadata.xml")).as_bytes())
        {
            self.seen.insert(format!("{server} metadata"), String::new());
        }
    }

    fn simple(&mut self, server: usize, root: &str) {
        let mut listed = Vec::new();
        for project in ["demo-native", "demo-native-cpu", "demo-native-gpu-cu101"] {
            let page = self.text(server, &format!("{root}/{project}/"));
            for (file, hash) in
                page.split("href=\"").skip(1).filter_map(|rest| rest.split('"').next()?.split_once("#sha256="))
            {
                self.require(
                    server,
                    &if file.starts_with('/') { file.to_owned() } else { format!("{root}/{project}/{file}") },
                    hash,
                );
                listed.push(project);
            }
        }
        assert!(
            !listed.contains(&"demo-native") || listed.len() == 3,
            "in {}, the loader's extras point at nothing",
            self.run
        );
    }

    /// `path` gives the place of a blob, or of a manifest.
    fn image(&mut self, server: usize, document: &[u8], path: &dyn Fn(&str, &str) -> String) {
        let document: Value = serde_json::from_slice(document).unwrap();
        for digest in document["manifests"].as_array().into_iter().flatten().filter_map(|it| it["digest"].as_str()) {
            let child = self.require(server, &path("manifests", digest), digest);
            self.image(server, &child, path);
        }
        for digest in document["layers"]
            .as_array()
            .into_iter()
            .flatten()
            .chain([&document["config"]])
            .filter_map(|it| it["digest"].as_str())
        {
            if !self.seen.contains_key(&format!("{server} {}", path("blobs", digest).replace(self.run, ""))) {
                self.require(server, &path("blobs", digest), digest);
            }
        }
    }

    fn all(mut self) -> BTreeMap<String, String> {
        let run = self.run;
        let bucket = format!("/releases/{}", self.run);
        self.maven(MAVEN, &format!("/{run}"));
        self.maven(S3, &format!("{bucket}/maven"));
        self.simple(PYPI, "/simple");
        self.simple(S3, &format!("{bucket}/simple"));
        for tag in ["1.0.0-cpu", "1.0.0-gpu-cu101", "latest-cpu", "latest-gpu-cu101"] {
            if let Some(index) = self.get(OCI, &format!("/v2/{run}/demo-runtime/manifests/{tag}")) {
                self.seen.insert(tag.to_owned(), digest(&index));
                self.image(OCI, &index, &|kind, digest| format!("/v2/{run}/demo-runtime/{kind}/{digest}"));
            }
        }
        if let Some(index) = self.get(S3, &format!("{bucket}/oci/index.json")) {
            self.seen.insert("index.json".to_owned(), digest(&index));
            self.image(S3, &index, &|_, digest| format!("{bucket}/oci/blobs/{}", digest.replace(':', "/")));
        }
        let julia: toml::Table = toml::from_str(&self.text(S3, &format!("{bucket}/archives/Artifacts.toml"))).unwrap();
        for entry in serde_json::to_value(julia).unwrap()["demo"].as_array().into_iter().flatten() {
            let url = strings(&entry["download"], "url").remove(0);
            let hash = strings(&entry["download"], "sha256").remove(0);
            self.require(S3, &url[url.find(&bucket).unwrap()..], &hash);
        }
        self.seen
    }
}

/// For each seed, interrupts a publish twice, and checks that clients never see a broken repository and a rerun repairs all.
fn check_recovery(seeds: std::ops::Range<u64>) {
    let servers = [Daemon::nginx(), Daemon::pypiserver(), Daemon::registry(), Daemon::minio()];
    let faults = Arc::new(Faults::default());
    let ports = servers.each_ref().map(|server| server.port);
    let proxies = ports.map(|port| {
        let faults = faults.clone();
        Server::start(move |request| answer_with_faults(&faults, request, port))
    });
    let project = Project::pinned().with_toolkit();
    let publish = |run: &str| {
        let urls = [format!("/{run}"), String::new(), format!("/{run}"), format!("/releases/{run}")];
        let table = |at: usize| destination(KINDS[at], KINDS[at], &format!("{}{}", proxies[at].url(), urls[at]));
        project.c_matrix(format!("{GPU_MATRIX}{MAVEN_GROUP}{}", [MAVEN, PYPI, OCI, S3].map(table).concat()));
        let mut command = logged_in(project.tool("publish --allow-untested --to maven,pypi,oci,s3"), &KINDS);
        command.env("XTASK_DIST_HTTP_TIMEOUT", "2");
        command
    };
    let read = |run: &str| Reader { ports, run, seen: BTreeMap::new() }.all();
    // Making the command writes the matrix, which `package` needs.
    publish("clean");
    project.tool("package").ok();
    publish("clean").ok();
    let clean = read("clean");
    let writes = faults.writes.load(Ordering::SeqCst) as u64;
    assert!(clean.len() == 45, "{clean:#?}");

    for seed in seeds {
        let run = format!("seed{seed}");
        let mut random = Seeded(seed);
        sh(r#"rm -f "$1"/*"#, [&servers[PYPI].data()]).ok();
        *faults.random.lock().unwrap() = Some(Seeded(!seed));
        // One run is killed, and the next gives up at its first fault unless it is killed first.
        for retries in ["5", "0"] {
            let deadline = faults.writes.load(Ordering::SeqCst) + 1 + random.below(writes) as usize;
            let mut tool = publish(&run)
                .env("XTASK_DIST_HTTP_RETRIES", retries)
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap();
            while faults.writes.load(Ordering::SeqCst) < deadline && tool.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(1));
            }
            tool.kill().unwrap();
            tool.wait().unwrap();
            while faults.in_flight.load(Ordering::SeqCst) > 0 {
                std::thread::sleep(Duration::from_millis(5));
            }
            read(&run);
        }
        *faults.random.lock().unwrap() = None;
        publish(&run).ok();
        assert_eq!(read(&run), clean, "{run}");
        for proxy in &proxies {
            proxy.take_log();
        }
    }
}

#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn a_rerun_after_faults_and_kills_gives_what_a_clean_publish_does() {
    check_recovery(0..4);
}

/// Each seed is two interrupted runs and their rerun.
#[test]
#[ignore = "needs network, nginx, pypiserver, docker-registry, minio"]
fn full_two_hundred_interrupted_runs_each_end_as_a_clean_publish_does() {
    check_recovery(4..104);
}
