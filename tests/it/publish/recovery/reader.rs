//! What clients see of the four servers.

use std::collections::BTreeMap;

use serde_json::Value;
use sha2::Digest;

use crate::support::http::get;
use crate::support::servers::BASIC;
use crate::support::strings;

/// The kinds of destination. A server's index in this list picks its port and its proxy.
pub const KINDS: [&str; 4] = ["maven", "pypi", "oci", "s3"];
pub const MAVEN: usize = 0;
pub const PYPI: usize = 1;
pub const OCI: usize = 2;
pub const S3: usize = 3;

/// The versions that the tests publish, as image tags, Maven and Python spell them.
const VERSIONS: [[&str; 3]; 3] = [["0.9.0"; 3], ["1.0.0-dev.1", "1.0.0-alpha-alpha.dev.1", "1.0.0.dev1"], ["1.0.0"; 3]];

/// Reads as clients do, from each index, tag and loader to all that it points at, and fails where that is missing.
pub struct Reader<'a> {
    pub ports: [u16; 4],
    /// Sets one run's files apart in each server.
    pub run: &'a str,
    /// The digest of each artifact that was reached, and what each index offers.
    pub seen: BTreeMap<String, String>,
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
        let metadata = self.text(server, &format!("{folder}/maven-metadata.xml"));
        for artifact in ["demo-native", "demo-native-platform", "demo-native-platform-gpu"] {
            let listed = self.text(server, &format!("{root}/org/example/{artifact}/maven-metadata.xml"));
            for [_, version, _] in VERSIONS {
                let loader = |ending: &str| format!("{folder}/{version}/demo-native-{version}{ending}");
                let own =
                    |ending: &str| format!("{root}/org/example/{artifact}/{version}/{artifact}-{version}{ending}");
                let has = |ending: &str| self.get(server, &own(ending)).is_some();
                // Whether a file is there, and the files that must then be there too. A file's own checksums follow it.
                let dependencies = if artifact == "demo-native" {
                    (has(".jar"), ["-linux-x86_64-cpu.jar", "-linux-x86_64-gpu-cu101.jar"].map(loader).to_vec())
                } else {
                    (has(".pom"), vec![loader(".pom")])
                };
                let levels = [
                    dependencies,
                    (has(".pom"), [".jar", "-sources.jar", "-javadoc.jar"].map(own).to_vec()),
                    (listed.contains(&format!(">{version}<")), vec![own(".pom")]),
                ];
                for path in levels.iter().filter(|(is_there, _)| *is_there).flat_map(|(_, paths)| paths) {
                    self.require(server, path, &self.text(server, &format!("{path}.sha256")));
                }
            }
        }
        if self.text(server, &format!("{folder}/maven-metadata.xml.sha256")) == digest(metadata.as_bytes()) {
            let timeless = metadata.split("<lastUpdated>").next().unwrap();
            self.seen.insert(format!("{server} metadata"), timeless.split_whitespace().collect());
        }
    }

    fn simple(&mut self, server: usize, root: &str) {
        let mut listed = Vec::new();
        for project in ["demo-native", "demo-native-cpu", "demo-native-gpu-cu101"] {
            let page = self.text(server, &format!("{root}/{project}/"));
            for link in page.split("href=\"").skip(1) {
                let (file, hash) = link.split('"').next().unwrap().split_once("#sha256=").unwrap();
                let path = if file.starts_with('/') { file.to_owned() } else { format!("{root}/{project}/{file}") };
                self.require(server, &path, hash);
                if link.contains("data-yanked") {
                    self.seen.insert(format!("{server} {file}"), "yanked".to_owned());
                }
                listed.push(file.to_owned());
            }
        }
        for [_, _, version] in VERSIONS {
            let wheels: Vec<&String> = listed.iter().filter(|file| file.contains(&format!("-{version}-"))).collect();
            let has_loader = wheels.iter().any(|file| file.ends_with("-any.whl"));
            assert!(!has_loader || wheels.len() == 3, "in {}, the extras of {version} point at nothing", self.run);
        }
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

    pub fn all(mut self) -> BTreeMap<String, String> {
        let run = self.run;
        let bucket = format!("/releases/{}", self.run);
        self.maven(MAVEN, &format!("/{run}"));
        self.maven(S3, &format!("{bucket}/maven"));
        self.simple(PYPI, "/simple");
        self.simple(S3, &format!("{bucket}/simple"));
        let names = VERSIONS.iter().map(|[version, ..]| *version).chain(["latest"]);
        for tag in names.flat_map(|name| [format!("{name}-cpu"), format!("{name}-gpu-cu101")]) {
            if let Some(index) = self.get(OCI, &format!("/v2/{run}/demo-runtime/manifests/{tag}")) {
                self.seen.insert(tag, digest(&index));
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
        if let Some(index) = self.get(S3, &format!("{bucket}/releases/demo/index.json")) {
            let index: Value = serde_json::from_slice(&index).unwrap();
            self.seen.insert("latest".to_owned(), index["latest"].to_string());
            for file in index["releases"].as_array().unwrap().iter().flat_map(|it| it["files"].as_array().unwrap()) {
                self.require(
                    S3,
                    &format!("{bucket}/{}", file["path"].as_str().unwrap()),
                    file["sha256"].as_str().unwrap(),
                );
            }
        }
        self.seen
    }
}
