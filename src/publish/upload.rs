//! Uploads the files and writes the indexes, in an order in which nothing ever points at a missing file.
//!
//! A route is one format at one destination, with its files. The files go in three waves: the variants, then the
//! loaders, which pick among the variants, and then the frontends, which are the project's packages that use a loader.
//! Each wave is complete at all destinations before the next one starts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::recording::Recording;
use super::route::{Route, RoutedFile};
use super::service::pypi::NewProjectRefused;
use crate::model::destination::DestinationKind;
use crate::store::Access;
use crate::store::release::Wave;
use crate::store::repository::PublishOptions;
use crate::sys::error::Diagnostic;
use crate::sys::{jobs, progress, timings};

const ALL_WAVES: [Wave; 3] = [Wave::Variants, Wave::Loaders, Wave::Frontends];

/// The sending of one release to all its destinations. Requests run in the caller's thread pool.
#[derive(Debug)]
pub struct Upload<'a> {
    routes: &'a [Route<'a>],
    recordings: &'a [Recording<'a>],
    /// The destinations that cannot take the rest of the release today, with the reasons. The others go on.
    held_back: Mutex<BTreeMap<&'a str, Diagnostic>>,
}

/// One file that has to be sent to one destination.
#[derive(Clone, Copy, Debug)]
struct PendingUpload<'a> {
    route: &'a Route<'a>,
    routed: &'a RoutedFile<'a>,
}

/// When a file is sent. The phases follow each other in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// One file for each server whose access could not be checked, so that a refusal leaves the others untouched.
    Probe,
    Variants,
    /// A loader whose name is still free at a public index, although its variants are not there yet.
    Claim,
    /// A Python index takes nothing back, and its token may last only minutes, so its variants go after the others.
    IndexVariants,
    Loaders,
    Frontends,
}

impl Phase {
    fn of(route: &Route<'_>, routed: &RoutedFile<'_>) -> Self {
        let is_index = route.destination.settings.kind == DestinationKind::Pypi;
        let is_unchecked = matches!(route.access, Some(Access::NotChecked(_)));
        match routed.wave() {
            Wave::Variants if is_index => Self::IndexVariants,
            Wave::Variants if is_unchecked && is_smallest_variant_file(route, routed) => Self::Probe,
            Wave::Variants => Self::Variants,
            Wave::Loaders if route.repository.claims_name(routed.file) => Self::Claim,
            Wave::Loaders => Self::Loaders,
            Wave::Frontends => Self::Frontends,
        }
    }
}

fn is_smallest_variant_file(route: &Route<'_>, routed: &RoutedFile<'_>) -> bool {
    let of_variants = route.uploads().filter(|other| other.wave() == Wave::Variants);
    of_variants.min_by_key(|other| other.file.artifact.size).is_some_and(|smallest| std::ptr::eq(smallest, routed))
}

impl<'a> Upload<'a> {
    pub fn new(routes: &'a [Route<'a>], recordings: &'a [Recording<'a>]) -> Self {
        Self { routes, recordings, held_back: Mutex::default() }
    }

    /// Has each service do what can fail early and be taken back, such as Central's validation.
    pub fn begin(&self) -> Result<()> {
        for route in self.routes {
            let name = &route.destination.name;
            let result = route.repository.begin(&route.files_of(&ALL_WAVES));
            result.with_context(|| format!("nothing was published: {name}"))?;
        }
        Ok(())
    }

    /// Uploads the variants' files of all routes.
    pub fn send_variants(&self) -> Result<()> {
        self.recordings.iter().try_for_each(Recording::begin)?;
        for phase in [Phase::Probe, Phase::Variants, Phase::Claim, Phase::IndexVariants] {
            self.upload_phase(phase)?;
        }
        self.recordings.iter().try_for_each(|recording| recording.arrived(Wave::Variants))
    }

    /// Carries out the rest of all routes, after [`Self::send_variants`].
    pub fn complete_release(&self, options: PublishOptions) -> Result<()> {
        // Loaders and indexes point at all variants, so they wait for the run that completes the release.
        if options.partial {
            return self.recordings.iter().try_for_each(Recording::write_indexes);
        }

        self.upload_phase(Phase::Loaders)?;
        self.commit(&[Wave::Variants, Wave::Loaders])?;
        for recording in self.recordings {
            recording.arrived(Wave::Loaders)?;
            recording.offer()?;
            recording.write_indexes()?;
        }

        // Frontends depend on the loaders and variants, so they wait for the indexes through which clients find those.
        if self.routes.iter().any(|route| !route.files_of(&[Wave::Frontends]).is_empty()) {
            self.upload_phase(Phase::Frontends)?;
            self.commit(&[Wave::Frontends])?;
            for recording in self.recordings {
                recording.arrived(Wave::Frontends)?;
                recording.write_indexes()?;
            }
        }
        self.recordings.iter().try_for_each(Recording::complete)?;
        self.finish()
    }

    /// Fails if any destination has not taken all of the release.
    pub fn fail_if_held_back(&self) -> Result<()> {
        let mut problems: Vec<Diagnostic> = jobs::lock(&self.held_back).values().cloned().collect();
        if problems.is_empty() {
            return Ok(());
        }
        for route in self.routes.iter().filter(|route| is_announcement(route)) {
            problems
                .push(Diagnostic::new("its release is published last, and has to wait").about(&route.destination.name));
        }
        Err(Diagnostic::list("the release is complete at all destinations but these:", problems).into())
    }

    /// Uploads the files of one phase to all destinations, except those that are already there.
    fn upload_phase(&self, phase: Phase) -> Result<()> {
        let mut first = Vec::new();
        let mut last = Vec::new();
        for route in self.routes {
            for routed in route.uploads().filter(|routed| Phase::of(route, routed) == phase) {
                // For example, a POM waits for the jars that it describes.
                let group = if route.repository.is_uploaded_last(routed.file) { &mut last } else { &mut first };
                group.push(PendingUpload { route, routed });
            }
        }
        // Sizes differ a lot, so each file is a task of its own that any idle thread can take.
        first.par_iter().with_max_len(1).try_for_each(|upload| self.upload_file(*upload))?;
        // These are few and small, and one may depend on an earlier one, as a `-platform` POM does on the loader's.
        last.into_iter().try_for_each(|upload| self.upload_file(upload))
    }

    fn upload_file(&self, PendingUpload { route, routed }: PendingUpload<'a>) -> Result<()> {
        let destination = route.destination;
        if jobs::lock(&self.held_back).contains_key(destination.name.as_str()) {
            return Ok(());
        }
        let subject = format!("{} to {}", routed.file.artifact.file_name(), destination.name);
        // Central has had all its files since `begin`.
        if !destination.is_local() && destination.settings.kind != DestinationKind::Central {
            progress::status("Uploading", &subject);
        }
        let Err(error) = timings::step("upload", &subject, || route.repository.upload(routed.file)) else {
            return Ok(());
        };
        let Some(NewProjectRefused(reason)) = error.downcast_ref() else {
            return Err(error.context(format!("cannot publish {subject}")));
        };
        jobs::lock(&self.held_back).insert(&destination.name, reason.clone().about(&destination.name));
        Ok(())
    }

    /// Has each route write the indexes of this one version, for its files of `waves`.
    fn commit(&self, waves: &[Wave]) -> Result<()> {
        for route in self.routes {
            let files = route.files_of(waves);
            if files.is_empty() && !waves.contains(&Wave::Variants) {
                continue;
            }
            let name = &route.destination.name;
            let result =
                timings::step("index", &format!("{}s at {name}", route.format), || route.repository.commit(&files));
            result.with_context(|| format!("cannot complete the release at {name}"))?;
        }
        Ok(())
    }

    /// Makes the release public where it has been out of sight. An announcement waits until all else is out.
    fn finish(&self) -> Result<()> {
        let mut routes: Vec<&Route<'_>> = self.routes.iter().collect();
        routes.sort_by_key(|route| is_announcement(route));
        for route in routes {
            if is_announcement(route) && !jobs::lock(&self.held_back).is_empty() {
                break;
            }
            let result = route.repository.finish(&route.files_of(&ALL_WAVES));
            result.with_context(|| format!("cannot complete the release at {}", route.destination.name))?;
        }
        Ok(())
    }
}

/// Returns whether publishing at a route's destination tells the project's users of the release.
fn is_announcement(route: &Route<'_>) -> bool {
    route.destination.settings.kind == DestinationKind::Github
}

#[cfg(test)]
mod tests {
    use std::path::Path;

    use serde_json::json;

    use super::*;
    use crate::manifest::{Artifact, ArtifactKind};
    use crate::model::format::Format;
    use crate::plan::test_util::plan;
    use crate::plan::variant::Variant;
    use crate::publish::route::FileAction;
    use crate::store::destination::Destination;
    use crate::store::release::StoredArtifact;
    use crate::store::repository::{FileState, ReleaseFile, Repository};
    use crate::sys::digest::Sha256;
    use crate::sys::{files, text};

    /// A repository that only records what is written to it.
    #[derive(Debug)]
    struct RecordingRepository<'a>(&'a Mutex<Vec<String>>);

    impl Repository for RecordingRepository<'_> {
        fn state(&self, _: &ReleaseFile<'_>) -> Result<FileState> {
            Ok(FileState::Missing)
        }

        fn has_variant(&self, _: &Variant) -> Result<bool> {
            Ok(false)
        }

        fn describe(&self, file: &ReleaseFile<'_>) -> Result<StoredArtifact> {
            Ok(StoredArtifact::of(file.artifact, file.artifact.file_name()))
        }

        fn check_access(&self) -> Result<Access> {
            Ok(Access::Granted)
        }

        fn is_uploaded_last(&self, file: &ReleaseFile<'_>) -> bool {
            file.artifact.kind == ArtifactKind::Pom
        }

        fn upload(&self, file: &ReleaseFile<'_>) -> Result<()> {
            self.0.lock().unwrap().push(file.artifact.file_name());
            Ok(())
        }

        fn commit(&self, files: &[&ReleaseFile<'_>]) -> Result<()> {
            let names = text::join(files.iter().map(|file| file.artifact.file_name()), " ");
            self.0.lock().unwrap().push(format!("index {names}"));
            Ok(())
        }
    }

    /// Writes an empty file named `OWNER.KIND`. The owner is `loader`, `frontend` or a variant.
    fn artifact(out: &Path, name: &str) -> Artifact {
        files::write(&out.join(name), "").unwrap();
        let (owner, kind) = name.split_once('.').unwrap();
        let mut fields =
            json!({ "kind": kind, "coordinates": "org:demo:1", "path": name, "size": 0, "sha256": Sha256::of("") });
        match owner {
            "loader" => {}
            "frontend" => fields["frontend"] = json!("scala"),
            variant => fields["variant"] = json!(variant),
        }
        serde_json::from_value(fields).unwrap()
    }

    /// The writes that publish these files, of which only `old.jar` is already there.
    fn writes(names: &[&str], options: PublishOptions) -> Vec<String> {
        let out = files::private_temp_dir().unwrap();
        let plan = plan("");
        let destination = Destination::new(&plan, out.path(), "local").unwrap();
        let artifacts: Vec<Artifact> = names.iter().map(|name| artifact(out.path(), name)).collect();
        let opened: Vec<_> = artifacts.iter().map(|artifact| ReleaseFile::new(artifact, out.path()).unwrap()).collect();
        let mut files = Vec::new();
        for file in &opened {
            let action = if file.artifact.file_name() == "old.jar" { FileAction::Skip } else { FileAction::Upload };
            files.push(RoutedFile { file, stored: StoredArtifact::of(file.artifact, String::new()), action });
        }
        let log = Mutex::default();
        let repository = Box::new(RecordingRepository(&log));
        let routes = [Route { destination: &destination, format: Format::Jar, repository, files, access: None }];
        let upload = Upload::new(&routes, &[]);
        upload.send_variants().unwrap();
        upload.complete_release(options).unwrap();
        log.lock().unwrap().clone()
    }

    #[test]
    fn nothing_is_written_before_what_it_points_at() {
        let names = ["frontend.pom", "frontend.jar", "loader.pom", "loader.jar", "cpu.jar", "old.jar"];
        let expected = [
            "cpu.jar",
            "loader.jar",
            "loader.pom",
            "index loader.pom loader.jar cpu.jar old.jar",
            "frontend.jar",
            "frontend.pom",
            "index frontend.pom frontend.jar",
        ];
        assert_eq!(writes(&names, PublishOptions::default()), expected);
    }

    #[test]
    fn indexes_are_written_even_if_every_file_is_already_there() {
        assert_eq!(writes(&["old.jar"], PublishOptions::default()), ["index old.jar"]);
    }

    #[test]
    fn a_partial_release_writes_no_index() {
        assert_eq!(writes(&["cpu.jar"], PublishOptions { partial: true, ..PublishOptions::default() }), ["cpu.jar"]);
    }
}
