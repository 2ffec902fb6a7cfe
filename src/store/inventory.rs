//! The interface through which releases are found, fetched, indexed and deleted, in one format at any destination.

use std::fmt::Debug;
use std::path::Path;

use anyhow::Result;
use semver::Version;

use super::release::{Release, StoredArtifact};

/// Which releases to look for.
#[derive(Clone, Copy, Debug)]
pub struct Search<'a> {
    /// The only version that is needed, if there is one. Others may be found too.
    pub version: Option<&'a Version>,
    /// The releases that have records, and so need not be looked at.
    pub recorded: &'a [Release],
}

impl Search<'_> {
    /// Returns whether a version is needed and has no record.
    pub fn wants(&self, version: &Version) -> bool {
        self.version.is_none_or(|wanted| wanted == version)
            && !self.recorded.iter().any(|release| release.version == *version)
    }
}

/// All releases of one project, in one format at one destination. Each change can be interrupted and repeated.
pub trait Inventory: Debug + Send + Sync {
    /// Describes releases from the format's own indexes and files.
    fn discover(&self, search: Search<'_>) -> Result<Vec<Release>>;

    /// Returns the versions among the recorded `releases` that the indexes ought to list, and do not.
    fn unlisted(&self, _releases: &[Release]) -> Result<Vec<Version>> {
        Ok(Vec::new())
    }

    /// Writes an artifact to the local path `to`, as the file that was packaged.
    fn fetch(&self, artifact: &StoredArtifact, to: &Path) -> Result<()>;

    /// Notes whether a release is yanked, where neither a record nor an index holds that.
    fn note_yank(&self, _release: &Release) -> Result<()> {
        Ok(())
    }

    /// Makes the indexes agree with `releases`. Entries of versions that are not among them are kept.
    fn write_indexes(&self, _releases: &[Release]) -> Result<()> {
        Ok(())
    }

    /// Deletes the files of a release that no index lists any more, except those that a release in `kept` has too.
    fn delete(&self, _release: &Release, _kept: &[Release]) -> Result<()> {
        Ok(())
    }
}
