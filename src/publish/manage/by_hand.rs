//! What the user has to do where a service has no request for a change.

use std::collections::BTreeSet;

use semver::Version;

use crate::formats::frontend;
use crate::manifest::coordinates::Coordinates;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::store::destination::Destination;
use crate::store::release::Release;
use crate::sys::text;

/// Says why nothing can be withdrawn from Maven Central, and what to do in its place.
pub fn central(version: &Version) -> String {
    format!(
        "Central never removes or hides a release. Publish a fixed version that is higher than {version}, so that \
         ranges and `RELEASE` move on. Only Sonatype's support takes down a release, for malware or for legal reasons"
    )
}

/// Says where to `action`, such as "Yank", the projects of a release at a Python index.
pub fn python_index(destination: &Destination<'_>, release: &Release, action: &str) -> String {
    let mut projects = BTreeSet::new();
    for artifact in release.stored() {
        if let Coordinates::Wheel { name, version } = &artifact.coordinates {
            // The loader goes first, because it is what users ask for.
            projects.insert((artifact.variant.is_some(), name, version));
        }
    }
    let site = if destination.settings.is_warehouse() { destination.settings.simple_api().ok() } else { None };
    let Some(site) = site.and_then(|url| url.join("/").ok()) else {
        let names = text::join(projects.iter().map(|(_, name, version)| format!("{name}=={version}")), ", ");
        return format!("The upload API cannot do this. {action} these with the index's own tools: {names}");
    };
    let pages = projects.iter().map(|(_, name, version)| format!("\n  {site}manage/project/{name}/release/{version}/"));
    format!(
        "PyPI has no API for this. Log in, and choose \"{action}\" on each of these pages:{}",
        text::join(pages, "")
    )
}

/// Warns that the frontends are left out, where nothing says which packages they are.
pub fn frontend_warning(destination: &Destination<'_>) -> Option<String> {
    let settings = &destination.settings;
    let format = match settings.kind {
        DestinationKind::Maven | DestinationKind::Central => Format::Jar,
        DestinationKind::Pypi => Format::Wheel,
        _ => return None,
    };
    let frontends = frontend::that_may_make(destination.plan, format).join(", ");
    (!frontends.is_empty()).then(|| {
        let name = &destination.name;
        format!("{name} keeps no record of the frontends' {format}s ({frontends}), so any that it has are left out")
    })
}
