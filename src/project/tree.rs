//! The project's sources at one moment: every file that a build may read, with the digest of its contents.
//!
//! They are the git checkout or, without git, the directory of `matrix.toml`, together with the crate's workspace and
//! path dependencies. Times play no part in what counts as a change.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::Result;

use super::git::{Git, Tracking};
use super::scan::{self, EntryKind, Found, NotSources};
use crate::sys::digest::Sha256;
use crate::sys::tree_digest::{self, FoundFile};
use crate::sys::{files, text};

/// How the names of logs and of editors' files end. They come and go, and are sources only if a build reads them.
const INCIDENTAL_ENDINGS: [&str; 6] = [".log", "nohup.out", ".swp", ".swx", "~", ".DS_Store"];
/// How the names of compilers' outputs end.
const COMPILED_ENDINGS: [&str; 6] = [".o", ".lo", ".a", ".la", ".so", ".d"];

static EMPTY: LazyLock<Sha256> = LazyLock::new(|| Sha256::of(""));

/// All of the project's sources.
#[derive(Debug)]
pub struct SourceTree {
    /// The directory of `matrix.toml`, which the names of the files are relative to.
    pub root: PathBuf,
    /// The directories that the sources are in, none inside another. The first one contains `root`.
    pub tops: Vec<PathBuf>,
    /// Every directory at or below the `tops` that is not shared, parents first.
    pub dirs: Vec<PathBuf>,
    /// Those of the `dirs` that have nothing in them, and so do not show in the list of files.
    pub empty_dirs: Vec<PathBuf>,
    /// The directories of the tool and of Cargo that are among the sources. A copy has them, but empty.
    pub emptied_dirs: Vec<PathBuf>,
    pub files: Vec<SourceFile>,
    /// What git knows about `root`.
    pub git: Git,
    pub digests: TreeDigests,
}

/// One file, symlink or shared directory of the sources.
#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub kind: EntryKind,
    /// The digest of a file's contents or a symlink's target. What is shared is only read when a build uses it.
    pub digest: Sha256,
    pub tracking: Tracking,
}

/// The digests of the sources as a whole.
#[derive(Clone, Copy, Debug)]
pub struct TreeDigests {
    /// The digest of the files that [`SourceFile::is_origin`] accepts. It does not depend on where the project is.
    pub origin: Sha256,
    /// The digest of what can be seen of the files that git does not ignore without a trace of reading them: their
    /// names, and whether they are empty or executable.
    pub names: Sha256,
    /// The digest of every file but the matrix and its lock, whose effects are recorded in other ways.
    pub contents: Sha256,
}

impl SourceFile {
    /// Returns whether this is a log or an editor's file that git does not track.
    pub fn is_incidental(&self) -> bool {
        let name = self.path.as_os_str().as_encoded_bytes();
        self.tracking != Tracking::Tracked && INCIDENTAL_ENDINGS.iter().any(|ending| name.ends_with(ending.as_bytes()))
    }

    pub fn is_empty(&self) -> bool {
        self.digest == *EMPTY
    }

    /// Returns whether it may come and go without being a change: it is incidental, or belongs to another tool.
    pub fn is_bystander(&self) -> bool {
        self.is_incidental() || self.kind == EntryKind::Shared(scan::SharedBecause::Foreign)
    }

    /// Returns whether it may have been left by a build in the checkout: git ignores it, or it is compiled code.
    pub fn is_leftover(&self) -> bool {
        self.tracking == Tracking::Ignored || (self.tracking != Tracking::Tracked && is_compiled(&self.path))
    }

    /// Returns whether every checkout of the same sources has it: git tracks it, or there is no git to ask.
    pub fn is_origin(&self) -> bool {
        matches!(self.tracking, Tracking::Tracked | Tracking::Unknown) && !self.is_bystander()
    }
}

/// Returns whether a file has the name of a compiler's output.
pub fn is_compiled(path: &Path) -> bool {
    let name = files::name(path);
    name.contains(".so.") || COMPILED_ENDINGS.iter().any(|ending| name.ends_with(ending))
}

impl SourceTree {
    /// Reads the sources of the project in `root`. `other_dirs` are further directories that the build uses, and
    /// `matrix_files` are the paths of `matrix.toml` and `matrix.lock`.
    pub fn read(root: &Path, other_dirs: &[PathBuf], not_sources: &NotSources, matrix_files: &[&Path]) -> Result<Self> {
        let git = Git::read(root);
        let own_top = git.checkout().map_or(root, |checkout| &checkout.top);
        let tops = outermost(own_top, other_dirs);
        let mut dirs = Vec::new();
        let mut empty_dirs = Vec::new();
        let mut files = Vec::new();
        for top in &tops {
            let scan = if top == own_top {
                scan::scan(top, &git, not_sources)
            } else {
                scan::scan(top, &Git::read(top), not_sources)
            };
            dirs.extend(scan.dirs);
            empty_dirs.extend(scan.empty_dirs);
            files.extend(with_digests(top, scan.entries));
        }
        let digests = TreeDigests::of(root, &files, matrix_files);
        let mut emptied_dirs = not_sources.omitted.clone();
        emptied_dirs
            .retain(|dir| dir.parent().is_some_and(|parent| dirs.iter().any(|it| it == parent)) && !dirs.contains(dir));
        Ok(Self { root: root.to_owned(), tops, dirs, empty_dirs, emptied_dirs, files, git, digests })
    }

    /// Returns whether `path` is, or is inside, something that each variant has its own copy of.
    pub fn has_copied(&self, path: &Path) -> bool {
        let is_shared = |file: &SourceFile| matches!(file.kind, EntryKind::Shared(_)) && path.starts_with(&file.path);
        self.tops.iter().any(|top| path.starts_with(top)) && !self.files.iter().any(is_shared)
    }

    /// Returns the untracked files that have a tracked one with the same extension beside them.
    ///
    /// Where reads cannot be seen, these are taken for sources that were never added, and the rest for stray files.
    pub fn untracked_among_their_kind(&self) -> HashSet<&Path> {
        fn kind(file: &SourceFile) -> Option<(&Path, &OsStr)> {
            file.path.parent().zip(file.path.extension())
        }
        let with = |tracking: Tracking| self.files.iter().filter(move |file| file.tracking == tracking);
        let tracked_kinds: HashSet<_> = with(Tracking::Tracked).filter_map(kind).collect();
        let is_among_its_kind = |file: &&SourceFile| kind(file).is_some_and(|kind| tracked_kinds.contains(&kind));
        with(Tracking::Untracked).filter(is_among_its_kind).map(|file| file.path.as_path()).collect()
    }

    /// Returns the name of a file in records and messages: its path from the directory of `matrix.toml`.
    ///
    /// A path that is not UTF-8 is escaped, so that no two files share a name.
    pub fn name_of(&self, path: &Path) -> String {
        let relative = files::relative(path, &self.root).into_os_string();
        relative.into_string().unwrap_or_else(|name| name.as_encoded_bytes().escape_ascii().to_string())
    }

    /// Returns the paths of the files whose names are escaped, by those names.
    pub fn escaped_names(&self) -> HashMap<String, &Path> {
        let paths = self.files.iter().map(|file| file.path.as_path());
        paths.filter(|path| path.to_str().is_none()).map(|path| (self.name_of(path), path)).collect()
    }
}

impl TreeDigests {
    fn of(root: &Path, files: &[SourceFile], matrix_files: &[&Path]) -> Self {
        let mut origin = Vec::new();
        let mut names = Vec::new();
        let mut contents = Vec::new();
        for file in files.iter().filter(|file| !file.is_bystander()) {
            let mut name = files::relative(&file.path, root).into_os_string().into_encoded_bytes();
            name.push(0);
            let is_executable = file.kind == EntryKind::File { is_executable: true };
            let record = [&name[..], file.digest.bytes(), &[u8::from(is_executable)]].concat();
            if file.is_origin() {
                origin.extend_from_slice(&record);
            }
            if file.tracking != Tracking::Ignored {
                names.extend_from_slice(&name);
                names.extend([u8::from(file.is_empty()), u8::from(is_executable)]);
            }
            if !matrix_files.contains(&file.path.as_path()) {
                contents.extend_from_slice(&record);
            }
        }
        Self { origin: Sha256::of(origin), names: Sha256::of(names), contents: Sha256::of(contents) }
    }
}

/// Returns those of `first` and `others` that are not inside another. The one that contains `first` comes first.
fn outermost(first: &Path, others: &[PathBuf]) -> Vec<PathBuf> {
    let all = text::unique([first].into_iter().chain(others.iter().map(PathBuf::as_path)));
    let is_inside_another = |dir: &Path| all.iter().any(|other| *other != dir && dir.starts_with(other));
    let mut tops: Vec<PathBuf> =
        all.iter().filter(|dir| !is_inside_another(dir)).map(|dir| dir.to_path_buf()).collect();
    tops.sort_by_key(|top| (!first.starts_with(top), top.clone()));
    tops
}

/// Adds the digest of each entry that was found below `top`.
fn with_digests(top: &Path, entries: Vec<Found>) -> Vec<SourceFile> {
    let mut regular_files = Vec::new();
    for entry in &entries {
        if let EntryKind::File { .. } = entry.kind {
            regular_files.push(FoundFile { path: entry.path.clone(), stat: entry.stat });
        }
    }
    let mut file_digests = tree_digest::of_files(top, &regular_files).into_iter();
    let mut files = Vec::new();
    for Found { path, kind, tracking, .. } in entries {
        let digest = match &kind {
            EntryKind::File { .. } => file_digests.next(),
            EntryKind::Symlink(target) => Some(symlink_digest(target)),
            EntryKind::Shared(_) => Some(symlink_digest(&path)),
        };
        files.extend(digest.map(|digest| SourceFile { path, kind, digest, tracking }));
    }
    files
}

/// Returns the digest of a symlink to `target`, which differs from that of a file with the same text.
pub fn symlink_digest(target: &Path) -> Sha256 {
    Sha256::of([b"\0symlink\0", target.as_os_str().as_encoded_bytes()].concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn digests(paths_and_texts: &[(&str, &str)]) -> TreeDigests {
        let dir = tempfile::tempdir().unwrap();
        for (path, text) in paths_and_texts {
            files::write(&dir.path().join(path), text).unwrap();
        }
        let matrix = dir.path().join("matrix.toml");
        SourceTree::read(dir.path(), &[], &NotSources::default(), &[&matrix]).unwrap().digests
    }

    #[test]
    fn the_origin_follows_names_and_contents_and_neither_the_place_nor_logs() {
        let origin = digests(&[("a.c", "1")]).origin;
        assert_eq!(digests(&[("a.c", "1"), ("build.log", "")]).origin, origin);
        assert_ne!(digests(&[("a.c", "2")]).origin, origin);
        assert_ne!(digests(&[("b.c", "1")]).origin, origin);
    }

    #[test]
    fn an_edit_of_the_matrix_changes_only_the_origin() {
        let before = digests(&[("matrix.toml", "1")]);
        let after = digests(&[("matrix.toml", "2")]);
        assert_ne!(before.origin, after.origin);
        assert_eq!([before.names, before.contents], [after.names, after.contents]);
    }

    #[test]
    fn a_directory_inside_another_is_read_once() {
        let others = ["/b", "/w", "/w/crate/sub"].map(PathBuf::from);
        assert_eq!(outermost(Path::new("/w/crate"), &others), ["/w", "/b"].map(PathBuf::from));
    }
}
