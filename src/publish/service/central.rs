//! Maven Central's Portal, which takes a release as one signed bundle.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::archive::deflate::Stream;
use crate::archive::{self, Blob, Content, Entry, Time, zip};
use crate::formats::maven::repository::{Member, Module, by_module};
use crate::manifest::ArtifactKind;
use crate::net::http::{self, Auth, Field, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::store::Store;
use crate::store::destination::Destination;
use crate::store::http::Http;
use crate::store::repository::FileState;
use crate::store::repository::PublishOptions;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::store::sign::Signer;
use crate::sys::digest::Sha256;
use crate::sys::text_file;
use crate::sys::{files, progress, text};

const PATIENCE: Duration = Duration::from_secs(2 * 3600);

pub struct Central<'a> {
    target: &'a Destination<'a>,
    api: Url,
    auth: Auth,
    signer: &'a Signer,
    /// Where published files can be read.
    public: Option<Http>,
    /// Holds a file for each bundle that was sent, with the id of its deployment.
    receipts: PathBuf,
    help: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    deployment_state: String,
    #[serde(default)]
    errors: serde_json::Value,
}

impl<'a> Central<'a> {
    pub fn new(
        target: &'a Destination<'a>,
        url: Url,
        credentials: &Credentials<'_>,
        signer: Option<&'a Signer>,
        out: &Path,
    ) -> Result<Self> {
        let signer = signer.context(
            "Central wants a signature for every file\nhelp: add [sign] to matrix.toml, with the `key` that gpg knows",
        )?;
        let help = credentials.maven_help();
        let auth = credentials.maven(&url)?.with_context(|| format!("it has no credentials\n{help}"))?;
        let public = target.table.parsed_public_url()?;
        let public = public.map(|url| Http {
            url,
            auth: None,
            help: "help: `public-url` must be readable by anyone".to_owned(),
        });
        let api = if url.path().contains("/api/") { url } else { http::below(&url, "api/v1/publisher") };
        Ok(Self { target, api, auth, signer, public, receipts: out.join("deployments").join(&target.name), help })
    }

    fn request(&self, method: Method, path: &str, query: &[(&str, &str)]) -> Request {
        let mut url = http::below(&self.api, path);
        url.query_pairs_mut().extend_pairs(query);
        Request::new(method, url).auth(Some(&self.auth))
    }

    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        if matches!(response.status, 401 | 403) {
            bail!("the Portal refuses the credentials: {}\n{}", response.complaint(), self.help);
        }
        Ok(response)
    }

    fn is_published(&self, module: &Module) -> Result<bool> {
        let request = self.request(
            Method::GET,
            "published",
            &[("namespace", &module.group), ("name", &module.artifact), ("version", &module.version)],
        );
        let answer: Option<serde_json::Value> =
            retry(|_| self.send(&request)?.found()?.map(Response::json).transpose())?;
        Ok(answer.is_some_and(|answer| answer["published"] == true))
    }

    fn status(&self, id: &str) -> Result<Option<Status>> {
        let request = self.request(Method::POST, "status", &[("id", id)]).body("application/json", Vec::new());
        retry(|_| self.send(&request)?.found()?.map(Response::json).transpose())
    }

    /// It lets a run find the deployment of an earlier one, in the hour before its files can be read.
    fn receipt(&self, file: &ReleaseFile<'_>) -> PathBuf {
        self.receipts.join(Sha256::of(format!("{} {}", self.api, file.artifact.sha256)).short())
    }

    /// The deployment that holds this file, unless it has failed or was dropped.
    fn deployment(&self, file: &ReleaseFile<'_>) -> Result<Option<String>> {
        let Ok(id) = fs_err::read_to_string(self.receipt(file)) else { return Ok(None) };
        Ok(self.status(&id)?.filter(|status| status.deployment_state != "FAILED").map(|_| id))
    }

    fn send_bundle(&self, files: &[&ReleaseFile<'_>]) -> Result<String> {
        let mut entries = Vec::new();
        let scratch = files::temp_dir_beside(&self.receipts.join("bundle"))?;
        let streams = archive::streams::Streams::new(scratch.path().to_owned());
        for file in files {
            let path = Member::of(file).path(None);
            entries.push(streams.file(&path, &file.path)?);
            for (ending, digest) in file.checksums()? {
                entries.push(Entry::bytes(format!("{path}.{ending}"), digest.as_str())?);
            }
            entries.push(Entry {
                name: format!("{path}.asc"),
                content: Content::File(Stream::of_bytes(self.signer.sign(file)?)?),
            });
        }
        let bundle = scratch.path().join("bundle.zip");
        zip::of(&entries, Time::from_environment()?)?.create(&bundle)?;
        let name =
            text::join(by_module(files).keys().map(|module| format!("{}-{}", module.artifact, module.version)), ",");
        let mode = if !self.target.table.auto_publish { "USER_MANAGED" } else { "AUTOMATIC" };
        let (content_type, body) =
            http::form(&[("bundle".to_owned(), Field::File("bundle.zip".to_owned(), Blob::file(&bundle)?))]);
        let request = self
            .request(Method::POST, "upload", &[("name", &name), ("publishingType", mode)])
            .body(&content_type, body);
        let id = String::from_utf8_lossy(&retry(|_| self.send(&request)?.success()?.bytes())?).trim().to_owned();
        files.iter().try_for_each(|file| files::write(&self.receipt(file), &id))?;
        Ok(id)
    }

    fn wait(&self, id: &str, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let (start, mut pause) = (Instant::now(), Duration::from_millis(200));
        while start.elapsed() < PATIENCE {
            let status = self.status(id)?.with_context(|| format!("the Portal has lost the deployment {id}"))?;
            match status.deployment_state.as_str() {
                "PUBLISHING" | "PUBLISHED" => return Ok(()),
                "VALIDATED" if !self.target.table.auto_publish => {
                    progress::status("Validated", format!("the deployment {id}; publish it in the Portal"));
                    return Ok(());
                }
                // If the reply to an upload was lost, its repeat fails because the first went through.
                "FAILED" if files.iter().all(|file| self.is_readable(file).is_ok_and(|same| same == Some(true))) => {
                    return Ok(());
                }
                "FAILED" => bail!("the Portal refuses the deployment {id}: {}", status.errors),
                _ => std::thread::sleep(pause),
            }
            pause = (pause * 2).min(Duration::from_secs(10));
        }
        bail!("the Portal has not judged the deployment {id} in two hours")
    }

    /// Whether the public repository has these bytes, or `None` if it has no such file.
    fn is_readable(&self, file: &ReleaseFile<'_>) -> Result<Option<bool>> {
        let held =
            self.public.as_ref().map(|public| public.digest(&Member::of(file).path(None))).transpose()?.flatten();
        Ok(held.map(|digest| digest == file.artifact.sha256))
    }
}

/// What Central requires of a module, and it lacks.
fn lacks(files: &[&ReleaseFile<'_>]) -> Result<Vec<&'static str>> {
    let Some(pom) = files.iter().find(|file| file.artifact.kind == ArtifactKind::Pom) else { return Ok(vec!["a POM"]) };
    let elements: HashMap<String, IgnoredAny> = quick_xml::de::from_str(&text_file::read(&pom.path)?.text)?;
    let required = [
        ("name", "<name>"),
        ("description", "<description>"),
        ("url", "<url> (`repository` in [core])"),
        ("licenses", "<licenses> (`license` in [core])"),
        ("developers", "<developers> (`authors` in [core])"),
        ("scm", "<scm> (`repository` in [core])"),
    ];
    // A parent may supply them.
    let missing = required
        .into_iter()
        .filter(|(element, _)| !elements.contains_key(*element) && !elements.contains_key("parent"));
    let has = |kind: ArtifactKind| files.iter().any(|file| file.artifact.kind == kind);
    let jars = [(ArtifactKind::Sources, "a sources jar"), (ArtifactKind::Javadoc, "a javadoc jar")]
        .into_iter()
        .filter(|(kind, _)| has(ArtifactKind::Jar) && !has(*kind));
    Ok(missing.map(|(_, name)| name).chain(jars.map(|(_, name)| name)).collect())
}

impl Repository for Central<'_> {
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], options: PublishOptions) -> Result<()> {
        let modules: BTreeMap<Module, _> = by_module(files);
        for (module, files) in modules.iter().filter(|_| !options.partial) {
            if module.version.ends_with("-SNAPSHOT") {
                bail!(
                    "the bundle API takes no SNAPSHOT\nhelp: send it to the snapshot repository, as a destination of the kind `maven`"
                );
            }
            let lacks = lacks(files)?;
            if !lacks.is_empty() {
                bail!("{} lacks what Central requires: {}", module.artifact, lacks.join(", "));
            }
        }
        let (size, limit) =
            (files.iter().map(|file| file.artifact.size).sum(), self.target.size_limit().unwrap_or(u64::MAX));
        if size > limit {
            bail!(
                "the bundle has {}, over the limit of {}\nhelp: send the large variants elsewhere with `variants`",
                text::size(size),
                text::size(limit)
            );
        }
        Ok(())
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let module = Member::of(file).module;
        Ok(match self.is_readable(file)? {
            Some(true) => FileState::Same,
            Some(false) => FileState::Other,
            None if self.deployment(file)?.is_some() => FileState::Same,
            None if self.is_published(&module)? => bail!(
                "{} {} is published, and its files cannot be compared with these\nhelp: set `public-url` to the repository that \
                 serves it, and wait until it does; or raise the version",
                module.artifact,
                module.version
            ),
            None => FileState::Absent,
        })
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        self.public
            .as_ref()
            .map_or(Ok(false), |public| public.exists(&Member::of_variant(self.target.plan, variant).path(None)))
    }

    fn check_access(&self) -> Result<()> {
        self.is_published(&Member::of_variant(self.target.plan, &self.target.plan.variants[0]).module).map(drop)
    }

    /// The file goes with the bundle.
    fn upload(&self, _: &ReleaseFile<'_>) -> Result<()> {
        Ok(())
    }

    fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
        let mut deployments = Vec::new();
        for file in files {
            if self.is_readable(file)?.is_none() {
                deployments.push(self.deployment(file)?);
            }
        }
        match &text::unique(deployments)[..] {
            [] => Ok(()),
            [Some(id)] => self.wait(id, files),
            _ => self.wait(&self.send_bundle(files)?, files),
        }
    }
}
