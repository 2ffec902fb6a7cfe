//! Describes the core, the native library that is released. What `[core]` leaves out is taken from Cargo.

use anyhow::Result;

use super::cargo::Crate;
use super::identity;
use crate::model::web_url::WebUrl;
use crate::plan::Plan;
use crate::plan::core::BuilderSettings;
use crate::plan::version::abi_series;

/// The native library that is released: how it is built, and what its packages say about it.
#[derive(Debug)]
pub struct Core {
    pub builder: Builder,
    /// The library's name, without `lib` and the extension.
    pub lib_name: String,
    /// The shared library's SONAME, such as `libdemo.so.1`.
    pub soname: String,
    pub license: Option<String>,
    pub description: String,
    pub authors: Vec<String>,
    /// The source repository: its web page if that can be told, and otherwise the text as it was given.
    pub repository: Option<String>,
}

/// What builds the core.
#[derive(Debug)]
pub enum Builder {
    Cargo(Box<Crate>),
    /// The project's own program, with its arguments.
    Command(Vec<String>),
}

impl Core {
    /// Reads `[core]`, and fills in its missing values from the crate or from defaults. For a crate, this runs
    /// `cargo metadata`.
    pub fn read(plan: &Plan) -> Result<Self> {
        let settings = &plan.settings.core;
        let builder = match identity::builder(&plan.settings)? {
            BuilderSettings::Crate(given) => Builder::Cargo(Box::new(Crate::read(&plan.settings.root, given)?)),
            BuilderSettings::Command(words) => Builder::Command(words.clone()),
        };
        let lib_name = match (&settings.lib_name, &builder) {
            (Some(name), _) => name.clone(),
            (None, Builder::Cargo(krate)) => krate.target.clone(),
            (None, Builder::Command(_)) => plan.name.replace(['-', '.'], "_"),
        };
        let package = match &builder {
            Builder::Cargo(krate) => Some(&krate.package),
            Builder::Command(_) => None,
        };
        let description = settings.description.clone().or_else(|| package?.description.clone());
        let authors = settings.authors.clone().or_else(|| Some(package?.authors.clone()));
        let repository = settings.repository.clone().or_else(|| package?.repository.clone());
        Ok(Self {
            soname: format!("lib{lib_name}.so.{}", abi_series(&plan.versions.semver)),
            lib_name,
            license: settings.license.clone().or_else(|| package?.license.clone()),
            description: description.unwrap_or_else(|| format!("The {} native library", plan.name)),
            authors: authors.unwrap_or_default(),
            repository: repository.map(|given| WebUrl::of_repository(&given).map_or(given, |url| url.to_string())),
            builder,
        })
    }
}
