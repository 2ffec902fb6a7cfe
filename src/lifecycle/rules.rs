//! The rules of `[support]`, applied to one version. A version is supported while any rule that is set keeps it.
//!
//! There are two rules. The number rule keeps the newest `majors` major versions and, with `latest-minor`, only the
//! newest minor version of each. The transition rule keeps a version for `transition-months` after the next one is
//! released. The newest version is always kept, and a version that is not kept is "due" for retirement.

use jiff::civil::Date;

use super::dates::months_after;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::known_values::KnownValues;
use crate::plan::settings::SupportPolicy;
use crate::sys::error::ConfigError;

/// What a rule, or all rules together, say about a version on one day.
#[derive(Debug, PartialEq)]
pub struct Ruling {
    /// Whether the version is still supported.
    pub keeps: bool,
    pub reason: String,
    /// The first day on which the version is not kept, if that is known.
    pub due: Option<Date>,
}

impl Ruling {
    /// Creates a ruling that keeps a version for as long as the matrix stays as it is.
    fn keep(reason: impl Into<String>) -> Self {
        Self { keeps: true, reason: reason.into(), due: None }
    }
}

/// Applies the policy of `axis` to `version`. `listed` holds the matrix's versions on that axis, the oldest first.
pub fn apply(plan: &Plan, axis: &str, version: &str, listed: &[&str], today: Date) -> Result<Ruling, ConfigError> {
    let newer: Vec<&str> = listed.iter().copied().skip_while(|other| *other != version).skip(1).collect();
    let Some(&next) = newer.first() else { return Ok(Ruling::keep("it is the newest")) };
    let policy = plan.settings.policy(axis);
    let older = OlderVersion { axis, version, next, newer, policy, known_values: &plan.known_values };

    let by_number = match older.by_version_number() {
        // The transition cannot change this outcome, so the release date that it needs may be missing.
        Some(ruling) if ruling.keeps => return Ok(ruling),
        other => other,
    };
    let by_transition = older.by_transition(today)?;
    Ok(match (by_number, by_transition) {
        (None, None) => Ruling::keep("no rule is set"),
        (Some(only), None) | (None, Some(only)) => only,
        (Some(by_number), Some(by_transition)) => combine(by_number, by_transition),
    })
}

/// Combines both rulings on a version that the number rule no longer keeps. The transition rule decides whether it is
/// still kept, and the later of the two due dates applies.
fn combine(by_number: Ruling, by_transition: Ruling) -> Ruling {
    let due = by_number.due.max(by_transition.due);
    if by_transition.keeps {
        return Ruling { due, ..by_transition };
    }
    Ruling { keeps: false, reason: format!("{}, and {}", by_number.reason, by_transition.reason), due }
}

/// A listed version that is not the newest, with all that the rules need to know about it.
#[derive(Debug)]
struct OlderVersion<'a> {
    axis: &'a str,
    version: &'a str,
    /// The listed version that follows it.
    next: &'a str,
    /// All listed versions that follow it, the oldest first.
    newer: Vec<&'a str>,
    policy: SupportPolicy,
    known_values: &'a KnownValues,
}

impl OlderVersion<'_> {
    /// Applies `majors` and `latest-minor`, if either is set. They form one rule: a version must pass both.
    fn by_version_number(&self) -> Option<Ruling> {
        if self.policy.majors.is_none() && !self.policy.latest_minor {
            return None;
        }
        let newer_major = self.displacing_major();
        let newer_minors = self.displacing_minors();
        let reason = match (self.policy.majors, newer_minors.last()) {
            (Some(count), _) if newer_major.is_some() => format!("it is not in {}", newest_majors(count)),
            (_, Some(newest_minor)) => format!("{newest_minor} is a newer minor version"),
            (Some(count), None) => return Some(Ruling::keep(format!("it is in {}", newest_majors(count)))),
            (None, None) => return Some(Ruling::keep("it is the newest of its major version")),
        };
        // It became due with the first release that displaced it.
        let displacing = [newer_major, newer_minors.first().copied()].into_iter().flatten();
        let due = displacing.filter_map(|version| self.known_values.released(self.axis, version)).min();
        Some(Ruling { keeps: false, reason, due })
    }

    /// Returns the first version that pushes this one out of the newest `majors` major versions.
    fn displacing_major(&self) -> Option<&str> {
        let count = self.policy.majors? as usize;
        if count == 0 {
            return Some(self.next);
        }
        let mut first_of_each_major = self.newer.clone();
        first_of_each_major.retain(|other| major(other) != major(self.version));
        first_of_each_major.dedup_by_key(|other| major(other));
        first_of_each_major.get(count - 1).copied()
    }

    /// Returns the newer versions with the same major, if `latest-minor` is set.
    fn displacing_minors(&self) -> Vec<&str> {
        if !self.policy.latest_minor {
            return Vec::new();
        }
        self.newer.iter().copied().filter(|other| major(other) == major(self.version)).collect()
    }

    /// Applies `transition-months`, if it is set. Fails if the next version's release date is unknown.
    fn by_transition(&self, today: Date) -> Result<Option<Ruling>, ConfigError> {
        let Some(months) = self.policy.transition_months else { return Ok(None) };
        let axis = self.axis;
        let next = self.next;
        let Some(start) = self.known_values.released(axis, next) else {
            let message = format!("`transition-months` needs the release date of {}", title(axis, next));
            let help = format!("set `released = \"YYYY-MM\"` in [variants.{axis}.\"{next}\"]");
            return Err(ConfigError::new(message).help(help));
        };
        let end = months_after(start, months)?;
        let keeps = today < end;
        let reason = if keeps {
            format!("it is kept until {end}, {months} months after the release of {next}")
        } else {
            format!("its {months} months after the release of {next} ended on {end}")
        };
        Ok(Some(Ruling { keeps, reason, due: Some(end) }))
    }
}

/// Returns the part of a version before its first dot.
fn major(version: &str) -> &str {
    version.split_once('.').map_or(version, |(major, _)| major)
}

/// Describes what `majors = count` keeps.
fn newest_majors(count: u32) -> String {
    if count == 1 { "the newest major version".to_owned() } else { format!("the {count} newest major versions") }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::plan::test_util::plan;
    use crate::sys::error::Diagnostic;

    /// These were released in 2017-09, 2018-05, 2018-09, 2019-02, 2019-11 and 2022-10.
    const LISTED: [&str; 6] = ["9.0", "9.2", "10.0", "10.1", "10.2", "11.8"];
    const LATE: Date = date(2030, 1, 1);

    fn ruling(policy: &str, version: &str, today: Date) -> Ruling {
        apply(&plan(&format!("[support]\n{policy}")), "cuda", version, &LISTED, today).unwrap()
    }

    fn due_since(day: Date, reason: &str) -> Ruling {
        Ruling { keeps: false, reason: reason.to_owned(), due: Some(day) }
    }

    #[test]
    fn without_rules_every_version_is_kept() {
        assert_eq!(ruling("notice-months = 6", "9.0", LATE), Ruling::keep("no rule is set"));
        assert_eq!(ruling("latest-minor = false", "9.0", LATE), Ruling::keep("no rule is set"));
    }

    #[test]
    fn the_newest_version_is_kept_whatever_the_rules_say() {
        assert_eq!(ruling("majors = 0\ntransition-months = 0", "11.8", LATE), Ruling::keep("it is the newest"));
    }

    #[test]
    fn a_major_is_due_from_the_first_release_of_the_major_that_displaces_it() {
        let not_newest = "it is not in the newest major version";
        assert_eq!(ruling("majors = 1", "9.0", LATE), due_since(date(2018, 9, 1), not_newest));
        assert_eq!(ruling("majors = 1", "10.0", LATE), due_since(date(2022, 10, 1), not_newest));
        let not_in_two = "it is not in the 2 newest major versions";
        assert_eq!(ruling("majors = 2", "9.2", LATE), due_since(date(2022, 10, 1), not_in_two));
        assert_eq!(ruling("majors = 2", "10.0", LATE), Ruling::keep("it is in the 2 newest major versions"));
        assert!(ruling("majors = 3", "9.0", LATE).keeps);
    }

    #[test]
    fn with_zero_majors_any_newer_version_displaces_one() {
        let expected = due_since(date(2019, 2, 1), "it is not in the 0 newest major versions");
        assert_eq!(ruling("majors = 0", "10.0", LATE), expected);
    }

    #[test]
    fn a_minor_is_due_from_the_next_minor_and_the_reason_names_the_newest() {
        let expected = due_since(date(2019, 2, 1), "10.2 is a newer minor version");
        assert_eq!(ruling("latest-minor = true", "10.0", LATE), expected);
        assert_eq!(ruling("latest-minor = true", "9.2", LATE), Ruling::keep("it is the newest of its major version"));
    }

    #[test]
    fn majors_and_latest_minor_must_both_keep_a_version() {
        let policy = "majors = 2\nlatest-minor = true";
        assert_eq!(ruling(policy, "10.2", LATE), Ruling::keep("it is in the 2 newest major versions"));
        assert_eq!(ruling(policy, "10.1", LATE), due_since(date(2019, 11, 1), "10.2 is a newer minor version"));
        // 9.2 displaced it four years before 11.8 did.
        let expected = due_since(date(2018, 5, 1), "it is not in the 2 newest major versions");
        assert_eq!(ruling(policy, "9.0", LATE), expected);
    }

    #[test]
    fn a_transition_ends_on_the_first_day_of_its_last_month() {
        let end = date(2019, 5, 1);
        let reason = "it is kept until 2019-05-01, 12 months after the release of 9.2".to_owned();
        let day_before = ruling("transition-months = 12", "9.0", date(2019, 4, 30));
        assert_eq!(day_before, Ruling { keeps: true, reason, due: Some(end) });
        let expected = due_since(end, "its 12 months after the release of 9.2 ended on 2019-05-01");
        assert_eq!(ruling("transition-months = 12", "9.0", end), expected);
    }

    #[test]
    fn a_version_is_due_only_when_neither_its_number_nor_its_transition_keeps_it() {
        let policy = "majors = 2\ntransition-months = 12";
        assert_eq!(ruling(policy, "10.0", LATE), Ruling::keep("it is in the 2 newest major versions"));

        let policy = "majors = 1\ntransition-months = 12";
        let in_transition = ruling(policy, "9.2", date(2019, 8, 31));
        assert!(in_transition.keeps);
        assert_eq!(in_transition.reason, "it is kept until 2019-09-01, 12 months after the release of 10.0");
        let both = "it is not in the newest major version, and its 12 months after the release of 10.0 ended on \
            2019-09-01";
        assert_eq!(ruling(policy, "9.2", LATE), due_since(date(2019, 9, 1), both));
    }

    #[test]
    fn of_two_due_dates_the_later_counts() {
        // The transition ended in 2019-03, and 11.8 displaced the major in 2022-10.
        assert_eq!(ruling("majors = 1\ntransition-months = 1", "10.0", LATE).due, Some(date(2022, 10, 1)));
    }

    #[test]
    fn only_a_transition_that_decides_needs_a_release_date() {
        let judge = |policy| apply(&plan(policy), "cuda", "10.1", &["10.1", "99.0"], LATE);
        let error = Diagnostic::from(judge("[support]\ntransition-months = 12").unwrap_err());
        assert_eq!(error.message, "`transition-months` needs the release date of CUDA 99.0");
        assert_eq!(error.help, ["set `released = \"YYYY-MM\"` in [variants.cuda.\"99.0\"]"]);

        assert!(judge("[support]\nmajors = 2\ntransition-months = 12").unwrap().keeps);
        let undated = judge("[support]\nmajors = 1").unwrap();
        assert!(!undated.keeps);
        assert_eq!(undated.due, None);
    }
}
