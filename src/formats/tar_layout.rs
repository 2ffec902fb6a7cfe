//! How a variant's files are laid out in a tar, which is the same for archives and for the layers of images.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::archive::Entry;
use crate::archive::streams::Streams;
use crate::stage::Stage;
use crate::sys::files;

/// Returns the entries for `include/` and `lib/` of a stage (a variant's built files), below `prefix`.
///
/// The shared library is executable, and `lib<name>.so` is a symlink to it.
pub fn headers_and_libraries(streams: &Streams, prefix: &str, stage: &Stage) -> Result<Vec<Entry>> {
    let soname = &stage.info.audit.soname;
    let linker_name = format!("lib{}.so", stage.info.lib_name);
    let lib_dir = stage.dir.join("lib");
    let mut entries = streams.tree(&format!("{prefix}/include"), &stage.dir.join("include"))?;
    for relative in files::walk(&lib_dir)? {
        let name = format!("{prefix}/lib/{}", relative.display());
        let entry = if relative == Path::new(soname) {
            streams.program(name, &lib_dir.join(relative))?
        } else if relative == Path::new(&linker_name) {
            Entry::link(name, soname)
        } else {
            streams.file(name, &lib_dir.join(relative))?
        };
        entries.push(entry);
    }
    Ok(entries)
}

/// Adds an entry for each parent directory of the entries, except for the top `skipped_levels`, and sorts them all.
///
/// If several entries have the same name, the first is kept.
pub fn with_directories(mut entries: Vec<Entry>, skipped_levels: usize) -> Vec<Entry> {
    let mut directories = BTreeSet::new();
    for entry in &entries {
        for (slash, _) in entry.name.match_indices('/').skip(skipped_levels) {
            directories.insert(entry.name[..=slash].to_owned());
        }
    }
    entries.extend(directories.into_iter().map(Entry::directory));
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries.dedup_by(|a, b| a.name == b.name);
    entries
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(paths: &[&str], skipped_levels: usize) -> Vec<String> {
        let entries = paths.iter().map(|path| Entry::link(*path, "target")).collect();
        with_directories(entries, skipped_levels).into_iter().map(|entry| entry.name).collect()
    }

    #[test]
    fn each_directory_comes_once_and_before_its_files() {
        assert_eq!(names(&["a/c/y", "a/b", "a/c/x", "a/b"], 0), ["a/", "a/b", "a/c/", "a/c/x", "a/c/y"]);
    }

    #[test]
    fn skipped_levels_get_no_entry() {
        assert_eq!(names(&["opt/demo/x"], 1), ["opt/demo/", "opt/demo/x"]);
    }
}
