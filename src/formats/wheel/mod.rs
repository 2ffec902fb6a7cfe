//! Python wheels.

mod pack;
pub mod repository;
mod verify;

use anyhow::Result;

use super::{PackageFormat, Snippet};
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::manifest::Artifact;
use crate::manifest::coordinates::Coordinates;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::model::format::RuntimeMode;
use crate::plan::Plan;
use crate::plan::names::NamingRules;
use crate::plan::names::identifier;
use crate::plan::names::normalize;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::Repository;
use crate::sys::files;

#[derive(Debug)]
pub struct WheelFormat;

impl PackageFormat for WheelFormat {
    fn naming(&self) -> NamingRules {
        NamingRules {
            default_name: "{name}-native",
            default_variant_name: "{name}-{variant}",
            default_runtime: RuntimeMode::External,
            platform_name: |platform| platform.names().name,
            normalizes_name: true,
            normalizes_variant_name: true,
            is_shared_by_platforms: true,
            longest_variant_name: usize::MAX,
        }
    }

    fn coordinates(&self, plan: &Plan, variant: &Variant) -> Coordinates {
        let name = plan.names.variant_name(Format::Wheel, variant);
        Coordinates::Wheel { name, version: plan.versions.python.clone() }
    }

    fn pack(&self, packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>> {
        pack::of_variant(packer, tested)
    }

    fn pack_loader(&self, packer: &Packer<'_>) -> Result<Vec<Artifact>> {
        Ok(vec![pack::loader(packer)?])
    }

    fn repository_dir(&self) -> &'static str {
        "simple/"
    }

    fn repository<'a>(&self, target: &'a Destination<'a>, tree: StoreDir<'a>) -> Box<dyn Repository + 'a> {
        repository::open(target, tree)
    }

    fn index_title(&self, _: DestinationKind) -> Option<&'static str> {
        None
    }

    fn verify(&self, trial: &Trial<'_>) -> Result<CheckResult> {
        verify::run(trial)
    }

    fn snippets(&self, plan: &Plan, _: &Core, variant: &Variant) -> Result<Vec<Snippet>> {
        let names = &plan.names;
        let versions = &plan.versions;
        let mut snippets = Vec::new();
        snippets.push((
            "pip",
            format!("pip install '{}[{}]=={}'", names.name(Format::Wheel), normalize(&variant.name), versions.python),
        ));
        Ok(snippets.into_iter().map(|(tool, text)| Snippet { tool, text }).collect())
    }
}

/// The name by which the Python loader is imported.
pub fn loader_module(plan: &Plan) -> String {
    identifier(plan.names.name(Format::Wheel))
}

/// What pip is asked for to install the loader with one variant.
pub fn requirement(plan: &Plan, variant: &Variant) -> String {
    format!("{}[{}]=={}", plan.names.name(Format::Wheel), variant.name, plan.versions.python)
}

/// Lays the Python loader out below `dir`, as installing its wheel would.
pub fn write_loader(plan: &Plan, dir: &std::path::Path) -> Result<()> {
    pack::loader_sources(plan)?.iter().try_for_each(|(name, source)| files::write(&dir.join(name), source))
}
