//! Finds the tests of the project's own Python package, and what they need installed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use walkdir::{DirEntry, WalkDir};

use super::pyproject::{FILE_NAME, GroupItem, Pyproject};
use crate::plan::names::normalize;
use crate::plan::python::PythonPackage;
use crate::plan::settings::Settings;
use crate::project::scan;
use crate::sys::error::ConfigError;
use crate::sys::{files, text, text_file};

/// The usual names of a directory of tests, and of an extra or a dependency group for them.
const TEST_NAMES: [&str; 3] = ["tests", "test", "testing"];
/// The files that may configure pytest, in the order in which it looks for them.
const CONFIG_FILES: [&str; 6] = ["pytest.toml", "pytest.ini", ".pytest.ini", FILE_NAME, "tox.ini", "setup.cfg"];
/// The directories whose tests are not the project's own, or not of its correctness.
const NOT_SEARCHED: [&str; 9] =
    ["benches", "benchmarks", "build", "dist", "examples", "external", "node_modules", "third_party", "vendor"];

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
            paths = default_paths(dir, pyproject)?;
        }
        let mut requirements = pyproject.project.dependencies.clone();
        requirements.extend(keys.test_requires.clone().unwrap_or_else(|| default_requirements(pyproject)));
        Ok(Self { dir: dir.to_owned(), paths, requirements: with_own_extras(requirements, pyproject) })
    }

    /// Returns the files of the tests, with those that configure pytest.
    pub fn files(&self) -> Vec<PathBuf> {
        let mut found = BTreeSet::new();
        for path in &self.paths {
            let below = WalkDir::new(path).follow_links(true).into_iter().filter_entry(is_source).flatten();
            found.extend(below.map(DirEntry::into_path));
            let above = path.ancestors().skip(1).take_while(|dir| dir.starts_with(&self.dir));
            found.extend(above.map(|dir| dir.join("conftest.py")));
            found.extend(CONFIG_FILES.map(|name| self.dir.join(name)));
        }
        found.into_iter().filter(|path| path.is_file()).collect()
    }
}

/// Returns what plain `pytest` would run in `dir`: its `testpaths` or, without those, the directories that have a test.
fn default_paths(dir: &Path, pyproject: &Pyproject) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for glob in configured_paths(dir, pyproject)? {
        let pattern = format!("{}/{glob}", glob::Pattern::escape(&dir.to_string_lossy()));
        paths.extend(glob::glob(&pattern)?.flatten().map(|path| files::without_dots(&path)));
    }
    if !paths.is_empty() {
        return Ok(paths);
    }
    let is_searched = |entry: &DirEntry| {
        entry.depth() == 0 || (is_source(entry) && !NOT_SEARCHED.iter().any(|name| entry.file_name() == *name))
    };
    for entry in WalkDir::new(dir).sort_by_file_name().into_iter().filter_entry(is_searched).flatten() {
        if is_test(entry.path()) {
            // The files beside a test are likely to be its data.
            let above = || entry.path().ancestors().skip(1).take_while(|parent| *parent != dir);
            let named = above().filter(|parent| TEST_NAMES.iter().any(|name| parent.ends_with(name))).last();
            paths.push(named.or(above().next()).unwrap_or(entry.path()).to_owned());
        }
    }
    let all = text::unique(paths);
    let is_outermost = |path: &&PathBuf| all.iter().all(|other| other == *path || !path.starts_with(other));
    Ok(all.iter().filter(is_outermost).cloned().collect())
}

/// Returns the `testpaths` of the file that pytest takes its settings from.
fn configured_paths(dir: &Path, pyproject: &Pyproject) -> Result<Vec<String>> {
    let of_table = |table: &toml::Table| match table
        .get("testpaths")
        .or_else(|| table.get("ini_options")?.get("testpaths"))
    {
        Some(toml::Value::Array(items)) => items.iter().filter_map(toml::Value::as_str).map(str::to_owned).collect(),
        Some(toml::Value::String(words)) => words.split_whitespace().map(str::to_owned).collect(),
        _ => Vec::new(),
    };
    for name in CONFIG_FILES.into_iter().filter(|name| dir.join(name).is_file()) {
        let text = text_file::read_code(&dir.join(name))?;
        let found = match name {
            FILE_NAME => (!pyproject.tool.pytest.is_empty()).then(|| of_table(&pyproject.tool.pytest)),
            "pytest.toml" => text.parse::<toml::Table>()?.get("pytest").and_then(toml::Value::as_table).map(of_table),
            _ => ini_testpaths(&text),
        };
        if let Some(paths) = found {
            return Ok(paths);
        }
    }
    Ok(Vec::new())
}

/// Returns the `testpaths` of an INI file, whose value may go on in indented lines, or `None` if it is not for pytest.
fn ini_testpaths(text: &str) -> Option<Vec<String>> {
    let mut lines = text.lines().filter(|line| !line.trim_start().starts_with(['#', ';']));
    lines.find(|line| ["[pytest]", "[tool:pytest]"].contains(&line.trim_end()))?;
    let mut section = lines.take_while(|line| !line.starts_with('['));
    let Some(first) = section.find_map(|line| line.strip_prefix("testpaths")?.trim_start().strip_prefix(['=', ':']))
    else {
        return Some(Vec::new());
    };
    let rest = section.take_while(|line| line.is_empty() || line.starts_with(char::is_whitespace));
    Some([first].into_iter().chain(rest).flat_map(str::split_whitespace).map(str::to_owned).collect())
}

/// Returns whether a file or directory is neither a cache, an environment, nor something that a build has made.
fn is_source(entry: &DirEntry) -> bool {
    let is_marked = ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| entry.path().join(mark).exists());
    let is_hidden_dir = entry.file_type().is_dir() && entry.file_name().as_encoded_bytes().starts_with(b".");
    entry.depth() == 0
        || !(is_marked || is_hidden_dir || entry.file_name() == "__pycache__" || scan::holds_copies(entry.path()))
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
    fn testpaths_may_span_lines_of_an_ini_file() {
        let text = "[tox]\ntestpaths = no\n[tool:pytest]\naddopts = -q\ntestpaths = a b\n# note\n  c\nother = d\n";
        assert_eq!(ini_testpaths(text).unwrap(), ["a", "b", "c"]);
        assert_eq!(ini_testpaths("[pytest]\n[other]\ntestpaths = no"), Some(Vec::new()));
        assert_eq!(ini_testpaths("[tox]\n"), None);
    }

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
