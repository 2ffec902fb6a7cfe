//! Asks a destination what it already has, and decides what to do with each file. Nothing here changes it.
//!
//! The result is a route for each format: its repository at the destination, and the action for each file.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::holdings::Holdings;
use super::origins::OriginGuard;
use super::recording::Recording;
use super::route::{FileAction, Route, RoutedFile};
use super::{open, replacing};
use crate::manifest::Manifest;
use crate::model::destination::DestinationKind;
use crate::model::format::Format;
use crate::store::destination::Destination;
use crate::store::release::{Release, StoredArtifact};
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sign::Signer;
use crate::sys::error::Diagnostic;
use crate::sys::{progress, text, timings};

/// The inputs for surveying one destination.
#[derive(Debug)]
pub struct Survey<'a> {
    pub destination: &'a Destination<'a>,
    pub manifest: &'a Manifest,
    pub signer: Option<&'a Signer>,
    /// The output directory.
    pub out: &'a Path,
    pub options: PublishOptions,
}

/// What is to be done at one destination.
#[derive(Debug, Default)]
pub struct Findings<'a> {
    pub routes: Vec<Route<'a>>,
    /// It is missing for a service that writes its own indexes.
    pub recording: Option<Recording<'a>>,
}

impl<'a> Survey<'a> {
    /// Decides what to do with `files`, and adds any reason not to publish to `problems`.
    ///
    /// An error also becomes a problem. Requests run in the caller's thread pool.
    pub fn run(&self, files: &[&'a ReleaseFile<'a>], problems: &mut Vec<Diagnostic>) -> Findings<'a> {
        if !self.destination.has_own_indexes() {
            return Findings { routes: self.routes(files, &[], problems), recording: None };
        }
        let mut find = || {
            let holdings = Holdings::open(self.destination, self.out)?;
            let read = || holdings.read(Some(&self.manifest.version));
            let contents = timings::step("ask", &format!("releases at {}", self.destination.name), read)?;
            let routes = self.routes(files, &contents.releases, problems);
            let has_files = routes.iter().any(|route| !route.files.is_empty());
            let recording =
                if has_files { Some(Recording::new(holdings, contents, self.manifest, &routes)?) } else { None };
            Ok(Findings { routes, recording })
        };
        find().unwrap_or_else(|error| {
            problems.push(Diagnostic::of(&error));
            Findings::default()
        })
    }

    /// Makes a route for each format that the destination takes. `releases` are those that it holds.
    fn routes(
        &self,
        files: &[&'a ReleaseFile<'a>],
        releases: &[Release],
        problems: &mut Vec<Diagnostic>,
    ) -> Vec<Route<'a>> {
        let mut routes = Vec::new();
        for format in Format::all() {
            let files: Vec<_> = files.iter().copied().filter(|file| file.format() == format).collect();
            if files.is_empty() && self.destination.expected_variants(format).is_empty() {
                continue;
            }
            let subject = format!("{format}s at {}", self.destination.name);
            match timings::step("ask", &subject, || self.route(format, &files, releases, problems)) {
                Ok(route) => routes.push(route),
                Err(error) => problems.push(Diagnostic::of(&error)),
            }
        }
        routes
    }

    /// Fails if the destination has variants of other sources than this run. `routes` are those of all destinations.
    ///
    /// Returns `None` for the preview, which shows whatever was packaged, for GitHub, where one run sends all variants,
    /// and if this run has nothing to send there.
    pub fn origins(&self, routes: &'a [Route<'a>]) -> Result<Option<OriginGuard<'a>>> {
        let routes: Vec<_> = routes.iter().filter(|route| route.destination.name == self.destination.name).collect();
        let is_github = self.destination.settings.kind == DestinationKind::Github;
        if self.destination.is_local() || is_github || routes.iter().all(|route| route.files.is_empty()) {
            return Ok(None);
        }
        let store = open::record_store(self.destination, self.out)?;
        let guard = OriginGuard::new(self.destination, routes, self.manifest.origin.as_ref(), self.options, store)?;
        guard.check()?;
        Ok(Some(guard))
    }

    /// Makes the route of one format. It continues after a conflict or a missing variant, to find all problems at once.
    fn route(
        &self,
        format: Format,
        files: &[&'a ReleaseFile<'a>],
        releases: &[Release],
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Route<'a>> {
        let mut repository = open::repository(self.destination, format, self.manifest, self.signer, self.out)?;
        repository.prepare(files, self.options)?;
        let states: Vec<FileState> = files.par_iter().map(|file| repository.state(file)).collect::<Result<_>>()?;

        let mut routed_files = Vec::new();
        let mut conflicts = Vec::new();
        let mut damaged = Vec::new();
        for (file, state) in files.iter().zip(states) {
            let stored = repository.describe(file)?;
            match choose_action(state, &stored, self.destination, releases) {
                Some(action) => routed_files.push(RoutedFile { file, stored, action }),
                None if is_recorded(&stored, releases) => damaged.push(stored.path),
                None => conflicts.push(file.artifact.file_name()),
            }
        }
        if !damaged.is_empty() {
            let message = format!("changed since they were published: {}", damaged.join(", "));
            problems.push(Diagnostic::new(message).help("delete them there, and run this again to restore them"));
        }
        if !conflicts.is_empty() {
            let message = format!("already published with different contents: {}", conflicts.join(", "));
            let help = if self.destination.can_replace_files() {
                "a SNAPSHOT replaces only its own files: raise the version, and have {version} in each `variant-name`"
            } else {
                "a release never changes, so raise the version or pass --set-version"
            };
            problems.push(Diagnostic::new(message).help(help));
        }
        if must_be_complete(self.destination, self.options) {
            problems.extend(self.find_missing_variants(format, files, repository.as_ref())?);
        }
        // A run that has nothing to upload needs no permission to write.
        let has_uploads = routed_files.iter().any(RoutedFile::needs_upload);
        let access = if has_uploads { Some(repository.check_access()?) } else { None };
        Ok(Route { destination: self.destination, format, repository, files: routed_files, access })
    }

    /// Reports the variants that the destination expects, and that neither this run nor an earlier one provides.
    fn find_missing_variants(
        &self,
        format: Format,
        files: &[&ReleaseFile<'_>],
        repository: &dyn Repository,
    ) -> Result<Option<Diagnostic>> {
        let mut missing = Vec::new();
        let mut published_earlier = Vec::new();
        for variant in self.destination.expected_variants(format) {
            if !files.iter().any(|file| file.artifact.is_of(variant)) {
                let list = if repository.has_variant(variant)? { &mut published_earlier } else { &mut missing };
                list.push(variant.id().to_string());
            }
        }
        let has_programs = self.manifest.variants.iter().any(|variant| !variant.programs.is_empty());
        if format == Format::Wheel && has_programs && !published_earlier.is_empty() {
            progress::warn(format!(
                "the loader's wheel was packaged without {}, so it has no command for a program that only these have; \
                 if there is one, package all variants together, with --stages",
                text::short_list(published_earlier)
            ));
        }
        if missing.is_empty() {
            return Ok(None);
        }
        let message = format!("the release is incomplete without {}", missing.join(", "));
        let help = "package them too (--platform all), narrow the destination's `variants`, or pass --partial";
        Ok(Some(Diagnostic::new(message).help(help)))
    }
}

/// Returns whether a record says that this very file was published at its place.
fn is_recorded(artifact: &StoredArtifact, releases: &[Release]) -> bool {
    let mut known = releases.iter().filter(|release| release.is_indexed()).flat_map(|release| &release.artifacts);
    artifact.image.is_none() && known.any(|it| it.has_place_of(artifact) && it.sha256 == artifact.sha256)
}

/// Decides what to do with a file. `None` means that it conflicts with a published file which cannot be replaced.
fn choose_action(
    state: FileState,
    artifact: &StoredArtifact,
    destination: &Destination<'_>,
    releases: &[Release],
) -> Option<FileAction> {
    // A layout whose index is damaged has lost its tags, and only the records still know that one is taken.
    let is_other_image = |known: &StoredArtifact| known.has_place_of(artifact) && !known.is_same_entry(artifact);
    let is_tag_taken = artifact.image.is_some() && releases.iter().flat_map(Release::stored).any(is_other_image);
    match state {
        FileState::Same => Some(FileAction::Skip),
        FileState::Missing if !is_tag_taken => Some(FileAction::Upload),
        _ => replacing::may_replace(destination, artifact, releases).then_some(FileAction::Replace),
    }
}

/// Returns whether all the expected variants must be at the destination after this run.
///
/// Normally they must, because the loader package offers them all to users. The exceptions are `--partial`, which
/// publishes no loader, and the `local` preview, which shows whatever was packaged.
fn must_be_complete(destination: &Destination<'_>, options: PublishOptions) -> bool {
    !options.partial && !destination.is_local()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::plan::test_util::plan;

    const MATRIX: &str = "[publish.share]\nkind = 'dir'\npath = 'share'";

    fn destination<'a>(plan: &'a Plan, name: &str) -> Destination<'a> {
        Destination::new(plan, Path::new("dist"), name).unwrap()
    }

    #[test]
    fn a_release_must_be_complete_unless_it_is_partial_or_a_preview() {
        let plan = plan(MATRIX);
        let plain = PublishOptions::default();
        assert!(must_be_complete(&destination(&plan, "share"), plain));
        assert!(!must_be_complete(&destination(&plan, "share"), PublishOptions { partial: true, ..plain }));
        assert!(!must_be_complete(&destination(&plan, "local"), plain));
    }
}
