//! Finds the tests of the project's own Python package, and what they need installed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::WalkDir;

use super::pyproject::{FILE_NAME, GroupItem, Pyproject};
use crate::plan::names::normalize;
use crate::plan::python::PythonPackage;
use crate::plan::settings::Settings;
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

/// The usual names of a directory of tests, and of an extra or a dependency group for them.
const TEST_NAMES: [&str; 3] = ["tests", "test", "testing"];
/// The files beside `pyproject.toml` that configure pytest.
const CONFIG_FILES: [&str; 7] =
    [FILE_NAME, "pytest.toml", "pytest.ini", ".pytest.ini", "tox.ini", "setup.cfg", "conftest.py"];

/// The tests that pytest runs against the installed wheels.
#[derive(Debug, Default)]
pub struct PythonTests {
    /// The directory that pytest runs in.
    pub dir: PathBuf,
    /// The files and directories that it is given. There may be none.
    pub paths: Vec<PathBuf>,
    /// What pip installs for them: the project's dependencies and those of the tests, but not pytest.
    pub requirements: Vec<String>,
}

impl PythonTests {
    pub(super) fn find(settings: &Settings, package: &PythonPackage, pyproject: &Pyproject) -> Result<Self> {
        let keys = &settings.python;
        let dir = if package.pyproject.is_some() { pyproject.dir() } else { &settings.root };
        let mut paths = Vec::new();
        for given in keys.tests.iter().flatten() {
            let path = files::without_dots(&settings.root.join(&given.text));
            if !path.exists() {
                let error = ConfigError::new(format!("there is no file or directory `{}`", given.text)).at(&given.at);
                return Err(error.help("paths are relative to this file, and are not globs").into());
            }
            paths.push(path);
        }
        if keys.tests.is_none() && settings.core.tests.command.is_none() {
            paths = default_paths(dir, package, pyproject)?;
        }
        let mut requirements = pyproject.project.dependencies.clone();
        requirements.extend(keys.test_requires.clone().unwrap_or_else(|| default_requirements(pyproject)));
        Ok(Self { dir: dir.to_owned(), paths, requirements: with_own_extras(requirements, pyproject) })
    }

    /// Returns the files of the tests, with those that configure pytest.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut found = BTreeSet::new();
        for path in &self.paths {
            let is_source = |entry: &walkdir::DirEntry| {
                entry.file_name() != "__pycache__" && !entry.path().join("CACHEDIR.TAG").exists()
            };
            let below = WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_source).flatten();
            found.extend(below.map(walkdir::DirEntry::into_path));
            let above = path.ancestors().skip(1).take_while(|dir| dir.starts_with(&self.dir));
            found.extend(above.map(|dir| dir.join("conftest.py")));
            found.extend(CONFIG_FILES.map(|name| self.dir.join(name)));
        }
        found.into_iter().filter(|path| path.is_file()).collect()
    }
}

/// Returns pytest's `testpaths` or, without those, the usual directories that have a test.
fn default_paths(dir: &Path, package: &PythonPackage, pyproject: &Pyproject) -> Result<Vec<PathBuf>> {
    let pytest = &pyproject.tool.pytest;
    let globs: Vec<&str> = match pytest.get("testpaths").or_else(|| pytest.get("ini_options")?.get("testpaths")) {
        Some(toml::Value::Array(items)) => items.iter().filter_map(toml::Value::as_str).collect(),
        Some(toml::Value::String(words)) => words.split_whitespace().collect(),
        _ => Vec::new(),
    };
    let mut paths = Vec::new();
    for glob in globs {
        let pattern = format!("{}/{glob}", glob::Pattern::escape(&dir.to_string_lossy()));
        paths.extend(glob::glob(&pattern)?.flatten().map(|path| files::without_dots(&path)));
    }
    if !paths.is_empty() {
        return Ok(paths);
    }
    let mut parents = vec![dir.to_owned(), dir.join("python")];
    parents.extend(package.source.clone());
    parents.extend(package.source.iter().zip(&package.module).map(|(source, module)| source.join(module.top())));
    let usual = parents.iter().flat_map(|parent| TEST_NAMES.map(|name| parent.join(name)));
    Ok(text::unique(usual.filter(|dir| WalkDir::new(dir).into_iter().flatten().any(|it| is_test(it.path())))))
}

/// Returns whether pytest takes a file for tests by default.
fn is_test(path: &Path) -> bool {
    let name = files::name(path);
    name.ends_with("_test.py") || (name.starts_with("test_") && name.ends_with(".py"))
}

/// Returns the requirements of the extra and the dependency group that are named after tests.
fn default_requirements(pyproject: &Pyproject) -> Vec<String> {
    let extras = TEST_NAMES.iter().filter_map(|name| pyproject.project.optional_dependencies.get(*name));
    let mut requirements: Vec<String> = extras.flatten().cloned().collect();
    let mut pending: Vec<String> = TEST_NAMES.map(str::to_owned).into();
    let mut seen = BTreeSet::new();
    while let Some(wanted) = pending.pop() {
        let group = pyproject.dependency_groups.iter().find(|(name, _)| normalize(name) == wanted);
        if let Some((_, items)) = group.filter(|_| seen.insert(wanted.clone())) {
            for item in items {
                match item {
                    GroupItem::Requirement(requirement) => requirements.push(requirement.clone()),
                    GroupItem::Include { include_group } => pending.push(normalize(include_group)),
                }
            }
        }
    }
    requirements
}

/// Replaces a requirement on the project itself, such as `demo[numpy]`, with those of its extras. pip would otherwise
/// fetch an earlier release.
fn with_own_extras(mut pending: Vec<String>, pyproject: &Pyproject) -> Vec<String> {
    let own = pyproject.project.name.as_deref().map(normalize);
    let mut seen = BTreeSet::new();
    let mut requirements = BTreeSet::new();
    while let Some(requirement) = pending.pop() {
        let (name, rest) =
            requirement.split_at(requirement.find(|c| !text::is_name_char(c)).unwrap_or(requirement.len()));
        if Some(normalize(name)) != own {
            requirements.insert(requirement);
            continue;
        }
        let extras = rest.trim_start().strip_prefix('[').and_then(|rest| rest.split(']').next()).unwrap_or_default();
        let extras: Vec<String> = extras.split(',').map(|extra| normalize(extra.trim())).collect();
        for (extra, more) in &pyproject.project.optional_dependencies {
            if extras.contains(&normalize(extra)) && seen.insert(extra) {
                pending.extend(more.iter().cloned());
            }
        }
    }
    requirements.into_iter().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tests_get_their_group_their_extra_and_what_those_include() {
        let pyproject: Pyproject = toml::from_str(
            "[project]\nname = 'My_Demo'\n\
             optional-dependencies = { test = ['a', 'my-demo[big]'], big = ['b>=2', 'my-demo[test]'], docs = ['no'] }\n\
             [dependency-groups]\ntests = ['c', { include-group = 'Base' }]\ndev = ['no']\n\
             base = ['d', { include-group = 'tests' }]",
        )
        .unwrap();
        assert_eq!(with_own_extras(default_requirements(&pyproject), &pyproject), ["a", "b>=2", "c", "d"]);
    }
}
