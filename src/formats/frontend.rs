//! What every format needs in order to recognise the packages that a frontend's build has made.
//!
//! A frontend is a package of the project's own, such as its Python or Java API, that uses the native library.

use std::path::PathBuf;

use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::plan::Plan;

/// A file of a frontend that a format has identified as one of its packages.
#[derive(Debug)]
pub struct FrontendPackage {
    /// Where the frontend's build left it.
    pub path: PathBuf,
    pub kind: ArtifactKind,
    pub coordinates: Coordinates,
    /// Its name in the release. This differs from the name in `path` for a file such as `pom.xml`.
    pub file_name: String,
    /// The POM without which it cannot be used: a jar's own, or a POM's parent.
    pub needed_pom: Option<Coordinates>,
}

/// Names the frontends that may have jars, or wheels, as far as their `artifacts` globs tell.
pub fn that_may_make(plan: &Plan, format: Format) -> Vec<&str> {
    let other_endings: &[&str] = if format == Format::Wheel { &[".jar", ".pom", ".xml"] } else { &[".whl"] };
    let may_match = |glob: &String| !other_endings.iter().any(|ending| glob.ends_with(ending));
    let frontends = plan.settings.frontends.iter().filter(|frontend| frontend.artifacts.iter().any(may_match));
    frontends.map(|frontend| frontend.name.as_str()).collect()
}
