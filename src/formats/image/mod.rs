//! Runtime images.

mod oci_layout;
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
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::Repository;

#[derive(Debug)]
pub struct ImageFormat;

impl PackageFormat for ImageFormat {
    fn naming(&self) -> NamingRules {
        NamingRules {
            default_name: "{name}-runtime",
            default_variant_name: "{version}-{variant}",
            default_runtime: RuntimeMode::Bundled,
            platform_name: |platform| platform.names().name,
            normalizes_name: true,
            normalizes_variant_name: false,
            is_shared_by_platforms: true,
            longest_variant_name: 100,
        }
    }

    fn coordinates(&self, plan: &Plan, variant: &Variant) -> Coordinates {
        let name = plan.names.variant_name(Format::Image, variant);
        Coordinates::Image { repository: plan.names.name(Format::Image).to_owned(), tag: name }
    }

    fn pack(&self, packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>> {
        pack::of_variant(packer, tested)
    }

    fn repository_dir(&self) -> &'static str {
        "oci/"
    }

    fn repository<'a>(&self, target: &'a Destination<'a>, tree: StoreDir<'a>) -> Box<dyn Repository + 'a> {
        repository::open(target, tree)
    }

    fn index_title(&self, _: DestinationKind) -> Option<&'static str> {
        Some("image indexes and tags")
    }

    fn verify(&self, trial: &Trial<'_>) -> Result<CheckResult> {
        verify::run(trial)
    }

    fn snippets(&self, plan: &Plan, _: &Core, variant: &Variant) -> Result<Vec<Snippet>> {
        let names = &plan.names;

        let mut snippets = Vec::new();
        let registry = plan
            .settings
            .destinations
            .iter()
            .filter(|table| table.kind == DestinationKind::Oci)
            .map(|table| table.public_url.as_ref().unwrap_or(&table.address))
            .next();
        let registry = registry
            .and_then(|url| url.rsplit("://").next())
            .map(|place| format!("{}/", place.trim_end_matches('/')))
            .unwrap_or_default();
        let gpus = if variant.needs.gpu.is_some() { " --gpus all" } else { "" };
        snippets.push((
            "docker",
            format!(
                "docker run --rm{gpus} {registry}{}:{}",
                names.name(Format::Image),
                names.variant_name(Format::Image, variant)
            ),
        ));
        Ok(snippets.into_iter().map(|(tool, text)| Snippet { tool, text }).collect())
    }
}
