//! The tests of the project's own Python package. pytest runs them against its wheels, installed as users get them.
//!
//! A stage, the directory with one variant's build, has those wheels and the tests' files. The tests always run from a
//! copy of these, so that they cannot import the sources by accident, and run the same on another machine.

mod install;
mod run;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

pub(super) use self::install::Installation;
pub(super) use self::run::{IMPORT, PYTEST, run};
use super::staging::path_in_project;
use crate::build::Job;
use crate::model::check::Check;
use crate::plan::python::ModuleName;
use crate::project::python::PythonSources;
use crate::stage::suite::{FILES, PYTHON, SUITE};
use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files, json};

/// The contents of `python/suite.json`. This is a stored format.
#[derive(Debug, Serialize, Deserialize)]
pub struct PythonSuite {
    /// The file names of the wheels, which are beside it.
    wheels: Vec<String>,
    /// The digest of the project's own files in them.
    pub package: Sha256,
    /// What pip installs besides them.
    requirements: Vec<String>,
    /// The modules that must be importable.
    imports: Vec<String>,
    /// Where the packages and modules of the wheel are among the sources, relative to the project.
    sources: Vec<PathBuf>,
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
    /// Whether the project has tests for the wheels. If not, they are only imported.
    pub has_tests: bool,
    suite: PythonSuite,
    /// The files to copy, by their paths below the stage's `tests/`.
    files: BTreeMap<PathBuf, PathBuf>,
}

impl PythonStaging {
    /// Describes the tests of the project's `package`, with the `wheels` of the loader and of one variant.
    pub fn new(job: &Job<'_>, package: &PythonSources, wheels: Vec<PathBuf>) -> Result<Self> {
        let tests = &package.tests;
        let settings = &job.plan.settings;
        let root = &settings.root;
        let has_command = settings.core.tests.command.is_some() || settings.core.tests.device_command.is_some();
        let has_tests = !tests.paths.is_empty() || has_command;
        let mut requirements =
            if has_tests { &tests.requirements } else { &job.core.pyproject.project.dependencies }.clone();
        let mut dir = PathBuf::new();
        if !tests.paths.is_empty() {
            requirements.push("pytest".to_owned());
            dir = tests.dir.strip_prefix(root).unwrap_or(Path::new("")).to_owned();
        }
        let top_level = package.top_level();
        let packages = top_level.iter().filter(|name| package.files.contains_key(&format!("{name}/__init__.py")));
        let mut imports: Vec<String> = packages.map(|name| (*name).to_owned()).collect();
        imports.extend(job.plan.extension().map(ModuleName::import_name));
        if job.waives(Check::Dlopen) {
            imports.clear();
        }
        let source_dir = job.plan.python.as_ref().and_then(|python| python.source.as_ref());
        let sources: Vec<PathBuf> =
            source_dir.iter().flat_map(|dir| top_level.iter().map(|name| dir.join(name))).collect();

        let mut staged = BTreeMap::new();
        for path in tests.files() {
            // Within a package, only test code is added to what the wheel has, lest that hide a missing file.
            let is_in_package = sources.iter().any(|source| path.starts_with(source));
            if !is_in_package || is_test_code(&path, root) {
                staged.insert(Path::new(FILES).join(path_in_project(&path, root)?), path);
            }
        }
        let suite = PythonSuite {
            wheels: wheels.iter().map(|path| files::name(path)).collect(),
            package: package.digest()?,
            requirements,
            imports,
            sources: sources.iter().filter_map(|path| Some(path.strip_prefix(root).ok()?.to_owned())).collect(),
            env_prefix: job.plan.names.env_prefix.clone(),
            paths: tests.paths.iter().map(|path| files::relative(path, &root.join(&dir))).collect(),
            dir,
        };
        staged.extend(wheels.into_iter().map(|path| (Path::new(PYTHON).join(files::name(&path)), path)));
        Ok(Self { has_tests, suite, files: staged })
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

/// Returns whether a file of the project at `root`, or a directory that it is in, is named after tests.
fn is_test_code(path: &Path, root: &Path) -> bool {
    let mut names = path.strip_prefix(root).unwrap_or(path).iter().map(|name| name.to_string_lossy());
    names.any(|name| name.starts_with("test") || name.ends_with("_test.py") || name == "conftest.py")
}
