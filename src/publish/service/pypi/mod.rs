//! A Python index such as PyPI. Wheels are sent to its upload API, and what it has is read from its Simple API.

mod form;
mod inventory;
mod new_projects;
mod trusted_publishing;

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, bail};

use self::form::UploadForm;
pub use self::new_projects::NewProjectRefused;
use self::trusted_publishing::Identity;
use crate::formats::wheel::repository::anchors::{self, Anchor};
use crate::formats::wheel::repository::wheels;
use crate::model::format::Format;
use crate::net::http::{self, Auth, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::store::Access;
use crate::store::destination::Destination;
use crate::store::http::hash_body;
use crate::store::release::StoredArtifact;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::sys::error::Help;

const UNAUTHORIZED: u16 = 401;
const FORBIDDEN: u16 = 403;
const REDIRECTS: std::ops::Range<u16> = 300..400;

/// A client for one Python index.
#[derive(Debug)]
pub struct Pypi<'a> {
    destination: &'a Destination<'a>,
    upload_url: Url,
    /// The root of the Simple API.
    index_url: Url,
    auth: IndexAuth,
    /// The help for when the index asks for credentials or refuses them.
    credentials_help: String,
    /// The projects of this run's wheels that PyPI does not have yet. Other indexes limit none, and leave it empty.
    new_projects: BTreeSet<String>,
}

/// How requests to the index are authenticated.
#[derive(Debug)]
enum IndexAuth {
    Anonymous,
    /// The user has given a token or a password.
    Fixed(Auth),
    /// The index issues short-lived upload tokens in exchange for the CI service's identity token.
    TrustedPublishing(Identity),
}

/// A project's page in the Simple API.
#[derive(Debug)]
struct ProjectPage {
    /// The page's address after redirects, which its links are relative to.
    url: Url,
    /// Whether the index has the project, even if that has no files.
    exists: bool,
    links: Vec<Anchor>,
}

impl<'a> Pypi<'a> {
    /// Finds the index's addresses and credentials, and sends no request.
    pub fn new(destination: &'a Destination<'a>, credentials: &Credentials<'_>) -> Result<Self> {
        let upload_url = destination.settings.url()?;
        let index_url = destination.settings.simple_api()?;
        let auth = match (credentials.pypi(&upload_url)?, Identity::of_environment(&destination.settings)) {
            (Some(auth), _) => IndexAuth::Fixed(auth),
            (None, Some(identity)) => {
                credentials.check_transport(&upload_url)?;
                credentials.check_transport(&index_url)?;
                IndexAuth::TrustedPublishing(identity)
            }
            (None, None) => IndexAuth::Anonymous,
        };
        let credentials_help = credentials.pypi_help();
        Ok(Self { destination, upload_url, index_url, auth, credentials_help, new_projects: BTreeSet::new() })
    }

    /// Returns the credentials for one upload.
    fn upload_auth(&self) -> Result<Option<Auth>> {
        match &self.auth {
            IndexAuth::Anonymous => Ok(None),
            IndexAuth::Fixed(auth) => Ok(Some(auth.clone())),
            IndexAuth::TrustedPublishing(identity) => Ok(Some(identity.log_in(&self.index_url)?)),
        }
    }

    /// Starts a GET request. It carries the credentials only if it goes to the server that they are for.
    fn get(&self, url: &Url) -> Request {
        let auth = match &self.auth {
            IndexAuth::Fixed(auth) if url.origin() == self.upload_url.origin() => Some(auth),
            _ => None,
        };
        Request::get(url.clone()).auth(auth).header("cache-control", "no-cache")
    }

    /// Sends a request once, and fails if the index does not accept the credentials.
    fn send(&self, request: &Request) -> Result<Response> {
        let response = request.send()?;
        if matches!(response.status, UNAUTHORIZED | FORBIDDEN) {
            let problem = match self.auth {
                IndexAuth::Anonymous => "wants credentials",
                IndexAuth::Fixed(_) | IndexAuth::TrustedPublishing(_) => "refuses the credentials",
            };
            let help = match &self.auth {
                IndexAuth::TrustedPublishing(identity) => identity.refusal_help(),
                _ => &self.credentials_help,
            };
            return Err(anyhow!("the index {problem}: {}", response.describe()).help(help));
        }
        Ok(response)
    }

    /// Reads a project's page. It has no links if the index does not have the project.
    fn project_page(&self, project: &str) -> Result<ProjectPage> {
        let url = http::below(&self.index_url, &format!("{project}/"));
        let request = self.get(&url).header("accept", "text/html").within_origin();
        retry(|_| read_page(self.send(&request)?))
    }

    /// Returns whether a link leads to the contents of `file`. Downloads the wheel if the link has no SHA-256 digest.
    fn has_same_contents(&self, link: &Url, file: &ReleaseFile<'_>) -> Result<bool> {
        let digest = match link.fragment().and_then(|fragment| fragment.strip_prefix("sha256=")) {
            Some(stated) => stated.parse().ok(),
            None => retry(|_| hash_body(self.send(&self.get(link))?))?,
        };
        Ok(digest == Some(file.artifact.sha256))
    }

    /// Builds the request that posts a form to the upload API.
    fn post(&self, form: &UploadForm<'_>) -> Result<Request> {
        let (content_type, body) = http::form(&form.fields());
        let auth = self.upload_auth()?;
        Ok(Request::new(Method::POST, self.upload_url.clone()).auth(auth.as_ref()).body(&content_type, body))
    }

    /// Makes one attempt at an upload. A retry first checks whether an earlier attempt succeeded despite its error.
    fn attempt_upload(&self, file: &ReleaseFile<'_>, form: &UploadForm<'_>, earlier_attempts: u32) -> Result<()> {
        if earlier_attempts > 0 && self.is_uploaded(file) {
            return Ok(());
        }
        let project = wheels::project(file)?;
        if self.new_projects.contains(project) {
            return new_projects::check_response(project, self.send(&self.post(form)?.returning_quota_errors())?);
        }
        self.send(&self.post(form)?)?.success()?;
        Ok(())
    }

    /// Returns whether the index has the file with the same contents. Any error counts as `false`.
    fn is_uploaded(&self, file: &ReleaseFile<'_>) -> bool {
        matches!(self.state(file), Ok(FileState::Same))
    }
}

impl Repository for Pypi<'_> {
    /// Finds out which projects the release would create on PyPI.
    fn prepare(&mut self, files: &[&ReleaseFile<'_>], _: PublishOptions) -> Result<()> {
        if !self.destination.settings.is_warehouse() {
            return Ok(());
        }
        let projects: BTreeSet<&str> = files.iter().map(|file| wheels::project(file)).collect::<Result<_>>()?;
        for project in projects {
            if !self.project_page(project)?.exists {
                self.new_projects.insert(project.to_owned());
            }
        }
        Ok(())
    }

    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
        Ok(StoredArtifact::of(file.artifact, file.artifact.file_name()))
    }

    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let page = self.project_page(wheels::project(file)?)?;
        // A wheel of the same variant, version and architecture with other tags could be installed in place of ours.
        if page.links.iter().any(|link| wheels::conflicts_with(&link.text, self.destination.plan, file)) {
            return Ok(FileState::Different);
        }
        let file_name = file.artifact.file_name();
        let Some(link) = page.links.iter().find(|link| link.text == file_name) else { return Ok(FileState::Missing) };
        let is_same = self.has_same_contents(&page.url.join(&link.href)?, file)?;
        Ok(if is_same { FileState::Same } else { FileState::Different })
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let plan = self.destination.plan;
        let page = self.project_page(&plan.names.variant_name(Format::Wheel, variant))?;
        Ok(page.links.iter().any(|link| wheels::is_of_variant(&link.text, plan, variant)))
    }

    /// Posts a form without a file, which shows a wrong login. The projects that it may write to are judged later.
    ///
    /// An identity is not exchanged, because that uses it up, and makes a project of a pending publisher.
    fn check_access(&self) -> Result<Access> {
        if matches!(self.auth, IndexAuth::TrustedPublishing(_)) {
            return Ok(Access::NotChecked("trusted publishing gets its token only when it uploads".to_owned()));
        }
        let response = retry(|_| self.send(&self.post(&UploadForm::empty())?))?;
        let is_not_found = matches!(response.found(), Ok(None));
        if is_not_found {
            bail!("there is no upload API at its `url`");
        }
        let reason = "the index does not refuse the login, but shows only at an upload which projects it may write to";
        Ok(Access::NotChecked(reason.to_owned()))
    }

    fn warnings(&self, _: &[&ReleaseFile<'_>]) -> Vec<String> {
        let is_trusted = matches!(self.auth, IndexAuth::TrustedPublishing(_));
        new_projects::warning(&self.new_projects, is_trusted).into_iter().collect()
    }

    fn claims_name(&self, loader: &ReleaseFile<'_>) -> bool {
        wheels::project(loader).is_ok_and(|project| self.new_projects.contains(project))
    }

    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let form = UploadForm::for_wheel(file)?;
        let result = retry(|earlier_attempts| self.attempt_upload(file, &form, earlier_attempts));
        // Each index refuses a repeated upload in its own way, so after any failure the published digest decides.
        if result.is_err() && self.is_uploaded(file) {
            return Ok(());
        }
        result
    }
}

/// Reads the response for a project's page. An index that redirects to another server does not have the project.
fn read_page(response: Response) -> Result<ProjectPage> {
    let url = response.url.clone();
    let found = if REDIRECTS.contains(&response.status) { None } else { response.found()? };
    let Some(found) = found else { return Ok(ProjectPage { url, exists: false, links: Vec::new() }) };
    Ok(ProjectPage { url, exists: true, links: anchors::parse(&String::from_utf8_lossy(&found.bytes()?)) })
}
