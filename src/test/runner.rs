//! Runs single tests of a stage on this host, each in a process of its own.
//!
//! A stage is the directory with one variant's built libraries and compiled tests (its suite). A device test needs a
//! GPU. A smoke program is a C program linked to a shipped library. The driver's stub is the SDK's stand-in for a
//! library such as `libcuda.so`, used on a host without a GPU driver.

use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::Result;

use super::case::{Case, CaseOutcome};
use super::environment::{SourceTests, TestEnvironment};
use super::libtest;
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::suite::{Program, Suite, TESTS};
use crate::sys::{files, jobs, process, text};

/// How many lines of a test's output are kept.
const OUTPUT_LINES: usize = 400;
/// The group of `test-command` and `device-test-command`.
const COMMANDS: &str = "commands";

/// Starts the tests of one stage.
#[derive(Debug)]
pub struct Runner<'a> {
    pub stage: &'a Stage,
    pub suite: &'a Suite,
    pub environment: TestEnvironment,
}

/// A test whose process has ended.
#[derive(Debug)]
pub struct CaseRun {
    pub case: Case,
    /// The complete standard output of the process.
    pub stdout: String,
}

/// The result of asking a test program for the names of its tests.
#[derive(Debug)]
pub enum Listing {
    Tests(Vec<String>),
    /// The program failed to list its tests, which is reported as this failed case.
    Failed(Case),
}

impl<'a> Runner<'a> {
    /// Examines this host, and sets up the directories and environment variables for the tests.
    pub fn new(stage: &'a Stage, suite: &'a Suite, sdk: &Sdk, sources: Option<&SourceTests<'_>>) -> Result<Self> {
        Ok(Self { stage, suite, environment: TestEnvironment::new(stage, suite, sdk, sources)? })
    }

    /// Returns whether the variant needs a GPU.
    pub fn is_gpu_variant(&self) -> bool {
        self.stage.info.needs.gpu.is_some()
    }

    /// Returns whether the test `name` needs a GPU, that is, whether it contains the project's `device-tests` text.
    pub fn is_device_test(&self, name: &str) -> bool {
        self.suite.device_filter.as_ref().is_some_and(|filter| name.contains(filter))
    }

    /// Returns whether the driver's stub is in use, and the project does not say which tests need a real driver.
    ///
    /// Any failure may then be caused by the stub.
    pub fn stub_may_cause_failures(&self) -> bool {
        self.environment.uses_driver_stub && self.suite.device_filter.is_none() && self.suite.device_command.is_none()
    }

    /// Returns whether device tests can run: the variant needs a GPU, and this host has a suitable one.
    fn has_device(&self) -> bool {
        self.is_gpu_variant() && self.environment.no_device.is_none()
    }

    /// Asks a test program for the names of its tests. One that does not use libtest is a single test.
    pub fn list(&self, program: &Program) -> Result<Listing> {
        if !program.libtest {
            return Ok(Listing::Tests(vec![program.name.clone()]));
        }
        let mut command = self.command_for(&self.stage.dir.join(TESTS).join(&program.name))?;
        let run = self.run(&program.name, &program.name, command.args(["--list", "--format", "terse"]))?;
        if run.case.outcome != CaseOutcome::Passed {
            return Ok(Listing::Failed(run.case));
        }
        Ok(Listing::Tests(libtest::listed_tests(&run.stdout)))
    }

    /// Runs the test `name` of a program, unless it needs a GPU and there is none.
    ///
    /// A device test that is skipped counts as `NoDevice` for a GPU variant, and as `Ignored` for any other.
    pub fn test(&self, program: &Program, name: &str) -> Result<Case> {
        let needs_device = self.is_device_test(name);
        if needs_device && !self.has_device() {
            let outcome = if self.is_gpu_variant() { CaseOutcome::NoDevice } else { CaseOutcome::Ignored };
            return Ok(Case { needs_device, ..Case::new(&program.name, name, outcome) });
        }
        let mut command = self.command_for(&self.stage.dir.join(TESTS).join(&program.name))?;
        if program.libtest {
            command.args(["--exact", name, "--color", "never"]);
        }
        let CaseRun { mut case, stdout } = self.run(&program.name, name, &mut command)?;
        case.needs_device = needs_device;
        if program.libtest && case.outcome == CaseOutcome::Passed {
            // The process also succeeds if the test is ignored or calls `exit(0)`, so libtest's summary decides.
            libtest::apply_summary(&mut case, &stdout);
        }
        Ok(case)
    }

    /// Runs `cargo test --doc`, without the device tests if there is no GPU.
    pub fn doctests(&self, mut cargo: Command) -> Result<Vec<Case>> {
        cargo.envs(&self.environment.env).arg("--");
        if let Some(filter) = &self.suite.device_filter
            && !self.has_device()
        {
            cargo.args(["--skip", filter]);
        }
        let _token = jobs::token()?;
        Ok(libtest::doctest_cases(&process::capture(&mut cargo)?))
    }

    /// Runs the project's `test-command`, which counts as one test.
    pub fn test_command(&self, words: &[String]) -> Result<Case> {
        self.run_project_command("test-command", words)
    }

    /// Runs the project's `device-test-command`, unless there is no GPU. It counts as one device test.
    pub fn device_test_command(&self, words: &[String]) -> Result<Case> {
        let name = "device-test-command";
        let case = if self.has_device() {
            self.run_project_command(name, words)?
        } else {
            Case::new(COMMANDS, name, CaseOutcome::NoDevice)
        };
        Ok(Case { needs_device: true, ..case })
    }

    /// Runs the command `words` as the test `name`, in the project's directory or the stage's copy of its test files.
    fn run_project_command(&self, name: &str, words: &[String]) -> Result<Case> {
        let mut command = process::command(words)?;
        command.current_dir(&self.environment.root);
        Ok(self.run(COMMANDS, name, &mut command)?.case)
    }

    /// Runs a smoke program, and marks it as a test of a shipped library.
    ///
    /// `run` cannot detect that for the static library, which the dynamic loader never loads.
    pub fn smoke(&self, path: &Path) -> Result<CaseRun> {
        let mut run = self.run("smoke", &files::name(path), &mut self.command_for(path)?)?;
        run.case.shipped = true;
        Ok(run)
    }

    /// Returns the command that starts one of the stage's executables, in the emulator if one is needed.
    fn command_for(&self, executable: &Path) -> Result<Command> {
        // Some ways of moving a stage drop permissions.
        files::make_executable(executable)?;
        let mut command = process::command(self.environment.emulator.iter().map(Path::new).chain([executable]))?;
        command.current_dir(&self.environment.working_dir);
        Ok(command)
    }

    /// Runs a command as a test that passes if the command succeeds. It first waits for a free job slot.
    fn run(&self, group: &str, name: &str, command: &mut Command) -> Result<CaseRun> {
        let _token = jobs::token()?;
        let log_dir = tempfile::tempdir_in(self.environment.scratch.path())?;
        // `LD_DEBUG` makes the dynamic loader log each library that it loads, which shows if the staged one was used.
        command.envs(&self.environment.env).env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", log_dir.path().join("log"));
        let start = Instant::now();
        let finished = process::capture(command)?;

        let mut case = Case::new(group, name, CaseOutcome::Passed);
        case.shipped = self.loaded_staged_library(log_dir.path())?;
        case.seconds = start.elapsed().as_secs_f64();
        case.output = text::tail(&format!("{}{}", finished.stdout, finished.stderr), OUTPUT_LINES);
        if !finished.status.success() {
            case.outcome = CaseOutcome::Failed;
            case.output += &format!("\n{}", finished.status);
        }
        Ok(CaseRun { case, stdout: finished.stdout })
    }

    /// Returns whether the staged library appears in the dynamic loader's logs in `log_dir`, one for each process.
    fn loaded_staged_library(&self, log_dir: &Path) -> Result<bool> {
        let line = format!("calling init: {}", self.stage.dir.join("lib").display());
        for log in files::children(log_dir)? {
            if fs_err::read(log).is_ok_and(|bytes| memchr::memmem::find(&bytes, line.as_bytes()).is_some()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
