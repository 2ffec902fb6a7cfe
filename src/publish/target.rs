//! A destination as `--to` names it, and what of the release belongs there.

use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::config::Config;
use crate::config::destination::{DestinationTable, Kind, LOCAL};
use crate::config::matrix::Format;
use crate::net::http::Url;
use crate::package::manifest::Artifact;
use crate::plan::Plan;
use crate::plan::names::{self, NO_GROUP};
use crate::plan::variant::Variant;
use crate::sys::env;
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

pub struct Target<'a> {
    pub name: String,
    pub table: DestinationTable,
    /// Of a `dir`.
    pub folder: PathBuf,
    pub plan: &'a Plan,
    variants: Vec<&'a Variant>,
}

impl<'a> Target<'a> {
    /// The destinations of a release. With no names, `local`.
    pub fn named(config: &Config, plan: &'a Plan, out: &Path, names: &[String]) -> Result<Vec<Self>, ConfigError> {
        let names = if names.is_empty() { vec![LOCAL] } else { text::unique(names.iter().map(String::as_str)) };
        let targets =
            names.into_iter().map(|name| Self::new(config, plan, out, name)).collect::<Result<Vec<_>, _>>()?;
        let has_jars = |target: &&Self| !target.is_local() && !target.expected(Format::Jar).is_empty();
        if let Some(target) = targets.iter().find(has_jars).filter(|_| plan.names.group == NO_GROUP) {
            return Err(ConfigError::new(format!("jars for `{}` need a Maven group", target.name))
                .help("set `group = \"org.example\"` in [maven], or leave `jar` out of its `formats`"));
        }
        Ok(targets)
    }

    pub fn new(config: &Config, plan: &'a Plan, out: &Path, name: &str) -> Result<Self, ConfigError> {
        let mut variants: Vec<&Variant> = plan.variants.iter().collect();
        if name == LOCAL {
            let table = DestinationTable { allow_untested: true, ..DestinationTable::default() };
            return Ok(Self { name: name.to_owned(), table, folder: out.join("repo"), plan, variants });
        }
        let Some((_, table)) = config.file.publish.iter().find(|(key, _)| key.get_ref() == name) else {
            let known = config.file.publish.keys().map(|key| key.get_ref().as_str()).chain([LOCAL]);
            return Err(ConfigError::new(format!("matrix.toml has no [publish.{name}]")).suggest(name, known));
        };
        if let Some(patterns) = &table.variants {
            let globs = names::filter(patterns, config, &plan.variants, &plan.dropped)?;
            variants.retain(|variant| globs.iter().any(|glob| variant.matches(glob)));
        }
        let folder = config.root.join(env::expand(table.path.as_deref().unwrap_or_default())?);
        Ok(Self { name: name.to_owned(), table: table.clone(), folder, plan, variants })
    }

    pub fn is_local(&self) -> bool {
        self.name == LOCAL
    }

    /// A SNAPSHOT is no release. A Python index still takes each file name once.
    pub fn replaces(&self) -> bool {
        self.is_local() || (self.plan.versions.is_snapshot() && !matches!(self.table.kind, Kind::Pypi | Kind::Central))
    }

    /// The variants without which the release is not whole here.
    pub fn expected(&self, format: Format) -> Vec<&'a Variant> {
        self.variants
            .iter()
            .copied()
            .filter(|variant| self.table.takes(format) && self.plan.names.holds(format, variant))
            .collect()
    }

    pub fn takes(&self, artifact: &Artifact) -> bool {
        let expected = self.expected(artifact.kind.format());
        match (&artifact.variant, &artifact.frontend) {
            (Some(_), _) => expected.iter().any(|variant| artifact.is_of(variant)),
            (None, None) => !expected.is_empty(),
            (None, Some(_)) => self.table.takes(artifact.kind.format()),
        }
    }

    /// For one file. The public services have theirs by default, PyPI being known by the path of its upload API.
    pub fn size_limit(&self) -> Option<u64> {
        let is_pypi = self.table.url.as_ref().is_some_and(|url| url.trim_end_matches('/').ends_with("/legacy"));
        let default = match self.table.kind {
            Kind::Pypi if is_pypi => Some(100 << 20),
            Kind::Central => Some(1_000_000_000),
            _ => None,
        };
        self.table.max_size.map(|size| size.0).or(default)
    }

    pub fn url(&self) -> Result<Url, ConfigError> {
        self.table.parse_url(self.table.url.as_deref().unwrap_or_default())
    }

    pub fn location(&self) -> String {
        self.table.url.clone().unwrap_or_else(|| files::display(&self.folder))
    }
}
