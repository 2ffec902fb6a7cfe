//! C archives.

pub(super) mod pack;
mod repository;
mod tree_hash;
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
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::Repository;

#[derive(Debug)]
pub struct ArchiveFormat;

impl PackageFormat for ArchiveFormat {
    fn naming(&self) -> NamingRules {
        NamingRules {
            default_name: "{name}",
            default_variant_name: "{name}-{version}-{platform}-{variant}",
            default_runtime: RuntimeMode::External,
            platform_name: |platform| platform.names().name,
            normalizes_name: false,
            normalizes_variant_name: false,
            is_shared_by_platforms: false,
            longest_variant_name: usize::MAX,
        }
    }

    fn coordinates(&self, plan: &Plan, variant: &Variant) -> Coordinates {
        let name = plan.names.variant_name(Format::Archive, variant);
        Coordinates::File(format!("{name}.tar.gz"))
    }

    fn pack(&self, packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>> {
        pack::of_variant(packer, tested)
    }

    fn repository_dir(&self) -> &'static str {
        "archives/"
    }

    fn repository<'a>(&self, target: &'a Destination<'a>, tree: StoreDir<'a>) -> Box<dyn Repository + 'a> {
        repository::open(target, tree)
    }

    fn index_title(&self, _: DestinationKind) -> Option<&'static str> {
        Some("Julia's Artifacts.toml")
    }

    fn verify(&self, trial: &Trial<'_>) -> Result<CheckResult> {
        verify::run(trial)
    }

    fn snippets(&self, plan: &Plan, core: &Core, variant: &Variant) -> Result<Vec<Snippet>> {
        let names = &plan.names;

        let mut snippets = Vec::new();
        let (name, tag) = (identifier(&plan.name), variant.name.replace('-', "_").to_lowercase());
        let library = format!("{}/lib/lib{}.so", names.variant_name(Format::Archive, variant), core.lib_name);
        let julia = format!(
            "using Pkg.Artifacts, Base.BinaryPlatforms  # with the repository's archives/Artifacts.toml\n\
             platform = HostPlatform(); platform[\"variant\"] = \"{tag}\"\n\
             library = joinpath(ensure_artifact_installed(\"{name}\", \"Artifacts.toml\"; platform), \"{library}\")"
        );
        snippets.push(("Julia", julia));
        Ok(snippets.into_iter().map(|(tool, text)| Snippet { tool, text }).collect())
    }
}
