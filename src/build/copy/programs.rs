//! Finds the programs on `PATH` that a build may have run, such as a code generator, so that a new one is noticed.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files};

/// The extensions of files that are compiled, and so start no program. A `build.rs` does.
const COMPILED: [&str; 14] = ["c", "cc", "cpp", "cxx", "cu", "cuh", "h", "hh", "hpp", "inl", "f90", "rs", "s", "S"];
/// The largest file that is searched. A larger one is data, and not a script.
const LARGEST_SEARCHED: u64 = 4 << 20;

/// The directories of a build's `PATH`.
#[derive(Debug, Default)]
pub struct SearchPath(Vec<PathBuf>);

impl SearchPath {
    pub fn parse(text: &str) -> Self {
        Self(std::env::split_paths(text).filter(|dir| dir.is_absolute()).collect())
    }

    /// Returns the digest of the program that `name` would start, if there is one.
    pub fn digest_of(&self, name: &str) -> Option<Sha256> {
        let mut candidates = self.0.iter().map(|dir| dir.join(name));
        candidates.find(|path| path.is_file() && files::is_executable(path)).map(|path| file_digest::of_program(&path))
    }

    /// Returns the digests of the programs whose names are words of the `command`, or of the scripts among `paths`.
    pub fn mentioned_in<'a>(&self, command: &str, paths: impl Iterator<Item = &'a Path>) -> BTreeMap<String, Sha256> {
        let mut installed = HashSet::new();
        for dir in &self.0 {
            installed.extend(files::children(dir).unwrap_or_default().iter().map(|path| files::name(path)));
        }
        let scripts = paths.filter(|path| may_be_script(path)).filter_map(|path| fs_err::read_to_string(path).ok());
        let mut names = BTreeSet::new();
        for text in scripts.chain([command.to_owned()]) {
            let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+-._".contains(c));
            // A make recipe may start with `-` or `+`, and so may the default in `${YACC:-bison}`.
            names.extend(words.filter_map(|word| installed.get(word.trim_start_matches(['-', '+']))));
        }
        names.into_iter().filter_map(|name| Some((name.clone(), self.digest_of(name)?))).collect()
    }
}

fn may_be_script(path: &Path) -> bool {
    let is_compiled = path.extension().is_some_and(|found| COMPILED.iter().any(|extension| found == *extension));
    let is_small = path.metadata().is_ok_and(|metadata| metadata.is_file() && metadata.len() <= LARGEST_SEARCHED);
    is_small && (!is_compiled || path.ends_with("build.rs"))
}
