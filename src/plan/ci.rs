//! The checked settings of the generated CI pipeline, with defaults filled in.
//!
//! A destination is a place that a release is published to. A channel is a kind of release with its own destinations.

use std::collections::BTreeMap;

use serde::Serialize;

use super::destination::DestinationSettings;
use crate::config::Config;
use crate::config::ci::{ActionInput, ActionVersionsTable, CiTable, LoginTable, RunnerLabels, StepEntry};
use crate::model::destination::DestinationKind;
use crate::model::gpu::ComputeCapability;
use crate::plan::platform::{Platform, System};
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// When nightlies run. GitHub delays or drops more of the runs that are due on the hour.
const DEFAULT_SCHEDULE: &str = "17 3 * * *";

/// The settings of `[ci]`.
#[derive(Debug)]
pub struct CiSettings {
    /// Whether the matrix has the table at all.
    pub is_configured: bool,
    /// The steps that put xtask-dist on PATH, if the matrix says.
    pub install: Option<Vec<Step>>,
    /// The steps that run before each build and before the release.
    pub setup: Vec<Step>,
    /// The image of GitLab's CPU jobs, if the matrix says.
    pub image: Option<String>,
    /// The labels of the CPU runners. The default depends on the CI engine.
    pub runner: Option<Vec<String>>,
    /// The labels of the GPU runners, by variant pattern.
    pub gpu_runners: BTreeMap<String, Vec<String>>,
    /// The labels of the runners for Windows and macOS, as far as the matrix says.
    pub platform_runners: BTreeMap<Platform, Vec<String>>,
    /// The GPU of the runners that have a label, by that label.
    pub gpus: BTreeMap<String, RunnerGpu>,
    /// The channels that the pipeline publishes. Nightlies are among them only if the matrix asks for them.
    pub channels: Vec<ChannelSettings>,
    /// The cron expression of the nightlies, if there are any.
    pub schedule: Option<String>,
    /// What comes before the version in a release's tag, if the matrix says.
    pub tag_prefix: Option<String>,
    /// How credentials are obtained, by the name of the destination.
    pub logins: BTreeMap<String, Login>,
    pub submodules: bool,
    /// Whether the CI service keeps the packages, if the matrix says.
    pub keep_packages: Option<bool>,
    /// Whether the build jobs share compiled crates through the CI service's cache.
    pub cache_crates: bool,
    pub action_versions: ActionVersions,
}

/// A kind of release. It is also the name of the job that publishes it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Channel {
    Release,
    Prerelease,
    Nightly,
}

/// Where one channel is published.
#[derive(Debug)]
pub struct ChannelSettings {
    pub channel: Channel,
    /// The names of its destinations. An empty list means `local`.
    pub to: Vec<String>,
    /// The CI service's deployment environment.
    pub environment: Option<String>,
}

/// One step of a job.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Step {
    /// A shell command, and the names of the stored secrets that it sees.
    Command { run: String, secrets: Vec<String> },
    /// A GitHub action, and its inputs.
    Action { uses: String, with: BTreeMap<String, String> },
}

/// What the matrix says of a runner's GPU.
#[derive(Debug)]
pub struct RunnerGpu {
    pub capability: ComputeCapability,
    pub driver: Option<NumericVersion>,
    pub at: Location,
}

/// How a job gets the credentials of one destination.
#[derive(Debug)]
pub struct Login {
    /// Whether the destination accepts the job's own token.
    pub job_token: bool,
    /// The ARN of an AWS role that the job assumes with its identity token.
    pub aws_role: Option<String>,
    /// The audience of the job's identity token.
    pub audience: Option<String>,
    /// The steps that run just before publishing. No action follows a command.
    pub steps: Vec<Step>,
    pub at: Location,
}

/// The tag or commit of each GitHub action that the workflow uses.
#[derive(Debug, Serialize)]
pub struct ActionVersions {
    checkout: String,
    cache: String,
    upload_artifact: String,
    download_artifact: String,
}

impl CiSettings {
    pub(super) fn new(config: &Config, destinations: &[DestinationSettings]) -> Result<Self, ConfigError> {
        let absent = CiTable::default();
        let table = config.file.ci.as_ref().unwrap_or(&absent);
        let gpu_runners = gpu_runners(table);
        let mut logins = BTreeMap::new();
        for (name, login) in &table.login {
            let at = config.at(name);
            check_login(&name.value, login, destinations).map_err(|error| error.at(&at))?;
            logins.insert(name.value.clone(), Login::new(login, at)?);
        }
        Ok(Self {
            is_configured: config.file.ci.is_some(),
            install: table.install.as_deref().map(steps).transpose()?,
            setup: steps(&table.setup)?,
            image: table.image.clone(),
            runner: table.runner.clone(),
            gpus: gpus(config, table, &gpu_runners)?,
            gpu_runners,
            platform_runners: platform_runners(config, table)?,
            channels: channels(config, table, destinations)?,
            schedule: schedule(config, table)?,
            tag_prefix: tag_prefix(config, table)?,
            logins,
            submodules: table.submodules.unwrap_or(true),
            keep_packages: table.keep_packages,
            cache_crates: table.cache_crates,
            action_versions: ActionVersions::new(&table.action_versions),
        })
    }

    pub fn has_nightlies(&self) -> bool {
        self.schedule.is_some()
    }
}

impl Step {
    /// Returns a shell command that sees no secrets.
    pub fn command(run: impl Into<String>) -> Self {
        Self::Command { run: run.into(), secrets: Vec::new() }
    }

    pub fn is_action(&self) -> bool {
        matches!(self, Self::Action { .. })
    }

    fn new(entry: &StepEntry) -> Result<Self, ConfigError> {
        match entry {
            StepEntry::Command(run) => Ok(Self::command(run)),
            StepEntry::Run(table) => {
                if let Some(name) = table.secrets.iter().find(|name| !is_variable_name(name)) {
                    return Err(ConfigError::new(format!("`{name}` in [ci] is not a valid name for a secret"))
                        .help("use letters, digits and `_`, and do not start with a digit"));
                }
                Ok(Self::Command { run: table.run.clone(), secrets: text::unique(table.secrets.iter().cloned()) })
            }
            StepEntry::Action(table) => {
                let mut with = BTreeMap::new();
                for (name, input) in &table.with {
                    let value = match input {
                        ActionInput::Text(text) => text.clone(),
                        ActionInput::Boolean(value) => value.to_string(),
                    };
                    with.insert(name.clone(), value);
                }
                Ok(Self::Action { uses: table.uses.clone(), with })
            }
        }
    }
}

fn steps(entries: &[StepEntry]) -> Result<Vec<Step>, ConfigError> {
    entries.iter().map(Step::new).collect()
}

fn is_variable_name(name: &str) -> bool {
    name.starts_with(|c: char| !c.is_ascii_digit()) && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

impl Login {
    fn new(table: &LoginTable, at: Location) -> Result<Self, ConfigError> {
        let steps = steps(&table.steps)?;
        if steps.iter().skip_while(|step| step.is_action()).any(Step::is_action) {
            let error = ConfigError::new("an action follows a command, but commands run in the publishing step itself");
            return Err(error.at(&at).help("put the steps with `uses` first"));
        }
        Ok(Self {
            job_token: table.job_token,
            aws_role: table.aws_role.clone(),
            audience: table.audience.clone(),
            steps,
            at,
        })
    }
}

/// Rejects a login for an unknown destination, or one that its kind cannot use.
fn check_login(name: &str, login: &LoginTable, destinations: &[DestinationSettings]) -> Result<(), ConfigError> {
    let Some(destination) = destinations.iter().find(|destination| destination.name == name) else {
        return Err(ConfigError::new(format!("matrix.toml has no [publish.{name}]"))
            .suggest(name, destinations.iter().map(|destination| &destination.name)));
    };
    let kind = destination.kind;
    if login.job_token && !matches!(kind, DestinationKind::Oci | DestinationKind::Maven | DestinationKind::Pypi) {
        let error = ConfigError::new(format!("a destination of the kind `{kind}` has no use for `job-token`"));
        return Err(error.help("remove it"));
    }
    if let Some(role) = &login.aws_role
        && !(role.starts_with("arn:") && role.contains(":role/"))
    {
        let error = ConfigError::new(format!("`{role}` is not the ARN of a role"));
        return Err(error.help("write it as arn:aws:iam::123456789012:role/release"));
    }
    Ok(())
}

impl ActionVersions {
    /// The defaults run on Node 24.
    fn new(table: &ActionVersionsTable) -> Self {
        let or = |given: &Option<String>, default: &str| given.as_deref().unwrap_or(default).to_owned();
        Self {
            checkout: or(&table.checkout, "v6"),
            cache: or(&table.cache, "v5"),
            upload_artifact: or(&table.upload_artifact, "v7"),
            download_artifact: or(&table.download_artifact, "v8"),
        }
    }
}

fn gpu_runners(table: &CiTable) -> BTreeMap<String, Vec<String>> {
    let for_all = |labels: Vec<String>| BTreeMap::from([("*".to_owned(), labels)]);
    match &table.gpu_runner {
        None => for_all(vec!["gpu".to_owned()]),
        Some(RunnerLabels::One(label)) => for_all(vec![label.clone()]),
        Some(RunnerLabels::All(labels)) => for_all(labels.clone()),
        Some(RunnerLabels::ByVariant(by_pattern)) => by_pattern.clone(),
    }
}

fn platform_runners(config: &Config, table: &CiTable) -> Result<BTreeMap<Platform, Vec<String>>, ConfigError> {
    let mut runners = BTreeMap::new();
    for (name, labels) in &table.platform_runner {
        let platform: Platform =
            name.value.parse().map_err(|message: String| ConfigError::new(message).at(&config.at(name)))?;
        if !matches!(platform.system(), System::Windows | System::Macos) {
            let error = ConfigError::new(format!("`platform-runner` is for Windows and macOS, and not for {platform}"));
            return Err(error.at(&config.at(name)).help("remove it: those tests run in the job that builds them"));
        }
        runners.insert(platform, labels.clone());
    }
    Ok(runners)
}

/// Reads `[ci.gpus]`. A label that no runner has would check nothing, and so is an error.
fn gpus(
    config: &Config,
    table: &CiTable,
    runners: &BTreeMap<String, Vec<String>>,
) -> Result<BTreeMap<String, RunnerGpu>, ConfigError> {
    let labels = text::unique(runners.values().flatten());
    let mut gpus = BTreeMap::new();
    for (label, gpu) in &table.gpus {
        let at = config.at(label);
        if !labels.contains(&&label.value) {
            let error = ConfigError::new(format!("`gpu-runner` has no label `{}`", label.value));
            return Err(error.at(&at).suggest(&label.value, labels));
        }
        gpus.insert(label.value.clone(), RunnerGpu { capability: gpu.capability, driver: gpu.driver.clone(), at });
    }
    Ok(gpus)
}

fn channels(
    config: &Config,
    table: &CiTable,
    destinations: &[DestinationSettings],
) -> Result<Vec<ChannelSettings>, ConfigError> {
    // No default is safe here: all destinations would include the nightlies', and the others may leave one out.
    if table.to.is_none()
        && let Some(other) = table.prerelease_to.as_ref().or(table.nightly_to.as_ref())
    {
        let error = ConfigError::new("with `prerelease-to` or `nightly-to`, [ci] also needs `to`");
        return Err(error.at(&config.at(other)).help("list the destinations of a release in `to`"));
    }
    let all_destinations = || destinations.iter().map(|destination| destination.name.clone()).collect();
    let release_to: Vec<String> = table.to.clone().unwrap_or_else(all_destinations);
    let environments = &table.environments;
    let prerelease = match &table.prerelease_to {
        Some(to) => ChannelSettings::new(Channel::Prerelease, &to.value, environments.prerelease.as_ref()),
        None => {
            // The same destinations need the same secrets and approvals.
            let environment = environments.prerelease.as_ref().or(environments.release.as_ref());
            ChannelSettings::new(Channel::Prerelease, &release_to, environment)
        }
    };
    let mut channels = vec![ChannelSettings::new(Channel::Release, &release_to, environments.release.as_ref())];
    channels.push(prerelease);
    if let Some(to) = &table.nightly_to {
        channels.push(ChannelSettings::new(Channel::Nightly, &to.value, environments.nightly.as_ref()));
    }
    Ok(channels)
}

impl ChannelSettings {
    fn new(channel: Channel, to: &[String], environment: Option<&String>) -> Self {
        Self { channel, to: to.to_vec(), environment: environment.cloned() }
    }
}

fn schedule(config: &Config, table: &CiTable) -> Result<Option<String>, ConfigError> {
    let Some(given) = &table.schedule else {
        return Ok(table.nightly_to.as_ref().map(|_| DEFAULT_SCHEDULE.to_owned()));
    };
    if table.nightly_to.is_none() {
        let error = ConfigError::new("there is a `schedule`, but no destination for the nightlies");
        return Err(error.at(&config.at(given)).help("list the destinations in `nightly-to`"));
    }
    let fields: Vec<&str> = given.value.split_whitespace().collect();
    if !is_at_most_daily(&fields) {
        let error = ConfigError::new("this is not a cron expression that runs at most once a day");
        return Err(error.at(&config.at(given)).help(format!(
            "a nightly's version has only the date, so give one minute and one hour, as in \"{DEFAULT_SCHEDULE}\""
        )));
    }
    Ok(Some(fields.join(" ")))
}

/// Returns whether these are the five fields of a cron expression with a single minute and a single hour.
fn is_at_most_daily(fields: &[&str]) -> bool {
    let [minute, hour, day, month, weekday] = fields else { return false };
    let is_below = |field: &str, limit: u8| field.parse().is_ok_and(|number: u8| number < limit);
    let is_field = |field: &str| field.chars().all(|c| c.is_ascii_alphanumeric() || "*,-/".contains(c));
    is_below(minute, 60) && is_below(hour, 24) && [day, month, weekday].into_iter().all(|field| is_field(field))
}

fn tag_prefix(config: &Config, table: &CiTable) -> Result<Option<String>, ConfigError> {
    let Some(prefix) = &table.tag_prefix else { return Ok(None) };
    if !prefix.value.chars().all(|c| c.is_ascii_alphanumeric() || "-_./@".contains(c)) {
        let error = ConfigError::new(format!("`{}` is not a valid start of a tag", prefix.value));
        return Err(error.at(&config.at(prefix)).help("use letters, digits and `-_./@`, and no wildcard"));
    }
    Ok(Some(prefix.value.clone()))
}

#[cfg(test)]
mod tests {
    use crate::plan::test_util::plan_error;

    #[test]
    fn settings_that_cannot_work_are_refused() {
        let cases = [
            ("nightly-to = ['bucket']", "also needs `to`"),
            ("schedule = '17 3 * * *'", "no destination for the nightlies"),
            ("to = []\nnightly-to = []\nschedule = '0 */6 * * *'", "at most once a day"),
            ("to = []\nnightly-to = []\nschedule = '@daily'", "at most once a day"),
            ("tag-prefix = 'v*'", "no wildcard"),
            ("gpus.gpo.capability = 7.5", "did you mean `gpu`?"),
            ("login.buckit.audience = 'a'", "did you mean `bucket`?"),
            ("login.bucket.job-token = true", "no use for `job-token`"),
            ("login.bucket.aws-role = 'release'", "not the ARN of a role"),
            ("login.bucket.steps = ['true', { uses = 'a/b@v1' }]", "`uses` first"),
            ("setup = [{ run = 'true', secrets = ['a b'] }]", "not a valid name for a secret"),
            ("setup = [{ run = 'true', uses = 'a/b@v1' }]", "expected a shell command"),
        ];
        for (keys, expected) in cases {
            let error = plan_error(&format!("[publish.bucket]\nkind = 's3'\nurl = 's3://a'\n[ci]\n{keys}"));
            assert!(error.contains(expected), "{error}");
        }
    }
}
