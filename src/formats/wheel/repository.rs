//! Wheels as a static Python index (PEP 503): a page that lists the projects, and a directory and page for each.

pub mod anchors;
pub(super) mod page;
pub mod wheels;

use anyhow::Result;

use self::anchors::Anchor;
use self::page::{IndexPage, NewLink};
use crate::model::format::Format;
use crate::plan::variant::Variant;
use crate::store::destination::Destination;
use crate::store::release::StoredArtifact;
use crate::store::repository::{FileState, ReleaseFile, Repository};
use crate::store::sidecar::Sidecar;
use crate::store::{Access, StoreDir};

/// The extension of the copy of a wheel's metadata that installers fetch in place of the wheel (PEP 658).
pub const METADATA: &str = "metadata";

/// Opens the repository in a directory of a destination.
pub fn open<'a>(destination: &'a Destination<'a>, dir: StoreDir<'a>) -> Box<dyn Repository + 'a> {
    Box::new(SimpleIndex { destination, dir })
}

/// A directory tree that pip can use as its `--index-url`.
#[derive(Debug)]
struct SimpleIndex<'a> {
    destination: &'a Destination<'a>,
    dir: StoreDir<'a>,
}

impl SimpleIndex<'_> {
    /// Returns whether a page has a link that `is_wanted` selects.
    fn has_link(&self, page: IndexPage<'_>, is_wanted: impl Fn(&Anchor) -> bool) -> Result<bool> {
        Ok(page.served_links(&self.dir)?.iter().any(is_wanted))
    }

    /// Returns whether the project's page links to the wheel, and the root page to the project.
    fn is_listed(&self, project: &str, file: &ReleaseFile<'_>) -> Result<bool> {
        let wheel = NewLink::to_wheel(&self.describe(file)?, None);
        Ok(self.has_link(IndexPage::Project(project), |anchor| wheel.is_target_of(anchor))?
            && self.has_link(IndexPage::Root, |anchor| NewLink::to_project(project).is_target_of(anchor))?)
    }

    /// Adds a link to a stored page, and creates the page if it is missing.
    fn add_link(&self, page: IndexPage<'_>, link: &NewLink, is_outdated: impl Fn(&Anchor) -> bool) -> Result<()> {
        page.update(&self.dir, |links| {
            if !links.has(link) {
                links.remove(&is_outdated);
                links.set(link)?;
            }
            Ok(())
        })
    }

    /// Returns whether a link is to a differently named wheel of the same variant, version and architecture as `file`.
    fn is_conflicting(&self, anchor: &Anchor, file: &ReleaseFile<'_>) -> bool {
        wheels::conflicts_with(&anchor.text, self.destination.plan, file)
    }
}

impl Repository for SimpleIndex<'_> {
    /// Compares a wheel with the index. A wheel that is stored but not linked from the pages counts as missing.
    fn state(&self, file: &ReleaseFile<'_>) -> Result<FileState> {
        let project = wheels::project(file)?;
        if IndexPage::Project(project).links(&self.dir)?.iter().any(|anchor| self.is_conflicting(anchor, file)) {
            return Ok(FileState::Different);
        }
        let sidecar = metadata_sidecar(wheels::metadata(file)?);
        let state = self.dir.state(&wheel_path(project, file), file, &[sidecar])?;
        if state == FileState::Same && !self.is_listed(project, file)? {
            return Ok(FileState::Missing);
        }
        Ok(state)
    }

    fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
        let path = self.dir.store_path(&wheel_path(wheels::project(file)?, file));
        let wheel = Some(wheels::facts(&wheels::metadata(file)?));
        Ok(StoredArtifact { wheel, ..StoredArtifact::of(file.artifact, path) })
    }

    fn has_variant(&self, variant: &Variant) -> Result<bool> {
        let plan = self.destination.plan;
        let project = plan.names.variant_name(Format::Wheel, variant);
        self.has_link(IndexPage::Project(&project), |anchor| wheels::is_of_variant(&anchor.text, plan, variant))
    }

    fn check_access(&self) -> Result<Access> {
        self.dir.store.check_access()
    }

    /// Sends a wheel, then links to it from its project's page, and then links to that page from the root page.
    fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
        let project = wheels::project(file)?;
        let metadata = wheels::metadata(file)?;
        let link = NewLink::to_wheel(&self.describe(file)?, None);
        self.dir.upload(&wheel_path(project, file), file, &[metadata_sidecar(metadata)])?;
        self.add_link(IndexPage::Project(project), &link, |anchor| self.is_conflicting(anchor, file))?;
        self.add_link(IndexPage::Root, &NewLink::to_project(project), |_| false)
    }
}

fn wheel_path(project: &str, file: &ReleaseFile<'_>) -> String {
    format!("{project}/{}", file.artifact.file_name())
}

fn metadata_sidecar(metadata: String) -> Sidecar {
    Sidecar { extension: METADATA, text: metadata }
}
