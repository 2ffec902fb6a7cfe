//! What `publish` reports for each destination.

use serde::Serialize;

use super::route::{FileAction, Route, RoutedFile};
use crate::formats;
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
        for route in routes.iter().filter(|route| route.destination.name == destination.name) {
            files.extend(&route.files);
            if !options.partial {
                indexes.extend(formats::of(route.format).index_title(destination.settings.kind));
            }
        }
        // The waves are the order of upload.
        files.sort_by_key(|routed| routed.wave());
        let files = files.into_iter().map(PlannedFile::new).collect();
        Self { name: destination.name.clone(), location: destination.location(), files, indexes }
    }
}

impl PlannedFile {
    fn new(routed: &RoutedFile<'_>) -> Self {
        let artifact = routed.file.artifact;
        Self { file: artifact.file_name(), size: artifact.size, action: routed.action }
    }
}
