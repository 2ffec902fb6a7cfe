//! PyPI's limits on creating projects. Each variant is a project of its own, so a first release needs many.

use std::collections::BTreeSet;
use std::fmt;

use anyhow::{Result, bail};

use crate::net::http::Response;
use crate::sys::error::Diagnostic;
use crate::sys::text;

/// How many projects one user, and one IP address, may create in 24 hours.
const PROJECTS_PER_DAY: usize = 4;
const TOO_MANY_REQUESTS: u16 = 429;
/// What PyPI answers when a trusted publisher's token uploads to a project that does not exist.
const CANNOT_CREATE: &str = "cannot create new projects";

/// PyPI will not create a project now. No retry helps, and the other destinations need not wait.
#[derive(Debug)]
pub struct NewProjectRefused(pub Diagnostic);

impl fmt::Display for NewProjectRefused {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for NewProjectRefused {}

/// Says how many projects a release creates, and what PyPI allows.
pub fn warning(projects: &BTreeSet<String>, is_trusted_publishing: bool) -> Option<String> {
    let count = projects.len();
    if count == 0 {
        return None;
    }
    let noun = if count == 1 { "project" } else { "projects" };
    let mut warning = format!(
        "this release needs {count} new {noun} on PyPI: {}. PyPI allows {PROJECTS_PER_DAY} new projects in 24 hours",
        text::join(projects, ", ")
    );
    if count > PROJECTS_PER_DAY {
        let days = count.div_ceil(PROJECTS_PER_DAY);
        warning += &format!(", so this takes {days} runs, a day apart, unless PyPI's support raises the limit");
    }
    if is_trusted_publishing {
        warning += ". Trusted publishing creates only the one project that has a pending publisher";
        if count > 1 {
            warning += ", so publish this release with an API token of your account";
        }
    }
    Some(warning)
}

/// Checks the response to the upload that creates `project`.
pub fn check_response(project: &str, response: Response) -> Result<()> {
    if response.is_success() {
        return Ok(());
    }
    let is_over_quota = response.status == TOO_MANY_REQUESTS;
    let wait = response.header("ratelimit").and_then(seconds_until_reset);
    let answer = response.describe();
    let help = if is_over_quota {
        let hours = wait.map_or(24, |seconds| seconds.div_ceil(3600));
        let wait = if hours <= 1 { "an hour".to_owned() } else { format!("{hours} hours") };
        format!("run the same command again in {wait}, or ask PyPI's support to raise your limit on new projects")
    } else if answer.contains(CANNOT_CREATE) {
        format!("register a pending publisher for {project} and run this again, or use an API token of your account")
    } else {
        bail!(answer);
    };
    Err(NewProjectRefused(Diagnostic::new(format!("PyPI does not create {project}: {answer}")).help(help)).into())
}

/// Returns the longest wait among the exhausted policies of a `RateLimit` header, such as `"user";r=0;t=3600`.
fn seconds_until_reset(header: &str) -> Option<u64> {
    let exhausted = header.split(',').filter(|policy| policy.split(';').any(|part| part.trim() == "r=0"));
    exhausted.filter_map(|policy| policy.split(';').find_map(|part| part.trim().strip_prefix("t=")?.parse().ok())).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn twelve_projects_take_three_days() {
        let projects = (0..12).map(|number| format!("demo-{number}")).collect();
        assert!(warning(&projects, false).unwrap().contains("takes 3 runs, a day apart"));
        assert_eq!(warning(&BTreeSet::new(), true), None);
    }

    #[test]
    fn only_an_exhausted_policy_makes_one_wait() {
        assert_eq!(seconds_until_reset(r#""ip";r=4;t=86400, "user";r=0;t=7000"#), Some(7000));
        assert_eq!(seconds_until_reset(r#""ip";r=4;t=86400"#), None);
    }
}
