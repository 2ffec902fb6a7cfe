//! Compiles a variant's tests, and puts them into its stage.
//!
//! A stage is the directory with one variant's build of the core, the native library that is shipped. The suite is the
//! stage's `tests/` directory, which can run without the sources. The smoke program is a C program of the project that
//! is linked to each shipped library.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::cargo_tests::CargoTests;
use super::checkout::Checkout;
use super::ctest::CtestStaging;
use super::helpers;
use super::python::PythonStaging;
use crate::build::Job;
use crate::build::copy::SourceCopy;
use crate::build::toolchain::Toolchain;

use crate::plan::core::TestSettings;
use crate::project::core::Builder;
use crate::project::sources;
use crate::stage::Stage;
use crate::stage::evidence::History;

use crate::stage::suite::{self, FILES, Suite, TESTS};
use crate::sys::digest::Sha256;

use crate::sys::{file_digest, files};

/// The file of the work directory that has the digests of what the suite was made from, and of the suite.
const STAMP: &str = "suite.fingerprint";

/// The files of the project that the tests need, in the variant's copy of the sources.
#[derive(Debug)]
struct ProjectFiles {
    /// Those that `test-files` names.
    data: Vec<PathBuf>,
    /// Those that the test commands name.
    scripts: Vec<PathBuf>,
}

/// The tests that have a directory and a description of their own in the suite.
#[derive(Debug)]
struct Parts {
    ctest: Option<CtestStaging>,
    python: Option<PythonStaging>,
}

impl Parts {
    fn digests(&self) -> Result<[Option<Sha256>; 2]> {
        let ctest = self.ctest.as_ref().map(CtestStaging::digest).transpose()?;
        Ok([ctest, self.python.as_ref().map(PythonStaging::digest).transpose()?])
    }

    fn write(&self, toolchain: &Toolchain, tests_dir: &Path) -> Result<()> {
        if let Some(ctest) = &self.ctest {
            ctest.write(toolchain, tests_dir)?;
        }
        if let Some(python) = &self.python {
            python.write(tests_dir)?;
        }
        Ok(())
    }
}

/// Builds the tests in the variant's `copy` of the sources, and rewrites the stage's suite unless it is up to date.
///
/// `wheels` are those of the project's own Python package. Returns the suite, and what a run here has besides.
pub fn stage<'a, 'tree>(
    job: &'a Job<'a>,
    toolchain: &'a Toolchain,
    copy: &'a mut SourceCopy<'tree>,
    stage: &Stage,
    wheels: Option<Vec<PathBuf>>,
) -> Result<(Suite, Checkout<'a, 'tree>)> {
    let core = &job.plan.settings.core;
    let cargo_tests = match &job.core.builder {
        Builder::Cargo(krate) if core.tests.command.is_none() => CargoTests::build(job, toolchain, krate, copy)?,
        _ => CargoTests::default(),
    };
    let mut parts = Parts { ctest: None, python: None };
    if let Some(tools) = job.cmake.filter(|_| core.tests.command.is_none()) {
        parts.ctest = CtestStaging::list(job, toolchain, tools, &copy.root(), stage)?;
    }
    if let Some((package, wheels)) = job.sources.python.as_ref().zip(wheels) {
        parts.python = Some(PythonStaging::new(job, package, wheels)?);
    }
    let checkout = Checkout { job, toolchain, copy, cargo_tests };
    let mut suite = update_suite(&checkout, stage, &parts)?;
    let history = History::read(stage, &suite)?;
    checkout.update_sources(stage, &mut suite, &history)?;
    history.refresh(stage, &suite)?;
    Ok((suite, checkout))
}

/// Returns the stage's suite, after writing it if it is missing, damaged or out of date.
fn update_suite(checkout: &Checkout<'_, '_>, stage: &Stage, parts: &Parts) -> Result<Suite> {
    let Checkout { job, toolchain, cargo_tests, .. } = checkout;
    let root = checkout.copy.root();
    let core = &job.plan.settings.core;
    let data = sources::test_files(&root, &core.files.test_files)?;
    let project_files = ProjectFiles { data, scripts: command_scripts(&core.tests, &root) };
    let fingerprint = fingerprint(job, stage, cargo_tests, &project_files)?;
    // The smoke program may include any file of the project.
    let inputs = (fingerprint, job.tree.digests.contents, &cargo_tests.env, cargo_tests.digest_of_helpers()?);
    let inputs = (inputs, parts.digests()?);
    let stamp = |suite: &Suite| Sha256::of_value(&(&inputs, suite.fingerprint, &suite.files)).map(|it| it.to_string());
    let stamp_path = toolchain.work.join(STAMP);
    if let Ok(suite) = Suite::open(stage)
        && fs_err::read_to_string(&stamp_path).ok() == Some(stamp(&suite)?)
    {
        return Ok(suite);
    }
    files::write_dir(&stage.dir.join(TESTS), |dir| {
        write_tests(checkout, stage, parts, &project_files, fingerprint, dir)
    })?;
    let suite = Suite::open(stage)?;
    files::write(&stamp_path, stamp(&suite)?)?;
    Ok(suite)
}

/// Returns the files of the project that the test commands name, such as `check.sh` in `sh check.sh`.
fn command_scripts(settings: &TestSettings, root: &Path) -> Vec<PathBuf> {
    let words = settings.command.iter().chain(&settings.device_command).flatten();
    words.map(|word| root.join(word)).filter(|path| path.starts_with(root) && path.is_file()).collect()
}

/// Returns a digest of the tests and of everything that they run with.
///
/// Evidence that lists no runs is recognised by this digest, so the way it is computed must not change.
fn fingerprint(job: &Job<'_>, stage: &Stage, cargo_tests: &CargoTests, project_files: &ProjectFiles) -> Result<Sha256> {
    let mut inputs = cargo_tests.documented_libraries.clone();
    inputs.extend(cargo_tests.programs.values().cloned());
    inputs.extend(job.sources.smoke.clone());
    inputs.extend_from_slice(&project_files.data);
    // The library's own bytes may stay the same when the SDK that it loads does not.
    for soname in stage.info.runtime.for_tests() {
        inputs.extend(job.sdk.library(soname));
    }
    inputs.extend_from_slice(&project_files.scripts);

    let digests = file_digest::sha256_of_each(&inputs)?;
    Sha256::of_value(&(digests, &stage.info.files, job.plan.settings.fingerprint))
}

/// Writes the test executables, test files, smoke programs and `suite.json` into `dir`, the stage's new `tests/`.
fn write_tests(
    checkout: &Checkout<'_, '_>,
    stage: &Stage,
    parts: &Parts,
    project_files: &ProjectFiles,
    fingerprint: Sha256,
    dir: &Path,
) -> Result<()> {
    let Checkout { job, toolchain, cargo_tests, .. } = checkout;
    let root = checkout.copy.root();
    let settings = &job.plan.settings.core.tests;
    parts.write(toolchain, dir)?;
    let programs = cargo_tests.write(toolchain, dir)?;
    for path in project_files.data.iter().chain(&project_files.scripts) {
        files::copy(path, &dir.join(FILES).join(path_in_project(path, &root)?))?;
    }
    helpers::write(job, toolchain, stage, dir)?;
    let working_dir = cargo_tests.crate_dir.as_ref().and_then(|crate_dir| crate_dir.strip_prefix(&root).ok());
    let suite = Suite {
        fingerprint,
        programs,
        working_dir: working_dir.map(Path::to_owned).unwrap_or_default(),
        device_filter: settings.device_filter.clone(),
        command: settings.command.clone(),
        device_command: settings.device_command.clone(),
        runner: job.variant.settings.runner.clone(),
        sysroot: job.variant.settings.sysroot.clone(),
        env: cargo_tests.staged_env(&root),
        timeout_ms: settings.timeout.map(|timeout| u64::try_from(timeout.as_millis()).unwrap_or(u64::MAX)),
        runtime: Some(suite::runtime_digests(stage, job.sdk)?),
        sources: None,
        needs_python: parts.python.as_ref().is_some_and(|python| python.has_tests),
        files: BTreeMap::new(),
    };
    suite.write(dir)
}

/// Returns the path of a test file relative to the project's `root`. Fails if the file is outside `root`.
pub(super) fn path_in_project<'a>(path: &'a Path, root: &Path) -> Result<&'a Path> {
    match path.strip_prefix(root) {
        Ok(relative) if files::is_below(relative) => Ok(relative),
        _ => bail!("the test file {} is outside the directory of matrix.toml", files::relative(path, root).display()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_test_file_must_be_below_the_project() {
        let root = Path::new("/project");
        assert_eq!(path_in_project(Path::new("/project/data/a.bin"), root).unwrap(), Path::new("data/a.bin"));
        assert!(path_in_project(Path::new("/project/../a.bin"), root).is_err());
        assert!(path_in_project(Path::new("/elsewhere/a.bin"), root).is_err());
    }

    #[test]
    fn only_the_words_of_a_command_that_name_project_files_are_staged() {
        let root = tempfile::tempdir().unwrap();
        files::write(&root.path().join("check.sh"), "").unwrap();
        let command = ["/bin/sh", "check.sh", "--fast"].map(str::to_owned).to_vec();
        let settings =
            TestSettings { device_filter: None, command: None, device_command: Some(command), timeout: None };
        assert_eq!(command_scripts(&settings, root.path()), [root.path().join("check.sh")]);
    }
}
