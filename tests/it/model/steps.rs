//! What a user can do to a project, and the random sequence of such steps that a seed stands for.

use crate::support::Seeded;

/// How many values each input has. They are few, so that a sequence often returns to an earlier state.
const VALUES: u64 = 3;
/// How many times a sequence runs the tool, before the runs that end it.
const RUNS: usize = 4;

/// Something that a build or a test reads. It has a number as its value, which starts at 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    Source,
    /// A public header, which is also compiled into the library.
    Header,
    Test,
    /// A data file that the tests read.
    Fixture,
    /// A header directly in the SDK's `include/`.
    SdkHeader,
    /// A header several directories below the SDK's `include/`.
    SdkDeepHeader,
    /// A file in the SDK's `share/`, which the build reads.
    SdkData,
    /// A run-time library of the SDK, which changes nothing in the build.
    SdkLibrary,
    /// An environment variable that the build reads without declaring it.
    Variable,
    /// The minor version in `--set-version`.
    Version,
    SourceDateEpoch,
}

impl Input {
    pub const ALL: [Self; 11] = [
        Self::Source,
        Self::Header,
        Self::Test,
        Self::Fixture,
        Self::SdkHeader,
        Self::SdkDeepHeader,
        Self::SdkData,
        Self::SdkLibrary,
        Self::Variable,
        Self::Version,
        Self::SourceDateEpoch,
    ];

    pub fn is_file(self) -> bool {
        !matches!(self, Self::Variable | Self::Version | Self::SourceDateEpoch)
    }
}

/// The value of each input.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Values([u64; Input::ALL.len()]);

impl Values {
    pub fn get(&self, input: Input) -> u64 {
        self.0[input as usize]
    }

    pub fn set(&mut self, input: Input, value: u64) {
        self.0[input as usize] = value;
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Subcommand {
    Build,
    Test,
    Package,
    Release,
}

/// Whether the machine has a GPU during a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    WithDevice,
    WithoutDevice,
}

/// One run of the tool.
#[derive(Clone, Copy, Debug)]
pub struct Invocation {
    pub subcommand: Subcommand,
    pub jobs: u64,
    pub host: Host,
}

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Set(Input, u64),
    /// The input's file gets a modification time long before any build.
    SetTimeBack(Input),
    /// From now on the device test fails, although nothing in the project has changed.
    BreakDevice,
    RepairDevice,
    DeleteDist,
    Run(Invocation),
}

/// Makes a sequence in which each run but the first follows up to two changes.
pub fn sequence(random: &mut Seeded) -> Vec<Step> {
    let mut generator = Generator { random, steps: Vec::new(), values: Values::default(), last_edit: None };
    if generator.random.below(4) == 0 {
        generator.steps.push(Step::BreakDevice);
    }
    for _ in 0..RUNS {
        generator.add_run();
        for _ in 0..generator.pick(&[0, 1, 1, 1, 2]) {
            generator.add_change();
        }
    }
    generator.steps
}

struct Generator<'a> {
    random: &'a mut Seeded,
    steps: Vec<Step>,
    values: Values,
    /// The input that was edited last, and the value that it had before.
    last_edit: Option<(Input, u64)>,
}

impl Generator<'_> {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.random.below(choices.len() as u64) as usize]
    }

    fn add_run(&mut self) {
        use Subcommand::{Build, Package, Release, Test};
        let subcommand = self.pick(&[Build, Test, Test, Package, Release]);
        let jobs = self.pick(&[1, 2]);
        let host = self.pick(&[Host::WithDevice, Host::WithoutDevice]);
        self.steps.push(Step::Run(Invocation { subcommand, jobs, host }));
    }

    fn add_change(&mut self) {
        match (self.random.below(12), self.last_edit) {
            (0, _) => self.steps.push(Step::DeleteDist),
            (1 | 2, _) => self.toggle_device(),
            (3..=5, Some((input, earlier_value))) => self.edit(input, earlier_value),
            _ => {
                let input = self.pick(&Input::ALL);
                let other_value = (self.values.get(input) + 1 + self.random.below(VALUES - 1)) % VALUES;
                self.edit(input, other_value);
            }
        }
    }

    fn toggle_device(&mut self) {
        let last = self.steps.iter().rfind(|step| matches!(step, Step::BreakDevice | Step::RepairDevice));
        let step = if matches!(last, Some(Step::BreakDevice)) { Step::RepairDevice } else { Step::BreakDevice };
        self.steps.push(step);
    }

    fn edit(&mut self, input: Input, value: u64) {
        self.last_edit = Some((input, self.values.get(input)));
        self.values.set(input, value);
        self.steps.push(Step::Set(input, value));
        if input.is_file() && self.random.below(3) == 0 {
            self.steps.push(Step::SetTimeBack(input));
        }
    }
}
