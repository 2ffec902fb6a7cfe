//! What every format needs in order to recognise the packages that a frontend's build has made.
//!
//! A frontend is a package of the project's own, such as its Python or Java API, that uses the native library.

use std::path::PathBuf;

use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;

/// A file of a frontend that a format has identified as one of its packages.
#[derive(Debug)]
pub struct FrontendPackage {
    /// Where the frontend's build left it.
    pub path: PathBuf,
    pub kind: ArtifactKind,
    pub coordinates: Coordinates,
    /// Its name in the release. This differs from the name in `path` for a file such as `pom.xml`.
    pub file_name: String,
}

/// Returns whether a file's name has `version` after a hyphen, and before another hyphen or a dot.
pub(super) fn has_version(file_name: &str, version: &str) -> bool {
    file_name.contains(&format!("-{version}-")) || file_name.contains(&format!("-{version}."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_version_does_not_match_part_of_another() {
        assert!(has_version("front-1.2.0.jar", "1.2.0"));
        assert!(has_version("front-1.2.0-py3-none-any.whl", "1.2.0"));
        assert!(!has_version("front-11.2.0.jar", "1.2.0"));
        assert!(!has_version("front-1.2.0rc1-py3-none-any.whl", "1.2.0"));
    }
}
