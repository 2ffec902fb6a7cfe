//! A destination as `--to` names it: which part of the release belongs there, and what its kind allows.
//!
//! The preview is the built-in destination `local`, in the output directory. A loader is a generated package that picks
//! a variant, and a frontend is a package of the project's own that depends on a loader.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use semver::Version;

use crate::manifest::Artifact;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::destination::{DestinationSettings, LOCAL};
use crate::plan::names::NO_GROUP;
use crate::plan::settings::Settings;
use crate::plan::variant::{Variant, VariantId};
use crate::sys::error::ConfigError;
use crate::sys::{env, files, text};

/// PyPI's default limit for one file, in bytes.
const PYPI_SIZE_LIMIT: u64 = 100 << 20;
/// Maven Central's limit for one bundle, in bytes.
const CENTRAL_SIZE_LIMIT: u64 = 1_000_000_000;
/// GitHub's limit for one asset, in bytes: it must be under 2 GiB.
const GITHUB_SIZE_LIMIT: u64 = (2 << 30) - 1;

/// A place that one release is published to.
#[derive(Debug)]
pub struct Destination<'a> {
    pub name: String,
    /// The settings in its `[publish.NAME]` table.
    pub settings: DestinationSettings,
    /// The directory of a `dir` destination. For any other kind it is the project's root.
    pub dir: PathBuf,
    pub plan: &'a Plan,
    /// The variants that its `variants` key selects.
    variants: Vec<&'a Variant>,
}

/// A variant, with its own name in one format: its wheel, its classifier, its image tag or its archive.
#[derive(Debug)]
pub struct VariantPackage {
    pub id: VariantId,
    pub name: String,
}

impl<'a> Destination<'a> {
    /// Looks up the destinations with these names, ignoring duplicates. An empty list means `local`.
    pub fn named(plan: &'a Plan, out: &Path, names: &[String]) -> Result<Vec<Self>, ConfigError> {
        let names = if names.is_empty() { vec![LOCAL] } else { text::unique(names.iter().map(String::as_str)) };
        let mut destinations = Vec::new();
        for name in names {
            destinations.push(Self::new(plan, out, name)?);
        }
        for destination in &destinations {
            destination.check_maven_group()?;
        }
        Ok(destinations)
    }

    /// Looks up one destination. `out` is the output directory, which holds `local`.
    pub fn new(plan: &'a Plan, out: &Path, name: &str) -> Result<Self, ConfigError> {
        let settings = plan.settings.destination(name)?;
        let mut variants: Vec<&Variant> = plan.variants.iter().collect();
        if let Some(patterns) = &settings.variants {
            let globs = plan.choices().filter(patterns)?;
            variants.retain(|variant| globs.iter().any(|glob| variant.matches(glob)));
        }
        let dir = directory(&plan.settings, &settings, out)?;
        Ok(Self { name: name.to_owned(), settings, dir, plan, variants })
    }

    /// Refuses to publish jars under the placeholder group, which is only for the preview.
    fn check_maven_group(&self) -> Result<(), ConfigError> {
        let takes_jars = !self.expected_variants(Format::Jar).is_empty();
        if takes_jars && !self.is_local() && self.plan.names.group == NO_GROUP {
            return Err(ConfigError::new(format!("jars for `{}` need a Maven group", self.name))
                .help("set `group = \"org.example\"` in [maven], or leave `jar` out of its `formats`"));
        }
        Ok(())
    }

    /// Whether this is the built-in preview in the output directory.
    pub fn is_local(&self) -> bool {
        self.settings.is_local()
    }

    /// Returns whether a published file may be replaced by one with different contents.
    ///
    /// A release never changes, but the preview and a SNAPSHOT do. The public services accept each name only once.
    pub fn can_replace_files(&self) -> bool {
        let accepts_names_once = self.settings.kind == DestinationKind::Pypi || self.takes_one_run();
        self.is_local() || (self.plan.versions.is_snapshot() && !accepts_names_once)
    }

    /// Whether signatures are published here. Python indexes and registries have no place for them.
    pub fn holds_signatures(&self) -> bool {
        !self.is_local() && !matches!(self.settings.kind, DestinationKind::Pypi | DestinationKind::Oci)
    }

    /// Whether this tool writes its indexes. The public services write their own.
    pub fn has_own_indexes(&self) -> bool {
        self.settings.kind != DestinationKind::Pypi && !self.takes_one_run()
    }

    /// Whether it takes a release all at once, so that several runs cannot add to it.
    pub fn takes_one_run(&self) -> bool {
        matches!(self.settings.kind, DestinationKind::Central | DestinationKind::Github)
    }

    /// Returns the variants that must be published here in `format` for the release to be complete.
    pub fn expected_variants(&self, format: Format) -> Vec<&'a Variant> {
        if !self.settings.formats.contains(&format) {
            return Vec::new();
        }
        self.variants.iter().copied().filter(|variant| self.plan.names.holds(format, variant)).collect()
    }

    /// Names the packages that `version` may have in `format`: those of today's variants and of the dropped ones.
    pub fn possible_packages(&self, format: Format, version: &Version) -> Vec<VariantPackage> {
        let names = &self.plan.names;
        let version = version.to_string();
        let mut packages = Vec::new();
        for variant in &self.plan.variants {
            let name = names.variant_name_with_version(format, variant, &version);
            packages.push(VariantPackage { id: variant.id(), name });
        }
        for dropped in &self.plan.dropped {
            let id = VariantId { platform: dropped.needs.platform, name: dropped.name.clone() };
            let name = names.name_with_labels(format, &id, &BTreeMap::new(), &version);
            if packages.iter().all(|package| package.id != id) {
                packages.push(VariantPackage { id, name });
            }
        }
        packages
    }

    /// Returns whether an artifact should be published here, according to the destination's `formats` and `variants`.
    pub fn takes(&self, artifact: &Artifact) -> bool {
        let format = artifact.kind.format();
        let variants = self.expected_variants(format);
        if artifact.variant.is_some() {
            variants.iter().any(|variant| artifact.is_of(variant))
        } else if artifact.frontend.is_some() {
            self.settings.formats.contains(&format)
        } else {
            // A loader goes wherever any of its variants does.
            !variants.is_empty()
        }
    }

    /// Returns the largest accepted file size in bytes: `max-size`, or else the known limit of the service.
    pub fn size_limit(&self) -> Option<u64> {
        let default = match self.settings.kind {
            DestinationKind::Pypi if self.settings.is_warehouse() => Some(PYPI_SIZE_LIMIT),
            DestinationKind::Central => Some(CENTRAL_SIZE_LIMIT),
            DestinationKind::Github => Some(GITHUB_SIZE_LIMIT),
            _ => None,
        };
        self.settings.max_size.or(default)
    }

    /// Its directory or address, as reports show it.
    pub fn location(&self) -> String {
        match self.settings.kind {
            DestinationKind::Dir => files::display(&self.dir),
            _ => self.settings.address.clone(),
        }
    }
}

/// Returns the directory of a `dir` destination, with environment variables expanded, or else the project's root.
pub fn directory(settings: &Settings, destination: &DestinationSettings, out: &Path) -> Result<PathBuf, ConfigError> {
    match destination.kind {
        DestinationKind::Dir if destination.is_local() => Ok(out.join("repo")),
        DestinationKind::Dir => Ok(settings.root.join(env::expand(&destination.address)?)),
        _ => Ok(settings.root.clone()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::{names, plan};

    fn destination<'a>(plan: &'a Plan, name: &str) -> Destination<'a> {
        Destination::new(plan, Path::new("dist"), name).unwrap()
    }

    #[test]
    fn a_destination_expects_only_its_own_variants_and_formats() {
        let plan = plan(
            "[matrix]\nbackend = ['cpu', 'gpu']\ncuda = 10.1\n\
             [publish.index]\nkind = 'pypi'\nurl = 'https://example.org'\nvariants = ['cpu']",
        );
        assert_eq!(names(destination(&plan, "index").expected_variants(Format::Wheel)), ["cpu"]);
        assert!(destination(&plan, "index").expected_variants(Format::Jar).is_empty());
    }

    #[test]
    fn only_the_public_services_have_a_size_limit_by_default() {
        let plan = plan(
            "[publish.public]\nkind = 'pypi'\nurl = 'https://upload.example.org/legacy/'\n\
             [publish.raised]\nkind = 'pypi'\nurl = 'https://upload.example.org/legacy/'\nmax-size = '2 GB'\n\
             [publish.private]\nkind = 'pypi'\nurl = 'https://example.org'",
        );
        assert_eq!(destination(&plan, "public").size_limit(), Some(104_857_600));
        assert_eq!(destination(&plan, "raised").size_limit(), Some(2_000_000_000));
        assert_eq!(destination(&plan, "private").size_limit(), None);
    }
}
