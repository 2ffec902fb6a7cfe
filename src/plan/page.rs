//! The keys of `[core]` and `[wheel]` that say what a package's page on an index shows.
//!
//! They are checked here against PyPI's rules, because it would refuse a wheel only in the middle of a release.

use super::selection::Located;
use crate::config::Config;
use crate::config::core::ReadmeValue;
use crate::config::spanned::Spanned;
use crate::model::classifier::Classifier;
use crate::model::web_url::WebUrl;
use crate::sys::error::ConfigError;
use crate::sys::text;

/// The most characters that PyPI accepts in the label of a link.
const LONGEST_LABEL: usize = 32;

/// What the matrix says about the page. A value that is `None` is taken from the crate, if there is one.
#[derive(Debug)]
pub struct PageSettings {
    pub readme: ReadmeSetting,
    pub keywords: Option<Vec<String>>,
    pub classifiers: Option<Vec<Classifier>>,
    pub homepage: Option<WebUrl>,
    pub documentation: Option<WebUrl>,
    /// The links of `urls`, sorted by label.
    pub links: Vec<Link>,
}

/// Which file is the long description.
#[derive(Debug)]
pub enum ReadmeSetting {
    /// The crate's README, or for a non-Cargo project the one beside `matrix.toml`.
    Default,
    None,
    /// A path that is relative to `matrix.toml`.
    File(Located),
}

/// A link on the page.
#[derive(Clone, Debug)]
pub struct Link {
    pub label: String,
    pub url: WebUrl,
}

impl PageSettings {
    pub(super) fn new(config: &Config) -> Result<Self, ConfigError> {
        let core = &config.file.core.value;
        let mut links: Vec<Link> = Vec::new();
        for (typed, url) in &core.urls {
            let link = Link { label: label(config, typed)?, url: web_url(config, url)? };
            if links.iter().any(|earlier| earlier.label.eq_ignore_ascii_case(&link.label)) {
                let error = ConfigError::new(format!("two links have the label `{}`", link.label));
                return Err(error.at(&config.at(typed)).help("rename one of them"));
            }
            links.push(link);
        }
        Ok(Self {
            readme: readme(config, core.readme.as_ref()),
            keywords: core.keywords.clone(),
            classifiers: config.file.wheel.classifiers.as_ref().map(|typed| classifiers(config, typed)).transpose()?,
            homepage: core.homepage.as_ref().map(|typed| web_url(config, typed)).transpose()?,
            documentation: core.documentation.as_ref().map(|typed| web_url(config, typed)).transpose()?,
            links,
        })
    }
}

fn readme(config: &Config, typed: Option<&Spanned<ReadmeValue>>) -> ReadmeSetting {
    let Some(typed) = typed else { return ReadmeSetting::Default };
    match &typed.value {
        ReadmeValue::Enabled(true) => ReadmeSetting::Default,
        ReadmeValue::Enabled(false) => ReadmeSetting::None,
        ReadmeValue::Path(path) => ReadmeSetting::File(Located { text: path.clone(), at: config.at(typed) }),
    }
}

fn classifiers(config: &Config, typed: &[Spanned<String>]) -> Result<Vec<Classifier>, ConfigError> {
    typed.iter().map(|text| Classifier::parse(&text.value).map_err(|error| error.at(&config.at(text)))).collect()
}

fn web_url(config: &Config, typed: &Spanned<String>) -> Result<WebUrl, ConfigError> {
    WebUrl::parse(&typed.value).ok_or_else(|| {
        let error = ConfigError::new("this is not a valid http or https URL, and PyPI accepts no other");
        error.at(&config.at(typed)).help("write it as https://example.org/page, with %20 for a space")
    })
}

/// Returns whether PyPI accepts `label` for a link. In a wheel, the first comma would end it.
pub fn is_valid_label(label: &str) -> bool {
    !label.is_empty() && label.chars().count() <= LONGEST_LABEL && !label.contains(',')
}

fn label(config: &Config, typed: &Spanned<String>) -> Result<String, ConfigError> {
    let label = text::one_line(&typed.value);
    if !is_valid_label(&label) {
        let error = ConfigError::new(format!("`{label}` is not a label that PyPI accepts for a link"));
        return Err(error.at(&config.at(typed)).help(format!("use 1 to {LONGEST_LABEL} characters, and no comma")));
    }
    Ok(label)
}

#[cfg(test)]
mod tests {
    use crate::plan::test_util::{plan, plan_error};

    #[test]
    fn what_pypi_would_refuse_is_refused_with_the_fix() {
        let long_label = format!("urls.{} = 'https://example.org'", "a".repeat(33));
        for (keys, expected) in [
            ("homepage = 'ftp://example.org'", "write it as https://example.org/page"),
            ("documentation = 'docs/index.html'", "not a valid http or https URL"),
            ("urls.Chat = 'irc://example.org'", "not a valid http or https URL"),
            ("urls.'Bugs, ideas' = 'https://example.org'", "use 1 to 32 characters, and no comma"),
            ("urls.' ' = 'https://example.org'", "use 1 to 32 characters"),
            (&long_label, "use 1 to 32 characters"),
            ("urls = { Chat = 'https://example.org', 'Chat ' = 'https://example.org' }", "two links have the label"),
            ("readme = ['README.md']", "expected a path, or false"),
            ("[wheel]\nclassifiers = ['Topic :: Databases']", "did you mean `Topic :: Database`?"),
            // PyPI has deprecated this one.
            ("[wheel]\nclassifiers = ['Natural Language :: Ukranian']", "`Natural Language :: Ukrainian`"),
        ] {
            let error = plan_error(keys);
            assert!(error.contains(expected) && error.contains("matrix.toml:"), "{error}");
        }
    }

    #[test]
    fn a_label_is_measured_in_characters_and_a_private_classifier_is_allowed() {
        let label = "é".repeat(32);
        let keys = format!("urls.'{label}' = 'https://example.org'\n[wheel]\nclassifiers = ['Private :: No Upload']");
        let page = plan(&keys).settings.core.page;
        assert_eq!(page.links[0].label, label);
        assert_eq!(page.classifiers.unwrap()[0].to_string(), "Private :: No Upload");
    }
}
