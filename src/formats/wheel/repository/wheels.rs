//! What any Python index needs to know about a wheel: its project, its metadata, and which wheels conflict with it.

use anyhow::{Context, Result, bail};

use crate::archive::zip;
use crate::formats::wheel::pack::file_stem;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::store::repository::ReleaseFile;

/// Returns the name of the project that a wheel belongs to, which is also the name of its page.
pub fn project<'a>(file: &ReleaseFile<'a>) -> Result<&'a str> {
    match &file.artifact.coordinates {
        Coordinates::Wheel { name, .. } => Ok(name),
        other => bail!("{} has `{other}` in place of a project's name and version", file.artifact.file_name()),
    }
}

/// Reads the `METADATA` file of a wheel.
pub fn metadata(file: &ReleaseFile<'_>) -> Result<String> {
    let text = zip::read_text(&file.path, is_metadata_path).ok().flatten();
    text.with_context(|| format!("{} is not a valid wheel with a METADATA file", file.artifact.file_name()))
}

/// Returns whether a path is the wheel's own `METADATA`, as opposed to that of a vendored package.
fn is_metadata_path(path: &str) -> bool {
    path.ends_with(".dist-info/METADATA") && path.matches('/').count() == 1
}

/// Returns whether `file_name` names a variant's wheel in this release, with any glibc version in its tag.
pub fn is_of_variant(file_name: &str, plan: &Plan, variant: &Variant) -> bool {
    let stem = file_stem(&plan.names.variant_name(Format::Wheel, variant), &plan.versions.python);
    let arch = variant.platform.names().arch;
    file_name.starts_with(&format!("{stem}-")) && file_name.ends_with(&format!("_{arch}.whl"))
}

/// Returns whether `file_name` names another wheel that an installer could choose in place of `file`.
///
/// Such a wheel has the same variant, version and architecture, and different tags.
pub fn conflicts_with(file_name: &str, plan: &Plan, file: &ReleaseFile<'_>) -> bool {
    let Some(variant) = plan.variants.iter().find(|variant| file.artifact.is_of(variant)) else { return false };
    file_name != file.artifact.file_name() && is_of_variant(file_name, plan, variant)
}
