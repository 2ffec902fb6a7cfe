//! Compiles a variant's tests, and puts them into its stage.
//!
//! A stage is the directory with one variant's build of the core, the native library that is shipped. The suite is the
//! stage's `tests/` directory, which can run without the sources. The smoke program is a C program of the project that
//! is linked to each shipped library.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};
use cargo_metadata::Target;

use super::environment::SourceTests;
use super::libtest;
use crate::build::Job;
use crate::build::cargo::Cargo;
use crate::build::toolchain::Toolchain;
use crate::plan::core::TestSettings;
use crate::project::cargo::Crate;
use crate::project::core::Builder;
use crate::stage::Stage;
use crate::stage::suite::{FILES, Program, SMOKE_SHARED, SMOKE_STATIC, Suite, TESTS};
use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files, process};

/// The tests that Cargo built. A core that has a `test-command`, or is not a crate, has none.
#[derive(Debug, Default)]
struct CargoTests {
    /// The test executables, by the names that they get in the stage.
    programs: BTreeMap<String, PathBuf>,
    /// The crate's rlib, if it has documentation tests. It contains the doc comments, so its digest tracks those tests.
    documented_libraries: Vec<PathBuf>,
    /// The command that runs the documentation tests, which cannot be staged.
    doctests: Option<Command>,
    /// The crate's directory, relative to the project.
    working_dir: PathBuf,
}

/// Builds the tests, and rewrites the stage's suite if it is missing, damaged or out of date.
///
/// Returns the suite, and what a run in the project's checkout adds: its root, the build's variables and the doctests.
pub fn stage<'a>(job: &'a Job<'a>, toolchain: &'a Toolchain, stage: &Stage) -> Result<(Suite, SourceTests<'a>)> {
    let root = &job.plan.settings.root;
    let settings = &job.plan.settings.core.tests;
    let cargo_tests = match &job.core.builder {
        Builder::Cargo(krate) if settings.command.is_none() => build_cargo_tests(job, toolchain, krate)?,
        _ => CargoTests::default(),
    };
    let fingerprint = fingerprint(job, stage, &cargo_tests)?;
    let suite = match Suite::open(stage) {
        Ok(suite) if suite.fingerprint == fingerprint => suite,
        _ => {
            let tests_dir = stage.dir.join(TESTS);
            files::write_dir(&tests_dir, |dir| write_tests(job, toolchain, stage, &cargo_tests, fingerprint, dir))?;
            Suite::open(stage)?
        }
    };
    Ok((suite, SourceTests { root, env: &toolchain.env, doctests: cargo_tests.doctests }))
}

/// Compiles the crate's test executables, and prepares the command for its doctests unless this is a cross build.
fn build_cargo_tests(job: &Job<'_>, toolchain: &Toolchain, krate: &Crate) -> Result<CargoTests> {
    let cargo = Cargo::new(job, toolchain, krate)?;
    let mut tests = CargoTests::default();
    for artifact in cargo.build_tests().context("cannot build the tests")? {
        if let Some(executable) = artifact.executable
            && artifact.profile.test
        {
            tests.programs.insert(program_name(&artifact.target), executable.into());
        } else if krate.has_doctests {
            let rlibs = artifact.filenames.into_iter().filter(|path| path.extension() == Some("rlib"));
            tests.documented_libraries.extend(rlibs.map(PathBuf::from));
        }
    }
    if krate.has_doctests && !toolchain.is_cross() {
        let mut command = cargo.test_command();
        command.arg("--doc");
        tests.doctests = Some(command);
    }
    if let Ok(relative) = krate.dir.strip_prefix(&job.plan.settings.root) {
        tests.working_dir = relative.to_owned();
    }
    Ok(tests)
}

/// Names a test executable: `api.test` for `tests/api.rs`, and `lib.demo.test` for a library's unit tests.
fn program_name(target: &Target) -> String {
    match target.kind.first() {
        Some(kind) if !target.is_test() => format!("{kind}.{}.test", target.name),
        _ => format!("{}.test", target.name),
    }
}

/// Returns the files of the project that the test commands name, such as `check.sh` in `sh check.sh`.
fn command_scripts(settings: &TestSettings, root: &Path) -> Vec<PathBuf> {
    let words = settings.command.iter().chain(&settings.device_command).flatten();
    words.map(|word| root.join(word)).filter(|path| path.starts_with(root) && path.is_file()).collect()
}

/// Returns a digest of the tests and of everything that they run with.
///
/// An earlier test result is reused only while this digest stays the same.
fn fingerprint(job: &Job<'_>, stage: &Stage, cargo_tests: &CargoTests) -> Result<Sha256> {
    let settings = &job.plan.settings;
    let mut inputs = cargo_tests.documented_libraries.clone();
    inputs.extend(cargo_tests.programs.values().cloned());
    inputs.extend(job.sources.smoke.clone());
    inputs.extend_from_slice(&job.sources.test_files);
    // The library's own bytes may stay the same when the SDK that it loads does not.
    for library in &stage.info.runtime.libraries {
        inputs.extend(job.sdk.library(&library.name));
    }
    inputs.extend(command_scripts(&settings.core.tests, &settings.root));

    let mut digests = Vec::new();
    for path in &inputs {
        digests.push(file_digest::sha256(path)?);
    }
    Sha256::of_value(&(digests, &stage.info.files, settings.fingerprint))
}

/// Writes the test executables, test files, smoke programs and `suite.json` into `dir`, the stage's new `tests/`.
fn write_tests(
    job: &Job<'_>,
    toolchain: &Toolchain,
    stage: &Stage,
    cargo_tests: &CargoTests,
    fingerprint: Sha256,
    dir: &Path,
) -> Result<()> {
    let root = &job.plan.settings.root;
    let settings = &job.plan.settings.core.tests;
    let mut programs = Vec::new();
    for (name, executable) in &cargo_tests.programs {
        toolchain.strip("--strip-debug", executable, &dir.join(name))?;
        programs.push(Program { name: name.clone(), libtest: libtest::is_harness_of(&files::map(executable)?) });
    }
    for path in job.sources.test_files.iter().chain(&command_scripts(settings, root)) {
        files::copy(path, &dir.join(FILES).join(path_in_project(path, root)?))?;
    }
    if let Some(source) = &job.sources.smoke {
        link_smoke(toolchain, stage, source, &stage.shared_library(), &[], &dir.join(SMOKE_SHARED))?;
        if let Some(library) = stage.static_library() {
            link_smoke(toolchain, stage, source, &library, &stage.info.static_link, &dir.join(SMOKE_STATIC))?;
        }
    }
    let suite = Suite {
        fingerprint,
        programs,
        working_dir: cargo_tests.working_dir.clone(),
        device_filter: settings.device_filter.clone(),
        command: settings.command.clone(),
        device_command: settings.device_command.clone(),
        runner: job.variant.settings.runner.clone(),
        sysroot: job.variant.settings.sysroot.clone(),
        files: BTreeMap::new(),
    };
    suite.write(dir)
}

/// Returns the path of a test file relative to the project's `root`. Fails if the file is outside `root`.
fn path_in_project<'a>(path: &'a Path, root: &Path) -> Result<&'a Path> {
    match path.strip_prefix(root) {
        Ok(relative) if files::is_below(relative) => Ok(relative),
        _ => bail!("the test file {} is outside the directory of matrix.toml", path.display()),
    }
}

/// Compiles the smoke program `source` and links it to a shipped library, as a user of the stage would.
fn link_smoke(
    toolchain: &Toolchain,
    stage: &Stage,
    source: &Path,
    library: &Path,
    link_flags: &[String],
    executable: &Path,
) -> Result<()> {
    let mut cc = toolchain.compile()?;
    cc.arg("-I").arg(stage.dir.join("include")).args([source, library]).args(&toolchain.link);
    cc.args(["-s", "-Wl,--as-needed,--disable-new-dtags,-rpath,$ORIGIN/../lib"]).args(link_flags).arg("-lm");
    cc.arg("-o").arg(executable);
    process::run(&mut cc).with_context(|| format!("cannot link the smoke program to {}", files::name(library)))?;
    Ok(())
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
        let settings = TestSettings { device_filter: None, command: None, device_command: Some(command) };
        assert_eq!(command_scripts(&settings, root.path()), [root.path().join("check.sh")]);
    }
}
