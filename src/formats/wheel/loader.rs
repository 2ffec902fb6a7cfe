//! The wheel of the Python loader, which imports the best of the installed variants.
//!
//! A variant is one build of the native library, such as `cpu`. Each has its own wheel, and an extra of the loader.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use super::pack::{self, LICENSES_DIR, Wheel};
use crate::formats::loader_sources::{self, LoaderSource};
use crate::formats::loader_table::LoaderTable;
use crate::formats::packer::Packer;
use crate::formats::variants_in;
use crate::manifest::Artifact;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::{identifier, normalize};
use crate::plan::variant::Variant;
use crate::project::page::readme::Markup;
use crate::sys::text;

/// The values of the templates in `templates/python/`.
#[derive(Debug, Serialize)]
struct PythonLoaderValues<'a> {
    /// The name of the native library.
    name: &'a str,
    version: &'a str,
    /// The name of the loader's distribution.
    distribution: &'a str,
    env_prefix: &'a str,
    #[serde(flatten)]
    table: LoaderTable,
}

/// Returns the name by which the loader is imported.
pub fn loader_module(plan: &Plan) -> String {
    identifier(plan.names.name(Format::Wheel))
}

/// Returns the name by which the loader imports a variant.
pub(super) fn variant_module(plan: &Plan, variant: &Variant) -> String {
    identifier(&plan.names.variant_name(Format::Wheel, variant))
}

/// Returns the pip requirement that installs the loader with one variant: `loader[variant]==version`.
pub fn requirement(plan: &Plan, variant: &Variant) -> String {
    format!("{}[{}]=={}", plan.names.name(Format::Wheel), variant.name, plan.versions.python)
}

/// Returns the loader's extras. Each installs the variant that it is named after.
pub(super) fn extras(plan: &Plan) -> Vec<String> {
    text::unique(variants_in(plan, Format::Wheel).iter().map(|variant| normalize(&variant.name)))
}

/// Lays the loader out below `dir`, as installing its wheel would.
pub fn write_loader(plan: &Plan, dir: &Path) -> Result<()> {
    loader_sources::write(&sources(plan)?, dir)
}

/// Writes the loader's wheel.
pub(super) fn write(packer: &Packer<'_>) -> Result<Artifact> {
    let plan = packer.plan;
    let name = plan.names.name(Format::Wheel);
    let extras = extras(plan);
    let readme = packer.sources.page.readme.as_ref();
    let wheel = Wheel {
        name,
        variant: None,
        platform_tags: vec!["any".to_owned()],
        summary: pack::summary(&packer.core.description, ""),
        body: match readme {
            Some(readme) => readme.text.clone(),
            None => default_body(&packer.core.description, name, &extras),
        },
        markup: readme.map_or(Markup::Plain, |readme| readme.markup),
        extras,
        requires: variant_requirements(plan),
        entries: loader_sources::into_entries(sources(plan)?)?,
        licenses: packer.core_licenses(LICENSES_DIR)?,
    };
    wheel.write(packer)
}

/// Returns the long description of a project that has no README. `name` is the loader's distribution.
fn default_body(description: &str, name: &str, extras: &[String]) -> String {
    let description = description.replace(|c: char| c.is_control() && c != '\n', " ");
    format!(
        "{description}\n\nThis package loads the best installed variant. Install any of them as extras: {name}[{}]",
        extras.join(",")
    )
}

/// Renders the loader's source files.
fn sources(plan: &Plan) -> Result<Vec<LoaderSource>> {
    let values = PythonLoaderValues {
        name: &plan.name,
        version: &plan.versions.python,
        distribution: plan.names.name(Format::Wheel),
        env_prefix: &plan.names.env_prefix,
        table: LoaderTable::new(plan, Format::Wheel, |variant| variant_module(plan, variant)),
    };
    loader_sources::render("python", &loader_module(plan), &values)
}

/// Returns the loader's requirement on each variant's wheel, with a marker that ties it to that variant's extra.
///
/// If a variant does not exist on a platform, its extra installs nothing there. A package that depends on the loader
/// can therefore name the same extras for all platforms.
fn variant_requirements(plan: &Plan) -> Vec<String> {
    let variants = variants_in(plan, Format::Wheel);
    let platforms = text::unique(variants.iter().map(|variant| variant.platform));
    let mut requirements = Vec::new();
    for variant in variants {
        let mut marker = format!("extra == \"{}\"", normalize(&variant.name));
        let is_on_every_platform = platforms.iter().all(|platform| plan.variant(&variant.name, *platform).is_some());
        if !is_on_every_platform {
            marker = format!("platform_machine == \"{}\" and {marker}", variant.platform.names().arch);
        }
        let name = plan.names.variant_name(Format::Wheel, variant);
        requirements.push(format!("{name}=={}; {marker}", plan.versions.python));
    }
    text::unique(requirements)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    #[test]
    fn only_a_variant_that_some_platform_lacks_is_tied_to_a_machine() {
        let plan = plan("[matrix]\nplatform = ['linux-x86_64', 'linux-aarch64']\nbackend = ['cpu', 'mkl']");
        let requirements = variant_requirements(&plan);
        assert!(requirements.contains(&"linux-x86_64-cpu==1.5.0; extra == \"cpu\"".to_owned()));
        let mkl = "linux-x86_64-mkl==1.5.0; platform_machine == \"x86_64\" and extra == \"mkl\"";
        assert!(requirements.contains(&mkl.to_owned()), "{requirements:?}");
        assert_eq!(extras(&plan), ["cpu", "mkl"]);
    }

    #[test]
    fn the_generated_loader_lists_each_variant_with_its_needs() {
        let sources = sources(&plan("[matrix]\nbackend = ['cpu', 'gpu']\ncuda = 10.1")).unwrap();
        let release = sources.iter().find(|source| source.name == "demo_native/_release.py").unwrap();
        for line in ["module=\"linux_x86_64_cpu\",", "platform=\"linux-x86_64\",", "ptx=30,", "newest=None,"] {
            assert!(release.text.contains(line), "{line} is not in:\n{}", release.text);
        }
    }
}
