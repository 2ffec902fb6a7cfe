//! Judges each version by the rules of `[support]`, on a given day.

use std::fmt;

use jiff::civil::Date;
use serde::{Serialize, Serializer};

use super::test_status::{TestStatus, TestStatuses};
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::settings::SupportPolicy;
use crate::plan::variant::Variant;
use crate::sys::error::ConfigError;
use crate::sys::text;
use crate::sys::version::NumericVersion;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum State {
    Supported,
    Due,
    Deprecated,
    Dropped,
}

impl fmt::Display for State {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["supported", "due", "deprecated", "dropped"][*self as usize])
    }
}

#[derive(Clone, Serialize)]
pub struct Standing {
    pub axis: &'static str,
    pub version: String,
    pub state: State,
    pub reason: String,
    /// `prune` has something to do with it.
    pub overdue: bool,
    pub newest: bool,
    #[serde(serialize_with = "day")]
    pub released: Option<Date>,
    /// From when no rule keeps it: the end of its transition, or the release of the version that displaces it.
    #[serde(serialize_with = "day")]
    pub due: Option<Date>,
    #[serde(serialize_with = "day")]
    pub deprecated: Option<Date>,
    #[serde(serialize_with = "day")]
    pub removal: Option<Date>,
    #[serde(serialize_with = "day")]
    pub dropped: Option<Date>,
    pub last_release: Option<semver::Version>,
    /// The best of its variants'. A dropped version has none.
    pub evidence: Option<TestStatus>,
    pub variants: Vec<VariantName>,
}

pub fn day<S: Serializer>(date: &Option<Date>, serializer: S) -> Result<S::Ok, S::Error> {
    date.map(|date| date.to_string()).serialize(serializer)
}

impl Standing {
    pub fn title(&self) -> String {
        title(self.axis, &self.version)
    }
}

pub fn months_after(date: Date, months: Option<u32>) -> Result<Date, ConfigError> {
    let months = months.unwrap_or(0);
    let later = jiff::Span::new().try_months(months).and_then(|span| date.checked_add(span));
    later.map_err(|_| {
        ConfigError::new(format!("{months} months after {date} is past the end of the calendar"))
            .help("give [support] fewer months")
    })
}

/// Each axis's versions, the oldest first.
pub fn judge(plan: &Plan, proofs: &TestStatuses<'_>, today: Date) -> Result<Vec<Standing>, ConfigError> {
    let mut all = Vec::new();
    for axis in SUPPORTED_AXES {
        let released = |version: &str| plan.known_values.released(axis, version);
        let number = |version: &str| version.parse::<NumericVersion>().ok();
        let mut listed =
            text::unique(plan.variants.iter().filter_map(|variant| Some(variant.axes.get(axis)?.as_str())));
        listed.sort_by_key(|version| number(version));
        let records = || plan.retirements.iter().filter(|it| it.axis == axis);
        let mut versions = text::unique(listed.iter().copied().chain(records().map(|it| it.version.as_str())));
        versions.sort_by_key(|version| number(version));

        for version in versions {
            let record = records().find(|it| it.version == version);
            let last_release = record.and_then(|it| it.last_release.clone());
            let own: Vec<&Variant> = plan.variants.iter().filter(|variant| variant.has(axis, version)).collect();
            let [deprecated, removal, dropped] = record.map_or([None; 3], |it| [it.deprecated, it.removal, it.dropped]);
            let (state, reason, due) = match (dropped, &last_release, removal) {
                (Some(_), Some(last), _) => (State::Dropped, format!("the last release that has it is {last}"), None),
                (_, _, Some(day)) if day <= today => (State::Deprecated, format!("its notice ended on {}", day), None),
                (_, _, Some(day)) => (State::Deprecated, format!("it will be removed on {}", day), None),
                _ => by_rules(axis, version, &listed, plan.settings.policy(axis), &released, today)?,
            };
            all.push(Standing {
                axis,
                version: version.to_owned(),
                overdue: state == State::Due || (state == State::Deprecated && removal <= Some(today)),
                newest: listed.last() == Some(&version),
                released: released(version),
                evidence: own.iter().map(|variant| proofs.of(variant)).max(),
                variants: text::unique(
                    own.iter()
                        .map(|it| it.name.clone())
                        .chain(record.iter().flat_map(|it| &it.variants).map(|it| it.name.clone())),
                ),
                last_release,
                state,
                reason,
                due,
                deprecated,
                removal,
                dropped,
            });
        }
    }
    Ok(all)
}

/// The state, its reason, and the day from which no rule keeps it.
fn by_rules(
    axis: &str,
    version: &str,
    listed: &[&str],
    policy: SupportPolicy,
    released: &dyn Fn(&str) -> Option<Date>,
    today: Date,
) -> Result<(State, String, Option<Date>), ConfigError> {
    let newer: Vec<&str> = listed.iter().copied().skip_while(|it| *it != version).skip(1).collect();
    let Some(next) = newer.first() else { return Ok((State::Supported, "it is the newest".to_owned(), None)) };
    let (major, mut against) = (|version: &str| version.split('.').next().unwrap_or_default().to_owned(), Vec::new());
    let (latest_minor, mut end) = (policy.latest_minor, None);
    if policy.majors.is_some() || latest_minor {
        let mut newer_majors: Vec<&str> = newer.iter().copied().filter(|it| major(it) != major(version)).collect();
        newer_majors.dedup_by_key(|it| major(it));
        let by_major =
            policy.majors.and_then(|count| if count == 0 { Some(next) } else { newer_majors.get(count as usize - 1) });
        let by_minor = Some(next).filter(|it| latest_minor && major(it) == major(version));
        end = by_major.into_iter().chain(by_minor).filter_map(|it| released(it)).min();
        let among = |count: u32| {
            if count == 1 {
                "the newest major version".to_owned()
            } else {
                format!("the {count} newest major versions")
            }
        };
        match (policy.majors, newer.iter().rfind(|it| latest_minor && major(it) == major(version))) {
            (Some(count), _) if newer_majors.len() >= count as usize => {
                against.push(format!("it is not in {}", among(count)))
            }
            (_, Some(minor)) => against.push(format!("{minor} is a newer minor version")),
            (Some(count), None) => return Ok((State::Supported, format!("it is in {}", among(count)), None)),
            (None, None) => return Ok((State::Supported, "it is the newest of its major version".to_owned(), None)),
        }
    }
    if let Some(months) = policy.transition_months {
        let start = released(next).ok_or_else(|| {
            ConfigError::new(format!("`transition-months` needs the release date of {}", title(axis, next)))
                .help(format!("set `released = \"YYYY-MM\"` in [variants.{axis}.\"{next}\"]"))
        })?;
        let day = months_after(start, Some(months))?;
        end = end.max(Some(day));
        if today < day {
            return Ok((
                State::Supported,
                format!("it is kept until {day}, {months} months after the release of {next}"),
                end,
            ));
        }
        against.push(format!("its {months} months after the release of {next} ended on {day}"));
    }
    Ok(if against.is_empty() {
        (State::Supported, "no rule is set".to_owned(), None)
    } else {
        (State::Due, against.join(", and "), end)
    })
}
