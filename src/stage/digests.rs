//! Lists of file digests, by which a stage and its tests are checked after they have been copied.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;

use crate::sys::digest::Sha256;
use crate::sys::{file_digest, files};

/// The digests of files, by their relative paths.
pub type Digests = BTreeMap<String, Sha256>;

/// The digests of the files below the given subdirectories of `dir`. A symlink counts as the file that it points to.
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

/// The first file that is missing or has different contents, or else the first that is not expected.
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
