//! Finds out what started the pipeline that this process is part of.

use anyhow::{Context, Result};
use jiff::Timestamp;
use serde::Deserialize;

use super::Engine;
use crate::net::http::{self, Auth, Request};
use crate::net::retry::retry;
use crate::plan::Plan;
use crate::plan::destination::parse_http_url;
use crate::sys::env;
use crate::sys::error::{ConfigError, Help};

/// What started a pipeline.
#[derive(Debug)]
pub enum Trigger {
    Tag(String),
    /// The schedule of the nightlies, at this time. It stays the same when the pipeline is run again.
    Schedule(Timestamp),
    /// Anything that publishes nothing, such as a push to a branch.
    Other,
}

/// The part of GitHub's description of a workflow run that is needed here.
#[derive(Debug, Deserialize)]
struct WorkflowRun {
    /// Unlike `run_started_at`, this is not reset by a rerun.
    created_at: String,
}

impl Trigger {
    /// Reads the engine's environment variables.
    pub fn detect(plan: &Plan, engine: Engine) -> Result<Self> {
        let has_nightlies = plan.settings.ci.has_nightlies();
        match engine {
            Engine::Github => {
                if let Some(tag) = required("GITHUB_REF")?.strip_prefix("refs/tags/") {
                    return Ok(Self::Tag(tag.to_owned()));
                }
                if has_nightlies && required("GITHUB_EVENT_NAME")? == "schedule" {
                    let time = github_run_time().context("cannot get the date of this run");
                    return Ok(Self::Schedule(time.help("the job needs the permission `actions: read`")?));
                }
            }
            Engine::Gitlab => {
                if let Some(tag) = env::var("CI_COMMIT_TAG") {
                    return Ok(Self::Tag(tag));
                }
                let is_scheduled = required("CI_PIPELINE_SOURCE")? == "schedule";
                // A schedule may run any branch, and two branches would claim the same version.
                if has_nightlies && is_scheduled && env::var("CI_COMMIT_BRANCH") == env::var("CI_DEFAULT_BRANCH") {
                    return Ok(Self::Schedule(parse_time(&required("CI_PIPELINE_CREATED_AT")?)?));
                }
            }
        }
        Ok(Self::Other)
    }
}

fn required(name: &str) -> Result<String, ConfigError> {
    env::var(name).ok_or_else(|| {
        ConfigError::new(format!("{name} is not set")).help("outside a job of that engine, pass --tag or --nightly")
    })
}

fn parse_time(text: &str) -> Result<Timestamp> {
    text.parse().with_context(|| format!("`{text}` is not a valid time"))
}

/// Asks GitHub when this run was created, which no variable says.
fn github_run_time() -> Result<Timestamp> {
    let path = format!("repos/{}/actions/runs/{}", required("GITHUB_REPOSITORY")?, required("GITHUB_RUN_ID")?);
    let url = http::below(&parse_http_url(&required("GITHUB_API_URL")?)?, &path);
    let auth = env::credential("GITHUB_TOKEN").map(|token| Auth::bearer(&token));
    let request = Request::get(url).auth(auth.as_ref()).within_origin();
    let run: WorkflowRun = retry(|_| request.send()?.success()?.json())?;
    parse_time(&run.created_at)
}
