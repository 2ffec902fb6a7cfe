//! Decides what a prune does: a due version is deprecated, and after its notice dropped with the values that it orphans.

use jiff::civil::Date;
use serde::Serialize;

use super::policy::{Standing, State, day, months_after};
use super::test_status::TestStatus;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::variant::Variant;
use crate::sys::error::ConfigError;
use crate::sys::text;

pub struct Request {
    /// An axis and a version as typed. With none, all that is overdue.
    pub named: Vec<(&'static str, String)>,
    /// Skips the notice.
    pub now: bool,
    pub today: Date,
    pub last_release: semver::Version,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Deprecate,
    Drop,
}

#[derive(Serialize)]
pub struct Step {
    pub action: Action,
    pub axis: String,
    pub version: String,
    pub reason: String,
    #[serde(serialize_with = "day")]
    pub removal: Option<Date>,
}

impl Step {
    pub fn title(&self) -> String {
        title(&self.axis, &self.version)
    }

    pub fn takes(&self, variant: &Variant) -> bool {
        variant.has(&self.axis, &self.version)
    }
}

pub fn steps(plan: &Plan, standings: &[Standing], request: &Request) -> Result<Vec<Step>, ConfigError> {
    let named =
        request.named.iter().map(|(axis, typed)| find(plan, standings, axis, typed)).collect::<Result<Vec<_>, _>>()?;
    let mut steps = Vec::new();
    for standing in standings.iter().filter(|it| it.state != State::Dropped) {
        let is_named = named.iter().any(|it| std::ptr::eq(*it, standing));
        let is_meant = if named.is_empty() { standing.state != State::Supported } else { is_named };
        let (action, removal) = match standing.state {
            _ if !is_meant => continue,
            State::Deprecated if standing.overdue => (Action::Drop, None),
            _ if request.now => (Action::Drop, None),
            State::Deprecated => continue,
            _ => (
                Action::Deprecate,
                Some(months_after(request.today, plan.settings.policy(standing.axis).notice_months)?),
            ),
        };
        let reason = match standing.state {
            State::Supported => "it was named".to_owned(),
            State::Deprecated if !standing.overdue => "--now ends its notice".to_owned(),
            _ => standing.reason.clone(),
        };
        steps.push(Step { action, axis: standing.axis.to_owned(), version: standing.version.clone(), reason, removal });
    }

    let is_left = |standing: &Standing| {
        plan.variants
            .iter()
            .any(|it| it.has(standing.axis, &standing.version) && !steps.iter().any(|step| step.takes(it)))
    };
    if let Some(newest) = standings.iter().find(|it| it.newest && !is_left(it)) {
        let going = text::join(steps.iter().map(Step::title), ", ");
        return Err(ConfigError::new(format!(
            "retiring {going} would leave no variant of {}, and the newest is always kept",
            newest.title()
        ))
        .help("list a newer version in [matrix] first"));
    }
    let stays = |variant: &&Variant| !steps.iter().any(|step| step.action == Action::Drop && step.takes(variant));
    let staying: Vec<&Variant> = plan.variants.iter().filter(stays).collect();
    let values = text::unique(plan.variants.iter().flat_map(|it| {
        it.axes
            .iter()
            .map(|(axis, value)| (axis.as_str(), value.clone()))
            .chain([("platform", it.platform.to_string())])
    }));
    for (axis, version) in
        values.into_iter().filter(|(axis, value)| !staying.iter().any(|variant| variant.has(axis, value)))
    {
        // One that was only to be deprecated cannot stay listed.
        steps.retain(|step| (step.axis.as_str(), &step.version, step.action) != (axis, &version, Action::Deprecate));
        if !steps.iter().any(|step| step.axis == axis && step.version == version) {
            steps.push(Step {
                action: Action::Drop,
                axis: axis.to_owned(),
                version,
                reason: "no remaining variant uses it".to_owned(),
                removal: None,
            });
        }
    }
    Ok(steps)
}

fn find<'a>(plan: &Plan, standings: &'a [Standing], axis: &str, typed: &str) -> Result<&'a Standing, ConfigError> {
    let version = plan.known_values.find(axis, typed).unwrap_or(typed);
    let own = || standings.iter().filter(|it| it.axis == axis);
    let listed = own().filter(|it| it.state != State::Dropped).map(|it| &it.version);
    own().find(|it| it.version == version).ok_or_else(|| {
        ConfigError::new(format!("[matrix] does not list {}", title(axis, typed)))
            .help(format!("it lists: {}", text::join(listed, ", ")))
    })
}

/// Why the steps would leave users with nothing that is known to work.
pub fn refusal(
    plan: &Plan,
    standings: &[Standing],
    steps: &[Step],
    proof: impl Fn(&Variant) -> TestStatus,
) -> Option<String> {
    let drops = || steps.iter().filter(|step| step.action == Action::Drop);
    let is_dropped = |it: &&Standing| drops().any(|step| step.axis == it.axis && step.version == it.version);
    let tested: Vec<String> = standings
        .iter()
        .filter(is_dropped)
        .filter(|it| it.evidence == Some(TestStatus::Tested))
        .map(Standing::title)
        .collect();
    let mut staying = plan.variants.iter().filter(|it| {
        SUPPORTED_AXES.iter().any(|axis| it.axes.contains_key(*axis)) && !drops().any(|step| step.takes(it))
    });
    (!tested.is_empty() && !staying.any(|variant| proof(variant) == TestStatus::Tested)).then(|| {
        format!(
            "{} has passed its tests, and no version that would remain has\nhelp: test one with `xtask-dist test --require-device`, or pass --force",
            tested.join(" and ")
        )
    })
}
