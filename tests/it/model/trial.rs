//! Applies the steps of one seed to a project and to the model, and fails where the two disagree.

use super::checkout::{Checkout, Core, Setup};
use super::expected::{CPU, GPU, Model, Verdict};
use super::machine::Machine;
use super::steps::{self, Host, Input, Invocation, Step, Subcommand};
use crate::support::{Ran, Seeded, strings};

/// Checks the sequence of one seed, on one of `cores`.
pub fn check(cores: &[Core], seed: u64) {
    let mut random = Seeded(seed);
    // The first number of neighbouring seeds is nearly the same.
    random.below(2);
    let setup = Setup { core: cores[random.below(cores.len() as u64) as usize], has_git: random.below(2) == 0 };
    let machine = Machine::new();
    let checkout = Checkout::new("project", setup, &machine);
    let mut trial = Trial { seed, setup, machine: &machine, checkout, model: Model::default(), taken: Vec::new() };
    for step in steps::sequence(&mut random) {
        trial.take(step);
    }
    trial.package_in_the_end();
    trial.compare_with_clean_copy();
}

struct Trial<'a> {
    seed: u64,
    setup: Setup,
    machine: &'a Machine,
    checkout: Checkout<'a>,
    model: Model,
    taken: Vec<Step>,
}

fn package_on(host: Host) -> Invocation {
    Invocation { subcommand: Subcommand::Package, jobs: 2, host }
}

impl Trial<'_> {
    fn take(&mut self, step: Step) {
        self.taken.push(step);
        self.model.apply(step);
        match step {
            Step::Set(input, value) => self.checkout.set(input, value),
            Step::SetTimeBack(input) => self.checkout.set_time_back(input),
            Step::BreakDevice => self.machine.break_device(),
            Step::RepairDevice => self.machine.repair_device(),
            Step::DeleteDist => self.checkout.delete_dist(),
            Step::Run(invocation) => self.run(invocation),
        }
    }

    fn run(&mut self, invocation: Invocation) {
        let ran = self.checkout.run(invocation);
        let has_run_device_test = self.machine.take_device_test_ran();
        if let Some(expected) = self.model.runs_device_test(invocation) {
            assert_eq!(has_run_device_test, expected, "whether the device test ran:\n{}", ran.all());
        }
        if has_run_device_test {
            self.model.record_device_test();
        }
        let exit_code = self.model.exit_code(invocation.subcommand);
        let ran = ran.exits(exit_code);
        if exit_code != 0 {
            assert!(ran.all().contains("tests failed"), "it failed for another reason:\n{}", ran.all());
        }
        // The failure of the first variant may end the run before the second is built.
        if !self.model.has_bad_fixture() || invocation.subcommand == Subcommand::Build {
            self.check_stages();
        }
        match invocation.subcommand {
            Subcommand::Build => {}
            Subcommand::Package | Subcommand::Release if exit_code != 0 => {}
            _ => self.check_verdicts(&ran),
        }
    }

    fn check_stages(&self) {
        let header = self.model.values.get(Input::Header).to_string();
        for variant in [CPU, GPU] {
            let staged = |start| self.checkout.staged_description(variant, start);
            assert_eq!(staged("<source="), self.model.description(variant), "the library");
            if self.setup.core == Core::Crate {
                assert_eq!(staged("<dependency"), self.model.description_of_dependency(variant), "the dependency");
            }
            assert_eq!(self.checkout.staged_define(variant, "demo.h"), Some(header.clone()), "{variant}'s demo.h");
            assert_eq!(self.checkout.staged_define(variant, "variant.h").as_deref(), Some(variant), "variant.h");
        }
    }

    fn check_verdicts(&self, ran: &Ran) {
        let variants = &ran.json()["variants"];
        assert_eq!(strings(variants, "name"), [CPU, GPU]);
        let expected = [CPU, GPU].map(|variant| format!("{:?}", self.model.verdict(variant)).to_lowercase());
        assert_eq!(strings(variants, "tests"), expected, "the verdicts:\n{}", ran.all());
    }

    /// Packages without a device, so that only recorded runs decide. After a failure, it repairs the cause and retries.
    fn package_in_the_end(&mut self) {
        self.take(Step::Run(package_on(Host::WithoutDevice)));
        if self.model.exit_code(Subcommand::Package) == 0 {
            return;
        }
        if self.model.has_bad_fixture() {
            self.take(Step::Set(Input::Fixture, 0));
        }
        self.take(Step::RepairDevice);
        self.take(Step::Run(package_on(Host::WithDevice)));
    }

    fn compare_with_clean_copy(&self) {
        let mut clean = Checkout::new("clean-copy", self.setup, self.machine);
        clean.set_all(self.model.values);
        // A package says so if it is untested, so the copy has to reach the same verdict.
        let host = if self.model.verdict(GPU) == Verdict::Passed { Host::WithDevice } else { Host::WithoutDevice };
        self.machine.repair_device();
        self.check_verdicts(&clean.run(package_on(host)).exits(0));
        let packages = self.checkout.packages();
        assert!(packages.iter().any(|package| package.contains(".whl")), "{packages:#?}");
        assert_eq!(packages, clean.packages(), "the packages, and those of a clean copy");
    }
}

impl Drop for Trial<'_> {
    /// Prints what led to a failure, whichever check found it.
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("MODEL_SEED={} failed with {:?}, after these steps:", self.seed, self.setup);
            for step in &self.taken {
                eprintln!("  {step:?}");
            }
        }
    }
}
