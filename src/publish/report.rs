//! What `publish` reports for each destination.

use serde::Serialize;

use super::route::{FileAction, Route, RoutedFile};
use crate::formats;
use crate::store::Access;
use crate::store::destination::Destination;
use crate::store::repository::PublishOptions;

/// What was sent to a destination, or with `--dry-run` would be.
#[derive(Debug, Serialize)]
pub struct DestinationReport {
    pub name: String,
    /// The destination's directory or address.
    pub location: String,
    /// The variants' files, then the loaders, then the frontends.
    pub files: Vec<PlannedFile>,
    /// The titles of the indexes that are brought up to date after the files.
    pub indexes: Vec<&'static str>,
    pub access: AccessReport,
    /// Why the permission to write could not be checked.
    pub access_reason: Option<String>,
    /// What the user should know of the service's limits.
    pub warnings: Vec<String>,
}

/// What was known of the permission to write, before anything was sent.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum AccessReport {
    Granted,
    NotChecked,
    /// There was no file to send.
    NotNeeded,
}

/// One file in a report.
#[derive(Debug, Serialize)]
pub struct PlannedFile {
    /// The file's name, without its directory.
    pub file: String,
    pub size: u64,
    pub action: FileAction,
}

impl DestinationReport {
    /// Builds the report for `destination` from its routes, each of which has one format's files and their actions.
    pub(super) fn new(destination: &Destination<'_>, routes: &[Route<'_>], options: PublishOptions) -> Self {
        let mut files: Vec<&RoutedFile<'_>> = Vec::new();
        let mut indexes = Vec::new();
        let mut access = AccessReport::NotNeeded;
        let mut access_reason = None;
        let mut warnings = Vec::new();
        for route in routes.iter().filter(|route| route.destination.name == destination.name) {
            files.extend(&route.files);
            match &route.access {
                Some(Access::NotChecked(reason)) => {
                    access = AccessReport::NotChecked;
                    access_reason = Some(reason.clone());
                }
                Some(Access::Granted) if access_reason.is_none() => access = AccessReport::Granted,
                _ => {}
            }
            let uploads: Vec<_> = route.uploads().map(|routed| routed.file).collect();
            if !uploads.is_empty() {
                warnings.extend(route.repository.warnings(&uploads));
            }
            if !options.partial {
                indexes.extend(formats::of(route.format).index_title(destination.settings.kind));
            }
        }
        // The waves are the order of upload.
        files.sort_by_key(|routed| routed.wave());
        let files = files.into_iter().map(PlannedFile::new).collect();
        Self {
            name: destination.name.clone(),
            location: destination.location(),
            files,
            indexes,
            access,
            access_reason,
            warnings,
        }
    }
}

impl PlannedFile {
    fn new(routed: &RoutedFile<'_>) -> Self {
        let artifact = routed.file.artifact;
        Self { file: artifact.file_name(), size: artifact.size, action: routed.action }
    }
}
