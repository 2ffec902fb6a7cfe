//! Decides which version a pipeline builds, and in which channel it is published. The first job does that once.

use anyhow::{Context, Result, anyhow};
use jiff::Timestamp;
use jiff::tz::Offset;
use semver::Version;
use serde::Serialize;

use super::trigger::Trigger;
use crate::plan::Plan;
use crate::plan::ci::Channel;
use crate::plan::version::Versions;
use crate::project::git;
use crate::sys::error::Help;
use crate::sys::{progress, text};

/// The names under which the first job passes its decision to the others.
pub const VERSION_VARIABLE: &str = "XTASK_DIST_CI_VERSION";
pub const CHANNEL_VARIABLE: &str = "XTASK_DIST_CI_CHANNEL";

/// What one run of a pipeline makes. `ci version --json` shows it in this form.
#[derive(Debug, Serialize)]
pub struct Decision {
    pub version: Version,
    /// Where it is published, if it is.
    pub channel: Option<Channel>,
}

/// Returns what a pipeline with this trigger makes. Fails for a release's tag that does not match the version.
pub fn decide(plan: &Plan, trigger: &Trigger) -> Result<Decision> {
    let version = plan.versions.semver.clone();
    match trigger {
        Trigger::Tag(tag) => Ok(Decision { version, channel: channel_of_tag(plan, tag)? }),
        Trigger::Schedule(time) => {
            let tags = git::tags_until(&plan.settings.root, *time).context("cannot find the last release")?;
            Ok(Decision { version: nightly(plan, &tags, *time)?, channel: Some(Channel::Nightly) })
        }
        Trigger::Other => Ok(Decision { version, channel: None }),
    }
}

/// Returns what may come before the version in the tag of one of this project's releases.
fn tag_prefixes(plan: &Plan) -> Vec<String> {
    if let Some(prefix) = &plan.settings.ci.tag_prefix {
        return vec![prefix.clone()];
    }
    let mut prefixes = vec!["v".to_owned(), String::new()];
    prefixes.extend(["-v", "-", "/v", "@"].map(|separator| format!("{}{separator}", plan.name)));
    prefixes
}

/// Returns a regular expression for the start of this project's tags, up to the end of the patch version.
pub(super) fn tag_pattern(plan: &Plan) -> String {
    let mut prefixes = tag_prefixes(plan);
    let may_be_absent = if prefixes.iter().any(String::is_empty) { "?" } else { "" };
    prefixes.retain(|prefix| !prefix.is_empty());
    let choices = text::join(prefixes.iter().map(|prefix| prefix.replace('.', r"\.").replace('/', r"\/")), "|");
    format!(r"^({choices}){may_be_absent}[0-9]+\.[0-9]+\.[0-9]+")
}

/// Returns the text after the prefix, for each prefix of this project that the tag has before a digit.
fn versions_in<'t>(plan: &Plan, tag: &'t str) -> Vec<&'t str> {
    let rests = tag_prefixes(plan).into_iter().filter_map(|prefix| tag.strip_prefix(&prefix));
    rests.filter(|rest| rest.starts_with(|c: char| c.is_ascii_digit())).collect()
}

/// Returns whether a text has two numbers with a dot between them, as any version has and a date does not.
fn mentions_a_version(text: &str) -> bool {
    text.as_bytes().windows(3).any(|bytes| bytes[0].is_ascii_digit() && bytes[1] == b'.' && bytes[2].is_ascii_digit())
}

fn channel_of_tag(plan: &Plan, tag: &str) -> Result<Option<Channel>> {
    let version = &plan.versions.semver;
    let tagged = versions_in(plan, tag);
    if tagged.contains(&version.to_string().as_str()) {
        return Ok(Some(if version.pre.is_empty() { Channel::Release } else { Channel::Prerelease }));
    }
    let expected = format!("{}{version}", tag_prefixes(plan)[0]);
    if tagged.into_iter().any(mentions_a_version) {
        let error = anyhow!("the tag {tag} does not match the version of {}, which is {version}", plan.name);
        return Err(error.help(format!("commit the tag's version and tag that commit, or tag this one as {expected}")));
    }
    // This may be a release under another convention, or one of another package in the repository.
    if plan.settings.ci.tag_prefix.is_none() && mentions_a_version(tag) {
        let error = anyhow!("cannot tell whether the tag {tag} is a release of {}", plan.name);
        return Err(error.help("set `tag-prefix` in [ci] to what comes before the version in its tags, such as \"v\""));
    }
    progress::warn(format!("the tag {tag} publishes nothing; the tag of this release would be {expected}"));
    Ok(None)
}

/// Returns the nightly's version, which sorts after the project's own version and after each of its tags.
///
/// The project's version counts as released even without a tag, since it may have been released by hand.
fn nightly(plan: &Plan, tags: &[String], time: Timestamp) -> Result<Version> {
    let mut next = next_release(&plan.versions);
    for text in tags.iter().flat_map(|tag| versions_in(plan, tag)) {
        // A tag whose version could not have been published does not count.
        if let Ok(version) = text.parse()
            && let Ok(tagged) = Versions::new(version)
        {
            next = next.max(next_release(&tagged));
        }
    }
    Ok(format!("{next}-dev.{}", Offset::UTC.to_datetime(time).strftime("%Y%m%d")).parse()?)
}

/// Returns the lowest release whose nightlies sort after `versions`. A nightly sorts before even the first alpha of its
/// release, so only a nightly or a SNAPSHOT is followed by nightlies of the same release.
fn next_release(versions: &Versions) -> Version {
    let Version { major, minor, patch, .. } = versions.semver;
    let is_in_development = versions.python.contains(".dev");
    Version::new(major, minor, if is_in_development { patch } else { patch.saturating_add(1) })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    /// The plan of `demo` at this version.
    fn plan_at(version: &str, ci: &str) -> Plan {
        Plan { versions: Versions::new(version.parse().unwrap()).unwrap(), ..plan(&format!("[ci]\n{ci}")) }
    }

    #[test]
    fn a_tag_publishes_only_its_own_version() {
        let release = plan_at("1.5.0", "");
        for tag in ["v1.5.0", "1.5.0", "demo-v1.5.0", "demo-1.5.0", "demo/v1.5.0", "demo@1.5.0"] {
            assert_eq!(channel_of_tag(&release, tag).unwrap(), Some(Channel::Release), "{tag}");
        }
        for tag in ["v1.5.1", "v1.5", "v1.5.0-rc.1", "v11.5.0", "v1.5.0+1", "other-v1.5.0"] {
            assert!(channel_of_tag(&release, tag).is_err(), "{tag}");
        }
        for tag in ["docs", "v1", "2026-01-31"] {
            assert_eq!(channel_of_tag(&release, tag).unwrap(), None, "{tag}");
        }
        let candidate = plan_at("1.5.0-rc.1", "");
        assert_eq!(channel_of_tag(&candidate, "v1.5.0-rc.1").unwrap(), Some(Channel::Prerelease));
        assert!(channel_of_tag(&candidate, "v1.5.0").is_err());
    }

    #[test]
    fn with_a_prefix_the_tags_of_other_packages_publish_nothing() {
        let plan = plan_at("1.5.0", "tag-prefix = 'native/'");
        assert_eq!(channel_of_tag(&plan, "native/1.5.0").unwrap(), Some(Channel::Release));
        assert_eq!(channel_of_tag(&plan, "v1.5.0").unwrap(), None);
        assert!(channel_of_tag(&plan, "native/1.4.0").is_err());
    }

    #[test]
    fn a_nightly_sorts_after_everything_that_may_have_been_released() {
        let cases: [(&str, &[&str], &str); 6] = [
            ("1.5.0", &[], "1.5.1"),
            ("1.5.0", &["v1.5.0", "v1.5.10", "v1.5.9", "other-v3.0.0", "v7"], "1.5.11"),
            ("1.6.0-rc.1", &["v1.5.0"], "1.6.1"),
            ("1.6.0-dev", &["v1.5.0", "v1.6.0-dev.20260130"], "1.6.0"),
            ("1.6.0-SNAPSHOT", &["v1.5.0"], "1.6.0"),
            ("1.6.0-dev", &["v1.6.0-alpha.1"], "1.6.1"),
        ];
        let time = "2026-02-01T00:30:00+01:00".parse().unwrap();
        for (version, tags, expected) in cases {
            let tags: Vec<String> = tags.iter().map(|tag| (*tag).to_owned()).collect();
            let found = nightly(&plan_at(version, ""), &tags, time).unwrap();
            assert_eq!(found.to_string(), format!("{expected}-dev.20260131"), "{version} {tags:?}");
        }
    }
}
