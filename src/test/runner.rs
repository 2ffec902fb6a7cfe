//! Runs single tests of a stage on this host.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Instant;

use anyhow::Result;
use serde::Serialize;

use super::SourceTests;
use crate::host::{Host, rule};
use crate::sdk::installed::Sdk;
use crate::stage::Stage;
use crate::stage::suite::{FILES, Program, Suite, TESTS};
use crate::sys::files::TempPath;
use crate::sys::process::{self, Env, Finished};
use crate::sys::{files, jobs, text};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Passed,
    Failed,
    Ignored,
    NoDevice,
}

#[derive(Serialize)]
pub struct Case {
    pub group: String,
    pub name: String,
    pub outcome: Outcome,
    pub needs_device: bool,
    /// It ran the staged library, rather than a build of its own.
    pub shipped: bool,
    pub seconds: f64,
    pub output: String,
}

impl Case {
    fn new(group: &str, name: &str, outcome: Outcome) -> Self {
        let (group, name) = (group.to_owned(), name.to_owned());
        Self { group, name, outcome, needs_device: false, shipped: false, seconds: 0.0, output: String::new() }
    }
}

pub struct Runner<'a> {
    stage: &'a Stage,
    suite: &'a Suite,
    /// The project, or the stage's copy of its test files.
    root: PathBuf,
    env: Env,
    /// What starts a program of another platform.
    prefix: Vec<String>,
    /// Why no test can run here.
    pub cannot_run: Option<String>,
    /// Why no device test can.
    pub no_device: Option<String>,
    pub device: Option<String>,
    /// The driver is a stub, and the core does not say which tests need a real one. Any failure may then be the stub's.
    pub may_need_device: bool,
    scratch: TempPath,
}

impl<'a> Runner<'a> {
    pub fn new(stage: &'a Stage, suite: &'a Suite, sdk: &Sdk, sources: Option<&SourceTests<'_>>) -> Result<Self> {
        let (info, scratch) = (&stage.info, files::private_temp_dir()?);
        let host = if info.needs.gpu.is_some() { Host::detect()? } else { Host::without_gpus()? };
        let sysroot = sdk.sysroot(suite.sysroot.as_deref()).unwrap_or("/".into());
        let runner = suite.runner.iter().filter(|_| host.platform != info.platform);
        let prefix: Vec<String> = runner.map(|word| word.replace("{sysroot}", &sysroot.to_string_lossy())).collect();
        let cannot_run = match prefix.first() {
            Some(program) => process::find(program)
                .is_none()
                .then(|| format!("needs `{program}` to run here, which is not installed")),
            None => rule::fit_without_gpu(&info.needs, &host).err(),
        };
        let no_device = info.needs.gpu.as_ref().and_then(|_| rule::fit(&info.needs, &host).err());
        let gpus = text::join(host.gpus.iter().flatten(), ", ");

        let mut dirs =
            [vec![stage.dir.join("lib")], sdk.runtime_dirs(info.runtime.libraries.iter().map(|it| it.name.as_str()))]
                .concat();
        dirs.extend((!prefix.is_empty()).then(|| sdk.base_root().join("lib")));
        let mut stubbed = false;
        if host.driver.is_none() {
            // A library that links the driver can at least be loaded with the SDK's stub of it.
            for name in &info.runtime.host_libraries {
                let stubs = sdk
                    .stub_dirs()
                    .into_iter()
                    .map(|dir| dir.join(format!("{}.so", name.split(".so").next().unwrap_or(name))));
                if let Some(stub) = stubs.into_iter().find(|path| path.is_file()) {
                    fs_err::os::unix::fs::symlink(stub, scratch.path().join(name))?;
                    stubbed = true;
                }
            }
            dirs.push(scratch.path().to_owned());
        }
        let root = sources.map_or(stage.dir.join(TESTS).join(FILES), |sources| sources.root.to_owned());
        fs_err::create_dir_all(root.join(&suite.working_dir))?;
        let mut env = sources.map(|sources| sources.env.clone()).unwrap_or_default();
        env.extend(info.runtime.env.clone());
        let own = [
            ("LD_LIBRARY_PATH", process::search_path("LD_LIBRARY_PATH", &dirs)),
            ("CARGO_MANIFEST_DIR", root.join(&suite.working_dir).display().to_string()),
            ("XTASK_DIST_LIBRARY", stage.shared_library().display().to_string()),
            ("XTASK_DIST_STAGE", stage.dir.display().to_string()),
            ("XTASK_DIST_SDK", sdk.main_root().display().to_string()),
            ("XTASK_DIST_VARIANT", info.variant.to_string()),
            ("XTASK_DIST_VERSION", info.version.to_string()),
            ("XTASK_DIST_RUNNER", process::quote(&prefix)),
        ];
        env.extend(own.map(|(name, value)| (name.to_owned(), value)));
        let device = host.driver.map(|driver| format!("driver {driver}, compute capability {gpus}"));
        Ok(Self {
            stage,
            suite,
            root,
            env,
            prefix,
            cannot_run,
            no_device,
            device,
            scratch,
            may_need_device: stubbed && suite.device_filter.is_none() && suite.device_command.is_none(),
        })
    }

    pub fn needs_device(&self, name: &str) -> bool {
        self.suite.device_filter.as_ref().is_some_and(|filter| name.contains(filter))
    }

    /// A variant that has no device has none for its tests either.
    fn has_device(&self) -> bool {
        self.stage.info.needs.gpu.is_some() && self.no_device.is_none()
    }

    fn program(&self, path: &Path) -> Result<Command> {
        // Some ways to move a stage drop permissions.
        files::make_executable(path)?;
        let mut command = process::command(self.prefix.iter().map(Path::new).chain([path]))?;
        command.current_dir(self.root.join(&self.suite.working_dir));
        Ok(command)
    }

    /// The dynamic loader's log tells whether the staged library was loaded.
    fn run(&self, group: &str, name: &str, command: &mut Command) -> Result<(Case, Finished)> {
        let _token = jobs::token()?;
        let (logs, start) = (tempfile::tempdir_in(self.scratch.path())?, Instant::now());
        let finished = process::capture(
            command.envs(&self.env).env("LD_DEBUG", "files").env("LD_DEBUG_OUTPUT", logs.path().join("log")),
        )?;
        let sign = format!("calling init: {}", self.stage.dir.join("lib").display());
        let loaded = |log: &PathBuf| {
            fs_err::read(log).is_ok_and(|bytes| memchr::memmem::find(&bytes, sign.as_bytes()).is_some())
        };
        let ending = if finished.status.success() { String::new() } else { format!("\n{}", finished.status) };
        let case = Case {
            shipped: files::children(logs.path())?.iter().any(loaded),
            seconds: start.elapsed().as_secs_f64(),
            output: text::tail(&format!("{}{}", finished.stdout, finished.stderr), 400) + &ending,
            ..Case::new(group, name, if finished.status.success() { Outcome::Passed } else { Outcome::Failed })
        };
        Ok((case, finished))
    }

    /// The names of a program's tests, or its failure to start.
    pub fn list(&self, program: &Program) -> Result<Result<Vec<String>, Case>> {
        if !program.libtest {
            return Ok(Ok(vec![program.name.clone()]));
        }
        let mut command = self.program(&self.stage.dir.join(TESTS).join(&program.name))?;
        let (case, finished) = self.run(&program.name, &program.name, command.args(["--list", "--format", "terse"]))?;
        let names = finished.stdout.lines().filter_map(|line| line.strip_suffix(": test")).map(str::to_owned).collect();
        Ok(if case.outcome == Outcome::Passed { Ok(names) } else { Err(case) })
    }

    pub fn test(&self, program: &Program, name: &str) -> Result<Case> {
        let needs_device = self.needs_device(name);
        if needs_device && !self.has_device() {
            let outcome = if self.stage.info.needs.gpu.is_some() { Outcome::NoDevice } else { Outcome::Ignored };
            return Ok(Case { needs_device, ..Case::new(&program.name, name, outcome) });
        }
        let mut command = self.program(&self.stage.dir.join(TESTS).join(&program.name))?;
        command.args(["--exact", name, "--color", "never"].iter().filter(|_| program.libtest));
        let (mut case, finished) = self.run(&program.name, name, &mut command)?;
        if program.libtest && case.outcome == Outcome::Passed && !finished.stdout.contains(" 1 passed;") {
            case.outcome = if finished.stdout.contains(" 1 ignored;") { Outcome::Ignored } else { Outcome::Failed };
            case.output += "\nthe process ended before the test passed";
        }
        Ok(Case { needs_device, ..case })
    }

    pub fn doctests(&self, cargo: &mut Command) -> Result<Vec<Case>> {
        let skipped =
            self.suite.device_filter.iter().filter(|_| !self.has_device()).flat_map(|filter| ["--skip", filter]);
        let _token = jobs::token()?;
        let finished = process::capture(cargo.envs(&self.env).arg("--").args(skipped))?;
        let case = |line: &str| {
            let (name, result) = line.strip_prefix("test ")?.rsplit_once(" ... ")?;
            let outcome = [("ok", Outcome::Passed), ("ignored", Outcome::Ignored)]
                .into_iter()
                .find(|(word, _)| result.starts_with(word));
            let output = if outcome.is_none() { finished.output() } else { String::new() };
            Some(Case {
                output,
                ..Case::new("doctests", name, outcome.map_or(Outcome::Failed, |(_, outcome)| outcome))
            })
        };
        let mut cases: Vec<Case> = finished.stdout.lines().filter_map(case).collect();
        if !finished.status.success() && cases.iter().all(|case| case.outcome != Outcome::Failed) {
            cases.push(Case { output: finished.output(), ..Case::new("doctests", "doctests", Outcome::Failed) });
        }
        Ok(cases)
    }

    pub fn command(&self, words: &[String]) -> Result<Case> {
        Ok(self.run("commands", "test-command", process::command(words)?.current_dir(&self.root))?.0)
    }

    pub fn device_command(&self, words: &[String]) -> Result<Case> {
        let case = if self.has_device() { self.command(words)? } else { Case::new("commands", "", Outcome::NoDevice) };
        Ok(Case { name: "device-test-command".to_owned(), needs_device: true, ..case })
    }

    /// Also returns what it printed.
    pub fn smoke(&self, path: &Path) -> Result<(Case, String)> {
        let (case, finished) = self.run("smoke", &files::name(path), &mut self.program(path)?)?;
        Ok((Case { shipped: true, ..case }, finished.stdout))
    }
}
