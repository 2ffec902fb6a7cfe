//! Decides what evidence a stage has after a test run, and whether a run is needed at all.
//!
//! A stage is the directory with one variant's built libraries and compiled tests, and its evidence is the stored
//! record of a test run. A device test is one that needs a GPU.

use std::collections::BTreeMap;

use super::case::{Case, CaseOutcome, count};
use super::environment::TestEnvironment;
use crate::stage::Stage;
use crate::stage::evidence::{Evidence, Verdict};
use crate::stage::suite::Suite;
use crate::sys::digest::Sha256;

/// What is tested, and on what kind of host.
#[derive(Debug)]
pub struct RunContext {
    /// The digests of the stage's libraries.
    pub libraries: BTreeMap<String, Sha256>,
    /// The fingerprint of the stage's tests.
    pub suite: Sha256,
    /// Whether the variant needs a GPU. Such a variant passes only if a device test does.
    pub needs_gpu: bool,
    /// Why this host cannot run any test or, failing that, why it cannot run the device tests.
    pub obstacle: Option<String>,
    /// This host's driver and GPUs.
    pub device: Option<String>,
}

impl RunContext {
    pub fn new(stage: &Stage, suite: &Suite, environment: &TestEnvironment) -> Self {
        Self {
            libraries: stage.libraries(),
            suite: suite.fingerprint,
            needs_gpu: stage.info.needs.gpu.is_some(),
            obstacle: environment.cannot_run.clone().or_else(|| environment.no_device.clone()),
            device: environment.device.clone(),
        }
    }
}

/// What to do with a run's results.
#[derive(Debug, PartialEq)]
pub enum Decision {
    /// They replace any earlier evidence.
    Record(Evidence),
    /// They are discarded, because the libraries have passed on a host that could test more than this one.
    KeepEarlier { earlier: Evidence, discarded: Evidence },
}

/// Returns whether the run can be skipped, given the `earlier` evidence about the same libraries.
///
/// That is so if the same tests passed, or were left untested with the same obstacle as this host has (or with none).
pub fn is_reusable(earlier: &Evidence, context: &RunContext) -> bool {
    if earlier.suite != context.suite {
        return false;
    }
    match earlier.verdict {
        Verdict::Passed => true,
        Verdict::Untested => earlier.obstacle == context.obstacle,
        Verdict::Failed => false,
    }
}

/// Decides whether the results in `cases` replace the `earlier` evidence about the same libraries.
///
/// They do, unless the earlier verdict is a pass, and this run is untested because the host could not run every test.
/// That pass is kept even if the tests have changed since.
pub fn decide(earlier: Option<Evidence>, cases: &[Case], context: &RunContext) -> Decision {
    let new = summarize(cases, context);
    let host_was_unfit = new.verdict == Verdict::Untested && new.obstacle.is_some();
    match earlier {
        Some(earlier) if earlier.verdict == Verdict::Passed && host_was_unfit => {
            Decision::KeepEarlier { earlier, discarded: new }
        }
        _ => Decision::Record(new),
    }
}

/// Builds the evidence for `cases` alone, ignoring any earlier run.
fn summarize(cases: &[Case], context: &RunContext) -> Evidence {
    let passed: Vec<&Case> = cases.iter().filter(|case| case.outcome == CaseOutcome::Passed).collect();
    let failed: Vec<&Case> = cases.iter().filter(|case| case.outcome == CaseOutcome::Failed).collect();
    let passed_on_shipped = passed.iter().filter(|case| case.shipped).count();
    let passed_on_device = passed.iter().any(|case| case.needs_device);
    let is_proven = if context.needs_gpu { passed_on_device } else { !passed.is_empty() };
    let verdict = if !failed.is_empty() {
        Verdict::Failed
    } else if is_proven {
        Verdict::Passed
    } else {
        Verdict::Untested
    };
    Evidence {
        verdict,
        libraries: context.libraries.clone(),
        suite: context.suite,
        passed_on_shipped,
        passed_on_source: passed.len() - passed_on_shipped,
        failed: failed.iter().map(|case| case.name.clone()).collect(),
        ignored: count(cases, CaseOutcome::Ignored),
        not_run: count(cases, CaseOutcome::NoDevice),
        obstacle: context.obstacle.clone(),
        device: if passed_on_device { context.device.clone() } else { None },
    }
}

#[cfg(test)]
mod tests {
    use super::CaseOutcome::{Failed, Ignored, NoDevice, Passed};
    use super::*;

    fn cpu_variant() -> RunContext {
        let suite = Sha256::of("tests");
        RunContext { libraries: BTreeMap::new(), suite, needs_gpu: false, obstacle: None, device: None }
    }

    fn with_gpu() -> RunContext {
        RunContext { needs_gpu: true, device: Some("driver 535".to_owned()), ..cpu_variant() }
    }

    fn without_gpu() -> RunContext {
        RunContext { needs_gpu: true, obstacle: Some("needs a GPU".to_owned()), ..cpu_variant() }
    }

    fn plain(outcome: CaseOutcome) -> Case {
        Case::new("lib", "plain", outcome)
    }

    fn on_device(outcome: CaseOutcome) -> Case {
        Case { needs_device: true, ..Case::new("lib", "on_device", outcome) }
    }

    fn earlier(verdict: Verdict) -> Evidence {
        Evidence { verdict, ..summarize(&[], &cpu_variant()) }
    }

    /// The verdict that is written to the stage, or `None` if the earlier evidence stays.
    fn recorded(earlier: Option<Evidence>, cases: &[Case], context: &RunContext) -> Option<Verdict> {
        match decide(earlier, cases, context) {
            Decision::Record(evidence) => Some(evidence.verdict),
            Decision::KeepEarlier { .. } => None,
        }
    }

    #[test]
    fn one_passed_test_proves_a_cpu_variant() {
        assert_eq!(recorded(None, &[plain(Passed), on_device(Ignored)], &cpu_variant()), Some(Verdict::Passed));
    }

    #[test]
    fn a_variant_without_a_passed_test_is_untested() {
        assert_eq!(recorded(None, &[], &cpu_variant()), Some(Verdict::Untested));
        assert_eq!(recorded(None, &[plain(Ignored)], &cpu_variant()), Some(Verdict::Untested));
    }

    #[test]
    fn only_a_device_test_proves_a_gpu_variant() {
        assert_eq!(recorded(None, &[on_device(Passed)], &with_gpu()), Some(Verdict::Passed));
        assert_eq!(recorded(None, &[plain(Passed)], &with_gpu()), Some(Verdict::Untested));
        assert_eq!(recorded(None, &[plain(Passed), on_device(NoDevice)], &without_gpu()), Some(Verdict::Untested));
    }

    #[test]
    fn one_failure_outweighs_every_pass() {
        assert_eq!(recorded(None, &[on_device(Passed), plain(Failed)], &with_gpu()), Some(Verdict::Failed));
    }

    #[test]
    fn an_earlier_pass_is_kept_on_a_host_that_cannot_repeat_it() {
        let decision = decide(Some(earlier(Verdict::Passed)), &[plain(Passed), on_device(NoDevice)], &without_gpu());
        let Decision::KeepEarlier { earlier: kept, discarded } = decision else { panic!("{decision:?}") };
        assert_eq!(kept, earlier(Verdict::Passed));
        assert_eq!(discarded.summary(), "untested: 1 passed, 1 need a GPU");
    }

    #[test]
    fn an_earlier_pass_is_kept_there_even_if_the_tests_have_changed() {
        let context = RunContext { suite: Sha256::of("other tests"), ..without_gpu() };
        assert_eq!(recorded(Some(earlier(Verdict::Passed)), &[on_device(NoDevice)], &context), None);
    }

    #[test]
    fn an_earlier_pass_is_replaced_by_a_failure_on_any_host() {
        assert_eq!(recorded(Some(earlier(Verdict::Passed)), &[plain(Failed)], &without_gpu()), Some(Verdict::Failed));
    }

    #[test]
    fn an_earlier_pass_is_replaced_by_any_result_on_a_fit_host() {
        let pass = || Some(earlier(Verdict::Passed));
        assert_eq!(recorded(pass(), &[on_device(Passed)], &with_gpu()), Some(Verdict::Passed));
        assert_eq!(recorded(pass(), &[plain(Passed)], &with_gpu()), Some(Verdict::Untested));
    }

    #[test]
    fn other_earlier_evidence_is_replaced_even_on_a_host_that_tests_less() {
        for verdict in [Verdict::Failed, Verdict::Untested] {
            assert_eq!(recorded(Some(earlier(verdict)), &[], &without_gpu()), Some(Verdict::Untested));
        }
    }

    #[test]
    fn evidence_counts_each_kind_of_result() {
        let shipped = Case { shipped: true, ..plain(Passed) };
        let cases = [shipped, plain(Passed), plain(Passed), plain(Ignored), on_device(Failed), on_device(NoDevice)];
        let evidence = summarize(&cases, &with_gpu());
        assert_eq!([evidence.passed_on_shipped, evidence.passed_on_source], [1, 2]);
        assert_eq!([evidence.ignored, evidence.not_run], [1, 1]);
        assert_eq!(evidence.failed, ["on_device"]);
    }

    #[test]
    fn the_device_is_recorded_only_if_a_test_passed_on_it() {
        assert_eq!(summarize(&[on_device(Passed)], &with_gpu()).device.unwrap(), "driver 535");
        assert_eq!(summarize(&[plain(Passed), on_device(Failed)], &with_gpu()).device, None);
    }

    #[test]
    fn a_pass_is_reused_on_any_host_until_the_tests_change() {
        assert!(is_reusable(&earlier(Verdict::Passed), &without_gpu()));
        let changed = RunContext { suite: Sha256::of("other tests"), ..cpu_variant() };
        assert!(!is_reusable(&earlier(Verdict::Passed), &changed));
    }

    #[test]
    fn an_untested_result_is_reused_only_with_the_same_obstacle() {
        let untested = summarize(&[], &without_gpu());
        assert!(is_reusable(&untested, &without_gpu()));
        assert!(!is_reusable(&untested, &with_gpu()));
    }

    #[test]
    fn a_failure_is_never_reused() {
        assert!(!is_reusable(&earlier(Verdict::Failed), &cpu_variant()));
    }
}
