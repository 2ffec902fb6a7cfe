//! What a destination holds of one release. A `dir`, `s3` or `github` destination stores this as its record.
//!
//! A record is the release's manifest, narrowed to the destination, with each file's path there. For a destination
//! without records, the same description is put together from its own indexes.

mod artifact;

use std::cmp::Reverse;
use std::collections::BTreeSet;

use semver::Version;
use serde::{Deserialize, Serialize};

pub use self::artifact::{ImageFacts, Presence, StoredArtifact, Wave, WheelFacts};
use crate::manifest::{ArtifactKind, Manifest};
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::plan::platform::Platform;
use crate::plan::variant::VariantId;
use crate::plan::version;
use crate::stage::evidence::Verdict;
use crate::stage::origin::Origin;

/// One version of one project at one destination.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Release {
    pub name: String,
    pub version: Version,
    pub progress: Progress,
    /// Why it was yanked, if it was. The text may be empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
    /// The sources of all its variants, if they are known.
    pub origin: Option<Origin>,
    pub variants: Vec<ReleasedVariant>,
    pub artifacts: Vec<StoredArtifact>,
}

/// How far the last change of a release has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    /// Variants or loaders are missing, so no index may offer it.
    Uploading,
    /// The variants and loaders are there, and the indexes may not reflect it yet.
    Indexing,
    Complete,
    /// It is being deleted.
    Expiring,
}

/// The state of a release, as `status` reports it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum ReleaseState {
    Complete,
    Partial,
    Yanked,
}

/// A variant of a release, on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReleasedVariant {
    pub name: VariantName,
    pub platform: Platform,
    /// Its test verdict, unless only its packages know that.
    pub tests: Option<Verdict>,
}

impl Release {
    /// Starts a release without files.
    pub fn new(name: &str, version: Version, progress: Progress) -> Self {
        let name = name.to_owned();
        Self { name, version, progress, yanked: None, origin: None, variants: Vec::new(), artifacts: Vec::new() }
    }

    /// Describes what one run of `publish` sends: `artifacts`, with the variants and the origin of its manifest.
    pub fn of_run(manifest: &Manifest, artifacts: Vec<StoredArtifact>) -> Self {
        let mut release = Self::new(&manifest.name, manifest.version.clone(), Progress::Uploading);
        release.origin = manifest.origin.clone();
        for artifact in artifacts {
            let mut rows = manifest.variants.iter();
            let row = rows
                .find(|row| artifact.variant.as_ref() == Some(&row.name) && artifact.platform == Some(row.platform));
            release.add(artifact, row.map(|row| row.tests));
        }
        release
    }

    /// Adds an artifact, and the row of its variant with the verdict `tests`.
    pub fn add(&mut self, artifact: StoredArtifact, tests: Option<Verdict>) {
        if let Some(VariantId { platform, name }) = artifact.variant_id() {
            self.set_row(ReleasedVariant { name, platform, tests });
        }
        self.artifacts.push(artifact);
    }

    fn set_row(&mut self, row: ReleasedVariant) {
        match self.variants.iter_mut().find(|known| known.name == row.name && known.platform == row.platform) {
            Some(known) => known.tests = row.tests.or(known.tests),
            None => self.variants.push(row),
        }
    }

    /// Returns the verdict of a variant, if the release has one for it.
    pub fn tests_of(&self, id: &VariantId) -> Option<Verdict> {
        self.variants.iter().find(|row| row.name == id.name && row.platform == id.platform)?.tests
    }

    /// Joins the parts that were found of each version, and sorts the releases, the oldest first.
    pub fn join_all(parts: impl IntoIterator<Item = Self>) -> Vec<Self> {
        let mut parts: Vec<Self> = parts.into_iter().collect();
        parts.sort_by_cached_key(|part| version::precedence(&part.version));
        let mut releases: Vec<Self> = Vec::new();
        for part in parts {
            match releases.last_mut() {
                Some(release) if release.version == part.version => release.join(part),
                _ => releases.push(part),
            }
        }
        releases.iter_mut().for_each(Self::sort);
        releases
    }

    /// Adds another part of the same release. It is complete only if both parts are.
    fn join(&mut self, other: Self) {
        self.progress = self.progress.min(other.progress);
        self.yanked = self.yanked.take().or(other.yanked);
        for row in other.variants {
            self.set_row(row);
        }
        self.artifacts.extend(other.artifacts);
    }

    /// Takes in the artifacts of a run, each in place of the one that had its name.
    pub fn take_in(&mut self, run: &Self) {
        let has_all_variants = self.variant_ids().is_subset(&run.variant_ids());
        self.origin = match (self.origin.take(), &run.origin) {
            (known, None) if has_all_variants => known,
            (_, Some(origin)) if has_all_variants => Some(origin.clone()),
            (Some(known), Some(origin)) => {
                let mut origin = origin.clone();
                origin.merge(&known);
                Some(origin)
            }
            _ => None,
        };
        for artifact in &run.artifacts {
            let shared = artifact.shared || self.artifacts.iter().any(|it| it.shared && it.is_same_entry(artifact));
            self.artifacts.retain(|known| !known.is_same_entry(artifact));
            for known in &mut self.artifacts {
                if known.has_name_of(artifact) && !is_one_of_several_wheels(known, run) {
                    known.presence = Presence::Superseded;
                }
            }
            self.artifacts.push(StoredArtifact { shared, ..artifact.clone() });
        }
        for row in &run.variants {
            self.set_row(row.clone());
        }
        self.sort();
    }

    /// Marks all files as no longer part of the release, because a run with other sources is replacing it.
    pub fn supersede(&mut self) {
        for artifact in &mut self.artifacts {
            artifact.presence = Presence::Superseded;
        }
        self.variants.clear();
        self.origin = None;
    }

    /// Whether any frontend of it has a version of its own.
    pub fn has_independent_frontends(&self) -> bool {
        self.artifacts.iter().any(|artifact| artifact.is_independent_of(&self.version))
    }

    /// Marks the files of such frontends as shared, if `is_shared` selects them.
    pub fn share_independent_frontends(&mut self, is_shared: impl Fn(&StoredArtifact) -> bool) {
        for artifact in &mut self.artifacts {
            artifact.shared |= artifact.is_independent_of(&self.version) && is_shared(artifact);
        }
    }

    /// Returns a copy without the files that its withdrawal must not affect.
    pub fn without_spared_files(&self) -> Self {
        let mut release = self.clone();
        release.artifacts.retain(|artifact| !(artifact.shared && self.is_withdrawn()));
        release
    }

    /// Sorts the variants and artifacts, so that a record does not depend on the order of the runs that wrote it.
    fn sort(&mut self) {
        self.variants.sort_by(|a, b| (a.platform, &a.name).cmp(&(b.platform, &b.name)));
        self.artifacts.sort_by_cached_key(|artifact| {
            let digest = artifact.image.as_ref().map(|image| image.manifest.digest.clone());
            (artifact.wave(), artifact.variant_id(), artifact.kind, artifact.path.clone(), digest)
        });
    }

    /// Returns the artifacts that are at the destination and belong to the release.
    pub fn stored(&self) -> impl Iterator<Item = &StoredArtifact> {
        self.artifacts.iter().filter(|artifact| artifact.presence == Presence::Stored)
    }

    /// Returns the artifacts that belong to the release and are not at the destination.
    pub fn missing(&self) -> impl Iterator<Item = &StoredArtifact> {
        self.artifacts.iter().filter(|artifact| artifact.presence == Presence::Pending)
    }

    /// Returns those of [`Self::stored`] that are of one kind.
    pub fn stored_of(&self, kind: ArtifactKind) -> impl Iterator<Item = &StoredArtifact> {
        self.stored().filter(move |artifact| artifact.kind == kind)
    }

    /// Returns its files of one format that no release in `kept` has too, each before those that it depends on.
    pub fn files_to_delete(&self, format: Format, kept: &[Self]) -> Vec<&StoredArtifact> {
        let is_kept = |artifact: &StoredArtifact| {
            kept.iter().flat_map(|release| &release.artifacts).any(|other| other.has_place_of(artifact))
        };
        let mut files: Vec<&StoredArtifact> = self.artifacts.iter().collect();
        files.retain(|artifact| artifact.format() == format && !is_kept(artifact));
        files.sort_by_key(|artifact| Reverse((artifact.wave(), artifact.kind == ArtifactKind::Pom)));
        files
    }

    /// Returns the variants that belong to the release, whether or not their files have arrived.
    pub fn variant_ids(&self) -> BTreeSet<VariantId> {
        let current = self.artifacts.iter().filter(|artifact| artifact.presence != Presence::Superseded);
        current.filter_map(StoredArtifact::variant_id).collect()
    }

    /// Whether its variants and loaders have all been published, and it is not being deleted.
    pub fn is_indexed(&self) -> bool {
        matches!(self.progress, Progress::Indexing | Progress::Complete)
    }

    /// Whether resolvers may choose it.
    pub fn is_offered(&self) -> bool {
        self.is_indexed() && self.yanked.is_none()
    }

    /// Whether indexes must stop offering it.
    pub fn is_withdrawn(&self) -> bool {
        self.yanked.is_some() || self.progress == Progress::Expiring
    }

    pub fn state(&self) -> ReleaseState {
        let lacks_files = self.missing().next().is_some();
        match self.progress {
            Progress::Uploading | Progress::Complete if self.yanked.is_some() => ReleaseState::Yanked,
            Progress::Complete if !lacks_files => ReleaseState::Complete,
            _ => ReleaseState::Partial,
        }
    }
}

/// Returns whether `run` has this very wheel. A frontend may have a wheel for each platform, all under one name.
fn is_one_of_several_wheels(known: &StoredArtifact, run: &Release) -> bool {
    run.artifacts.iter().any(|artifact| artifact.is_same_entry(known))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::digest::Sha256;

    fn jar(variant: &str, path: &str) -> StoredArtifact {
        let id = VariantId { platform: Platform::LinuxX86_64, name: variant.parse().unwrap() };
        let coordinates = format!("org:demo:1.0-SNAPSHOT:{variant}").parse().unwrap();
        StoredArtifact::new(ArtifactKind::Jar, coordinates, path.to_owned()).of_variant(&id)
    }

    fn release(commit: Option<&str>, artifacts: &[StoredArtifact]) -> Release {
        let mut release = Release::new("demo", Version::new(1, 0, 0), Progress::Complete);
        let origin = serde_json::json!({ "commit": commit, "dirty": false, "lock": Sha256::of("") });
        release.origin = commit.map(|_| serde_json::from_value(origin).unwrap());
        for artifact in artifacts {
            release.add(artifact.clone(), Some(Verdict::Passed));
        }
        release
    }

    #[test]
    fn a_later_build_supersedes_only_the_file_of_its_own_name() {
        let mut record = release(None, &[jar("cpu", "cpu-1.jar"), jar("mkl", "mkl-1.jar")]);
        record.take_in(&release(None, &[jar("cpu", "cpu-2.jar")]));
        let stored: Vec<&str> = record.stored().map(StoredArtifact::file_name).collect();
        assert_eq!(stored, ["cpu-2.jar", "mkl-1.jar"]);
        assert_eq!(record.artifacts.len(), 3);
    }

    #[test]
    fn a_run_does_not_vouch_for_the_sources_of_variants_that_it_lacks() {
        let mut record = release(None, &[jar("cpu", "cpu.jar")]);
        record.take_in(&release(Some("01ab"), &[jar("mkl", "mkl.jar")]));
        assert_eq!(record.origin, None);
        record.take_in(&release(Some("01ab"), &[jar("cpu", "cpu.jar"), jar("mkl", "mkl.jar")]));
        assert_eq!(record.origin.unwrap().commit.unwrap(), "01ab");
    }

    #[test]
    fn a_release_is_complete_or_yanked_only_once_its_indexes_say_so() {
        let state = |progress, yanked: Option<&str>, presence| {
            let artifacts = [StoredArtifact { presence, ..jar("cpu", "cpu.jar") }];
            Release { progress, yanked: yanked.map(str::to_owned), ..release(None, &artifacts) }.state()
        };
        assert_eq!(state(Progress::Complete, None, Presence::Stored), ReleaseState::Complete);
        assert_eq!(state(Progress::Complete, Some(""), Presence::Stored), ReleaseState::Yanked);
        assert_eq!(state(Progress::Complete, None, Presence::Pending), ReleaseState::Partial);
        assert_eq!(state(Progress::Indexing, Some(""), Presence::Stored), ReleaseState::Partial);
        assert_eq!(state(Progress::Expiring, None, Presence::Stored), ReleaseState::Partial);
    }
}
