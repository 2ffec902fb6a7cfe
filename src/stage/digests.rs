//! Lists of file digests, used to check that a stage (one variant's built files and tests) is intact after a copy.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files};

/// The digests of files, by their relative paths.
pub type Digests = BTreeMap<String, Sha256>;

/// Returns the digests of the files below the `subdirs` of `dir`. A symlink gets the digest of its target.
pub fn of_files(dir: &Path, subdirs: &[&str]) -> Result<Digests> {
    let mut digests = Digests::new();
    for subdir in subdirs {
        let base = dir.join(subdir);
        for path in files::walk(&base)? {
            digests.insert(format!("{subdir}/{}", path.display()), file_digest::sha256(&base.join(path))?);
        }
    }
    Ok(digests)
}

/// Returns the name of the first missing or changed file, or else of the first unexpected one.
pub fn first_difference<'a>(expected: &'a Digests, found: &'a Digests) -> Option<&'a String> {
    expected.keys().chain(found.keys()).find(|name| expected.get(*name) != found.get(*name))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_changed_a_missing_and_an_added_file_are_all_differences() {
        let with_file = |contents: &str| Digests::from([("lib/a".to_owned(), Sha256::of(contents))]);
        assert_eq!(first_difference(&with_file("1"), &with_file("1")), None);
        assert_eq!(first_difference(&with_file("1"), &with_file("2")).unwrap(), "lib/a");
        assert_eq!(first_difference(&with_file("1"), &Digests::new()).unwrap(), "lib/a");
        assert_eq!(first_difference(&Digests::new(), &with_file("1")).unwrap(), "lib/a");
    }
}
