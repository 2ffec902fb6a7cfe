//! What is to be done with each file at a destination.

use serde::Serialize;

use crate::model::format::Format;
use crate::plan::variant::Variant;
use crate::store::Access;
use crate::store::destination::Destination;
use crate::store::release::{StoredArtifact, Wave};
use crate::store::repository::{ReleaseFile, Repository};

/// One format at one destination, with the files that go there.
#[derive(Debug)]
pub struct Route<'a> {
    pub destination: &'a Destination<'a>,
    pub format: Format,
    pub repository: Box<dyn Repository + 'a>,
    pub files: Vec<RoutedFile<'a>>,
    /// What the check of the credentials has shown. A route without uploads needs no permission, and is not checked.
    pub access: Option<Access>,
}

/// A file of a route, and what is to be done with it.
#[derive(Debug)]
pub struct RoutedFile<'a> {
    pub file: &'a ReleaseFile<'a>,
    /// Its entry in the record of the release.
    pub stored: StoredArtifact,
    pub action: FileAction,
}

/// What `publish` does with one file at one destination.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(rename_all = "lowercase")]
pub enum FileAction {
    Upload,
    /// The file takes the place of one with different contents.
    Replace,
    /// The destination already has the file, with the same contents.
    Skip,
}

impl RoutedFile<'_> {
    /// Returns the wave in which the file is uploaded.
    pub fn wave(&self) -> Wave {
        self.stored.wave()
    }

    pub fn needs_upload(&self) -> bool {
        self.action != FileAction::Skip
    }
}

impl<'a> Route<'a> {
    /// Returns whether this run has any file of `variant` for the route, even one that is already published.
    pub fn has_files_of(&self, variant: &Variant) -> bool {
        self.files.iter().any(|routed| routed.file.artifact.is_of(variant))
    }

    /// Returns the files that have to be sent.
    pub fn uploads(&self) -> impl Iterator<Item = &RoutedFile<'a>> {
        self.files.iter().filter(|routed| routed.needs_upload())
    }

    /// Returns the files that belong to any of `waves`, including those that are already published.
    pub fn files_of(&self, waves: &[Wave]) -> Vec<&'a ReleaseFile<'a>> {
        self.files.iter().filter(|routed| waves.contains(&routed.wave())).map(|routed| routed.file).collect()
    }
}
