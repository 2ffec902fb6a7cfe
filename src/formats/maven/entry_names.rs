//! Where a variant's files are in its jar.
//!
//! The files of `lib/` are directly in the variant's directory, and so share it with the other directories and with the
//! jar's own files. Whatever finds its name taken gets underscores added. The loader is told each name.

use std::collections::{BTreeMap, BTreeSet};

/// The names in a variant's directory that have been given out.
#[derive(Debug)]
pub struct EntryNames {
    taken: BTreeSet<String>,
    /// The name in the jar of each file or directory at the top of the installed variant or of its `lib/`.
    tops: BTreeMap<String, String>,
}

impl EntryNames {
    /// Finds a place for each of `paths`, such as `bin/demo`, that is none of the `reserved` names.
    pub fn new<'a>(reserved: &[&str], paths: impl IntoIterator<Item = &'a str>) -> Self {
        let taken = reserved.iter().map(|name| (*name).to_owned()).collect();
        let mut names = Self { taken, tops: BTreeMap::new() };
        let tops: BTreeSet<&str> = paths.into_iter().map(top_of).collect();
        let (in_lib, others): (Vec<&str>, Vec<&str>) = tops.into_iter().partition(|top| top.starts_with("lib/"));
        for top in in_lib.into_iter().chain(others) {
            let name = names.take(top.strip_prefix("lib/").unwrap_or(top));
            names.tops.insert(top.to_owned(), name);
        }
        names
    }

    /// Returns a free name that starts with `wanted`.
    pub fn take(&mut self, wanted: &str) -> String {
        let mut name = wanted.to_owned();
        while !self.taken.insert(name.clone()) {
            name.push('_');
        }
        name
    }

    /// Returns the place of one of the paths that [`Self::new`] was given.
    pub fn of(&self, path: &str) -> String {
        let top = top_of(path);
        format!("{}{}", self.tops[top], &path[top.len()..])
    }
}

/// Returns the first component of a path, or the first two if it is below `lib/`.
fn top_of(path: &str) -> &str {
    let start = if path.starts_with("lib/") { "lib/".len() } else { 0 };
    path[start..].find('/').map_or(path, |end| &path[..start + end])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_keep_their_names_and_nothing_shares_one() {
        let paths = ["bin/a", "lib/bin", "lib/libprobe.so", "lib/licenses/x", "lib/share/b", "share/b", "libexec/c/d"];
        let mut names = EntryNames::new(&["licenses"], paths);
        let expected = ["bin_/a", "bin", "libprobe.so", "licenses_/x", "share/b", "share_/b", "libexec/c/d"];
        assert_eq!(paths.map(|path| names.of(path)), expected);
        assert_eq!(names.take("libprobe.so"), "libprobe.so_");
    }
}
