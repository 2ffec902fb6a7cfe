//! The model: what the libraries must contain and which verdicts they must have, worked out from the steps alone.
//!
//! A subject is everything that a test run is about: the shipped files, the SDK's run-time libraries, the tests and
//! their data. Only the runs of the present subject count.

use std::collections::BTreeMap;

use super::steps::{Host, Input, Invocation, Step, Subcommand, Values};

pub const CPU: &str = "cpu";
pub const GPU: &str = "gpu-cu101";
/// The value of the fixture with which the test that needs no device fails, in both variants.
pub const BAD_FIXTURE: u64 = 2;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Passed,
    Untested,
    Failed,
}

#[derive(Debug, Default)]
pub struct Model {
    pub values: Values,
    is_device_broken: bool,
    /// The result of the latest device test on each subject of the GPU variant.
    device_results: BTreeMap<Values, Verdict>,
}

impl Model {
    /// Follows a step. A run changes the model only through [`Self::record_device_test`].
    pub fn apply(&mut self, step: Step) {
        match step {
            Step::Set(input, value) => self.values.set(input, value),
            Step::BreakDevice => self.is_device_broken = true,
            Step::RepairDevice => self.is_device_broken = false,
            Step::DeleteDist => self.device_results.clear(),
            Step::SetTimeBack(_) | Step::Run(_) => {}
        }
    }

    /// Every input is part of the GPU variant's subject, except the time that its packages carry.
    fn subject(&self) -> Values {
        let mut subject = self.values;
        subject.set(Input::SourceDateEpoch, 0);
        subject
    }

    pub fn has_bad_fixture(&self) -> bool {
        self.values.get(Input::Fixture) == BAD_FIXTURE
    }

    /// Returns whether an invocation must run the device test, or `None` if the tool may choose.
    pub fn runs_device_test(&self, invocation: Invocation) -> Option<bool> {
        if invocation.host == Host::WithoutDevice || invocation.subcommand == Subcommand::Build {
            return Some(false);
        }
        let may_reuse_pass = invocation.subcommand != Subcommand::Test && self.verdict(GPU) == Verdict::Passed;
        // The failure of another test may end the run first.
        if may_reuse_pass || self.has_bad_fixture() { None } else { Some(true) }
    }

    pub fn record_device_test(&mut self) {
        let result = if self.is_device_broken { Verdict::Failed } else { Verdict::Passed };
        self.device_results.insert(self.subject(), result);
    }

    /// Returns a variant's verdict after any run but `build`.
    pub fn verdict(&self, variant: &str) -> Verdict {
        if self.has_bad_fixture() {
            Verdict::Failed
        } else if variant == CPU {
            Verdict::Passed
        } else {
            self.device_results.get(&self.subject()).copied().unwrap_or(Verdict::Untested)
        }
    }

    pub fn exit_code(&self, subcommand: Subcommand) -> i32 {
        let has_failed = [CPU, GPU].iter().any(|variant| self.verdict(variant) == Verdict::Failed);
        i32::from(has_failed && subcommand != Subcommand::Build)
    }

    /// Returns the text in which a crate's dependency names what its build script read.
    pub fn description_of_dependency(&self, variant: &str) -> String {
        let sdk = if variant == CPU { "none".to_owned() } else { self.values.get(Input::SdkHeader).to_string() };
        format!("<dependency setting={} sdk={sdk}>", self.values.get(Input::Variable))
    }

    /// Returns the text in which a variant's library names all that it was built from.
    pub fn description(&self, variant: &str) -> String {
        let value = |input| self.values.get(input);
        let sdk = if variant == CPU {
            "none".to_owned()
        } else {
            format!("{},{},{}", value(Input::SdkHeader), value(Input::SdkDeepHeader), value(Input::SdkData))
        };
        format!(
            "<source={} header={} setting={} version=1.{}.0 variant={variant} sdk={sdk}>",
            value(Input::Source),
            value(Input::Header),
            value(Input::Variable),
            value(Input::Version)
        )
    }
}
