//! The README that becomes a package's long description.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Context;
use anyhow::{Result, ensure};

use crate::model::destination::DestinationKind;
use crate::plan::destination::DestinationSettings;
use crate::plan::selection::Located;
use crate::project::python::pyproject::{FileOrText, Pyproject};
use crate::sys::error::{ConfigError, Diagnostic};
use crate::sys::{files, process, text_file};

/// The names of a non-Cargo project's README, in lower case and in order of preference.
const NAMES: [&str; 5] = ["readme.md", "readme.markdown", "readme.rst", "readme.txt", "readme"];

/// A README that has some text.
#[derive(Debug)]
pub struct Readme {
    pub path: PathBuf,
    /// Its text, without a byte-order mark and with `\n` for each line end, so that every checkout gives the same.
    pub text: String,
    pub markup: Markup,
}

/// The languages that a Python package index renders.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Markup {
    Markdown,
    ReStructuredText,
    Plain,
}

impl Markup {
    fn of(path: &Path) -> Self {
        match path.extension().unwrap_or_default().to_string_lossy().to_lowercase().as_str() {
            "md" | "markdown" | "mdown" | "mkd" => Self::Markdown,
            "rst" => Self::ReStructuredText,
            _ => Self::Plain,
        }
    }

    pub fn content_type(self) -> &'static str {
        match self {
            Self::Markdown => "text/markdown",
            Self::ReStructuredText => "text/x-rst",
            Self::Plain => "text/plain",
        }
    }
}

/// Returns the README in `dir`, if there is one.
pub(super) fn find(dir: &Path) -> Result<Option<PathBuf>> {
    let children = files::children(dir)?;
    let named = |name: &str| children.iter().find(|path| files::name(path).to_lowercase() == name && path.is_file());
    Ok(NAMES.into_iter().find_map(named).cloned())
}

impl Readme {
    /// Reads a file. Returns `None` if it is blank.
    pub(super) fn read(path: &Path) -> Result<Option<Self>> {
        ensure!(path.is_file(), "{} is not a file", files::display(path));
        let text = text_file::read(path)?.text.clone();
        if text.trim().is_empty() {
            return Ok(None);
        }
        Ok(Some(Self { path: path.to_owned(), text, markup: Markup::of(path) }))
    }

    /// Reads the README that `pyproject.toml` names or contains.
    pub(super) fn of_pyproject(pyproject: &Pyproject, given: &FileOrText) -> Result<Option<Self>> {
        let (file, text, content_type) = match given {
            FileOrText::Plain(file) => (Some(file), None, None),
            FileOrText::Table { file, text, content_type } => (file.as_ref(), text.clone(), content_type.as_ref()),
        };
        let mut readme = match file {
            Some(file) => {
                Self::read(&pyproject.dir().join(file)).context("cannot read the `readme` of pyproject.toml")?
            }
            None => text.map(|text| Self { path: pyproject.path.clone(), text, markup: Markup::Plain }),
        };
        if let Some(readme) = &mut readme
            && let Some(content_type) = content_type
        {
            let markups = [Markup::Markdown, Markup::ReStructuredText];
            let named = markups.into_iter().find(|markup| content_type.starts_with(markup.content_type()));
            readme.markup = named.unwrap_or(Markup::Plain);
        }
        Ok(readme)
    }

    /// Reads the file that the key `readme` names.
    pub(super) fn read_given(root: &Path, given: &Located) -> Result<Self, ConfigError> {
        let problem = match Self::read(&root.join(&given.text)) {
            Ok(Some(readme)) => return Ok(readme),
            Ok(None) => format!("{} is empty", given.text),
            Err(error) => Diagnostic::of(&error).message,
        };
        let help = "give the path of a UTF-8 text file, relative to this file, or write `readme = false`";
        Err(ConfigError::new(problem).at(&given.at).help(help))
    }

    /// Fails if PyPI would not render the text, for which it refuses the wheel. Only reStructuredText can fail.
    ///
    /// Only PyPI's own renderer can tell. It is used if installed, and required if a destination is such an index.
    pub(super) fn check(&self, destinations: &[DestinationSettings]) -> Result<()> {
        if self.markup != Markup::ReStructuredText {
            return Ok(());
        }
        let name = files::display(&self.path);
        let alternative = "or set `readme` in [core] to a Markdown file or to false";
        // In an empty directory, Python imports none of the project's files.
        let dir = files::private_temp_dir()?;
        let python = |arguments: &[&str]| {
            let mut command = Command::new("python3");
            process::capture(command.args(arguments).current_dir(dir.path()).env("PYTHONUTF8", "1"))
        };
        if !python(&["-c", "import readme_renderer.rst"]).is_ok_and(|finished| finished.status.success()) {
            let Some(index) = destinations.iter().find(|it| it.kind == DestinationKind::Pypi) else { return Ok(()) };
            let error = ConfigError::new(format!(
                "{name} cannot be checked, and `{}` may refuse a wheel whose reStructuredText has a mistake",
                index.name
            ));
            return Err(error.help(format!("run `python3 -m pip install readme-renderer`, {alternative}")).into());
        }
        files::write(&dir.path().join("README.rst"), &self.text)?;
        let rendered = python(&["-m", "readme_renderer", "README.rst"])?;
        if rendered.status.success() {
            return Ok(());
        }
        let reasons = rendered.stderr.trim().replace("<string>", &name);
        let error = ConfigError::new(format!("PyPI would not render {name}, and would refuse the wheel:\n{reasons}"));
        Err(error.help(format!("correct it, {alternative}")).into())
    }
}
