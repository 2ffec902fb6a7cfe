//! Uploads the files and writes the indexes, in an order in which nothing ever points at a missing file.
//!
//! A route is one format at one destination, with its files. The files go in three waves: the variants, then the
//! loaders, which pick among the variants, and then the frontends, which are the project's packages that use a loader.

use anyhow::{Context, Result};
use rayon::prelude::*;

use super::route::{Route, Wave};
use crate::store::repository::{PublishOptions, ReleaseFile};
use crate::sys::{progress, timings};

/// One file that has to be sent to one destination.
#[derive(Debug)]
struct PendingUpload<'a> {
    route: &'a Route<'a>,
    file: &'a ReleaseFile<'a>,
}

/// Uploads the variants' files of all routes. It sends its requests in the caller's thread pool.
pub fn send_variants(routes: &[Route<'_>]) -> Result<()> {
    upload_wave(routes, Wave::Variants)
}

/// Carries out the rest of all routes, after [`send_variants`]. It sends its requests in the caller's thread pool.
pub fn complete_release(routes: &[Route<'_>], options: PublishOptions) -> Result<()> {
    // Loaders and indexes point at all variants, so they wait for the run that completes the release.
    if options.partial {
        return Ok(());
    }

    upload_wave(routes, Wave::Loaders)?;
    for route in routes {
        write_indexes(route, &route.files_of(&[Wave::Variants, Wave::Loaders]))?;
    }

    // Frontends depend on the loaders and variants, so they wait for the indexes through which clients find those.
    upload_wave(routes, Wave::Frontends)?;
    for route in routes {
        let frontends = route.files_of(&[Wave::Frontends]);
        if !frontends.is_empty() {
            write_indexes(route, &frontends)?;
        }
    }
    Ok(())
}

/// Uploads the files of one wave to all destinations, except those that are already there.
fn upload_wave(routes: &[Route<'_>], wave: Wave) -> Result<()> {
    let mut first = Vec::new();
    let mut last = Vec::new();
    for route in routes {
        for routed in &route.files {
            if routed.wave() != wave || !routed.needs_upload() {
                continue;
            }
            let upload = PendingUpload { route, file: routed.file };
            // For example, a POM waits for the jars that it describes.
            if route.repository.is_uploaded_last(routed.file) {
                last.push(upload);
            } else {
                first.push(upload);
            }
        }
    }
    upload_in_parallel(&first)?;
    upload_in_parallel(&last)
}

fn upload_in_parallel(uploads: &[PendingUpload<'_>]) -> Result<()> {
    // Sizes differ a lot, so each file is a task of its own that any idle thread can take.
    uploads.par_iter().with_max_len(1).try_for_each(upload_file)
}

fn upload_file(PendingUpload { route, file }: &PendingUpload<'_>) -> Result<()> {
    let subject = format!("{} to {}", file.artifact.file_name(), route.destination.name);
    if !route.destination.is_local() {
        progress::status("Uploading", &subject);
    }
    let result = timings::step("upload", &subject, || route.repository.upload(file));
    result.with_context(|| format!("cannot publish {subject}"))
}

/// Makes a route's indexes point at `files`. For Maven Central, this is the step that sends the files.
fn write_indexes(route: &Route<'_>, files: &[&ReleaseFile<'_>]) -> Result<()> {
    let name = &route.destination.name;
    let result = timings::step("index", &format!("{}s at {name}", route.format), || route.repository.commit(files));
    result.with_context(|| format!("cannot complete the release at {name}"))
}

#[cfg(test)]
mod tests {
    use std::path::Path;
    use std::sync::Mutex;

    use serde_json::json;

    use super::*;
    use crate::manifest::{Artifact, ArtifactKind};
    use crate::model::format::Format;
    use crate::plan::test_util::plan;
    use crate::plan::variant::Variant;
    use crate::publish::route::{FileAction, RoutedFile};
    use crate::store::destination::Destination;
    use crate::store::repository::{FileState, Repository};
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

        fn check_access(&self) -> Result<()> {
            Ok(())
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
            files.push(RoutedFile { file, action });
        }
        let log = Mutex::default();
        let repository = Box::new(RecordingRepository(&log));
        let routes = [Route { destination: &destination, format: Format::Jar, repository, files }];
        send_variants(&routes).unwrap();
        complete_release(&routes, options).unwrap();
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
