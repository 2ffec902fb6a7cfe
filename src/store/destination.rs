//! A destination as `--to` names it, and what of the release belongs there.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::manifest::Artifact;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::net::http::Url;
use crate::plan::Plan;
use crate::plan::destination::DestinationSettings;
use crate::plan::destination::LOCAL;
use crate::plan::names::NO_GROUP;
use crate::plan::settings::Settings;
use crate::plan::variant::Variant;
use crate::sys::env;
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

pub struct Destination<'a> {
    pub name: String,
    pub table: DestinationSettings,
    /// Of a `dir`.
    pub dir: PathBuf,
    pub plan: &'a Plan,
    variants: Vec<&'a Variant>,
}

impl<'a> Destination<'a> {
    /// The destinations of a release. With no names, `local`.
    pub fn named(plan: &'a Plan, out: &Path, names: &[String]) -> Result<Vec<Self>, ConfigError> {
        let names = if names.is_empty() { vec![LOCAL] } else { text::unique(names.iter().map(String::as_str)) };
        let targets = names.into_iter().map(|name| Self::new(plan, out, name)).collect::<Result<Vec<_>, _>>()?;
        let has_jars = |target: &&Self| !target.is_local() && !target.expected(Format::Jar).is_empty();
        if let Some(target) = targets.iter().find(has_jars).filter(|_| plan.names.group == NO_GROUP) {
            return Err(ConfigError::new(format!("jars for `{}` need a Maven group", target.name))
                .help("set `group = \"org.example\"` in [maven], or leave `jar` out of its `formats`"));
        }
        Ok(targets)
    }

    pub fn new(plan: &'a Plan, out: &Path, name: &str) -> Result<Self, ConfigError> {
        let mut variants: Vec<&Variant> = plan.variants.iter().collect();
        let table = plan.settings.destination(name)?;
        if let Some(patterns) = &table.variants {
            let globs = plan.choices().filter(patterns)?;
            variants.retain(|variant| globs.iter().any(|glob| variant.matches(glob)));
        }
        Ok(Self { name: name.to_owned(), dir: directory(&plan.settings, &table, out)?, table, plan, variants })
    }

    pub fn is_local(&self) -> bool {
        self.name == LOCAL
    }

    /// A SNAPSHOT is no release. A Python index still takes each file name once.
    pub fn replaces(&self) -> bool {
        self.is_local()
            || (self.plan.versions.is_snapshot()
                && !matches!(self.table.kind, DestinationKind::Pypi | DestinationKind::Central))
    }

    /// The variants without which the release is not whole here.
    pub fn expected(&self, format: Format) -> Vec<&'a Variant> {
        self.variants
            .iter()
            .copied()
            .filter(|variant| self.table.formats.contains(&format) && self.plan.names.holds(format, variant))
            .collect()
    }

    pub fn takes(&self, artifact: &Artifact) -> bool {
        let expected = self.expected(artifact.kind.format());
        match (&artifact.variant, &artifact.frontend) {
            (Some(_), _) => expected.iter().any(|variant| artifact.is_of(variant)),
            (None, None) => !expected.is_empty(),
            (None, Some(_)) => self.table.formats.contains(&artifact.kind.format()),
        }
    }

    /// For one file. The public services have theirs by default, PyPI being known by the path of its upload API.
    pub fn size_limit(&self) -> Option<u64> {
        let is_pypi = self.table.address.trim_end_matches('/').ends_with("/legacy");
        let default = match self.table.kind {
            DestinationKind::Pypi if is_pypi => Some(100 << 20),
            DestinationKind::Central => Some(1_000_000_000),
            _ => None,
        };
        self.table.max_size.or(default)
    }

    pub fn url(&self) -> Result<Url, ConfigError> {
        self.table.url()
    }

    pub fn location(&self) -> String {
        if self.table.kind == DestinationKind::Dir { files::display(&self.dir) } else { self.table.address.clone() }
    }
}

/// The directory of a `dir` destination.
pub fn directory(settings: &Settings, destination: &DestinationSettings, out: &Path) -> Result<PathBuf, ConfigError> {
    if destination.is_local() {
        return Ok(out.join("repo"));
    }
    if destination.kind != DestinationKind::Dir {
        return Ok(settings.root.clone());
    }
    Ok(settings.root.join(env::expand(&destination.address)?))
}
