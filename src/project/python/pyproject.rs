//! The parts of `pyproject.toml` that a release reads: the project's metadata, and the settings of maturin and pytest.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;

use crate::model::classifier::Classifier;
use crate::sys::error::ConfigError;
use crate::sys::{files, text_file};

pub const FILE_NAME: &str = "pyproject.toml";

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Pyproject {
    #[serde(skip)]
    pub path: PathBuf,
    build_system: BuildSystem,
    pub project: ProjectTable,
    pub dependency_groups: BTreeMap<String, Vec<GroupItem>>,
    pub tool: Tools,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct BuildSystem {
    build_backend: String,
}

/// The table `[project]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct ProjectTable {
    pub name: Option<String>,
    pub version: Option<String>,
    pub description: Option<String>,
    pub readme: Option<FileOrText>,
    pub requires_python: Option<String>,
    license: Option<FileOrText>,
    license_files: Vec<String>,
    authors: Vec<Person>,
    pub maintainers: Vec<Person>,
    pub keywords: Option<Vec<String>>,
    pub classifiers: Vec<String>,
    pub urls: BTreeMap<String, String>,
    pub dependencies: Vec<String>,
    pub optional_dependencies: BTreeMap<String, Vec<String>>,
    pub scripts: BTreeMap<String, String>,
    pub gui_scripts: BTreeMap<String, String>,
    pub entry_points: BTreeMap<String, BTreeMap<String, String>>,
    /// The keys that the project's build backend fills in.
    pub dynamic: Vec<String>,
}

/// The value of `readme`, where plain text is a path, or of `license`, where it is an expression.
#[derive(Debug, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case", expecting = "expected a string, or a table with `file` or `text`")]
pub enum FileOrText {
    Plain(String),
    Table { file: Option<String>, text: Option<String>, content_type: Option<String> },
}

#[derive(Debug, Deserialize)]
pub struct Person {
    name: Option<String>,
    email: Option<String>,
}

/// One item of a dependency group.
#[derive(Debug, Deserialize)]
#[serde(untagged, rename_all_fields = "kebab-case", expecting = "expected a requirement, or `include-group`")]
pub enum GroupItem {
    Requirement(String),
    Include { include_group: String },
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Tools {
    pub maturin: Maturin,
    /// Its settings are either here or in the table `ini_options`.
    pub pytest: toml::Table,
}

/// The table `[tool.maturin]`.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Maturin {
    pub module_name: Option<String>,
    pub python_source: Option<String>,
    pub python_packages: Vec<String>,
    pub manifest_path: Option<String>,
    pub bindings: Option<String>,
    features: Vec<MaturinFeature>,
    pub all_features: bool,
    pub no_default_features: bool,
    pub profile: Option<String>,
    pub rustc_args: Vec<String>,
    /// Settings for Cargo, and its `-Z` flags, which are not passed on.
    pub config: Vec<String>,
    pub unstable_flags: Vec<String>,
    pub include: Vec<MaturinGlob>,
    pub exclude: Vec<MaturinGlob>,
    /// The directory that becomes the wheel's `.data`.
    pub data: Option<String>,
}

/// A feature, which a table makes depend on the version of Python.
#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected the name of a feature")]
enum MaturinFeature {
    Always(String),
    Conditional { feature: String },
}

#[derive(Debug, Deserialize)]
#[serde(untagged, expecting = "expected a glob, or a table with `path` and `format`")]
pub enum MaturinGlob {
    Plain(String),
    ForFormats { path: String, format: Option<toml::Value>, from: Option<String> },
}

impl Pyproject {
    pub fn read(path: &Path) -> Result<Self> {
        let source = text_file::read(path)?;
        let parsed: Self = toml::from_str(&source.text).map_err(|error: toml::de::Error| {
            ConfigError::new(error.message().trim()).at(&source.at(error.span().unwrap_or(0..0)))
        })?;
        Ok(Self { path: path.to_owned(), ..parsed })
    }

    /// Returns the directory that its paths start from.
    pub fn dir(&self) -> &Path {
        self.path.parent().unwrap_or(&self.path)
    }

    /// Returns whether maturin builds the project, or at least has settings in it.
    pub fn uses_maturin(&self) -> bool {
        self.build_system.build_backend == "maturin" || self.tool.maturin.module_name.is_some()
    }

    pub fn classifiers(&self) -> Result<Vec<Classifier>> {
        let parsed: Result<_, _> = self.project.classifiers.iter().map(|text| Classifier::parse(text)).collect();
        parsed.with_context(|| files::display(&self.path))
    }

    /// Returns the licence files that it names.
    pub fn license_files(&self) -> Result<Vec<PathBuf>> {
        let mut globs = self.project.license_files.clone();
        if let Some(FileOrText::Table { file: Some(file), .. }) = &self.project.license {
            globs.push(glob::Pattern::escape(file));
        }
        let mut found = Vec::new();
        for glob in globs {
            let matches = files::glob(self.dir(), &glob)?;
            if matches.is_empty() {
                let error = ConfigError::new(format!("no licence file matches `{glob}` of {FILE_NAME}"));
                return Err(error.help("correct it there, or set `license-files` in [core]").into());
            }
            found.extend(matches);
        }
        Ok(found)
    }
}

impl ProjectTable {
    /// Returns the authors as Cargo writes them, or `None` if there are none.
    pub fn author_texts(&self) -> Option<Vec<String>> {
        (!self.authors.is_empty()).then(|| self.authors.iter().map(Person::text).collect())
    }

    pub fn license_text(&self) -> Option<String> {
        match self.license.as_ref()? {
            FileOrText::Plain(expression) => Some(expression.clone()),
            FileOrText::Table { text, .. } => text.clone(),
        }
    }
}

impl Person {
    /// Returns `Name <address>`, or the one of the two that is given.
    pub fn text(&self) -> String {
        match (&self.name, &self.email) {
            (Some(name), Some(email)) => format!("{name} <{email}>"),
            (name, email) => name.clone().or(email.clone()).unwrap_or_default(),
        }
    }
}

impl Maturin {
    /// Returns the features that it turns on for any version of Python, since one module serves them all.
    pub fn features(&self) -> Vec<String> {
        let name = |feature: &MaturinFeature| match feature {
            MaturinFeature::Always(feature) | MaturinFeature::Conditional { feature } => feature.clone(),
        };
        self.features.iter().map(name).collect()
    }
}

impl MaturinGlob {
    /// Returns whether it names files of a build's output.
    pub fn is_generated(&self) -> bool {
        matches!(self, Self::ForFormats { from: Some(_), .. })
    }

    /// Returns the glob, unless it is only for the source distribution.
    pub fn for_wheels(&self) -> Option<&str> {
        let is_wheel = |format: &toml::Value| format.as_str() == Some("wheel");
        match self {
            Self::ForFormats { path, format: Some(toml::Value::Array(formats)), .. } => {
                formats.iter().any(is_wheel).then_some(path)
            }
            Self::ForFormats { path, format: Some(format), .. } => is_wheel(format).then_some(path),
            Self::Plain(path) | Self::ForFormats { path, format: None, .. } => Some(path),
        }
    }
}
