//! Asks a destination what it already has, and decides what to do with each file. Nothing here changes it.
//!
//! The result is a route for each format: its repository at the destination, and the action for each file.

use std::path::Path;

use anyhow::Result;
use rayon::prelude::*;

use super::open;
use super::origins::OriginGuard;
use super::route::{FileAction, Route, RoutedFile};
use crate::model::format::Format;
use crate::stage::origin::Origin;
use crate::store::destination::Destination;
use crate::store::repository::{FileState, PublishOptions, ReleaseFile, Repository};
use crate::store::sign::Signer;
use crate::sys::error::Diagnostic;
use crate::sys::timings;

/// The inputs for surveying one destination.
#[derive(Debug)]
pub struct Survey<'a> {
    pub destination: &'a Destination<'a>,
    pub signer: Option<&'a Signer>,
    /// The output directory.
    pub out: &'a Path,
    pub options: PublishOptions,
}

impl<'a> Survey<'a> {
    /// Makes a route for each format that the destination takes, and adds any reason not to publish to `problems`.
    ///
    /// An error also becomes a problem, and its format gets no route. Requests run in the caller's thread pool.
    pub fn routes(&self, files: &[&'a ReleaseFile<'a>], problems: &mut Vec<Diagnostic>) -> Vec<Route<'a>> {
        let mut routes = Vec::new();
        for format in Format::all() {
            let files: Vec<_> = files.iter().copied().filter(|file| file.format() == format).collect();
            if files.is_empty() && self.destination.expected_variants(format).is_empty() {
                continue;
            }
            let subject = format!("{format}s at {}", self.destination.name);
            match timings::step("ask", &subject, || self.route(format, &files, problems)) {
                Ok(route) => routes.push(route),
                Err(error) => problems.push(Diagnostic::of(&error)),
            }
        }
        routes
    }

    /// Fails if the destination has variants of other sources than `origin`. `routes` are those of all destinations.
    ///
    /// Returns `None` for the preview, which shows whatever was packaged, and if this run has nothing to send there.
    pub fn origins(&self, routes: &'a [Route<'a>], origin: Option<&'a Origin>) -> Result<Option<OriginGuard<'a>>> {
        let routes: Vec<_> = routes.iter().filter(|route| route.destination.name == self.destination.name).collect();
        if self.destination.is_local() || routes.iter().all(|route| route.files.is_empty()) {
            return Ok(None);
        }
        let store = open::record_store(self.destination, self.out)?;
        let guard = OriginGuard::new(self.destination, routes, origin, self.options, store)?;
        guard.check()?;
        Ok(Some(guard))
    }

    /// Makes the route of one format. It continues after a conflict or a missing variant, to find all problems at once.
    fn route(
        &self,
        format: Format,
        files: &[&'a ReleaseFile<'a>],
        problems: &mut Vec<Diagnostic>,
    ) -> Result<Route<'a>> {
        let mut repository = open::repository(self.destination, format, self.signer, self.out)?;
        repository.prepare(files, self.options)?;
        let states: Vec<FileState> = files.par_iter().map(|file| repository.state(file)).collect::<Result<_>>()?;

        let mut routed_files = Vec::new();
        let mut conflicts = Vec::new();
        for (file, state) in files.iter().zip(states) {
            match choose_action(state, self.destination) {
                Some(action) => routed_files.push(RoutedFile { file, action }),
                None => conflicts.push(file.artifact.file_name()),
            }
        }
        if !conflicts.is_empty() {
            let message = format!("already published with different contents: {}", conflicts.join(", "));
            let help = "a release never changes, so raise the version or pass --set-version";
            problems.push(Diagnostic::new(message).help(help));
        }
        if must_be_complete(self.destination, self.options) {
            problems.extend(self.find_missing_variants(format, files, repository.as_ref())?);
        }
        // A run that has nothing to upload needs no permission to write.
        if routed_files.iter().any(RoutedFile::needs_upload) {
            repository.check_access()?;
        }
        Ok(Route { destination: self.destination, format, repository, files: routed_files })
    }

    /// Reports the variants that the destination expects, and that neither this run nor an earlier one provides.
    fn find_missing_variants(
        &self,
        format: Format,
        files: &[&ReleaseFile<'_>],
        repository: &dyn Repository,
    ) -> Result<Option<Diagnostic>> {
        let mut missing = Vec::new();
        for variant in self.destination.expected_variants(format) {
            let is_in_this_run = files.iter().any(|file| file.artifact.is_of(variant));
            if !is_in_this_run && !repository.has_variant(variant)? {
                missing.push(variant.id().to_string());
            }
        }
        if missing.is_empty() {
            return Ok(None);
        }
        let message = format!("the release is incomplete without {}", missing.join(", "));
        let help = "package them too (--platform all), narrow the destination's `variants`, or pass --partial";
        Ok(Some(Diagnostic::new(message).help(help)))
    }
}

/// Decides what to do with a file. `None` means that it conflicts with a published file which cannot be replaced.
fn choose_action(state: FileState, destination: &Destination<'_>) -> Option<FileAction> {
    match state {
        FileState::Missing => Some(FileAction::Upload),
        FileState::Same => Some(FileAction::Skip),
        FileState::Different if destination.can_replace_files() => Some(FileAction::Replace),
        FileState::Different => None,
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
    use crate::plan::version::Versions;

    const MATRIX: &str =
        "[publish.share]\nkind = 'dir'\npath = 'share'\n[publish.index]\nkind = 'pypi'\nurl = 'https://example.org'";

    fn destination<'a>(plan: &'a Plan, name: &str) -> Destination<'a> {
        Destination::new(plan, Path::new("dist"), name).unwrap()
    }

    #[test]
    fn only_the_preview_replaces_the_files_of_a_release() {
        let plan = plan(MATRIX);
        let share = destination(&plan, "share");
        assert_eq!(choose_action(FileState::Missing, &share), Some(FileAction::Upload));
        assert_eq!(choose_action(FileState::Same, &share), Some(FileAction::Skip));
        assert_eq!(choose_action(FileState::Different, &share), None);
        assert_eq!(choose_action(FileState::Different, &destination(&plan, "local")), Some(FileAction::Replace));
    }

    #[test]
    fn a_snapshot_is_replaced_except_at_a_python_index() {
        let mut plan = plan(MATRIX);
        plan.versions = Versions::new("1.5.0-SNAPSHOT".parse().unwrap()).unwrap();
        assert_eq!(choose_action(FileState::Different, &destination(&plan, "share")), Some(FileAction::Replace));
        assert_eq!(choose_action(FileState::Different, &destination(&plan, "index")), None);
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
