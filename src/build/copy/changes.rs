//! Works out what has changed since a variant was last built, and so how much of that build can be kept.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use super::place::{self, Contents, Key};
use super::state::{Record, Source, State};
use crate::build::variables::Names;
use crate::project::scan::EntryKind;
use crate::project::tree::{SourceFile, SourceTree};

/// What differs from the last build, as far as that build was concerned with it.
#[derive(Clone, Debug, PartialEq)]
pub enum Changes {
    None,
    /// Only the contents of these files differ. They are the paths of the originals.
    Edited(BTreeSet<PathBuf>),
    /// More than that differs, so the project's own code is built from nothing.
    Any,
}

impl Changes {
    fn add_edit(&mut self, path: &Path) {
        match self {
            Self::None => *self = Self::Edited(BTreeSet::from([path.to_owned()])),
            Self::Edited(paths) => drop(paths.insert(path.to_owned())),
            Self::Any => {}
        }
    }

    /// Keeps a list of edits only if each file has one of the `extensions`.
    ///
    /// Every build system notices an edit of a file that it compiles. Many miss one of a header, a script or data.
    pub fn trusting(self, extensions: &[&str]) -> Self {
        let is_trusted =
            |path: &PathBuf| path.extension().is_some_and(|found| extensions.iter().any(|it| found == *it));
        match self {
            Self::Edited(paths) if !paths.iter().all(is_trusted) => Self::Any,
            changes => changes,
        }
    }
}

/// The differences between the sources and their copy.
#[derive(Debug)]
pub struct Comparison<'a> {
    pub changes: Changes,
    /// The sources that must be copied again, whether or not the build is concerned with them.
    pub outdated: Vec<&'a SourceFile>,
    /// The keys of the files in the copy that are neither sources nor written by the build.
    pub strays: Vec<Key>,
}

/// Compares the `sources` with the `contents` of their copy, which `state` describes as the last build left it.
///
/// A file that mentions one of the changed `variables` counts as edited. `counts_as_read` accepts the files whose reads
/// cannot be seen.
pub fn compare<'a>(
    sources: &[&'a SourceFile],
    contents: &Contents,
    state: &State,
    variables: &Names,
    counts_as_read: impl Fn(&SourceFile) -> bool,
) -> Comparison<'a> {
    let mut changes = Changes::None;
    let mut outdated = Vec::new();
    let mut source_keys = HashSet::new();
    for &file in sources {
        let key = place::key(&file.path);
        match state.files.get(&key) {
            Some(record) if record.source.is_some() => {
                let is_used = record.read.is_some()
                    || record.written.is_some()
                    || counts_as_read(file)
                    || record.source.is_some_and(|source| source.may_have_been_used_unseen(file));
                let is_current = record.source == Some(Source::of(file)) && record.describes(contents.files.get(&key));
                if !is_current || (is_used && variables.are_in_file(&file.path)) {
                    outdated.push(file);
                    if matches!(file.kind, EntryKind::Symlink(_)) {
                        changes = Changes::Any;
                    } else if is_used {
                        changes.add_edit(&file.path);
                    }
                }
            }
            // A build may have looked for a file that is new, which leaves no trace.
            generated => {
                outdated.push(file);
                if generated.is_some() || !file.is_bystander() {
                    changes = Changes::Any;
                }
            }
        }
        source_keys.insert(key);
    }

    let mut strays = Vec::new();
    for (key, record) in state.files.iter().filter(|(key, _)| !source_keys.contains(*key)) {
        if is_unused_bystander(record) {
            strays.push(*key);
        } else if record.source.is_some() || !record.describes(contents.files.get(key)) {
            changes = Changes::Any;
        }
    }
    let is_known = |key: &Key| source_keys.contains(key) || state.files.contains_key(key);
    strays.extend(contents.files.keys().filter(|key| !is_known(key)).copied());
    Comparison { changes, outdated, strays }
}

fn is_unused_bystander(record: &Record) -> bool {
    record.source.is_some_and(|source| source.is_bystander) && record.read.is_none() && record.written.is_none()
}

/// Returns whether the build has changed a file that every checkout has, as `patch` or `sed -i` does.
pub fn overwrites_sources(tree: &SourceTree, state: &State) -> bool {
    let is_written =
        |file: &SourceFile| state.files.get(&place::key(&file.path)).is_some_and(|it| it.written.is_some());
    state.has_writes() && tree.files.iter().any(|file| file.is_origin() && !file.is_leftover() && is_written(file))
}

#[cfg(test)]
mod tests {
    use super::super::place::Present;
    use super::super::state::Step;
    use super::*;
    use crate::project::git::Tracking;
    use crate::sys::digest::Sha256;

    fn source(path: &str, text: &str) -> SourceFile {
        let kind = EntryKind::File { is_executable: false };
        SourceFile { path: path.into(), kind, digest: Sha256::of(text), tracking: Tracking::Unknown }
    }

    /// Returns the changes from a build of `a.c` and `README`, which read only the first, to the sources `now`.
    fn changes_to(now: &[SourceFile]) -> Changes {
        let mut state = State::default();
        let mut contents = Contents::default();
        for (path, read) in [("/p/a.c", Some(Step::Library)), ("/p/README", None)] {
            let record = Record { source: Some(Source::of(&source(path, "1"))), written: None, token: 7, read };
            let key = place::key(Path::new(path));
            state.files.insert(key, record);
            contents.files.insert(key, Present { path: path.into(), token: 7, was_read: false });
        }
        compare(&Vec::from_iter(now), &contents, &state, &Names::default(), |_| false).changes
    }

    #[test]
    fn an_edit_counts_only_if_the_build_read_the_file() {
        assert_eq!(changes_to(&[source("/p/a.c", "1"), source("/p/README", "2")]), Changes::None);
        let edited = Changes::Edited(BTreeSet::from(["/p/a.c".into()]));
        assert_eq!(changes_to(&[source("/p/a.c", "2"), source("/p/README", "1")]), edited);
    }

    #[test]
    fn a_new_or_removed_file_always_counts_unless_it_is_a_log() {
        let with = |path: &str| changes_to(&[source("/p/a.c", "1"), source("/p/README", "1"), source(path, "")]);
        assert_eq!(with("/p/local.mk"), Changes::Any);
        assert_eq!(with("/p/build.log"), Changes::None);
        assert_eq!(changes_to(&[source("/p/a.c", "1")]), Changes::Any);
    }

    #[test]
    fn only_edits_of_compiled_files_are_left_to_the_build_system() {
        let edits = |paths: &[&str]| Changes::Edited(paths.iter().map(PathBuf::from).collect());
        assert_eq!(edits(&["a.c"]).trusting(&["c"]), edits(&["a.c"]));
        assert_eq!(edits(&["a.c", "a.h"]).trusting(&["c"]), Changes::Any);
        assert_eq!(edits(&["Makefile"]).trusting(&["c"]), Changes::Any);
    }
}
