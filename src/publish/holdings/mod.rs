//! What a destination holds of a project: all its releases, in all formats.
//!
//! A `dir` or `s3` destination has a record of each release, and its indexes are worked out from the records. Releases
//! without one are found from their files, and are adopted by the next change. Other kinds are asked through their own
//! protocols.

pub mod json_index;
mod records;

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use semver::Version;

use self::records::Records;
use super::open;
use crate::formats;
use crate::model::format::Format;
use crate::plan::version::Versions;
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::store::inventory::{Inventory, Search};
use crate::store::release::{Progress, Release, StoredArtifact};

/// How often the indexes are written while other publishers keep changing the records. Those write them too.
const MOST_INDEX_ROUNDS: usize = 5;

/// Access to the releases at one destination.
#[derive(Debug)]
pub struct Holdings<'a> {
    pub destination: &'a Destination<'a>,
    records: Option<Records>,
    inventories: Vec<FormatInventory<'a>>,
}

#[derive(Debug)]
struct FormatInventory<'a> {
    format: Format,
    inventory: Box<dyn Inventory + 'a>,
}

/// The releases that a destination had when it was read.
#[derive(Debug)]
pub struct Contents {
    /// The oldest is first.
    pub releases: Vec<Release>,
    /// The versions among them that should have a record, and have none.
    unrecorded: Vec<Version>,
}

impl Contents {
    /// Finds a version, also under another spelling of its prerelease, such as `-nightly.1` for `-dev.1`.
    pub fn find(&self, version: &Version) -> Option<&Release> {
        let exact = self.releases.iter().find(|release| release.version == *version);
        exact.or_else(|| self.releases.iter().find(|release| is_same_version(&release.version, version)))
    }
}

fn is_same_version(a: &Version, b: &Version) -> bool {
    let maven = |version: &Version| Versions::new(version.clone()).ok().map(|versions| versions.maven);
    a == b || maven(a).is_some_and(|spelling| Some(spelling) == maven(b))
}

impl<'a> Holdings<'a> {
    /// Opens a destination. `out` is the output directory.
    pub fn open(destination: &'a Destination<'a>, out: &Path) -> Result<Self> {
        let kind = destination.settings.kind;
        if !kind.holds_plain_files() {
            let inventory = open::service_inventory(destination)?;
            let inventories = vec![FormatInventory { format: kind.formats()[0], inventory }];
            return Ok(Self { destination, records: None, inventories });
        }
        let store = Arc::from(open::file_store(&destination.plan.settings, &destination.settings, out)?);
        let mut inventories = Vec::new();
        // Another destination may publish the other formats of the same releases to the same place.
        for format in Format::all() {
            let layout = formats::of(format);
            let dir = StoreDir::new(Arc::clone(&store), layout.repository_dir());
            inventories.push(FormatInventory { format, inventory: layout.inventory(destination, dir)? });
        }
        Ok(Self { destination, records: Some(Records::new(store, &destination.plan.name)), inventories })
    }

    /// Reads the releases, and changes nothing. With a `version`, others may be left out.
    pub fn read(&self, version: Option<&Version>) -> Result<Contents> {
        let Some(records) = &self.records else {
            let found = self.inventories[0].inventory.discover(Search { version, recorded: &[] })?;
            return Ok(Contents { releases: Release::join_all(found), unrecorded: Vec::new() });
        };
        let recorded = records.read_all()?;
        let mut found: Vec<Release> = Vec::new();
        // Archives and images spell a version as it was typed, so they come first and decide its spelling.
        for format in [Format::Archive, Format::Image, Format::Jar, Format::Wheel] {
            // The names of a format that the matrix does not use may be those of another project.
            if formats::variants_in(self.destination.plan, format).is_empty() {
                continue;
            }
            for mut part in self.inventory(format)?.discover(Search { version: None, recorded: &recorded })? {
                if matches!(format, Format::Jar | Format::Wheel)
                    && let Some(known) = found.iter().find(|known| is_same_version(&known.version, &part.version))
                {
                    part.version = known.version.clone();
                }
                found.push(part);
            }
        }
        let mut found = Release::join_all(found);
        records.mark_lost_files(&mut found)?;
        let unrecorded = found.iter().map(|release| release.version.clone()).collect();
        Ok(Contents { releases: Release::join_all(recorded.into_iter().chain(found)), unrecorded })
    }

    /// Marks the releases as not yet indexed that their records call complete and that an index has lost.
    pub fn mark_unlisted(&self, releases: &mut [Release]) -> Result<()> {
        if self.records.is_none() {
            return Ok(());
        }
        for entry in &self.inventories {
            let unlisted: HashSet<Version> = entry.inventory.unlisted(releases)?.into_iter().collect();
            for release in releases.iter_mut().filter(|release| unlisted.contains(&release.version)) {
                if release.progress == Progress::Complete {
                    release.progress = Progress::Indexing;
                }
            }
        }
        Ok(())
    }

    fn inventory(&self, format: Format) -> Result<&dyn Inventory> {
        let found = self.inventories.iter().find(|entry| entry.format == format);
        Ok(found.with_context(|| format!("it holds no {format}s"))?.inventory.as_ref())
    }

    /// Writes the records that are missing. This must come before any other change.
    pub fn adopt(&self, contents: &Contents) -> Result<()> {
        let Some(records) = &self.records else { return Ok(()) };
        let (unrecorded, recorded): (Vec<&Release>, Vec<&Release>) =
            contents.releases.iter().partition(|release| contents.unrecorded.contains(&release.version));
        if unrecorded.is_empty() {
            return Ok(());
        }
        // The files of a release do not say which of the frontends with a version of their own it came with.
        for release in recorded.into_iter().filter(|release| release.has_independent_frontends()) {
            records.update(release, &|release| {
                release.share_independent_frontends(|_| true);
                Ok(())
            })?;
        }
        for release in unrecorded {
            records.update(release, &|_| Ok(()))?;
        }
        Ok(())
    }

    /// Applies `change` to `release`, and to its record, with what other publishers have written to that since.
    ///
    /// `change` may be called several times, and must then change nothing more.
    pub fn change(&self, release: &mut Release, change: &dyn Fn(&mut Release) -> Result<()>) -> Result<()> {
        match &self.records {
            Some(records) => *release = records.update(release, change)?,
            None => change(release)?,
        }
        Ok(())
    }

    /// Tells a service that keeps no records whether a release is yanked.
    pub fn note_yank(&self, release: &Release) -> Result<()> {
        self.inventories.iter().try_for_each(|entry| entry.inventory.note_yank(release))
    }

    /// Brings the indexes of `formats` up to date: from the records, or where there are none, from `releases`.
    pub fn write_indexes(&self, releases: &[Release], formats: &[Format]) -> Result<()> {
        let Some(records) = &self.records else { return self.inventories[0].inventory.write_indexes(releases) };
        let mut releases = records.read_all()?;
        for _ in 0..MOST_INDEX_ROUNDS {
            let affected: Vec<Release> = releases.iter().map(Release::without_spared_files).collect();
            for entry in self.inventories.iter().filter(|entry| formats.contains(&entry.format)) {
                entry.inventory.write_indexes(&affected)?;
            }
            records
                .write_json_index(&releases, self.destination.settings.parsed_public_url().ok().flatten().as_ref())?;
            // An index that was worked out from older records may have overwritten another publisher's.
            let current = records.read_all()?;
            if current == releases {
                break;
            }
            releases = current;
        }
        Ok(())
    }

    /// Writes an artifact to the local path `to`, as the file that was packaged.
    pub fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()> {
        self.inventory(artifact.format())?.fetch(artifact, to)
    }

    /// Deletes the files of releases that no index lists any more. A release's record goes last.
    pub fn delete(&self, expiring: &[Release], mut on_deleted: impl FnMut(&Release)) -> Result<()> {
        let mut kept = match &self.records {
            Some(records) => records.read_all()?,
            None => Vec::new(),
        };
        kept.retain(|release| expiring.iter().all(|other| other.version != release.version));
        for release in expiring {
            for entry in &self.inventories {
                entry.inventory.delete(&release.without_spared_files(), &kept)?;
            }
            if let Some(records) = &self.records {
                records.delete(&release.version)?;
            }
            on_deleted(release);
        }
        Ok(())
    }
}
