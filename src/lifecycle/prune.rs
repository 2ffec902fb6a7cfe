//! Decides the steps of a prune, which retires CUDA and cuDNN versions from the matrix.
//!
//! A version is due once the support policy no longer keeps it. It is then deprecated, which starts its notice period.
//! When that has ended it is dropped, along with the values of other axes that no variant uses any more. A [`Standing`]
//! says which of these states a version is in.

use jiff::civil::Date;
use serde::Serialize;

use super::dates;
use super::policy::{Standing, SupportState};
use super::test_status::TestStatus;
use crate::plan::Plan;
use crate::plan::axis_value::{PLATFORM_AXIS, title};
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::variant::Variant;
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::text;

/// What the user asks a prune to retire.
#[derive(Debug)]
pub struct PruneRequest {
    /// The versions to retire, due or not. If there are none, the support policy decides.
    pub named: Vec<NamedVersion>,
    /// Whether versions are dropped at once, without a period of deprecation.
    pub skip_notice: bool,
    pub today: Date,
    /// The last release that has the versions that are dropped.
    pub last_release: semver::Version,
}

/// A version that was named on the command line.
#[derive(Debug)]
pub struct NamedVersion {
    pub axis: &'static str,
    /// The version as it was typed, which may be an alias.
    pub typed: String,
}

/// What a prune does to one value.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum PruneAction {
    /// The version gets a removal date, and stays in the matrix until then.
    Deprecate,
    /// The value is removed from the matrix.
    Drop,
}

/// One change that a prune makes. This is also its public JSON form.
#[derive(Debug, Serialize)]
pub struct PruneStep {
    pub action: PruneAction,
    pub axis: String,
    /// A toolkit's version, or the value of another axis that is no longer used.
    pub version: String,
    pub reason: String,
    /// The removal date, which every deprecation has and no drop has.
    #[serde(serialize_with = "dates::serialize")]
    pub removal: Option<Date>,
}

impl PruneStep {
    /// The value's name in messages, such as `CUDA 9.2`.
    pub fn title(&self) -> String {
        title(&self.axis, &self.version)
    }

    /// Checks whether this step is about `value` on `axis`.
    pub fn is_for(&self, axis: &str, value: &str) -> bool {
        self.axis == axis && self.version == value
    }

    /// Whether this step is about a CUDA or cuDNN version. Only those get a record in `[support]`.
    pub fn is_for_toolkit(&self) -> bool {
        SUPPORTED_AXES.contains(&self.axis.as_str())
    }

    /// Checks whether `variant` has this step's value, and so is removed with it, now or after the notice.
    pub fn retires(&self, variant: &Variant) -> bool {
        variant.has(&self.axis, &self.version)
    }
}

/// Returns the variants that the steps deprecate or drop.
pub fn retired_variants<'a>(plan: &'a Plan, steps: &[PruneStep]) -> Vec<&'a Variant> {
    plan.variants.iter().filter(|variant| steps.iter().any(|step| step.retires(variant))).collect()
}

/// Returns the variants that the steps neither deprecate nor drop.
pub fn remaining_variants<'a>(plan: &'a Plan, steps: &[PruneStep]) -> Vec<&'a Variant> {
    plan.variants.iter().filter(|variant| !steps.iter().any(|step| step.retires(variant))).collect()
}

/// Checks whether the steps remove `variant` from the matrix now.
fn drops_variant(steps: &[PruneStep], variant: &Variant) -> bool {
    steps.iter().any(|step| step.action == PruneAction::Drop && step.retires(variant))
}

/// Checks whether the steps remove `value` from the list of `axis` now.
pub fn drops_value(steps: &[PruneStep], axis: &str, value: &str) -> bool {
    steps.iter().any(|step| step.action == PruneAction::Drop && step.is_for(axis, value))
}

/// Returns the release to record for dropped versions: the one given with `--last-release`, or else the core's version.
pub fn last_release(plan: &Plan, given: Option<&semver::Version>) -> Result<semver::Version, ConfigError> {
    let current = &plan.versions.semver;
    let last_release = given.unwrap_or(current);
    if last_release > current {
        let message = format!("--last-release {last_release} is later than the core's version, {current}");
        return Err(ConfigError::new(message).help("name a version that was released"));
    }
    Ok(last_release.clone())
}

/// Returns the steps that carry out a request: first those for its versions, then those for the values that become
/// unused. Fails if they would leave no variant of the newest CUDA or cuDNN version.
pub fn steps(plan: &Plan, standings: &[Standing], request: &PruneRequest) -> Result<Vec<PruneStep>, ConfigError> {
    let mut steps = Vec::new();
    for standing in requested_versions(plan, standings, request)? {
        if let Some(step) = next_step(plan, standing, request)? {
            steps.push(step);
        }
    }
    check_newest_remain(plan, standings, &steps)?;
    add_unused_values(plan, &mut steps);
    Ok(steps)
}

/// Returns the versions that the request names or, if it names none, all that are no longer supported.
fn requested_versions<'a>(
    plan: &Plan,
    standings: &'a [Standing],
    request: &PruneRequest,
) -> Result<Vec<&'a Standing>, ConfigError> {
    if request.named.is_empty() {
        return Ok(standings.iter().filter(|standing| standing.state != SupportState::Supported).collect());
    }
    let mut positions = Vec::new();
    for named in &request.named {
        positions.push(position_of(plan, standings, named)?);
    }
    // Use the order of `standings`, regardless of the order on the command line.
    positions.sort();
    positions.dedup();
    Ok(positions.into_iter().map(|position| &standings[position]).collect())
}

/// Returns the index in `standings` of a version that the user named.
fn position_of(plan: &Plan, standings: &[Standing], named: &NamedVersion) -> Result<usize, ConfigError> {
    let axis = named.axis;
    // Resolve an alias, such as `cu129` for 12.9.
    let version = plan.known_values.find(axis, &named.typed).unwrap_or(&named.typed);
    if let Some(position) = standings.iter().position(|standing| standing.axis == axis && standing.version == version) {
        return Ok(position);
    }
    let listed = standings.iter().filter(|standing| standing.axis == axis && standing.state != SupportState::Dropped);
    let help = format!("it lists: {}", text::join(listed.map(|standing| &standing.version), ", "));
    Err(ConfigError::new(format!("[matrix] does not list {}", title(axis, &named.typed))).help(help))
}

/// Returns the step that moves a version towards its removal: a deprecation, or a drop if its notice has ended or is
/// skipped. Returns `None` while the notice is running, and for a version that is already dropped.
fn next_step(plan: &Plan, standing: &Standing, request: &PruneRequest) -> Result<Option<PruneStep>, ConfigError> {
    let reason = match standing.state {
        SupportState::Supported => "it was named",
        SupportState::Due => &standing.reason,
        SupportState::Deprecated if standing.overdue => &standing.reason,
        SupportState::Deprecated if request.skip_notice => "--now ends its notice",
        SupportState::Deprecated | SupportState::Dropped => return Ok(None),
    };
    let mut step = drop_step(standing.axis, &standing.version, reason);
    let needs_notice = standing.state != SupportState::Deprecated && !request.skip_notice;
    if needs_notice {
        let months = plan.settings.policy(standing.axis).notice_months.unwrap_or(0);
        step.action = PruneAction::Deprecate;
        step.removal = Some(dates::months_after(request.today, months)?);
    }
    Ok(Some(step))
}

fn drop_step(axis: &str, value: &str, reason: &str) -> PruneStep {
    PruneStep {
        action: PruneAction::Drop,
        axis: axis.to_owned(),
        version: value.to_owned(),
        reason: reason.to_owned(),
        removal: None,
    }
}

/// Refuses steps that retire every variant of an axis's newest version, directly or through another axis.
fn check_newest_remain(plan: &Plan, standings: &[Standing], steps: &[PruneStep]) -> Result<(), ConfigError> {
    let remaining = remaining_variants(plan, steps);
    for newest in standings.iter().filter(|standing| standing.newest) {
        if !remaining.iter().any(|variant| variant.has(newest.axis, &newest.version)) {
            let retired = text::join(steps.iter().map(PruneStep::title), ", ");
            let newest = newest.title();
            let message =
                format!("retiring {retired} would leave no variant of {newest}, and the newest is always kept");
            return Err(ConfigError::new(message).help("list a newer version in [matrix] first"));
        }
    }
    Ok(())
}

/// Adds a drop for each axis value that only dropped variants have. The drop replaces any deprecation of that value.
fn add_unused_values(plan: &Plan, steps: &mut Vec<PruneStep>) {
    let still_built: Vec<&Variant> = plan.variants.iter().filter(|variant| !drops_variant(steps, variant)).collect();
    for variant in &plan.variants {
        let mut values: Vec<(&str, &str)> =
            variant.axes.iter().map(|(axis, value)| (axis.as_str(), value.as_str())).collect();
        values.push((PLATFORM_AXIS, variant.platform.names().name));
        for (axis, value) in values {
            if drops_value(steps, axis, value) || still_built.iter().any(|other| other.has(axis, value)) {
                continue;
            }
            // A version that was only to be deprecated cannot stay listed without a variant.
            steps.retain(|step| !step.is_for(axis, value));
            steps.push(drop_step(axis, value, "no remaining variant uses it"));
        }
    }
}

/// Returns an error if the steps drop a version that has passed its tests, and no remaining CUDA or cuDNN variant has
/// passed its own. A deprecated variant counts as remaining.
pub fn refusal(
    plan: &Plan,
    standings: &[Standing],
    steps: &[PruneStep],
    status_of: impl Fn(&Variant) -> TestStatus,
) -> Option<Diagnostic> {
    let mut tested_and_dropped = Vec::new();
    for standing in standings {
        if standing.test_status == Some(TestStatus::Tested) && drops_value(steps, standing.axis, &standing.version) {
            tested_and_dropped.push(standing.title());
        }
    }
    if tested_and_dropped.is_empty() {
        return None;
    }
    for variant in &plan.variants {
        let has_toolkit = SUPPORTED_AXES.iter().any(|axis| variant.axes.contains_key(*axis));
        if has_toolkit && !drops_variant(steps, variant) && status_of(variant) == TestStatus::Tested {
            return None;
        }
    }
    let tested = text::join_with_and(&tested_and_dropped);
    let have_passed = if tested_and_dropped.len() == 1 { "has passed its tests" } else { "have passed their tests" };
    let refusal = Diagnostic::new(format!("{tested} {have_passed}, and no version that would remain has"));
    Some(refusal.help("test one with `xtask-dist test --require-device`, or pass --force"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lifecycle::test_util::{self, OLD_TOOLKITS, request, request_now, standings};
    use crate::plan::test_util::plan;

    /// CUDA 9.2 has only cuDNN 7, and CUDA 11.8 only cuDNN 8.
    const TWO_PAIRS: &str = "[matrix]\nbackend = ['cpu', 'gpu']\ncuda = [9.2, 11.8]\ncudnn = [7, 8]\n";

    fn describe(step: &PruneStep) -> String {
        match step.removal {
            Some(removal) => format!("{} {} until {removal}: {}", step.action, step.title(), step.reason),
            None => format!("{} {}: {}", step.action, step.title(), step.reason),
        }
    }

    fn described_steps(matrix: &str, request: &PruneRequest) -> Vec<String> {
        test_util::steps(&plan(matrix), request).iter().map(describe).collect()
    }

    fn error(matrix: &str, request: &PruneRequest) -> String {
        let plan = plan(matrix);
        Diagnostic::from(steps(&plan, &standings(&plan), request).unwrap_err()).render()
    }

    #[test]
    fn a_due_version_is_deprecated_for_the_notice_period_unless_that_is_skipped() {
        let matrix = format!("{OLD_TOOLKITS}[support]\nlatest-minor = true\nnotice-months = 6");
        let deprecations = [
            "deprecate CUDA 9.0 until 2019-12-19: 9.2 is a newer minor version",
            "deprecate CUDA 10.0 until 2019-12-19: 10.1 is a newer minor version",
        ];
        assert_eq!(described_steps(&matrix, &request(&[])), deprecations);
        let drops = ["drop CUDA 9.0: 9.2 is a newer minor version", "drop CUDA 10.0: 10.1 is a newer minor version"];
        assert_eq!(described_steps(&matrix, &request_now(&[])), drops);
    }

    #[test]
    fn a_deprecated_version_is_dropped_when_its_notice_ends() {
        let records = "[support.cuda.'9.0']\nremoval = 2019-06-19\n[support.cuda.'9.2']\nremoval = 2019-06-20";
        let matrix = format!("{OLD_TOOLKITS}{records}");
        let ended = "drop CUDA 9.0: its notice ended on 2019-06-19";
        assert_eq!(described_steps(&matrix, &request(&[])), [ended]);
        assert_eq!(described_steps(&matrix, &request(&["9.2"])), [""; 0]);
        assert_eq!(described_steps(&matrix, &request_now(&[])), [ended, "drop CUDA 9.2: --now ends its notice"]);
    }

    #[test]
    fn only_named_versions_are_retired_each_once_and_the_oldest_first() {
        let matrix = format!("{OLD_TOOLKITS}[support]\nmajors = 1");
        let expected = [
            "deprecate CUDA 9.2 until 2019-06-19: it is not in the newest major version",
            "deprecate CUDA 10.0 until 2019-06-19: it was named",
        ];
        assert_eq!(described_steps(&matrix, &request(&["10.0", "9", "9.2"])), expected);
    }

    #[test]
    fn naming_a_dropped_version_does_nothing_and_an_unlisted_one_is_an_error() {
        let matrix = format!("{OLD_TOOLKITS}[support.cuda.'10.2']\ndropped = 2019-01-01\nlast-release = '1.0.0'");
        assert_eq!(described_steps(&matrix, &request_now(&["10.2"])), [""; 0]);
        let expected = "[matrix] does not list CUDA 12\nhelp: it lists: 9.0, 9.2, 10.0, 10.1";
        assert_eq!(error(&matrix, &request(&["12"])), expected);
    }

    #[test]
    fn the_newest_version_of_each_axis_must_keep_a_variant() {
        assert!(error(OLD_TOOLKITS, &request(&["10.1"])).starts_with("retiring CUDA 10.1 would leave no variant of"));
        let matrix = "[matrix]\nbackend = 'gpu'\ncuda = [9.2, 10.1]\ncudnn = 7";
        let cudnn = PruneRequest { named: vec![NamedVersion { axis: "cudnn", typed: "7".to_owned() }], ..request(&[]) };
        assert!(error(matrix, &cudnn).starts_with("retiring cuDNN 7 would leave no variant of CUDA 10.1"));
    }

    #[test]
    fn a_value_goes_when_its_last_variant_is_dropped_and_not_before() {
        let deprecation = ["deprecate CUDA 9.2 until 2019-06-19: it was named"];
        assert_eq!(described_steps(TWO_PAIRS, &request(&["9.2"])), deprecation);
        let drops = ["drop CUDA 9.2: it was named", "drop cuDNN 7: no remaining variant uses it"];
        assert_eq!(described_steps(TWO_PAIRS, &request_now(&["9.2"])), drops);
    }

    #[test]
    fn a_due_version_that_loses_its_last_variant_is_dropped_without_notice() {
        let matrix = format!("{TWO_PAIRS}[support]\nmajors = 1\n[support.cuda.'9.2']\nremoval = 2019-01-01");
        let expected = ["drop CUDA 9.2: its notice ended on 2019-01-01", "drop cuDNN 7: no remaining variant uses it"];
        assert_eq!(described_steps(&matrix, &request(&[])), expected);
    }

    /// The refusal of a request for [`TWO_PAIRS`], when only the variants named in `tested` have passed their tests.
    fn refusal_of(request: &PruneRequest, tested: &[&str]) -> Option<Diagnostic> {
        let plan = plan(TWO_PAIRS);
        let mut standings = standings(&plan);
        for standing in &mut standings {
            if standing.variants.iter().any(|name| tested.contains(&name.as_str())) {
                standing.test_status = Some(TestStatus::Tested);
            }
        }
        let status_of = |variant: &Variant| {
            if tested.contains(&variant.name.as_str()) { TestStatus::Tested } else { TestStatus::Built }
        };
        refusal(&plan, &standings, &test_util::steps(&plan, request), status_of)
    }

    #[test]
    fn dropping_the_only_tested_toolkit_is_refused() {
        let expected = "CUDA 9.2 and cuDNN 7 have passed their tests, and no version that would remain has\n\
            help: test one with `xtask-dist test --require-device`, or pass --force";
        assert_eq!(refusal_of(&request_now(&["9.2"]), &["cpu", "gpu-cu92"]).unwrap().render(), expected);

        assert_eq!(refusal_of(&request_now(&["9.2"]), &["gpu-cu92", "gpu-cu118"]), None);
        assert_eq!(refusal_of(&request_now(&["9.2"]), &["cpu"]), None);
        assert_eq!(refusal_of(&request(&["9.2"]), &["gpu-cu92"]), None);
    }

    #[test]
    fn the_last_release_defaults_to_the_cores_version_and_cannot_be_later() {
        let plan = plan("");
        let earlier = semver::Version::new(1, 4, 9);
        assert_eq!(last_release(&plan, None).unwrap().to_string(), "1.5.0");
        assert_eq!(last_release(&plan, Some(&earlier)).unwrap(), earlier);
        assert!(last_release(&plan, Some(&semver::Version::new(1, 5, 1))).is_err());
    }
}
