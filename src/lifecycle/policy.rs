//! Works out where each CUDA and cuDNN version stands on a given day, from the records and the rules of `[support]`.
//!
//! The rules say how many versions are kept, and for how long. A record is a table such as `[support.cuda."9.2"]`,
//! which `prune` writes when it deprecates or drops a version. The notice is the time between those two events.

use jiff::civil::Date;
use serde::Serialize;

use super::test_status::{TestStatus, TestStatuses};
use super::{dates, rules};
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::retirement::{Retirement, SUPPORTED_AXES};
use crate::plan::variant::Variant;
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// The phases of a version's life, in order.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum SupportState {
    /// A rule keeps it, or no rule is set.
    Supported,
    /// No rule keeps it, and its users have not been told yet.
    Due,
    /// It has a removal date, and is still built.
    Deprecated,
    /// Only earlier releases have it.
    Dropped,
}

/// Where one version stands. This is also its public JSON form.
#[derive(Clone, Debug, Serialize)]
pub struct Standing {
    pub axis: &'static str,
    pub version: String,
    pub state: SupportState,
    /// Why it is in that state.
    pub reason: String,
    /// Whether `prune` would act on it: it is due, or its removal date has come.
    pub overdue: bool,
    /// Whether it is the newest version that the matrix lists on its axis.
    pub newest: bool,
    /// The day on which its vendor released it.
    #[serde(serialize_with = "dates::serialize")]
    pub released: Option<Date>,
    /// The first day on which no rule keeps it: the end of `transition-months`, or a newer version's release date.
    #[serde(serialize_with = "dates::serialize")]
    pub due: Option<Date>,
    #[serde(serialize_with = "dates::serialize")]
    pub deprecated: Option<Date>,
    /// The day on which it is, or was, to be dropped.
    #[serde(serialize_with = "dates::serialize")]
    pub removal: Option<Date>,
    #[serde(serialize_with = "dates::serialize")]
    pub dropped: Option<Date>,
    /// The last release that had it.
    pub last_release: Option<semver::Version>,
    /// The best status of any of its variants. A dropped version has none.
    #[serde(rename = "evidence")]
    pub test_status: Option<TestStatus>,
    /// The variants that have it, or had it when it was dropped.
    pub variants: Vec<VariantName>,
}

impl Standing {
    /// The version's name in messages, such as `CUDA 9.2`.
    pub fn title(&self) -> String {
        title(self.axis, &self.version)
    }
}

/// Returns the standing of each version that is in the matrix or has a record, grouped by axis, the oldest first.
pub fn standings(plan: &Plan, statuses: &TestStatuses, today: Date) -> Result<Vec<Standing>, ConfigError> {
    let mut standings = Vec::new();
    for axis in SUPPORTED_AXES {
        let versions = AxisVersions::new(plan, axis);
        for version in versions.listed_or_recorded() {
            standings.push(versions.standing(version, statuses, today)?);
        }
    }
    Ok(standings)
}

/// Fails if any version is due, or past its removal date.
pub fn check_none_overdue(standings: &[Standing]) -> Result<(), Diagnostic> {
    let overdue: Vec<String> = standings.iter().filter(|standing| standing.overdue).map(Standing::title).collect();
    if overdue.is_empty() {
        return Ok(());
    }
    Err(Diagnostic::new(format!("overdue: {}", overdue.join(", "))).help("run `xtask-dist prune` to see the plan"))
}

/// The versions of one axis.
#[derive(Debug)]
struct AxisVersions<'a> {
    plan: &'a Plan,
    axis: &'static str,
    /// The versions that some variant has, the oldest first.
    listed: Vec<&'a str>,
    /// The records of the deprecated and the dropped versions.
    records: Vec<&'a Retirement>,
}

/// A version's state, with what led to it.
#[derive(Debug)]
struct Judgement {
    state: SupportState,
    reason: String,
    due: Option<Date>,
}

impl<'a> AxisVersions<'a> {
    fn new(plan: &'a Plan, axis: &'static str) -> Self {
        let listed = plan.variants.iter().filter_map(|variant| variant.axes.get(axis));
        let records = plan.retirements.iter().filter(|record| record.axis == axis).collect();
        Self { plan, axis, listed: oldest_first(listed.map(String::as_str)), records }
    }

    fn listed_or_recorded(&self) -> Vec<&'a str> {
        let recorded = self.records.iter().map(|&record| record.version.as_str());
        oldest_first(self.listed.iter().copied().chain(recorded))
    }

    /// Works out where one version stands: from its record if that decides it, and otherwise from the rules.
    fn standing(&self, version: &str, statuses: &TestStatuses, today: Date) -> Result<Standing, ConfigError> {
        let record = self.records.iter().copied().find(|record| record.version == version);
        let Judgement { state, reason, due } = match record.and_then(|record| judge_by_record(record, today)) {
            Some(judgement) => judgement,
            None => self.judge_by_rules(version, today)?,
        };
        let removal = record.and_then(|record| record.removal);
        let overdue = match state {
            SupportState::Supported | SupportState::Dropped => false,
            SupportState::Due => true,
            SupportState::Deprecated => removal.is_some_and(|removal| removal <= today),
        };
        let variants: Vec<&Variant> =
            self.plan.variants.iter().filter(|variant| variant.has(self.axis, version)).collect();
        Ok(Standing {
            axis: self.axis,
            version: version.to_owned(),
            state,
            reason,
            overdue,
            newest: self.listed.last() == Some(&version),
            released: self.plan.known_values.released(self.axis, version),
            due,
            deprecated: record.and_then(|record| record.deprecated),
            removal,
            dropped: record.and_then(|record| record.dropped),
            last_release: record.and_then(|record| record.last_release.clone()),
            test_status: variants.iter().map(|variant| statuses.of(variant)).max(),
            variants: variant_names(&variants, record),
        })
    }

    /// Applies the rules of `[support]`, which make a version either supported or due.
    fn judge_by_rules(&self, version: &str, today: Date) -> Result<Judgement, ConfigError> {
        let ruling = rules::apply(self.plan, self.axis, version, &self.listed, today)?;
        let state = if ruling.keeps { SupportState::Supported } else { SupportState::Due };
        Ok(Judgement { state, reason: ruling.reason, due: ruling.due })
    }
}

/// Returns the state that a record gives its version, which takes precedence over the rules. Returns `None` if the
/// record shows neither a drop nor a removal date.
fn judge_by_record(record: &Retirement, today: Date) -> Option<Judgement> {
    if record.dropped.is_some()
        && let Some(last_release) = &record.last_release
    {
        let reason = format!("the last release that has it is {last_release}");
        return Some(Judgement { state: SupportState::Dropped, reason, due: None });
    }
    let removal = record.removal?;
    let reason = if removal <= today {
        format!("its notice ended on {removal}")
    } else {
        format!("it will be removed on {removal}")
    };
    Some(Judgement { state: SupportState::Deprecated, reason, due: None })
}

/// Returns the names of a version's current variants and of those in its record, each once.
fn variant_names(current: &[&Variant], record: Option<&Retirement>) -> Vec<VariantName> {
    let mut names: Vec<VariantName> = current.iter().map(|variant| variant.name.clone()).collect();
    if let Some(record) = record {
        names.extend(record.variants.iter().map(|dropped| dropped.name.clone()));
    }
    text::unique(names)
}

/// Sorts versions by their numbers, and removes duplicates. A name that is not a number comes first.
fn oldest_first<'a>(versions: impl Iterator<Item = &'a str>) -> Vec<&'a str> {
    let mut versions = text::unique(versions);
    versions.sort_by_key(|version| version.parse::<NumericVersion>().ok());
    versions
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::test_util::{OLD_TOOLKITS, standings};
    use crate::plan::test_util::plan;

    /// Each version with its state.
    fn states(matrix: &str) -> Vec<String> {
        standings(&plan(matrix)).iter().map(|standing| format!("{} {}", standing.title(), standing.state)).collect()
    }

    #[test]
    fn versions_are_sorted_as_numbers_and_each_axis_has_its_own_policy() {
        let matrix = "[matrix]\nbackend = 'gpu'\ncuda = [11.8, 9.2, 10.2]\ncudnn = [8, 7]\n\
            [support]\nmajors = 2\n[support.cudnn]\nmajors = 1";
        let expected =
            ["CUDA 9.2 due", "CUDA 10.2 supported", "CUDA 11.8 supported", "cuDNN 7 due", "cuDNN 8 supported"];
        assert_eq!(states(matrix), expected);
    }

    #[test]
    fn a_matrix_without_toolkits_has_no_standings() {
        assert_eq!(states("[support]\nmajors = 1"), [""; 0]);
    }

    #[test]
    fn a_deprecated_version_is_overdue_from_its_removal_date_whatever_the_rules_say() {
        let records = "[support]\nmajors = 1\n\
            [support.cuda.'9.0']\nremoval = 2019-06-19\n[support.cuda.'9.2']\nremoval = 2019-06-20";
        let standings = standings(&plan(&format!("{OLD_TOOLKITS}{records}")));
        assert_eq!(standings[0].state, SupportState::Deprecated);
        assert_eq!(standings[0].reason, "its notice ended on 2019-06-19");
        assert_eq!(standings[1].state, SupportState::Deprecated);
        assert_eq!(standings[1].reason, "it will be removed on 2019-06-20");
        assert_eq!(check_none_overdue(&standings).unwrap_err().message, "overdue: CUDA 9.0");
        assert_eq!(check_none_overdue(&standings[1..]), Ok(()));
    }

    #[test]
    fn a_dropped_version_is_known_by_its_record_alone_and_is_never_the_newest() {
        let record = "[support.cuda.'10.2']\nremoval = 2019-01-01\ndropped = 2019-01-02\nlast-release = '1.2.0'\n\
            variants = [{ name = 'gpu-cu102', platform = 'linux-x86_64', glibc = '2.17', driver = '440.33' }]";
        let standings = standings(&plan(&format!("{OLD_TOOLKITS}{record}")));
        let [.., listed, dropped] = &standings[..] else { panic!("{standings:?}") };
        assert!(listed.newest);
        assert_eq!(listed.test_status, Some(TestStatus::NotBuilt));
        let expected = serde_json::json!({
            "axis": "cuda", "version": "10.2", "state": "dropped", "reason": "the last release that has it is 1.2.0",
            "overdue": false, "newest": false, "released": "2019-11-01", "due": null, "deprecated": null,
            "removal": "2019-01-01", "dropped": "2019-01-02", "last_release": "1.2.0", "evidence": null,
            "variants": ["gpu-cu102"],
        });
        assert_eq!(serde_json::to_value(dropped).unwrap(), expected);
    }
}
