//! A mock of the releases of one repository, `team/demo`, written from the description of GitHub's REST API.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};

use serde_json::{Value, json};
use sha2::Digest;

use super::http::{Request, Server, answer};

pub const TOKEN: &str = "token-that-may-write";
pub const READ_TOKEN: &str = "token-that-may-read";

pub struct Asset {
    pub id: u64,
    pub release: u64,
    pub name: String,
    /// An upload that failed leaves an asset without contents, in the state `starter`.
    pub bytes: Option<Vec<u8>>,
}

#[derive(Default)]
pub struct Repository {
    pub releases: Vec<Value>,
    pub assets: Vec<Asset>,
    /// The commit of each tag. All of them are annotated.
    pub tags: BTreeMap<String, String>,
    pub commits: Vec<String>,
    pub latest: Option<u64>,
    /// Whether a release's assets are frozen once it is published.
    pub is_immutable: bool,
    /// Whether assets have no `digest`, as on older servers.
    pub lacks_digests: bool,
    /// The ends of the names of assets whose next upload fails with 502.
    pub failing_uploads: Vec<&'static str>,
    /// How many of the next releases are created with their response lost.
    pub lost_creations: usize,
    last_id: u64,
    /// The address of the host that takes uploads and serves downloads.
    files_url: String,
}

pub struct Github {
    pub api: Server,
    pub files: Server,
    repository: Arc<Mutex<Repository>>,
}

fn ok(status: u16, body: &Value) -> Vec<u8> {
    answer(status, "content-type: application/json\r\n", body.to_string())
}

fn error(status: u16, code: &str) -> Vec<u8> {
    ok(status, &json!({ "message": "Failed", "errors": [{ "code": code }] }))
}

fn url_of(request: &Request) -> reqwest::Url {
    format!("http://{}{}", request.header("host").unwrap(), request.path).parse().unwrap()
}

fn parameter(request: &Request, name: &str) -> Option<String> {
    url_of(request).query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into_owned())
}

/// One page of a list: 30 items unless `per_page` asks for up to 100.
fn page(request: &Request, items: Vec<Value>) -> Vec<u8> {
    let size = parameter(request, "per_page").map_or(30, |size| size.parse().unwrap()).min(100);
    let number: usize = parameter(request, "page").map_or(1, |number| number.parse().unwrap());
    let mut next = url_of(request);
    next.set_query(Some(&format!("per_page={size}&page={}", number + 1)));
    let link = if items.len() > number * size { format!("link: <{next}>; rel=\"next\"\r\n") } else { String::new() };
    answer(200, &link, Value::from_iter(items.into_iter().skip((number - 1) * size).take(size)).to_string())
}

impl Repository {
    pub fn release(&self, tag: &str) -> &Value {
        let mut of_tag = self.releases.iter().filter(|release| release["tag_name"] == tag);
        let release = of_tag.next().unwrap_or_else(|| panic!("there is no release {tag}"));
        assert!(of_tag.next().is_none(), "there are two releases {tag}");
        release
    }

    pub fn assets_of(&self, tag: &str) -> impl Iterator<Item = &Asset> {
        let id = self.release(tag)["id"].as_u64().unwrap();
        self.assets.iter().filter(move |asset| asset.release == id)
    }

    pub fn latest_tag(&self) -> Option<&str> {
        let mut full = self.releases.iter().filter(|it| it["draft"] == false && it["prerelease"] == false);
        let marked = full.clone().find(|release| release["id"].as_u64() == self.latest);
        marked.or(full.next_back())?["tag_name"].as_str()
    }

    pub fn add_asset(&mut self, release: u64, name: &str, bytes: Option<Vec<u8>>) -> Value {
        self.last_id += 1;
        self.assets.push(Asset { id: self.last_id, release, name: name.to_owned(), bytes });
        self.describe(self.assets.last().unwrap())
    }

    pub fn create(&mut self, fields: &Value) -> Vec<u8> {
        let is_taken = self.releases.iter().any(|it| it["tag_name"] == fields["tag_name"] && it["draft"] == false);
        if is_taken && fields["draft"] != true {
            return error(422, "already_exists");
        }
        if fields["target_commitish"].as_str().is_some_and(|commit| !self.commits.iter().any(|it| it == commit)) {
            return error(422, "invalid target_commitish");
        }
        self.last_id += 1;
        let upload_url = format!("{}/repos/team/demo/releases/{}/assets{{?name,label}}", self.files_url, self.last_id);
        self.releases.push(
            json!({ "id": self.last_id, "upload_url": upload_url, "body": null, "draft": true, "prerelease": false }),
        );
        let mut fields = fields.clone();
        fields["draft"] = (fields["draft"] == true).into();
        let mut created = self.update(self.releases.len() - 1, &fields);
        created[9..12].copy_from_slice(b"201");
        created
    }

    fn update(&mut self, at: usize, fields: &Value) -> Vec<u8> {
        let release = &mut self.releases[at];
        let was_draft = release["draft"] == true;
        if fields["body"].as_str().is_some_and(|body| body.len() > 125_000) || fields["make_latest"].is_boolean() {
            return error(422, "invalid");
        }
        if was_draft && fields["tag_name"].is_null() {
            release["tag_name"] = "untagged".into();
        }
        for (key, value) in fields.as_object().unwrap() {
            release[key] = value.clone();
        }
        let is_full = release["draft"] == false && release["prerelease"] == false;
        if fields["make_latest"] == "true" && !is_full {
            return error(422, "Latest release cannot be draft or prerelease");
        }
        if is_full && (fields["make_latest"] == "true" || (was_draft && fields["make_latest"].is_null())) {
            self.latest = release["id"].as_u64();
        }
        if release["draft"] == false {
            release["immutable"] = self.is_immutable.into();
            let commit = release["target_commitish"].as_str().unwrap_or("default-branch").to_owned();
            self.tags.entry(release["tag_name"].as_str().unwrap().to_owned()).or_insert(commit);
        }
        ok(200, release)
    }

    fn describe(&self, asset: &Asset) -> Value {
        let digest = asset.bytes.as_ref().filter(|_| !self.lacks_digests);
        json!({
            "id": asset.id,
            "name": asset.name,
            "size": asset.bytes.as_ref().map_or(0, Vec::len),
            "state": if asset.bytes.is_some() { "uploaded" } else { "starter" },
            "digest": digest.map(|bytes| format!("sha256:{}", hex::encode(sha2::Sha256::digest(bytes)))),
        })
    }

    fn is_frozen(&self, release: u64) -> bool {
        self.releases.iter().any(|it| it["id"] == release && it["immutable"] == true)
    }

    fn answer_api(&mut self, request: &Request) -> Vec<u8> {
        let token = request.header("authorization").map(|value| value.trim_start_matches("Bearer "));
        let may_write = token == Some(TOKEN);
        if request.header("user-agent").is_none() || (request.writes() && token == Some(READ_TOKEN)) {
            return error(403, "Resource not accessible by integration");
        }
        if !may_write && token != Some(READ_TOKEN) && (token.is_some() || request.writes()) {
            return error(401, "Bad credentials");
        }
        let url = url_of(request);
        let Some(path) = url.path().strip_prefix("/api/v3/repos/team/demo/") else { return error(404, "Not Found") };
        let parts: Vec<&str> = path.split('/').collect();
        let id = parts.iter().find_map(|part| part.parse::<u64>().ok());
        let is_visible = |release: &Value| may_write || release["draft"] == false;
        let release = self.releases.iter().position(|it| it["id"].as_u64() == id && is_visible(it));
        let asset = self.assets.iter().position(|asset| Some(asset.id) == id);
        let fields = || serde_json::from_slice::<Value>(&request.body).unwrap();
        match (request.method.as_str(), &parts[..], release, asset) {
            ("GET", ["releases"], ..) => {
                page(request, self.releases.iter().rev().filter(|it| is_visible(it)).cloned().collect())
            }
            ("POST", ["releases"], ..) if self.lost_creations > 0 => {
                self.lost_creations -= 1;
                self.create(&fields());
                Vec::new()
            }
            ("POST", ["releases"], ..) => self.create(&fields()),
            ("GET", ["releases", "latest"], ..) => {
                self.latest_tag().map_or(error(404, "Not Found"), |tag| ok(200, self.release(tag)))
            }
            ("GET", ["releases", "assets", _], _, Some(at))
                if request.header("accept") == Some("application/octet-stream") =>
            {
                answer(302, &format!("location: {}/download/{}\r\n", self.files_url, self.assets[at].id), "")
            }
            ("DELETE", ["releases", "assets", _], _, Some(at)) if self.is_frozen(self.assets[at].release) => {
                error(422, "immutable")
            }
            ("DELETE", ["releases", "assets", _], _, Some(at)) => {
                self.assets.remove(at);
                answer(204, "", "")
            }
            ("GET", ["releases", _, "assets"], Some(_), _) => page(
                request,
                self.assets.iter().filter(|it| Some(it.release) == id).map(|it| self.describe(it)).collect(),
            ),
            ("GET", ["releases", _], Some(at), _) => ok(200, &self.releases[at]),
            ("PATCH", ["releases", _], Some(at), _) => self.update(at, &fields()),
            ("DELETE", ["releases", _], Some(at), _) => {
                self.releases.remove(at);
                self.assets.retain(|asset| Some(asset.release) != id);
                answer(204, "", "")
            }
            ("GET", ["git", "ref", "tags", tag @ ..], ..) if self.tags.contains_key(&tag.join("/")) => {
                ok(200, &json!({ "object": { "type": "tag", "sha": hex::encode(tag.join("/")) } }))
            }
            ("GET", ["git", "tags", sha], ..) => {
                let tag = String::from_utf8(hex::decode(sha).unwrap()).unwrap();
                ok(200, &json!({ "object": { "type": "commit", "sha": self.tags[&tag] } }))
            }
            ("GET", ["git", "commits", sha], ..) if self.commits.iter().any(|it| it == sha) => {
                ok(200, &json!({ "sha": sha }))
            }
            _ => error(404, "Not Found"),
        }
    }

    fn answer_files(&mut self, request: &Request) -> Vec<u8> {
        let id: u64 = url_of(request).path().split('/').find_map(|part| part.parse().ok()).unwrap();
        if request.method == "GET" {
            // The address is signed, and its host refuses a second kind of authentication.
            let asset =
                self.assets.iter().find(|asset| asset.id == id).filter(|_| request.header("authorization").is_none());
            return asset.map_or(error(400, "Bad request"), |asset| answer(200, "", asset.bytes.as_ref().unwrap()));
        }
        if request.header("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return error(403, "Resource not accessible by integration");
        }
        let is_kept = |c: char| c.is_ascii_alphanumeric() || "-_.+@".contains(c);
        let name = parameter(request, "name").unwrap().replace(|c| !is_kept(c), ".");
        let assets: Vec<&Asset> = self.assets.iter().filter(|asset| asset.release == id).collect();
        if request.header("content-type").is_none()
            || request.body.is_empty()
            || assets.len() >= 1000
            || self.is_frozen(id)
        {
            return error(422, "invalid");
        }
        if assets.iter().any(|asset| asset.name == name) {
            return error(422, "already_exists");
        }
        if let Some(at) = self.failing_uploads.iter().position(|ending| name.ends_with(ending)) {
            self.failing_uploads.remove(at);
            self.add_asset(id, &name, None);
            return error(502, "Bad Gateway");
        }
        ok(201, &self.add_asset(id, &name, Some(request.body.clone())))
    }
}

impl Github {
    pub fn start() -> Self {
        let repository = Arc::new(Mutex::new(Repository::default()));
        let (for_api, for_files) = (repository.clone(), repository.clone());
        let api = Server::start(move |request| for_api.lock().unwrap().answer_api(request));
        let files = Server::start(move |request| for_files.lock().unwrap().answer_files(request));
        repository.lock().unwrap().files_url = files.url();
        Self { api, files, repository }
    }

    /// The repository's web address.
    pub fn url(&self) -> String {
        format!("{}/team/demo", self.api.url())
    }

    pub fn repository(&self) -> MutexGuard<'_, Repository> {
        self.repository.lock().unwrap()
    }
}
