//! Where a variant's copy of the sources is, and what is in it now.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::access;
use crate::project::tree::{self, SourceTree};
use crate::sys::digest::Sha256;
use crate::sys::file_digest::{self, Stat};

/// The directory that stands for `/`, below the work directory. Cargo ends its search for a workspace at a directory
/// that is called `target/package`, so it does not take the copy for a member of the workspace that it was copied from.
const BASE: &str = "target/package";

/// The place of a copy. Each file has its original's absolute path below `base`, so relative paths keep their meaning.
#[derive(Clone, Debug)]
pub struct Place {
    pub base: PathBuf,
}

/// What a file of the copy is recorded under: the digest of its original's path.
///
/// A path need not be valid text, and may contain a secret. Its digest can be stored all the same.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Key(Sha256);

/// A file or symlink that is in the copy.
#[derive(Debug)]
pub struct Present {
    pub path: PathBuf,
    /// The token of its `stat`, which changes with any write.
    pub token: u64,
    pub was_read: bool,
}

/// What is in the copy.
#[derive(Debug, Default)]
pub struct Contents {
    pub files: HashMap<Key, Present>,
    /// The directories, parents first.
    pub dirs: Vec<PathBuf>,
}

impl Place {
    /// Returns the place of the copy in a variant's work directory.
    pub fn in_work_dir(work: &Path) -> Self {
        Self { base: work.join(BASE) }
    }

    /// Returns the counterpart of the absolute path `original`.
    pub fn of(&self, original: &Path) -> PathBuf {
        self.base.join(original.strip_prefix("/").unwrap_or(original))
    }

    /// Returns the original of a path in the copy. Any other path stays as it is.
    pub fn original(&self, path: &Path) -> PathBuf {
        Path::new("/").join(path.strip_prefix(&self.base).unwrap_or(path))
    }

    /// Makes the paths in a compiler's message point at the files that the user edits.
    pub fn with_original_paths(&self, text: &str) -> String {
        text.replace(&format!("{}/", self.base.display()), "/")
    }

    /// Lists the copy, without its git directory and without the insides of caches, such as Cargo's target directory.
    pub(super) fn contents(&self, tree: &SourceTree) -> Result<Contents> {
        let mut contents = Contents::default();
        let git_dir = tree.git.checkout().map(|checkout| checkout.top.join(".git"));
        for top in tree.tops.iter().map(|top| self.of(top)).filter(|top| top.is_dir()) {
            let mut walk = WalkDir::new(top).into_iter();
            while let Some(entry) = walk.next() {
                let entry = entry?;
                let original = self.original(entry.path());
                if !entry.file_type().is_dir() {
                    contents.files.insert(key(&original), Present::at(entry.into_path())?);
                } else if Some(&original) == git_dir.as_ref() {
                    walk.skip_current_dir();
                } else {
                    if is_cache(entry.path(), &original, tree) {
                        walk.skip_current_dir();
                    }
                    contents.dirs.push(original);
                }
            }
        }
        Ok(contents)
    }
}

/// Returns whether the directory `dir` of the copy is a cache that a build has made.
fn is_cache(dir: &Path, original: &Path, tree: &SourceTree) -> bool {
    let has_tag = |dir: &Path| dir.join("CACHEDIR.TAG").exists();
    // A tagged directory that git tracks is among the sources.
    tree.emptied_dirs.iter().any(|emptied| emptied == original)
        || (has_tag(dir) && !tree.dirs.iter().any(|source_dir| source_dir == original))
}

/// Returns the key under which the copy of `original` is recorded.
pub fn key(original: &Path) -> Key {
    Key(Sha256::of(original.as_os_str().as_encoded_bytes()))
}

impl Present {
    pub fn at(path: PathBuf) -> Result<Self> {
        let metadata = fs_err::symlink_metadata(&path)?;
        Ok(Self { path, token: Stat::from(&metadata).token(), was_read: access::was_read(&metadata) })
    }

    /// Reads the digest of a file's contents or of a symlink's target. Anything else has a fixed one.
    pub fn digest(&self) -> Sha256 {
        match self.path.read_link() {
            Ok(target) => tree::symlink_digest(&target),
            Err(_) if self.path.is_file() => file_digest::of_program(&self.path),
            Err(_) => Sha256::of(""),
        }
    }

    /// Makes the next read visible, which changes the token.
    pub fn arm(&mut self) -> Result<()> {
        access::arm(&self.path)?;
        *self = Self::at(self.path.clone())?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_go_into_the_copy_and_back() {
        let place = Place::in_work_dir(Path::new("/p/work"));
        let copied = place.of(Path::new("/p/a.c"));
        assert_eq!(place.original(&copied), Path::new("/p/a.c"));
        assert_eq!(place.original(Path::new("/usr/a.h")), Path::new("/usr/a.h"));
        assert_eq!(place.with_original_paths(&format!("{}:1: error", copied.display())), "/p/a.c:1: error");
    }
}
