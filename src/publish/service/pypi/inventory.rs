//! All releases at a Python index, as its Simple API lists them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::Pypi;
use crate::formats::label::Label;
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
use crate::store::release::{Presence, Progress, Release, StoredArtifact};
use crate::sys::files;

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

    /// Reads the pages of `projects`, and adds their wheels to `by_version`.
    fn add_pages(
        &self,
        projects: &BTreeSet<String>,
        by_version: &mut BTreeMap<String, Vec<LinkedWheel>>,
    ) -> Result<()> {
        let pages: Vec<Vec<LinkedWheel>> =
            projects.par_iter().map(|project| self.linked_wheels(project)).collect::<Result<_>>()?;
        for wheel in pages.into_iter().flatten() {
            if let Some(version) = wheels::version_in(&wheel.link.text) {
                by_version.entry(version.to_owned()).or_default().push(wheel);
            }
        }
        Ok(())
    }

    /// Downloads a wheel whose name does not tell enough, and has `read` look at it.
    fn inspect<T>(&self, wheel: &LinkedWheel, read: impl Fn(&Path) -> Result<T>) -> Result<T> {
        let temp = files::private_temp_dir()?;
        let copy = temp.path().join("package.whl");
        retry(|_| save_body(self.send(&self.get(&wheel.url))?, &copy))?;
        read(&copy)
    }

    /// Returns the projects that the loader among `linked` offers. Only it knows which variants its release had.
    fn offered_projects(&self, linked: &[LinkedWheel]) -> Result<Vec<String>> {
        let name = self.destination.plan.names.name(Format::Wheel);
        let Some(loader) = linked.iter().find(|wheel| wheel.project == name) else { return Ok(Vec::new()) };
        Ok(wheels::required_projects(&self.inspect(loader, wheels::metadata_at)?))
    }

    /// Puts a release together from the wheels of its version. `offered` are the projects that its loader offers.
    fn release_of(&self, versions: &Versions, linked: &[LinkedWheel], offered: &[String]) -> Result<Release> {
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
            } else if let Some(label) = self.inspect(wheel, |path| Ok(Label::of_zip(path)))? {
                release.add(wheel.describe(versions).of_variant(&label.variant), None);
            }
        }
        // Each project is yanked by itself. As long as only some are, the release is neither offered nor yanked.
        release.yanked = linked.iter().find_map(|wheel| wheel.link.yanked.clone());
        if release.yanked.is_some() && linked.iter().any(|wheel| wheel.link.yanked.is_none()) {
            release.progress = Progress::Indexing;
        }
        for variant in self.destination.expected_variants(Format::Wheel) {
            let name = plan.names.variant_name(Format::Wheel, variant);
            if offered.contains(&name) && linked.iter().all(|wheel| wheel.project != name) {
                let coordinates = Coordinates::Wheel { name, version: versions.python.clone() };
                let wheel = StoredArtifact::new(ArtifactKind::Wheel, coordinates, String::new());
                release.add(StoredArtifact { presence: Presence::Pending, ..wheel.of_variant(&variant.id()) }, None);
            }
        }
        Ok(release)
    }
}

impl Inventory for Pypi<'_> {
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>> {
        let plan = self.destination.plan;
        let packages = self.destination.possible_packages(Format::Wheel, &plan.versions.semver);
        let mut projects: BTreeSet<String> = packages.into_iter().map(|package| package.name).collect();
        projects.insert(plan.names.name(Format::Wheel).to_owned());
        let mut by_version = BTreeMap::new();
        self.add_pages(&projects, &mut by_version)?;

        let mut wanted: Vec<Versions> = match search.version {
            Some(version) => vec![Versions::new(version.clone())?],
            None => by_version.keys().filter_map(|version| Versions::from_python(version)).collect(),
        };
        wanted.retain(|versions| by_version.contains_key(&versions.python));
        let offers: Vec<Vec<String>> =
            wanted.par_iter().map(|it| self.offered_projects(&by_version[&it.python])).collect::<Result<_>>()?;
        let unknown = offers.iter().flatten().filter(|project| !projects.contains(*project)).cloned().collect();
        self.add_pages(&unknown, &mut by_version)?;

        let releases = wanted.par_iter().zip(&offers);
        releases.map(|(versions, offered)| self.release_of(versions, &by_version[&versions.python], offered)).collect()
    }

    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        let request = self.get(&artifact.path.parse()?);
        retry(|_| save_body(self.send(&request)?, to))
    }
}
