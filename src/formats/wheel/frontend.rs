//! What a frontend's build is told about our wheels, and how its own wheels are recognised.
//!
//! A frontend is a package of the project's own, such as its Python API. It depends on the loader, the generated wheel
//! that picks a variant of the native library and loads it.

use std::path::Path;

use super::requirements;
use crate::formats::frontend::FrontendPackage;
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::normalize;
use crate::sys::files;
use crate::sys::process::Env;

/// Returns the environment variables that a frontend's build uses to depend on the loader.
pub fn environment(plan: &Plan) -> Env {
    Env::from([
        ("XTASK_DIST_PYTHON_VERSION".to_owned(), plan.versions.python.clone()),
        ("XTASK_DIST_WHEEL".to_owned(), plan.names.name(Format::Wheel).to_owned()),
        ("XTASK_DIST_EXTRAS".to_owned(), requirements::variant_extras(plan).join(",")),
    ])
}

/// Returns whether a file is a wheel of exactly this release's version.
pub fn is_named_for_release(plan: &Plan, file_name: &str) -> bool {
    let coordinates = identify(Path::new(file_name)).map(|package| package.coordinates);
    matches!(coordinates, Some(Coordinates::Wheel { version, .. }) if version == plan.versions.python)
}

/// Identifies a file if it is named like a wheel: `DISTRIBUTION-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl`.
pub fn identify(path: &Path) -> Option<FrontendPackage> {
    let file_name = files::name(path);
    let parts: Vec<&str> = file_name.strip_suffix(".whl")?.split('-').collect();
    let [distribution, version, .., _python, _abi, _platform] = parts[..] else { return None };
    let coordinates = Coordinates::Wheel { name: normalize(distribution), version: version.to_owned() };
    Some(FrontendPackage { path: path.to_owned(), kind: ArtifactKind::Wheel, coordinates, file_name, needed_pom: None })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn coordinates(file_name: &str) -> Option<String> {
        identify(Path::new(file_name)).map(|package| package.coordinates.to_string())
    }

    #[test]
    fn a_wheel_is_identified_by_its_normalised_name_and_its_version() {
        assert_eq!(coordinates("out/My_Front-1.0rc1-py3-none-any.whl").unwrap(), "my-front==1.0rc1");
        assert_eq!(coordinates("front-1.0-7-py3-none-any.whl").unwrap(), "front==1.0");
    }

    #[test]
    fn a_file_without_the_tags_or_the_extension_is_not_a_wheel() {
        assert_eq!(coordinates("front-1.0-py3-any.whl"), None);
        assert_eq!(coordinates("front-1.0-py3-none-any.zip"), None);
    }
}
