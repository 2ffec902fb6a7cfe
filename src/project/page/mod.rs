//! What the pages of the packages show on an index: the README, keywords, classifiers and links.
//!
//! What `matrix.toml` leaves out comes from the crate. Cargo builds a crate whatever those fields hold, so an unusable
//! one is left out with a warning, whereas a mistake in `matrix.toml` is an error.

mod categories;
pub mod readme;

use anyhow::Result;

use self::readme::Readme;
use super::core::{Builder, Core};
use crate::model::classifier::Classifier;
use crate::model::format::Format;
use crate::model::web_url::WebUrl;
use crate::plan::Plan;
use crate::plan::page::is_valid_label;
use crate::plan::page::{Link, ReadmeSetting};
use crate::plan::settings::Settings;
use crate::sys::error::Diagnostic;
use crate::sys::{progress, text};

const HOMEPAGE: &str = "Homepage";
const DOCUMENTATION: &str = "Documentation";
const REPOSITORY: &str = "Repository";

/// The labels that PyPI shows as an issue tracker, in lower case and without spaces or punctuation.
const ISSUE_LABELS: [&str; 6] = ["issues", "issue", "bugs", "tracker", "issuetracker", "bugtracker"];

/// The project's description of itself, in a form that the indexes accept.
#[derive(Debug, Default)]
pub struct Page {
    pub readme: Option<Readme>,
    /// None of them is empty or has a comma.
    pub keywords: Vec<String>,
    pub classifiers: Vec<Classifier>,
    /// The links, each with a label of its own.
    pub links: Vec<Link>,
    /// What was left out, and why.
    warnings: Vec<String>,
}

impl Page {
    /// Reads the README, and combines the keys of the matrix with the crate's fields.
    pub fn read(settings: &Settings, core: &Core) -> Result<Self> {
        let keys = &settings.core.page;
        let package = core.builder.krate().map(|krate| &krate.package);
        let project = &core.pyproject.project;
        let mut page = Self::default();
        page.read_readme(settings, core)?;

        let keywords = keys.keywords.as_ref().or(project.keywords.as_ref());
        let keywords = keywords.or(package.map(|package| &package.keywords));
        let words = keywords.into_iter().flatten().flat_map(|keyword| keyword.split(',')).map(text::one_line);
        page.keywords = text::unique(words.filter(|word| !word.is_empty()));

        page.classifiers = match (&keys.classifiers, package) {
            (Some(classifiers), _) => classifiers.clone(),
            (None, _) if !project.classifiers.is_empty() => core.pyproject.classifiers()?,
            (None, Some(package)) => categories::classifiers(&package.categories)?,
            (None, None) => Vec::new(),
        };

        let homepage = match &core.builder {
            Builder::Cargo(krate) => krate.package.homepage.as_deref(),
            Builder::Cmake(project) => project.homepage.as_deref(),
            Builder::Command(_) => None,
        };
        match &keys.homepage {
            Some(url) => page.add_link(HOMEPAGE, url.clone()),
            None => page.add_unchecked_link(HOMEPAGE, homepage),
        }
        match &keys.documentation {
            Some(url) => page.add_link(DOCUMENTATION, url.clone()),
            None => {
                page.add_unchecked_link(DOCUMENTATION, package.and_then(|package| package.documentation.as_deref()))
            }
        }
        page.add_unchecked_link(REPOSITORY, core.repository.as_deref());
        for (label, url) in &project.urls {
            let in_matrix = [(HOMEPAGE, keys.homepage.is_some()), (DOCUMENTATION, keys.documentation.is_some())];
            if !in_matrix.iter().any(|(key, is_set)| *is_set && key.eq_ignore_ascii_case(label)) {
                page.add_pyproject_link(label, url);
            }
        }
        for link in &keys.links {
            page.add_link(&link.label, link.url.clone());
        }
        Ok(page)
    }

    fn read_readme(&mut self, settings: &Settings, core: &Core) -> Result<()> {
        match &settings.core.page.readme {
            ReadmeSetting::None => return Ok(()),
            ReadmeSetting::File(given) => {
                self.readme = Some(Readme::read_given(&settings.root, given)?);
                return Ok(());
            }
            ReadmeSetting::Default => {}
        }
        if let Some(given) = &core.pyproject.project.readme {
            self.readme = Readme::of_pyproject(&core.pyproject, given)?;
            return Ok(());
        }
        let default_path = match &core.builder {
            Builder::Cargo(krate) => krate.package.readme().map(Into::into),
            Builder::Cmake(project) => readme::find(&project.dir)?.or(readme::find(&settings.root)?),
            Builder::Command(_) => readme::find(&settings.root)?,
        };
        let Some(path) = default_path else { return Ok(()) };
        match Readme::read(&path) {
            Ok(readme) => self.readme = readme,
            Err(error) => self.warnings.push(format!(
                "the wheels have no README: {}; fix that, or set `readme` in [core] to another file or to false",
                Diagnostic::of(&error).message
            )),
        }
        Ok(())
    }

    /// Adds a link, in place of any with the same label.
    fn add_link(&mut self, label: &str, url: WebUrl) {
        self.links.retain(|link| !link.label.eq_ignore_ascii_case(label));
        self.links.push(Link { label: label.to_owned(), url });
    }

    /// Adds a link of `pyproject.toml` if PyPI would accept it, and otherwise a warning.
    fn add_pyproject_link(&mut self, label: &str, text: &str) {
        let label = text::one_line(label);
        match WebUrl::parse(text) {
            Some(url) if is_valid_label(&label) => self.add_link(&label, url),
            _ => self.warnings.push(format!(
                "wheels leave out the link `{label}` of pyproject.toml: it needs an http or https URL, and a short \
                 label without a comma"
            )),
        }
    }

    /// Adds a link if `text` is the address of a web page, and otherwise a warning. `label` is also the key's name.
    fn add_unchecked_link(&mut self, label: &str, text: Option<&str>) {
        let Some(text) = text.filter(|text| !text.trim().is_empty()) else { return };
        match WebUrl::of_repository(text) {
            Some(url) => self.add_link(label, url),
            None => {
                let key = label.to_lowercase();
                self.warnings.push(format!(
                    "wheels and POMs leave out `{key}`, because it is not a web URL; \
                     write it as `{key} = \"https://example.org/page\"` in [core]"
                ));
            }
        }
    }

    /// Warns of what the pages lack, and fails if an index would refuse the README. This goes before packaging.
    pub fn check(&self, plan: &Plan) -> Result<()> {
        let is_made = |format| plan.variants.iter().any(|variant| plan.names.holds(format, variant));
        if is_made(Format::Wheel) || is_made(Format::Jar) {
            for warning in &self.warnings {
                progress::warn(warning);
            }
        }
        match &self.readme {
            Some(readme) if is_made(Format::Wheel) => readme.check(&plan.settings.destinations),
            _ => Ok(()),
        }
    }

    /// Returns the project's main page: its home page, or else its repository or its documentation.
    pub fn main_url(&self) -> Option<&WebUrl> {
        self.url(HOMEPAGE).or(self.repository()).or(self.documentation())
    }

    pub fn repository(&self) -> Option<&WebUrl> {
        self.url(REPOSITORY)
    }

    pub fn documentation(&self) -> Option<&WebUrl> {
        self.url(DOCUMENTATION)
    }

    /// Returns the issue tracker, if a link has one of the usual labels for it.
    pub fn issues(&self) -> Option<&WebUrl> {
        let plain = |label: &str| label.to_lowercase().replace(|c: char| !c.is_alphanumeric(), "");
        self.links.iter().find(|link| ISSUE_LABELS.contains(&plain(&link.label).as_str())).map(|link| &link.url)
    }

    fn url(&self, label: &str) -> Option<&WebUrl> {
        self.links.iter().find(|link| link.label.eq_ignore_ascii_case(label)).map(|link| &link.url)
    }
}
