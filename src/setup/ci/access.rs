//! What a job needs in order to publish to its destinations: permissions, secrets, identity tokens and login steps.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::{Engine, Generator, render_commands};
use crate::model::destination::DestinationKind;
use crate::plan::ci::{Login, Step};
use crate::plan::destination::DestinationSettings;
use crate::store::destination::Destination;
use crate::sys::error::ConfigError;
use crate::sys::process;

/// The variable from which `publish` takes the identity token for trusted publishing.
const PYPI_IDENTITY: &str = "PYPI_ID_TOKEN";
/// The audience that AWS expects by default.
const AWS_AUDIENCE: &str = "sts.amazonaws.com";

/// The parts of a publishing job that depend on its destinations.
#[derive(Debug, Default, Serialize)]
pub(super) struct Access {
    /// GitHub: the permissions of the job's token.
    permissions: BTreeMap<&'static str, &'static str>,
    /// GitHub: the environment variables of the publishing step, each with its expression. GitLab gives a job all of
    /// the project's variables.
    variables: BTreeMap<String, String>,
    /// GitHub: the actions that run before the publishing step.
    pub(super) actions: Vec<Step>,
    /// GitLab: the audience of each identity token, by the name of its variable.
    id_tokens: BTreeMap<String, String>,
    /// The commands that run before `publish`, in the same shell.
    commands: Vec<String>,
}

/// What the commands that handle an identity token are filled in with. Values are quoted for the shell.
#[derive(Debug, Serialize)]
struct IdentityValues<'a> {
    /// The name of the environment variable that holds the token.
    variable: &'a str,
    audience: String,
    role: Option<String>,
}

impl Access {
    pub(super) fn new(generator: &Generator<'_>, destinations: &[Destination<'_>]) -> Result<Self> {
        let settings = &generator.plan.settings;
        let mut access = Self::default();
        access.permissions.insert("contents", "read");
        let mut logins = Vec::new();
        for destination in destinations {
            let login = settings.ci.logins.get(&destination.name);
            access.add_destination(generator.engine, &destination.settings, login)?;
            logins.extend(login);
        }
        check_one_role(&logins)?;
        // The user's steps come last, since they may use any of the identities.
        for step in logins.iter().flat_map(|login| &login.steps) {
            access.add_step(step);
        }
        if settings.signing.is_some() {
            access.add_secret("XTASK_DIST_SIGNING_KEY");
            access.add_secret("XTASK_DIST_SIGNING_PASSPHRASE");
        }
        Ok(access)
    }

    fn add_destination(
        &mut self,
        engine: Engine,
        destination: &DestinationSettings,
        login: Option<&Login>,
    ) -> Result<()> {
        match login {
            Some(login) if login.job_token => self.add_job_token(engine, destination, login)?,
            _ => self.add_usual_credentials(engine, destination, login),
        }
        if let Some(login) = login {
            self.add_identity(engine, destination, login)?;
        }
        Ok(())
    }

    /// Adds what a destination of this kind needs unless the matrix says otherwise.
    fn add_usual_credentials(&mut self, engine: Engine, destination: &DestinationSettings, login: Option<&Login>) {
        match destination.kind {
            DestinationKind::Dir => {}
            DestinationKind::Pypi => {
                self.add_own_secrets(destination);
                self.add_trusted_publishing(engine, destination, login);
            }
            DestinationKind::Github => {
                self.add_secret(&format!("{}_TOKEN", destination.variable_prefix()));
                self.permissions.insert("contents", "write");
                self.variables.insert("GITHUB_TOKEN".to_owned(), "github.token".to_owned());
            }
            DestinationKind::Maven | DestinationKind::Central | DestinationKind::Oci | DestinationKind::S3 => {
                self.add_own_secrets(destination);
            }
        }
    }

    fn add_secret(&mut self, name: &str) {
        self.variables.insert(name.to_owned(), format!("secrets.{name}"));
    }

    fn add_own_secrets(&mut self, destination: &DestinationSettings) {
        for suffix in ["USERNAME", "PASSWORD", "TOKEN"] {
            self.add_secret(&format!("{}_{suffix}", destination.variable_prefix()));
        }
    }

    /// Logs in to the CI service's own registry as the job.
    fn add_job_token(&mut self, engine: Engine, destination: &DestinationSettings, login: &Login) -> Result<()> {
        let prefix = destination.variable_prefix();
        match engine {
            Engine::Github if destination.kind == DestinationKind::Pypi => {
                let error = ConfigError::new("GitHub has no Python index that accepts the job's token");
                return Err(error.at(&login.at).help("remove `job-token`").into());
            }
            Engine::Github => {
                self.permissions.insert("packages", "write");
                self.variables.insert(format!("{prefix}_USERNAME"), "github.actor".to_owned());
                self.variables.insert(format!("{prefix}_PASSWORD"), "github.token".to_owned());
            }
            Engine::Gitlab => {
                let command = format!("export {prefix}_USERNAME=gitlab-ci-token {prefix}_PASSWORD=\"$CI_JOB_TOKEN\"");
                self.commands.push(command);
            }
        }
        Ok(())
    }

    /// Lets `publish` prove the job's identity to a Python index. A stored secret takes precedence over that.
    ///
    /// On GitHub the tool asks for the tokens itself. GitLab issues one when the job starts, and the index accepts it
    /// only once, so the job has a single `publish` command.
    fn add_trusted_publishing(&mut self, engine: Engine, destination: &DestinationSettings, login: Option<&Login>) {
        if engine == Engine::Github {
            self.permissions.insert("id-token", "write");
            return;
        }
        let given = login.and_then(|login| login.audience.clone());
        let Some(audience) = given.or_else(|| usual_index_audience(destination)) else { return };
        // Each further index gets a token for its own audience.
        let is_first = !self.id_tokens.contains_key(PYPI_IDENTITY);
        let variable =
            if is_first { PYPI_IDENTITY.to_owned() } else { format!("{}_ID_TOKEN", destination.variable_prefix()) };
        self.id_tokens.insert(variable, audience);
    }

    /// Gets the identity token for a login's AWS role, or for its own steps.
    fn add_identity(&mut self, engine: Engine, destination: &DestinationSettings, login: &Login) -> Result<()> {
        // The `audience` of a Python index is that of trusted publishing.
        let given = if destination.kind == DestinationKind::Pypi { None } else { login.audience.as_deref() };
        let Some(audience) = given.or(login.aws_role.as_ref().map(|_| AWS_AUDIENCE)) else { return Ok(()) };
        let variable = format!("{}_ID_TOKEN", destination.variable_prefix());
        let values = IdentityValues {
            variable: &variable,
            audience: process::quote([format!("audience={audience}")]),
            role: login.aws_role.as_ref().map(|role| process::quote([role])),
        };
        match engine {
            // GitHub's tokens last five minutes, so this one is asked for in the publishing step.
            Engine::Github => {
                self.permissions.insert("id-token", "write");
                self.commands.extend(render_commands("github-identity.sh", &values)?);
            }
            Engine::Gitlab => {
                self.id_tokens.insert(variable.clone(), audience.to_owned());
            }
        }
        if login.aws_role.is_some() {
            self.commands.extend(render_commands("aws-role.sh", &values)?);
        }
        Ok(())
    }

    fn add_step(&mut self, step: &Step) {
        match step {
            Step::Command { run, secrets } => {
                self.commands.push(run.clone());
                for name in secrets {
                    self.add_secret(name);
                }
            }
            Step::Action { .. } => {
                // The clouds' login actions exchange the job's identity token.
                self.permissions.insert("id-token", "write");
                self.actions.push(step.clone());
            }
        }
    }
}

/// Returns the audience of an index that has PyPI's upload API: its host name without `upload.`, the top-level domain
/// and the dots. That gives `pypi` and `testpypi` for the two public ones.
fn usual_index_audience(destination: &DestinationSettings) -> Option<String> {
    if !destination.is_warehouse() {
        return None;
    }
    let url = destination.url().ok()?;
    let (name, _top_level) = url.domain()?.trim_start_matches("upload.").rsplit_once('.')?;
    Some(name.replace('.', ""))
}

/// Fails if the destinations of one job name different AWS roles, since a process has only one.
fn check_one_role(logins: &[&Login]) -> Result<(), ConfigError> {
    let mut with_role = logins.iter().filter(|login| login.aws_role.is_some());
    let Some(first) = with_role.next() else { return Ok(()) };
    match with_role.find(|login| login.aws_role != first.aws_role) {
        Some(other) => Err(ConfigError::new("destinations that are published together have different AWS roles")
            .at(&other.at)
            .help("give them one role that may write to all of them")),
        None => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    /// What the release job gets, for a matrix with these tables.
    fn access(engine: Engine, tables: &str) -> Result<Access> {
        let plan = plan(&format!("[maven]\ngroup = 'org.example'\n{tables}"));
        let generator = Generator { plan: &plan, engine, repository: &plan.settings.root };
        Access::new(&generator, &generator.destinations(&plan.settings.ci.channels[0])?)
    }

    #[test]
    fn a_job_may_write_only_what_its_destinations_need() {
        let cases = [
            ("dir'\npath = 'a'", "", None),
            ("oci'\nurl = 'example.org/a'", "", None),
            ("oci'\nurl = 'example.org/a'", "job-token = true", Some("packages")),
            ("maven'\nurl = 'https://example.org'", "job-token = true", Some("packages")),
            ("pypi'\nurl = 'https://example.org'", "", Some("id-token")),
            ("s3'\nurl = 's3://a'", "", None),
            ("s3'\nurl = 's3://a'", "aws-role = 'arn:aws:iam::1:role/a'", Some("id-token")),
            ("oci'\nurl = 'example.org/a'", "steps = [{ uses = 'a/login@v1' }]", Some("id-token")),
        ];
        for (destination, login, written) in cases {
            let tables = format!("[publish.a]\nkind = '{destination}\n[ci.login.a]\n{login}");
            let mut expected = BTreeMap::from([("contents", "read")]);
            expected.extend(written.map(|scope| (scope, "write")));
            assert_eq!(access(Engine::Github, &tables).unwrap().permissions, expected, "{tables}");
        }
    }

    #[test]
    fn gitlab_issues_an_identity_for_the_audience_of_the_index() {
        let cases = [
            ("https://upload.index.example/legacy/", "", Some("index")),
            ("https://test.index.example/legacy/", "", Some("testindex")),
            ("https://example.org/private", "", None),
            ("https://example.org/private", "audience = 'ours'", Some("ours")),
            ("https://upload.index.example/legacy/", "job-token = true", None),
        ];
        for (url, login, audience) in cases {
            let tables = format!("[publish.a]\nkind = 'pypi'\nurl = '{url}'\n[ci.login.a]\n{login}");
            let expected = BTreeMap::from_iter(audience.map(|it| ("PYPI_ID_TOKEN".to_owned(), it.to_owned())));
            assert_eq!(access(Engine::Gitlab, &tables).unwrap().id_tokens, expected, "{tables}");
        }
    }

    #[test]
    fn gitlab_issues_a_second_index_an_identity_of_its_own() {
        let index = |name: &str| format!("[publish.{name}]\nkind = 'pypi'\nurl = 'https://{name}.example/legacy/'\n");
        let tokens = access(Engine::Gitlab, &(index("a") + &index("b"))).unwrap().id_tokens;
        assert_eq!([&tokens["PYPI_ID_TOKEN"], &tokens["XTASK_DIST_B_ID_TOKEN"]], ["a", "b"]);
    }

    #[test]
    fn a_github_release_is_written_with_the_jobs_token() {
        let access = access(Engine::Github, "[publish.a]\nkind = 'github'\nurl = 'https://example.org/a/b'").unwrap();
        assert_eq!((access.permissions["contents"], &*access.variables["GITHUB_TOKEN"]), ("write", "github.token"));
    }

    #[test]
    fn one_job_cannot_have_two_aws_roles() {
        let bucket = |name: &str| {
            let destination = format!("[publish.{name}]\nkind = 's3'\nurl = 's3://{name}'");
            format!("{destination}\n[ci.login.{name}]\naws-role = 'arn:aws:iam::1:role/{name}'\n")
        };
        let error = access(Engine::Gitlab, &(bucket("a") + &bucket("b"))).unwrap_err();
        assert!(error.to_string().contains("different AWS roles"), "{error}");
    }
}
