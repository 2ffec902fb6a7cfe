//! Has Cargo build a crate's tests, and lays them out in a stage so that they find what they would under `cargo test`.
//!
//! A stage is the directory with one variant's built libraries. Its `tests/` directory can run without the sources.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use cargo_metadata::Target;

use super::cargo_env::CargoEnv;
use super::libtest;
use crate::build::Job;
use crate::build::cargo::Cargo;
use crate::build::copy::SourceCopy;
use crate::build::toolchain::Toolchain;
use crate::project::cargo::Crate;
use crate::stage::suite::{FILES_PLACEHOLDER, OUT_DIR, Program, TARGET, TESTS_PLACEHOLDER};
use crate::sys::digest::Sha256;
use crate::sys::process::Env;
use crate::sys::{file_digest, files, tree_digest};

/// The tests that Cargo built. A core that has a `test-command`, or is not a crate, has none.
#[derive(Debug, Default)]
pub struct CargoTests {
    /// The test executables, by the names that they get in the stage.
    pub programs: BTreeMap<String, PathBuf>,
    /// The crate's binaries and examples, which a test may run.
    binaries: Vec<PathBuf>,
    examples: Vec<PathBuf>,
    /// The crate's rlib, if it has documentation tests. It contains the doc comments, so its digest tracks those tests.
    pub documented_libraries: Vec<PathBuf>,
    /// The command that runs the documentation tests, which cannot be staged.
    pub doctests: Option<Command>,
    /// The crate's directory in the variant's copy of the sources.
    pub crate_dir: Option<PathBuf>,
    /// The directory of the profile below Cargo's target directory.
    profile_dir: PathBuf,
    pub env: CargoEnv,
}

impl CargoTests {
    /// Compiles the crate's test executables, and prepares the command for its doctests unless this is a cross build.
    pub fn build(job: &Job<'_>, toolchain: &Toolchain, krate: &Crate, copy: &mut SourceCopy<'_>) -> Result<Self> {
        let cargo = Cargo::new(job, toolchain, krate)?;
        let built = cargo.build_tests(copy).context("cannot build the tests")?;
        let crate_dir = Some(copy.place.of(&krate.dir));
        let mut tests = Self { crate_dir, profile_dir: cargo.profile_dir(), ..Self::default() };
        for artifact in built.artifacts {
            match artifact.executable {
                Some(path) if artifact.profile.test => {
                    tests.programs.insert(program_name(&artifact.target), path.into());
                }
                Some(path) if artifact.target.is_bin() => tests.binaries.push(path.into()),
                Some(path) if artifact.target.is_example() => tests.examples.push(path.into()),
                _ if krate.has_doctests => {
                    let rlibs = artifact.filenames.into_iter().filter(|path| path.extension() == Some("rlib"));
                    tests.documented_libraries.extend(rlibs.map(PathBuf::from));
                }
                _ => {}
            }
        }
        tests.binaries.sort();
        tests.examples.sort();
        if !tests.programs.is_empty() {
            let build = Sha256::of_value(&(job.tree.digests.contents, &tests.programs, built.script_settings))?;
            let triple = job.variant.platform.names().triple;
            tests.env = CargoEnv::ask(cargo.test_command(), triple, build, &toolchain.work.join("test-env.json"))?;
        }
        if krate.has_doctests && !toolchain.is_cross() {
            let mut command = cargo.test_command();
            command.arg("--doc");
            tests.doctests = Some(command);
        }
        Ok(tests)
    }

    fn out_dir(&self) -> Option<&Path> {
        self.env.variables.get("OUT_DIR").map(Path::new)
    }

    /// Returns the digest of what the tests may use besides their own executables.
    pub fn digest_of_helpers(&self) -> Result<Sha256> {
        let mut digests = file_digest::sha256_of_each(self.binaries.iter().chain(&self.examples))?;
        if let Some(out_dir) = self.out_dir() {
            digests.push(tree_digest::of_path(out_dir, &[])?);
        }
        Sha256::of_value(&digests)
    }

    /// Returns Cargo's variables for a copied stage. `root` is the directory of `matrix.toml` in the sources' copy.
    pub fn staged_env(&self, root: &Path) -> Env {
        let mut moved = Vec::new();
        if let Some(out_dir) = self.out_dir() {
            moved.push((out_dir.to_owned(), format!("{TESTS_PLACEHOLDER}/{OUT_DIR}")));
        }
        moved.push((self.profile_dir.clone(), format!("{TESTS_PLACEHOLDER}/{TARGET}")));
        moved.push((root.to_owned(), FILES_PLACEHOLDER.to_owned()));
        self.env.portable(&moved)
    }

    /// Writes the test executables into `tests_dir`, with the binaries, examples and generated files that they use.
    pub fn write(&self, toolchain: &Toolchain, tests_dir: &Path) -> Result<Vec<Program>> {
        let mut helpers: Vec<&PathBuf> = self.binaries.iter().collect();
        for example in &self.examples {
            if self.any_program_has(b"examples")? && self.any_program_has(files::name(example).as_bytes())? {
                helpers.push(example);
            }
        }
        for path in &helpers {
            let staged = tests_dir.join(TARGET).join(path.strip_prefix(&self.profile_dir)?);
            files::create_parent(&staged)?;
            toolchain.strip("--strip-debug", path, &staged)?;
        }
        // A test finds a binary two levels above its own executable.
        let dir = if helpers.is_empty() { None } else { Some(format!("{TARGET}/deps")) };
        let mut programs = Vec::new();
        for (name, executable) in &self.programs {
            let libtest = libtest::is_harness_of(&files::map(executable)?);
            let program = Program { name: name.clone(), libtest, dir: dir.clone() };
            files::create_parent(&program.path(tests_dir))?;
            toolchain.strip("--strip-debug", executable, &program.path(tests_dir))?;
            programs.push(program);
        }
        self.write_out_dir(tests_dir)?;
        Ok(programs)
    }

    /// Copies what the build script wrote, if a test may look for it. It often holds large static libraries.
    fn write_out_dir(&self, tests_dir: &Path) -> Result<()> {
        let Some(out_dir) = self.out_dir() else { return Ok(()) };
        let mut others = self.env.variables.iter().filter(|(name, _)| *name != "OUT_DIR");
        if others.any(|(_, value)| Path::new(value).starts_with(out_dir)) || self.any_program_has(b"OUT_DIR")? {
            for file in tree_digest::files_below(out_dir, &[]) {
                files::copy(&file.path, &tests_dir.join(OUT_DIR).join(file.path.strip_prefix(out_dir)?))?;
            }
        }
        Ok(())
    }

    fn any_program_has(&self, text: &[u8]) -> Result<bool> {
        for executable in self.programs.values() {
            if memchr::memmem::find(&files::map(executable)?, text).is_some() {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// Names a test executable: `api.test` for `tests/api.rs`, and `lib.demo.test` for a library's unit tests.
fn program_name(target: &Target) -> String {
    match target.kind.first() {
        Some(kind) if !target.is_test() => format!("{kind}.{}.test", target.name),
        _ => format!("{}.test", target.name),
    }
}
