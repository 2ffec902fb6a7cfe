//! The tests of the project's own Python package. pytest runs them against its wheels, installed as users get them.
//!
//! A stage, the directory with one variant's build, has those wheels and the tests' files. The tests always run from a
//! copy of these, so that they cannot import the sources by accident, and run the same on another machine.

mod install;
mod run;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};

pub(super) use self::install::Installation;
pub(super) use self::run::run;
use super::staging::path_in_project;
use crate::build::Job;
use crate::stage::suite::{FILES, PYTHON, SUITE};
use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files, json};

/// The wheels of the loader and of one variant.
#[derive(Debug)]
pub struct Wheels {
    pub paths: Vec<PathBuf>,
    /// Whether the project has tests for them. If not, its extension module is only imported.
    pub has_tests: bool,
}

/// The contents of `python/suite.json`. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub struct PythonSuite {
    /// The file names of the wheels, which are beside it.
    wheels: Vec<String>,
    /// The digest of the project's own files in them.
    pub package: Sha256,
    /// What pip installs besides them. It is `None` if there are no tests.
    requirements: Option<Vec<String>>,
    /// The name by which the extension module is imported, if the core is one.
    extension: Option<String>,
    /// What the names of the loader's environment variables start with.
    env_prefix: String,
    /// The directory that pytest runs in, relative to the project.
    dir: PathBuf,
    /// The files and directories that pytest is given, relative to that.
    paths: Vec<PathBuf>,
}

/// The Python tests of a build, ready to be written into its stage.
#[derive(Debug)]
pub(super) struct PythonStaging {
    suite: PythonSuite,
    /// The files to copy, by their paths below the stage's `tests/`.
    files: BTreeMap<PathBuf, PathBuf>,
}

impl PythonStaging {
    pub fn new(job: &Job<'_>, wheels: Wheels) -> Result<Self> {
        let package = job.sources.python.as_ref().context("the project has no Python package")?;
        let tests = &package.tests;
        let root = &job.plan.settings.root;
        let mut requirements = tests.requirements.clone();
        let mut dir = PathBuf::new();
        if !tests.paths.is_empty() {
            requirements.push("pytest".to_owned());
            dir = tests.dir.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
        }
        let suite = PythonSuite {
            wheels: wheels.paths.iter().map(|path| files::name(path)).collect(),
            package: package.digest()?,
            requirements: wheels.has_tests.then_some(requirements),
            extension: job.plan.extension().map(|module| module.import_name()),
            env_prefix: job.plan.names.env_prefix.clone(),
            paths: tests.paths.iter().map(|path| files::relative(path, &root.join(&dir))).collect(),
            dir,
        };
        let mut staged = BTreeMap::new();
        for path in tests.files() {
            staged.insert(Path::new(FILES).join(path_in_project(&path, root)?), path);
        }
        staged.extend(wheels.paths.into_iter().map(|path| (Path::new(PYTHON).join(files::name(&path)), path)));
        Ok(Self { suite, files: staged })
    }

    pub fn digest(&self) -> Result<Sha256> {
        let mut digests = Vec::new();
        for (name, path) in &self.files {
            digests.push((name, file_digest::sha256(path)?));
        }
        Sha256::of_value(&(&self.suite, digests))
    }

    /// Writes the wheels and the tests into a stage's `tests_dir`.
    pub fn write(&self, tests_dir: &Path) -> Result<()> {
        for (name, path) in &self.files {
            files::copy(path, &tests_dir.join(name))?;
        }
        json::write(&tests_dir.join(PYTHON).join(SUITE), &self.suite)
    }
}
