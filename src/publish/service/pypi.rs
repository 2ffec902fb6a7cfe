//! A Python index with the upload API. What it holds is read from its Simple API.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::archive::Blob;
use crate::formats::wheel::repository::{self as simple, Anchor};
use crate::model::format::Format;
use crate::net::http::{self, Auth, Field, Method, Request, Response, Url};
use crate::net::retry::retry;
use crate::plan::variant::Variant;
use crate::publish::credentials::Credentials;
use crate::store::destination::Destination;
use crate::store::http::hashed;
use crate::store::repository::FileState;
use crate::store::repository::ReleaseFile;
use crate::store::repository::Repository;
use crate::sys::env;
use crate::sys::secrets;

pub struct Pypi<'a> {
    target: &'a Destination<'a>,
    url: Url,
    index: Url,
    auth: Option<Auth>,
    /// The CI service vouches for this run, and the index gives short-lived tokens for that.
    trusted: bool,
    help: String,
}

/// PyPI takes uploads at `upload.HOST/legacy/`, and serves `HOST/simple/`. Other servers serve `simple/` below the same URL.
fn index_of(url: &Url) -> Result<Url> {
    let mut index = url.clone();
    if let Some(parent) = url.path().trim_end_matches('/').strip_suffix("/legacy") {
        index.set_path(parent);
        if let Some(host) = url.host_str().and_then(|host| host.strip_prefix("upload.")) {
            index.set_host(Some(host))?;
        }
    }
    Ok(http::below(&index, "simple"))
}

impl<'a> Pypi<'a> {
    pub fn new(target: &'a Destination<'a>, url: Url, credentials: &Credentials<'_>) -> Result<Self> {
        let index = target.table.index_url.as_ref().map_or_else(|| index_of(&url), |given| Ok(given.clone()))?;
        let auth = credentials.pypi(&url)?;
        let identity = env::credential("ACTIONS_ID_TOKEN_REQUEST_URL")
            .or_else(|| env::credential("PYPI_ID_TOKEN"))
            .filter(|_| auth.is_none());
        let trusted = credentials.guarded(&index, credentials.guarded(&url, identity)?)?.is_some();
        let help = format!(
            "help: set {}_TOKEN, add a [{}] section to .pypirc, or use trusted publishing",
            credentials.prefix, target.name
        );
        Ok(Self { target, url, index, auth, trusted, help })
    }

    /// A minted token lasts 15 minutes, so each upload gets its own.
    fn upload_auth(&self) -> Result<Option<Auth>> {
        if !self.trusted {
            return Ok(self.auth.clone());
        }
        let field = |request: Request, name: &str| {
            let answer: Value = retry(|_| request.send()?.success()?.json())?;
            answer[name]
                .as_str()
                .map(str::to_owned)
                .with_context(|| format!("{} gave no `{name}`", http::shown(request.url())))
        };
        let identity = || match env::credential("ACTIONS_ID_TOKEN_REQUEST_URL") {
            None => env::credential("PYPI_ID_TOKEN").context("PYPI_ID_TOKEN is empty"),
            Some(issuer) => {
                let mut issuer: Url = issuer.parse().context("ACTIONS_ID_TOKEN_REQUEST_URL is no URL")?;
                issuer
                    .query_pairs_mut()
                    .append_pair("audience", &field(Request::get(self.index.join("/_/oidc/audience")?), "audience")?);
                let token = env::credential("ACTIONS_ID_TOKEN_REQUEST_TOKEN")
                    .context("ACTIONS_ID_TOKEN_REQUEST_TOKEN is not set")?;
                field(Request::get(issuer).auth(Some(&Auth::bearer(&token))), "value")
            }
        };
        let mint = || {
            let identity = identity()?;
            secrets::remember(&identity);
            let request = Request::new(Method::POST, self.index.join("/_/oidc/mint-token")?).within_origin();
            field(
                request.body("application/json", vec![Blob::bytes(json!({ "token": identity }).to_string())]),
                "token",
            )
        };
        Ok(Some(Auth::basic("__token__", &mint().context("trusted publishing failed")?)))
    }

    fn get(&self, url: &Url) -> Request {
        Request::get(url.clone())
            .auth(self.auth.as_ref().filter(|_| url.origin() == self.url.origin()))
            .header("cache-control", "no-cache")
    }

    fn admitted(&self, response: Response) -> Result<Response> {
        if matches!(response.status, 401 | 403) {
            let state =
                if self.auth.is_some() || self.trusted { "refuses the credentials" } else { "wants credentials" };
            bail!("the index {state}: {}\n{}", response.complaint(), self.help);
        }
        Ok(response)
    }

    /// A project's page and its links. An index that sends us on to another has no such project itself.
    fn page(&self, project: &str) -> Result<(Url, Vec<Anchor>)> {
        let request =
            self.get(&http::below(&self.index, &format!("{project}/"))).header("accept", "text/html").within_origin();
        retry(|_| {
            let response = self.admitted(request.send()?)?;
            let url = response.url.clone();
            let page = if (300..400).contains(&response.status) {
                None
            } else {
                response.found()?.map(Response::bytes).transpose()?
            };
            Ok((url, simple::anchors(&String::from_utf8_lossy(&page.unwrap_or_default()))))
        })
    }

    fn post(&self, fields: &[(String, String)], file: Option<&ReleaseFile<'_>>) -> Result<Response> {
        let mut form: Vec<_> = fields.iter().map(|(key, value)| (key.clone(), Field::Text(value.clone()))).collect();
        form.extend(file.map(|file| ("content".to_owned(), Field::File(file.artifact.file_name(), file.blob.clone()))));
        // These come last: pypiserver takes a form that is cut short, and would keep half a wheel for good.
        let action = [("protocol_version", "1"), (":action", "file_upload")];
        form.extend(action.map(|(key, value)| (key.to_owned(), Field::Text(value.to_owned()))));
        let (content_type, body) = http::form(&form);
        self.admitted(
            Request::new(Method::POST, self.url.clone())
                .auth(self.upload_auth()?.as_ref())
                .body(&content_type, body)
                .send()?,
        )
    }
}

/// The wheel's metadata as the upload API spells it.
fn fields(file: &ReleaseFile<'_>) -> Result<Vec<(String, String)>> {
    let metadata = simple::metadata(file)?.replace("\r\n", "\n");
    let (head, body) = metadata.split_once("\n\n").unwrap_or((&metadata, ""));
    let mut fields = Vec::new();
    for (key, value) in head.replace("\n ", " ").replace("\n\t", " ").lines().filter_map(|line| line.split_once(':')) {
        let key = key.to_lowercase().replace('-', "_");
        fields.push((
            if ["classifier", "project_url"].contains(&key.as_str()) { key + "s" } else { key },
            value.trim().to_owned(),
        ));
    }
    let name = file.artifact.file_name();
    let python = name.rsplit('-').nth(2).unwrap_or("py3");
    let more = [
        ("description", body),
        ("filetype", "bdist_wheel"),
        ("pyversion", python),
        ("sha256_digest", &file.artifact.sha256.to_string()),
    ];
    fields.extend(more.map(|(key, value)| (key.to_owned(), value.to_owned())));
    Ok(fields)
}

impl Repository for Pypi<'_> {
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let (page, anchors) = self.page(simple::project(file))?;
        if anchors.iter().any(|anchor| simple::is_rival(&anchor.text, self.target.plan, file)) {
            return Ok(FileState::Other);
        }
        let Some(anchor) = anchors.iter().find(|anchor| anchor.text == file.artifact.file_name()) else {
            return Ok(FileState::Absent);
        };
        let url = page.join(&anchor.href)?;
        let same = match url.fragment().and_then(|fragment| fragment.split_once('=')) {
            Some(("sha256", digest)) => digest.parse() == Ok(file.artifact.sha256),
            _ => retry(|_| hashed(self.admitted(self.get(&url).send()?)?))? == Some(file.artifact.sha256),
        };
        Ok(if same { FileState::Same } else { FileState::Other })
    }

    fn has(&self, variant: &Variant) -> Result<bool> {
        let (_, anchors) = self.page(&self.target.plan.names.variant_name(Format::Wheel, variant))?;
        Ok(anchors.iter().any(|anchor| simple::is_wheel_of(&anchor.text, self.target.plan, variant)))
    }

    /// An index judges the credentials of an upload before it misses the file.
    fn check_access(&self) -> Result<()> {
        retry(|_| self.post(&[], None))?
            .found()
            .map_or(Ok(()), |answer| answer.map(drop).context("there is no upload API at its `url`"))
    }

    /// Indexes refuse a repeat in many words, so after any failure the digest decides.
    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let fields = fields(file)?;
        let arrived = || self.state(file).is_ok_and(|state| state == FileState::Same);
        let result =
            retry(
                |attempt| {
                    if attempt > 0 && arrived() { Ok(()) } else { self.post(&fields, Some(file))?.success().map(drop) }
                },
            );
        result.or_else(|error| if arrived() { Ok(()) } else { Err(error) })
    }
}
