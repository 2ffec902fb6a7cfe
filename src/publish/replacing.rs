//! Decides whether a published file may be replaced by one with different contents.
//!
//! A release never changes. A SNAPSHOT does, but only in its own files: its wheels are named like those of `-dev.0`, a
//! name may lack the version, and a frontend may have a version of its own.

use crate::manifest::coordinates::Coordinates;
use crate::store::destination::Destination;
use crate::store::release::{Presence, Release, StoredArtifact};

/// Returns whether `artifact` may take the place of what is there. `releases` are those that the destination holds.
pub fn may_replace(destination: &Destination<'_>, artifact: &StoredArtifact, releases: &[Release]) -> bool {
    if destination.is_local() || !destination.can_replace_files() {
        return destination.is_local();
    }
    let version = &destination.plan.versions.semver;
    let lists_it = |release: &&Release| {
        let mut current = release.artifacts.iter().filter(|listed| listed.presence != Presence::Superseded);
        current.any(|listed| listed.has_place_of(artifact) || listed.has_name_of(artifact))
    };
    let owners: Vec<&Release> = releases.iter().filter(lists_it).collect();
    if owners.iter().any(|release| release.version != *version) {
        return false;
    }
    match &artifact.coordinates {
        Coordinates::Maven(coordinates) => coordinates.version.ends_with("-SNAPSHOT"),
        Coordinates::Wheel { version, .. } => version.ends_with(".dev0"),
        Coordinates::File(name) | Coordinates::Image { tag: name, .. } => {
            !owners.is_empty() || name.contains(&version.to_string())
        }
    }
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use super::*;
    use crate::manifest::ArtifactKind;
    use crate::plan::test_util::plan;
    use crate::plan::version::Versions;
    use crate::store::release::Progress;

    /// Whether `version` may replace the file with these coordinates, which the releases `owners` list.
    fn replaces(name: &str, version: &str, coordinates: &str, owners: &[&str]) -> bool {
        let mut plan = plan(
            "[publish.share]\nkind = 'dir'\npath = 'share'\n[publish.index]\nkind = 'pypi'\nurl = 'https://example.org'",
        );
        plan.versions = Versions::new(version.parse().unwrap()).unwrap();
        let artifact = StoredArtifact::new(ArtifactKind::Archive, coordinates.parse().unwrap(), "path".to_owned());
        let mut releases = Vec::new();
        for owner in owners {
            releases.push(Release::new("demo", owner.parse().unwrap(), Progress::Complete));
            releases.last_mut().unwrap().add(artifact.clone(), None);
        }
        may_replace(&Destination::new(&plan, Path::new("dist"), name).unwrap(), &artifact, &releases)
    }

    #[test]
    fn only_the_preview_replaces_the_files_of_a_release() {
        assert!(!replaces("share", "1.5.0", "demo-1.5.0.tar.gz", &["1.5.0"]));
        assert!(replaces("local", "1.5.0", "demo-1.5.0.tar.gz", &["1.5.0"]));
    }

    #[test]
    fn a_snapshot_replaces_only_itself_and_nothing_at_a_python_index() {
        let snapshot = "1.5.0-SNAPSHOT";
        assert!(replaces("share", snapshot, "demo==1.5.0.dev0", &[snapshot]));
        assert!(replaces("share", snapshot, "demo-cpu.tar.gz", &[snapshot]));
        assert!(!replaces("index", snapshot, "demo==1.5.0.dev0", &[]));
        assert!(!replaces("share", snapshot, "demo==1.5.0.dev0", &["1.5.0-dev.0"]));
        assert!(!replaces("share", snapshot, "demo-cpu.tar.gz", &[snapshot, "1.0.0"]));
        assert!(!replaces("share", snapshot, "demo-cpu.tar.gz", &[]));
        assert!(!replaces("share", snapshot, "org:frontend:2.0", &[snapshot]));
        assert!(!replaces("share", snapshot, "frontend==2.0", &[snapshot]));
    }
}
