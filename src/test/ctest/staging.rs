//! Asks CTest for a project's tests, and puts them into a stage with the files that they name.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use walkdir::{DirEntry, WalkDir};

use super::{BUILD_FILES, BUILD_PLACEHOLDER, CMAKE_PLACEHOLDER, CtestSuite, Property, Test};
use crate::binary::{BinaryFormat, Dynamic};
use crate::build::toolchain::Toolchain;
use crate::build::{Job, cmake};
use crate::sdk::cmake::CmakeTools;
use crate::stage::suite::{CTEST, FILES, FILES_PLACEHOLDER, SUITE};
use crate::stage::{Stage, product};
use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files, json, process, text};

/// What `ctest --show-only=json-v1` prints.
#[derive(Debug, Deserialize)]
struct Listing {
    tests: Vec<ListedTest>,
}

#[derive(Debug, Deserialize)]
struct ListedTest {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<ListedProperty>,
}

#[derive(Debug, Deserialize)]
struct ListedProperty {
    name: String,
    value: Value,
}

/// The tests of a build, ready to be written into its stage.
#[derive(Debug)]
pub struct CtestStaging {
    suite: CtestSuite,
    build_dir: PathBuf,
    /// The directory of `matrix.toml` in the variant's copy of the sources.
    root: PathBuf,
    /// The files below those two that the tests name, with the libraries that they need and that are not shipped.
    files: BTreeSet<PathBuf>,
}

impl CtestStaging {
    /// Lists the tests. Returns `None` if the project has none.
    pub fn list(
        job: &Job<'_>,
        toolchain: &Toolchain,
        tools: &CmakeTools,
        root: &Path,
        stage: &Stage,
    ) -> Result<Option<Self>> {
        let build_dir = cmake::build_dir(toolchain);
        let program = tools.program("ctest")?;
        let mut ctest = Command::new(&program);
        process::run_in(&mut ctest, &build_dir).envs(&toolchain.env).env("PATH", cmake::search_path(toolchain));
        ctest.arg("--show-only=json-v1");
        let printed = process::run(&mut ctest).context("cannot list CTest's tests")?;
        // A script that discovers tests may print something first.
        let start = printed.find("\n{\n").filter(|_| !printed.starts_with('{')).unwrap_or(0);
        let listing: Listing = serde_json::from_str(&printed[start..]).context("cannot read CTest's list of tests")?;
        if listing.tests.is_empty() {
            return Ok(None);
        }

        let suite =
            CtestSuite { pins: tools.pins.clone(), host: tools.host, dirs: dirs_below(&build_dir)?, tests: Vec::new() };
        let mut staging = Self { suite, build_dir, root: root.to_owned(), files: BTreeSet::new() };
        let emulator = cmake::emulator(job);
        let programs_dir = cmake::programs_dir(toolchain);
        for mut test in listing.tests {
            // CTest has found these on PATH, where it will find them again.
            for word in &mut test.command {
                if let Ok(name) = Path::new(word).strip_prefix(&programs_dir) {
                    *word = name.to_string_lossy().into_owned();
                }
            }
            let test = staging.describe(test, &emulator, program.parent().unwrap_or(&program), stage)?;
            staging.suite.tests.push(test);
        }
        Ok(Some(staging))
    }

    /// Describes a test without the directories of this machine, and notes the files that it names.
    fn describe(&mut self, test: ListedTest, emulator: &[String], cmake_dir: &Path, stage: &Stage) -> Result<Test> {
        let mut command = test.command;
        let is_emulated =
            emulator.first().zip(command.first()).is_some_and(|(name, path)| Path::new(path).ends_with(name));
        if is_emulated {
            command.drain(..emulator.len().min(command.len()));
        }
        let mut properties = Vec::new();
        for ListedProperty { name, value } in test.properties {
            properties.extend(cmake_value(&value).map(|value| Property { name, value }));
        }

        let working_dir = properties.iter().find(|property| property.name == "WORKING_DIRECTORY");
        let working_dir = working_dir.map_or(self.build_dir.clone(), |property| PathBuf::from(&property.value));
        for text in command.iter().chain(properties.iter().map(|property| &property.value)) {
            for word in text.split(['=', ';', ':', ',']).chain(text.split([' ', '"', '\''])) {
                self.add_file(&working_dir.join(word), stage)?;
            }
        }
        let program = command.first().and_then(|path| Dynamic::read(Path::new(path)).ok()).unwrap_or_default();
        let chooses_libraries =
            program.has_rpath || properties.iter().any(|property| property.value.contains("LD_LIBRARY_PATH="));

        let dirs =
            [(&*self.build_dir, BUILD_PLACEHOLDER), (&self.root, FILES_PLACEHOLDER), (cmake_dir, CMAKE_PLACEHOLDER)];
        for text in command.iter_mut().chain(properties.iter_mut().map(|property| &mut property.value)) {
            // Any other directory, such as /usr/bin, has more than CMake in it.
            for (dir, placeholder) in dirs.iter().filter(|(dir, _)| dir.components().count() > 3) {
                *text = text.replace(dir.to_string_lossy().as_ref(), placeholder);
            }
        }
        let links_to_product = !chooses_libraries
            && program.needed.iter().any(|soname| product::provider(soname, &stage.info.products).is_some());
        Ok(Test { name: test.name, command, is_emulated, properties, links_to_product })
    }

    /// Notes `path` if it is a file of the build or of the project, with the libraries there that it needs.
    fn add_file(&mut self, path: &Path, stage: &Stage) -> Result<()> {
        let path = files::without_dots(path);
        let is_own = path.starts_with(&self.build_dir) || path.starts_with(&self.root);
        if !is_own || !path.is_file() || !self.files.insert(path.clone()) {
            return Ok(());
        }
        let Ok(dynamic) = Dynamic::read(&path) else { return Ok(()) };
        let origin = path.parent().unwrap_or(&path).to_string_lossy();
        for soname in dynamic.needed.iter().filter(|soname| product::provider(soname, &stage.info.products).is_none()) {
            // Windows looks beside the program.
            let beside = (dynamic.format == BinaryFormat::Pe).then(|| "$ORIGIN".to_owned());
            for dir in dynamic.search_paths.iter().chain(&beside) {
                self.add_file(&Path::new(&dir.replace("$ORIGIN", &origin)).join(soname), stage)?;
            }
        }
        Ok(())
    }

    /// Returns a digest of the tests and their files.
    pub fn digest(&self) -> Result<Sha256> {
        Sha256::of_value(&(&self.suite, file_digest::sha256_of_each(&self.files)?))
    }

    /// Writes the tests into a stage's `tests_dir`.
    pub fn write(&self, toolchain: &Toolchain, tests_dir: &Path) -> Result<()> {
        for path in &self.files {
            let staged = match path.strip_prefix(&self.build_dir) {
                Ok(name) => tests_dir.join(CTEST).join(BUILD_FILES).join(name),
                Err(_) => tests_dir.join(FILES).join(path.strip_prefix(&self.root)?),
            };
            files::create_parent(&staged)?;
            if path.starts_with(&self.build_dir) && Dynamic::read(path).is_ok_and(|it| !it.needed.is_empty()) {
                toolchain.strip("--strip-debug", path, &staged)?;
            } else {
                files::copy(path, &staged)?;
            }
        }
        json::write(&tests_dir.join(CTEST).join(SUITE), &self.suite)
    }
}

/// Returns the relative paths of the directories below the build directory, but for CMake's own and downloaded ones.
fn dirs_below(build_dir: &Path) -> Result<Vec<PathBuf>> {
    let is_own = |entry: &DirEntry| {
        entry.file_type().is_dir() && !["CMakeFiles", "Testing", "_deps"].iter().any(|name| entry.file_name() == *name)
    };
    let mut dirs = Vec::new();
    for entry in WalkDir::new(build_dir).min_depth(1).sort_by_file_name().into_iter().filter_entry(is_own) {
        dirs.push(entry?.path().strip_prefix(build_dir)?.to_owned());
    }
    Ok(dirs)
}

/// Spells a property's value as CMake does. Returns `None` for resource groups and measurements, which decide nothing.
fn cmake_value(value: &Value) -> Option<String> {
    match value {
        Value::Bool(is_on) => Some(if *is_on { "ON" } else { "OFF" }.to_owned()),
        Value::Number(number) => Some(number.to_string()),
        Value::String(text) => Some(text.clone()),
        Value::Array(items) => {
            let items: Vec<&str> = items.iter().map(Value::as_str).collect::<Option<_>>()?;
            Some(text::join(items.iter().map(|item| item.replace(';', "\\;")), ";"))
        }
        // This is TIMEOUT_AFTER_MATCH.
        Value::Object(fields) => Some(format!("{};{}", fields.get("timeout")?, cmake_value(fields.get("regex")?)?)),
        Value::Null => None,
    }
}
