//! All releases in a static Python index, and the links to their wheels.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::Result;
use semver::Version;

use super::repository::page::{IndexPage, Links, NewLink};
use super::repository::{METADATA, wheels};
use crate::formats::label::Label;
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::Coordinates;
use crate::model::format::Format;
use crate::plan::version::Versions;
use crate::store::destination::Destination;
use crate::store::inventory::{Inventory, Search};
use crate::store::release::{Presence, Progress, Release, StoredArtifact, Wave};
use crate::store::{ListedFile, StoreDir};

/// Opens the index in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Inventory + 'a> {
    Box::new(WheelInventory { destination, dir })
}

#[derive(Debug)]
struct WheelInventory<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
}

/// A wheel in the directory of its project.
#[derive(Debug)]
struct ListedWheel<'a> {
    project: &'a str,
    file_name: &'a str,
    file: &'a ListedFile,
}

/// A wheel, with the release that lists it. Several releases may list the same wheel of a frontend.
#[derive(Clone, Copy, Debug)]
struct RecordedWheel<'a> {
    release: &'a Release,
    wheel: &'a StoredArtifact,
}

impl WheelInventory<'_> {
    fn metadata(&self, wheel: &ListedWheel<'_>) -> Result<Option<String>> {
        self.dir.read_text(&format!("{}.{METADATA}", wheel.file.path))
    }

    fn describe(&self, wheel: &ListedWheel<'_>, versions: &Versions) -> Result<StoredArtifact> {
        let coordinates = Coordinates::Wheel { name: wheel.project.to_owned(), version: versions.python.clone() };
        let path = self.dir.store_path(&wheel.file.path);
        Ok(StoredArtifact {
            size: Some(wheel.file.size),
            sha256: self.dir.store.digest(&path)?,
            wheel: self.metadata(wheel)?.as_deref().map(wheels::facts),
            ..StoredArtifact::new(ArtifactKind::Wheel, coordinates, path)
        })
    }

    /// Puts a release together from all the wheels that have its version, which may be of other projects too.
    fn release_of(&self, versions: &Versions, listed: &[ListedWheel<'_>]) -> Result<Release> {
        let plan = self.destination.plan;
        let loader_name = plan.names.name(Format::Wheel);
        let mut release = Release::new(&plan.name, versions.semver.clone(), Progress::Uploading);
        let mut offered_by_loader = Vec::new();
        for loader in listed.iter().filter(|wheel| wheel.project == loader_name) {
            release.progress = Progress::Complete;
            release.add(self.describe(loader, versions)?, None);
            offered_by_loader.extend(wheels::required_projects(&self.metadata(loader)?.unwrap_or_default()));
        }
        let packages = self.destination.possible_packages(Format::Wheel, &versions.semver);
        for wheel in listed.iter().filter(|wheel| wheel.project != loader_name) {
            let mut of_project = packages.iter().filter(|package| package.name == wheel.project);
            let mut variant =
                of_project.find(|it| wheels::is_for(wheel.file_name, it.id.platform)).map(|it| it.id.clone());
            // Only the wheel itself names a variant that the matrix has lost, and tells a SNAPSHOT from `-dev.0`.
            let is_ours = variant.is_some() || offered_by_loader.iter().any(|project| project == wheel.project);
            if is_ours
                && (variant.is_none() || versions.python.ends_with(".dev0"))
                && let Some(label) = Label::of_stored_zip(&self.dir, &wheel.file.path)?
            {
                release.version = label.version;
                variant = Some(label.variant);
            }
            if let Some(id) = variant {
                release.add(self.describe(wheel, versions)?.of_variant(&id), None);
            } else if wheels::required_projects(&self.metadata(wheel)?.unwrap_or_default())
                .iter()
                .any(|it| it == loader_name)
            {
                let frontend = Some(wheel.project.to_owned());
                release.add(StoredArtifact { frontend, ..self.describe(wheel, versions)? }, None);
            }
        }
        Ok(release)
    }

    /// Adds the wheels that the pages of the loader and of the variants link to and that are gone, as pending.
    fn add_lost_wheels(&self, releases: &mut [Release]) -> Result<()> {
        let plan = self.destination.plan;
        let packages = self.destination.possible_packages(Format::Wheel, &plan.versions.semver);
        let mut projects: BTreeSet<&str> = packages.iter().map(|package| package.name.as_str()).collect();
        projects.insert(plan.names.name(Format::Wheel));
        let mut by_version = BTreeMap::new();
        for release in releases {
            by_version.insert(Versions::new(release.version.clone())?.python, release);
        }
        for project in projects {
            for link in IndexPage::Project(project).links(&self.dir)? {
                let Some(version) = wheels::version_in(&link.text) else { continue };
                let Some(release) = by_version.get_mut(version) else { continue };
                if release.artifacts.iter().any(|wheel| wheel.file_name() == link.text) || link.text.contains('/') {
                    continue;
                }
                let coordinates = Coordinates::Wheel { name: project.to_owned(), version: version.to_owned() };
                let path = self.dir.store_path(&format!("{project}/{}", link.text));
                let mut wheel = StoredArtifact::new(ArtifactKind::Wheel, coordinates, path);
                let mut of_project = packages.iter().filter(|package| package.name == project);
                if let Some(package) = of_project.find(|package| wheels::is_for(&link.text, package.id.platform)) {
                    wheel = wheel.of_variant(&package.id);
                }
                release.add(StoredArtifact { presence: Presence::Pending, ..wheel }, None);
            }
        }
        Ok(())
    }

    /// Makes one project's page agree with the releases that have wheels of it.
    fn write_page(&self, project: &str, recorded: &[RecordedWheel<'_>]) -> Result<()> {
        let mut by_file: BTreeMap<&str, Vec<RecordedWheel<'_>>> = BTreeMap::new();
        for entry in recorded {
            by_file.entry(entry.wheel.file_name()).or_default().push(*entry);
        }
        let is_expiring = |entries: &Vec<RecordedWheel<'_>>| entries.iter().all(RecordedWheel::is_expiring);
        let has_wheels = recorded.iter().any(|entry| entry.wheel.presence == Presence::Stored && !entry.is_expiring());
        if !has_wheels && !self.dir.exists(&IndexPage::Project(project).path())? {
            return Ok(());
        }
        IndexPage::Project(project).update(&self.dir, |links| {
            links.remove(|anchor| by_file.get(anchor.text.as_str()).is_some_and(is_expiring));
            by_file.values().try_for_each(|entries| write_link(links, entries))
        })
    }
}

impl RecordedWheel<'_> {
    fn is_expiring(&self) -> bool {
        self.release.progress == Progress::Expiring
    }
}

/// Groups the wheels of releases by their projects, those that others require first.
fn by_page(releases: &[Release]) -> BTreeMap<(Wave, &str), Vec<RecordedWheel<'_>>> {
    let mut pages: BTreeMap<(Wave, &str), Vec<RecordedWheel<'_>>> = BTreeMap::new();
    for release in releases {
        for wheel in &release.artifacts {
            if let Coordinates::Wheel { name, .. } = &wheel.coordinates {
                pages.entry((wheel.wave(), name)).or_default().push(RecordedWheel { release, wheel });
            }
        }
    }
    pages
}

/// Adds or corrects the link to one wheel. It is yanked if all the releases that list it are.
fn write_link(links: &mut Links, entries: &[RecordedWheel<'_>]) -> Result<()> {
    let listing = entries.iter().filter(|entry| entry.wheel.presence == Presence::Stored && !entry.is_expiring());
    let Some(RecordedWheel { release, wheel }) = listing.min_by_key(|entry| entry.release.yanked.is_some()) else {
        return Ok(());
    };
    let link = NewLink::to_wheel(wheel, release.yanked.as_deref());
    let marked = links.get(wheel.file_name()).and_then(|anchor| anchor.yanked.as_ref());
    // A mark that someone has put on the page by hand stays, until `yank --undo` changes this very release.
    let is_marked_by_hand = release.yanked.is_none() && release.progress == Progress::Complete;
    if links.has(&link) && (marked == release.yanked.as_ref() || is_marked_by_hand) {
        return Ok(());
    }
    links.set(&link)
}

impl Inventory for WheelInventory<'_> {
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>> {
        let plan = self.destination.plan;
        let files = self.dir.list("")?;
        let mut by_version: BTreeMap<&str, Vec<ListedWheel<'_>>> = BTreeMap::new();
        for file in &files {
            if let Some((project, file_name)) = file.path.split_once('/')
                && let Some(version) = wheels::version_in(file_name)
            {
                by_version.entry(version).or_default().push(ListedWheel { project, file_name, file });
            }
        }
        let recorded: BTreeSet<&str> =
            search.recorded.iter().flat_map(|release| &release.artifacts).map(StoredArtifact::file_name).collect();
        let mut releases = Vec::new();
        for (version, listed) in by_version {
            let Some(versions) = Versions::from_python(version) else { continue };
            let packages = self.destination.possible_packages(Format::Wheel, &versions.semver);
            let is_ours = |wheel: &ListedWheel<'_>| {
                wheel.project == plan.names.name(Format::Wheel) || packages.iter().any(|it| it.name == wheel.project)
            };
            if listed.iter().any(is_ours) && !listed.iter().any(|wheel| recorded.contains(wheel.file_name)) {
                releases.push(self.release_of(&versions, &listed)?);
            }
        }
        releases.retain(|release| search.wants(&release.version));
        if !releases.is_empty() {
            self.add_lost_wheels(&mut releases)?;
            let links = IndexPage::Project(plan.names.name(Format::Wheel)).links(&self.dir)?;
            let yanked: BTreeMap<String, Option<String>> =
                links.into_iter().map(|link| (link.text, link.yanked)).collect();
            for release in &mut releases {
                release.yanked = release.artifacts.iter().find_map(|wheel| yanked.get(wheel.file_name())?.clone());
            }
        }
        Ok(releases)
    }

    fn unlisted(&self, releases: &[Release]) -> Result<Vec<Version>> {
        let mut versions = Vec::new();
        for ((_, project), recorded) in by_page(releases) {
            let links = IndexPage::Project(project).served_links(&self.dir)?;
            let linked: BTreeSet<&str> = links.iter().map(|link| link.text.as_str()).collect();
            for RecordedWheel { release, wheel } in recorded {
                if wheel.presence == Presence::Stored && !linked.contains(wheel.file_name()) {
                    versions.push(release.version.clone());
                }
            }
        }
        Ok(versions)
    }

    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        self.dir.store.download(&artifact.path, to)
    }

    fn write_indexes(&self, releases: &[Release]) -> Result<()> {
        let pages = by_page(releases);
        if pages.is_empty() {
            return Ok(());
        }
        // A wheel is linked after those that it requires, and unlinked before them.
        let mut pages: Vec<_> = pages.into_iter().collect();
        if releases.iter().any(|release| release.progress == Progress::Expiring) {
            pages.reverse();
        }
        for ((_, project), recorded) in &pages {
            self.write_page(project, recorded)?;
        }

        // The root page also lists the other projects at this destination.
        let files = self.dir.list("")?;
        let projects = files.iter().filter_map(|file| file.path.strip_suffix("/index.html"));
        let wanted: Vec<NewLink> = projects.filter(|project| !project.contains('/')).map(NewLink::to_project).collect();
        IndexPage::Root.update(&self.dir, |links| {
            for link in &wanted {
                if !links.has(link) {
                    links.set(link)?;
                }
            }
            Ok(())
        })
    }

    fn delete(&self, release: &Release, kept: &[Release]) -> Result<()> {
        for wheel in release.files_to_delete(Format::Wheel, kept) {
            self.dir.delete_published(&wheel.path, &[METADATA])?;
        }
        Ok(())
    }
}
