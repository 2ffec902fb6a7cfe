//! The stage store's indexes. There is one for each commit and one for each version.
//!
//! A stage is the directory with one variant's built files. The store keeps each stage as an archive.

use anyhow::{Result, bail};
use semver::Version;
use serde::{Deserialize, Serialize};

use crate::model::variant_name::VariantName;
use crate::plan::platform::Platform;
use crate::plan::variant::VariantId;
use crate::stage::evidence::Verdict;
use crate::sys::digest::Sha256;
use crate::sys::json;

/// One stage in the store, as the indexes and the JSON of `stage push` and `stage pull` describe it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredStage {
    pub variant: VariantName,
    pub platform: Platform,
    pub commit: String,
    pub version: Version,
    pub tests: Verdict,
    /// The digest of the sources that it was built from. The oldest entries lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) sources: Option<Sha256>,
    /// The digest of the digests of its libraries, by which two builds are compared.
    pub(super) libraries: Sha256,
    /// The digest of its archive, which is also the archive's name.
    pub(super) sha256: Sha256,
}

impl StoredStage {
    pub fn id(&self) -> VariantId {
        VariantId { platform: self.platform, name: self.variant.clone() }
    }

    /// Returns whether both have the same variant, platform, commit and version. An index has one entry for each build.
    pub(super) fn is_same_build(&self, other: &Self) -> bool {
        self.id() == other.id() && self.commit == other.commit && self.version == other.version
    }

    /// Returns whether both are of one commit and version, and yet were built from different files.
    ///
    /// That happens if checkouts differ in their line endings, their Git LFS files or their submodules.
    pub(super) fn has_other_sources_than(&self, other: &Self) -> bool {
        let differ = self.sources.zip(other.sources).is_some_and(|(own, others)| own != others);
        differ && self.commit == other.commit && self.version == other.version
    }

    /// Returns whether this stage passed its tests and `stored` did not, which is the only reason to replace a stage.
    pub(super) fn improves_on(&self, stored: &Self) -> bool {
        self.tests == Verdict::Passed && stored.tests != Verdict::Passed
    }
}

/// The contents of one index file.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct StageIndex {
    /// The stages in the order in which they were first pushed.
    pub stages: Vec<StoredStage>,
}

impl StageIndex {
    /// Parses an index file. One that does not exist is empty.
    pub fn parse(bytes: Option<&[u8]>) -> Result<Self> {
        match bytes {
            Some(bytes) => json::parse(bytes, "the stage store's index"),
            None => Ok(Self::default()),
        }
    }
}

/// Returns the contents of an index file with `stage` added.
///
/// An existing entry for the same build is replaced only if `stage` improves on it. Fails if their libraries differ.
pub fn with_stage(old_index: Option<&[u8]>, stage: &StoredStage) -> Result<Vec<u8>> {
    let mut index = StageIndex::parse(old_index)?;
    if let Some(other) = index.stages.iter().find(|listed| listed.has_other_sources_than(stage)) {
        bail!("another run has stored {} of this commit from different sources than {}", other.id(), stage.id());
    }
    match index.stages.iter_mut().find(|listed| listed.is_same_build(stage)) {
        Some(listed) if listed.libraries != stage.libraries => {
            bail!("another run has stored different libraries for {} of this commit", stage.id())
        }
        Some(listed) if stage.improves_on(listed) => *listed = stage.clone(),
        Some(_) => return Ok(old_index.unwrap_or_default().to_vec()),
        None => index.stages.push(stage.clone()),
    }
    Ok(json::to_text(&index)?.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn stage(tests: Verdict, libraries: &str) -> StoredStage {
        StoredStage {
            variant: "cpu".parse().unwrap(),
            platform: Platform::LinuxX86_64,
            commit: "abc".to_owned(),
            version: Version::new(1, 0, 0),
            tests,
            sources: None,
            libraries: Sha256::of(libraries),
            sha256: Sha256::of(tests.to_string()),
        }
    }

    fn listed_after(first: &StoredStage, second: &StoredStage) -> Result<Vec<StoredStage>> {
        let index = with_stage(Some(&with_stage(None, first)?), second)?;
        Ok(StageIndex::parse(Some(&index))?.stages)
    }

    #[test]
    fn a_stage_that_passed_wins_in_either_order() {
        let untested = stage(Verdict::Untested, "same");
        let passed = [stage(Verdict::Passed, "same")];
        assert_eq!(listed_after(&untested, &passed[0]).unwrap(), passed);
        assert_eq!(listed_after(&passed[0], &untested).unwrap(), passed);
    }

    #[test]
    fn different_libraries_are_refused_only_for_the_same_commit() {
        let first = stage(Verdict::Untested, "one");
        let second = stage(Verdict::Passed, "two");
        assert!(listed_after(&first, &second).unwrap_err().to_string().contains("different libraries"));
        assert_eq!(listed_after(&first, &StoredStage { commit: "def".to_owned(), ..second }).unwrap().len(), 2);
    }
}
