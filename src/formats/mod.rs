//! The package formats. Each has one directory, with its names, packing, repository layout, verification and usage
//! snippets, behind the [`PackageFormat`] trait. The other files here are what the formats share.
//!
//! To add a format, give it a `Format` and a table in `config`, write its directory, and add its arm to [`of`].

mod archive;
pub mod image;
mod loader_table;
pub mod maven;
pub mod packer;
pub mod sbom;
pub mod trial;
pub mod wheel;

use anyhow::Result;

use self::packer::{Packer, Tested};
use self::trial::{CheckResult, Trial};
use crate::manifest::Artifact;
use crate::manifest::coordinates::Coordinates;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::NamingRules;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::repository::Repository;

/// The implementation of a format.
pub fn of(format: Format) -> &'static dyn PackageFormat {
    match format {
        Format::Archive => &archive::ArchiveFormat,
        Format::Jar => &maven::MavenFormat,
        Format::Wheel => &wheel::WheelFormat,
        Format::Image => &image::ImageFormat,
    }
}

/// A format's naming rules, in the shape in which `Plan::new` asks for them.
pub fn naming(format: Format) -> NamingRules {
    of(format).naming()
}

/// Everything that is particular to one package format.
pub trait PackageFormat: Sync {
    /// How its packages are named.
    fn naming(&self) -> NamingRules;

    /// What a client asks for to get a variant's package.
    fn coordinates(&self, plan: &Plan, variant: &Variant) -> Coordinates;

    /// Writes a variant's package, and any files that go with it.
    fn pack(&self, packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Vec<Artifact>>;

    /// Writes the loader, which picks among the variants on a user's machine. Not every format has one.
    fn pack_loader(&self, _packer: &Packer<'_>) -> Result<Vec<Artifact>> {
        Ok(Vec::new())
    }

    /// The directory of its repository in a destination that holds all formats, with a trailing slash.
    fn repository_dir(&self) -> &'static str;

    /// Its repository layout on plain files, such as Maven's directories or Python's simple index.
    fn repository<'a>(&self, destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a>;

    /// What is brought up to date after its files at a destination of this kind, as `publish` reports it.
    fn index_title(&self, kind: DestinationKind) -> Option<&'static str>;

    /// Installs and runs a package with the client that its users have.
    fn verify(&self, trial: &Trial<'_>) -> Result<CheckResult>;

    /// What users paste into each of their tools to depend on a variant.
    fn snippets(&self, plan: &Plan, core: &Core, variant: &Variant) -> Result<Vec<Snippet>>;
}

/// The text by which one tool depends on a variant.
#[derive(Debug)]
pub struct Snippet {
    /// The tool's name, such as `Gradle`.
    pub tool: &'static str,
    pub text: String,
}

/// The snippets of all the formats that hold a variant.
pub fn snippets(plan: &Plan, core: &Core, variant: &Variant) -> Result<Vec<Snippet>> {
    let mut formats: Vec<Format> = Format::all().filter(|format| plan.names.holds(*format, variant)).collect();
    // Most users want a format that has a loader, so those come first.
    formats.sort_by_key(|format| (*format != Format::Wheel, *format == Format::Archive));
    let mut snippets = Vec::new();
    for format in formats {
        snippets.extend(of(format).snippets(plan, core, variant)?);
    }
    Ok(snippets)
}
