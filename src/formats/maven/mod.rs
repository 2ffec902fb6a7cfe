//! Maven jars.

pub mod javac;
mod metadata;
mod pack;
pub mod repository;
mod verify;
mod version_order;

use anyhow::Result;

use super::{PackageFormat, Snippet};
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::trial::CheckResult;
use crate::formats::trial::Trial;
use crate::manifest::Artifact;
use crate::manifest::coordinates::Coordinates;
use crate::manifest::coordinates::MavenCoordinates;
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
pub struct MavenFormat;

impl PackageFormat for MavenFormat {
    fn naming(&self) -> NamingRules {
        NamingRules {
            default_name: "{name}-native",
            default_variant_name: "{platform}-{variant}",
            default_runtime: RuntimeMode::External,
            platform_name: |platform| platform.names().maven,
            normalizes_name: false,
            normalizes_variant_name: false,
            is_shared_by_platforms: false,
            longest_variant_name: usize::MAX,
        }
    }

    fn coordinates(&self, plan: &Plan, variant: &Variant) -> Coordinates {
        let name = plan.names.variant_name(Format::Jar, variant);
        Coordinates::Maven(MavenCoordinates { classifier: Some(name), ..loader_coordinates(plan) })
    }

    fn pack(&self, packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>> {
        pack::of_variant(packer, tested)
    }

    fn pack_loader(&self, packer: &Packer<'_>) -> Result<Vec<Artifact>> {
        pack::loader(packer)
    }

    fn repository_dir(&self) -> &'static str {
        "maven/"
    }

    fn repository<'a>(&self, target: &'a Destination<'a>, tree: StoreDir<'a>) -> Box<dyn Repository + 'a> {
        repository::open(target, tree)
    }

    fn index_title(&self, kind: DestinationKind) -> Option<&'static str> {
        (kind != DestinationKind::Central).then_some("Maven metadata")
    }

    fn verify(&self, trial: &Trial<'_>) -> Result<CheckResult> {
        verify::run(trial)
    }

    fn snippets(&self, plan: &Plan, _: &Core, variant: &Variant) -> Result<Vec<Snippet>> {
        let names = &plan.names;
        let versions = &plan.versions;
        let mut snippets = Vec::new();
        let (group, artifact, version, classifier) =
            (&names.group, names.name(Format::Jar), &versions.maven, names.variant_name(Format::Jar, variant));
        let maven = format!(
            "<dependency>\n  <groupId>{group}</groupId>\n  <artifactId>{artifact}</artifactId>\n  <version>{version}</version>\n"
        );
        let (gradle, sbt) = (
            crate::formats::maven::loader_coordinates(plan).to_string(),
            format!("libraryDependencies += \"{group}\" % \"{artifact}\" % \"{version}\""),
        );
        let lein = format!("[{group}/{artifact} \"{version}\"");
        snippets.extend([
            ("Maven", format!("{maven}</dependency>\n{maven}  <classifier>{classifier}</classifier>\n</dependency>")),
            ("Gradle", format!("implementation(\"{gradle}\")\nruntimeOnly(\"{gradle}:{classifier}\")")),
            ("sbt", format!("{sbt}\n{sbt} classifier \"{classifier}\"")),
            ("Leiningen", format!("{lein}]\n{lein} :classifier \"{classifier}\"]")),
        ]);
        Ok(snippets.into_iter().map(|(tool, text)| Snippet { tool, text }).collect())
    }
}

/// The coordinates of the Java loader. A variant's jar adds its classifier.
pub fn loader_coordinates(plan: &Plan) -> MavenCoordinates {
    MavenCoordinates {
        group: plan.names.group.clone(),
        artifact: plan.names.name(Format::Jar).to_owned(),
        version: plan.versions.maven.clone(),
        classifier: None,
    }
}
