//! The releases that a project's destinations hold, as far as they could be read.

use semver::Version;

use crate::plan::version;
use crate::store::destination::Destination;
use crate::store::release::{Release, ReleaseState};

#[derive(Debug)]
pub struct PublishedReleases<'a> {
    pub destinations: Vec<DestinationReleases<'a>>,
}

/// The releases at one destination, the oldest first.
#[derive(Debug)]
pub struct DestinationReleases<'a> {
    pub destination: Destination<'a>,
    pub releases: Vec<Release>,
}

impl DestinationReleases<'_> {
    /// Returns the releases that are complete and not yanked.
    pub fn usable(&self) -> impl DoubleEndedIterator<Item = &Release> {
        self.releases.iter().filter(|release| release.state() == ReleaseState::Complete)
    }
}

impl PublishedReleases<'_> {
    /// Returns the newest usable release that `is_wanted` accepts. Prereleases do not count, as they may be expired.
    ///
    /// A version that is yanked at any destination does not count either.
    pub fn last_release(&self, is_wanted: impl Fn(&Release) -> bool) -> Option<&Release> {
        let usable = self.destinations.iter().flat_map(DestinationReleases::usable);
        let wanted = usable.filter(|it| it.version.pre.is_empty() && !self.is_yanked(&it.version) && is_wanted(it));
        wanted.max_by_key(|release| (version::precedence(&release.version), release.artifacts.len()))
    }

    fn is_yanked(&self, version: &Version) -> bool {
        let mut releases = self.destinations.iter().flat_map(|found| &found.releases);
        releases.any(|release| release.version == *version && release.yanked.is_some())
    }
}
