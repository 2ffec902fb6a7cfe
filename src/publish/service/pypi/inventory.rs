//! All releases at a Python index, as its Simple API lists them.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::Pypi;
use crate::formats::wheel::repository::anchors::Anchor;
use crate::formats::wheel::repository::wheels;
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::net::http::Url;
use crate::net::retry::retry;
use crate::plan::version::Versions;
use crate::store::http::save_body;
use crate::store::inventory::{Inventory, Search};
use crate::store::release::{Presence, Progress, Release, StoredArtifact, Wave};
use crate::sys::{files, text};

/// A link to a wheel, with its project and its absolute address.
#[derive(Debug)]
struct LinkedWheel {
    project: String,
    url: Url,
    link: Anchor,
}

impl LinkedWheel {
    fn describe(&self, versions: &Versions) -> StoredArtifact {
        let coordinates = Coordinates::Wheel { name: self.project.clone(), version: versions.python.clone() };
        let stated = self.url.fragment().and_then(|fragment| fragment.strip_prefix("sha256="));
        let mut url = self.url.clone();
        url.set_fragment(None);
        StoredArtifact {
            sha256: stated.and_then(|digest| digest.parse().ok()),
            ..StoredArtifact::new(ArtifactKind::Wheel, coordinates, url.to_string())
        }
    }
}

impl Pypi<'_> {
    fn linked_wheels(&self, project: &str) -> Result<Vec<LinkedWheel>> {
        let page = self.project_page(project)?;
        let linked =
            |link: Anchor| Ok(LinkedWheel { project: project.to_owned(), url: page.url.join(&link.href)?, link });
        page.links.iter().cloned().map(linked).collect()
    }

    /// Puts a release together from the wheels of its version.
    fn release_of(&self, versions: &Versions, linked: &[LinkedWheel]) -> Result<Release> {
        let plan = self.destination.plan;
        let packages = self.destination.possible_packages(Format::Wheel, &versions.semver);
        let mut release = Release::new(&plan.name, versions.semver.clone(), Progress::Uploading);
        for wheel in linked {
            let mut of_project = packages.iter().filter(|package| package.name == wheel.project);
            if let Some(package) = of_project.find(|package| wheels::is_for(&wheel.link.text, package.id.platform)) {
                release.add(wheel.describe(versions).of_variant(&package.id), None);
            } else if wheel.project == plan.names.name(Format::Wheel) {
                release.progress = Progress::Complete;
                release.add(wheel.describe(versions), None);
            }
        }
        // Each project is yanked by itself. As long as only some are, the release is neither offered nor yanked.
        release.yanked = linked.iter().find_map(|wheel| wheel.link.yanked.clone());
        if release.yanked.is_some() && linked.iter().any(|wheel| wheel.link.yanked.is_none()) {
            release.progress = Progress::Indexing;
        }
        self.add_missing_variants(&mut release, versions)?;
        Ok(release)
    }

    /// Marks the variants as pending that the loader offers and that belong here, if they are not here.
    fn add_missing_variants(&self, release: &mut Release, versions: &Versions) -> Result<()> {
        let mut missing = self.destination.expected_variants(Format::Wheel);
        missing.retain(|variant| {
            !release.artifacts.iter().any(|artifact| artifact.variant.as_ref() == Some(&variant.name))
        });
        let Some(loader) = release.artifacts.iter().find(|artifact| artifact.wave() == Wave::Loaders) else {
            return Ok(());
        };
        if missing.is_empty() {
            return Ok(());
        }
        // Only the loader knows whether a variant is newer than the release.
        let temp = files::private_temp_dir()?;
        let copy = temp.path().join(loader.file_name());
        self.fetch(loader, &copy)?;
        let offered = wheels::required_projects(&wheels::metadata_at(&copy)?);
        for variant in missing {
            let name = self.destination.plan.names.variant_name(Format::Wheel, variant);
            if offered.contains(&name) {
                let coordinates = Coordinates::Wheel { name, version: versions.python.clone() };
                let wheel = StoredArtifact::new(ArtifactKind::Wheel, coordinates, String::new());
                release.add(StoredArtifact { presence: Presence::Pending, ..wheel.of_variant(&variant.id()) }, None);
            }
        }
        Ok(())
    }
}

impl Inventory for Pypi<'_> {
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>> {
        let plan = self.destination.plan;
        let packages = self.destination.possible_packages(Format::Wheel, &plan.versions.semver);
        let mut projects = text::unique(packages.iter().map(|package| package.name.as_str()));
        projects.push(plan.names.name(Format::Wheel));
        let pages: Vec<Vec<LinkedWheel>> =
            projects.par_iter().map(|it| self.linked_wheels(it)).collect::<Result<_>>()?;
        let mut by_version: BTreeMap<String, Vec<LinkedWheel>> = BTreeMap::new();
        for wheel in pages.into_iter().flatten() {
            if let Some(version) = wheels::version_in(&wheel.link.text) {
                by_version.entry(version.to_owned()).or_default().push(wheel);
            }
        }
        let wanted: Vec<Versions> = match search.version {
            Some(version) => vec![Versions::new(version.clone())?],
            None => by_version.keys().filter_map(|version| Versions::from_python(version)).collect(),
        };
        let found = wanted.par_iter().filter_map(|versions| Some((versions, by_version.get(&versions.python)?)));
        found.map(|(versions, linked)| self.release_of(versions, linked)).collect()
    }

    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        let request = self.get(&artifact.path.parse()?);
        retry(|_| save_body(self.send(&request)?, to))
    }
}
