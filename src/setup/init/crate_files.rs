//! Guesses from a crate's files whether it has a C API, and which headers declare that.

use std::path::{Path, PathBuf};

use glob::Pattern;
use walkdir::{DirEntry, WalkDir};

use crate::sys::{files, text};

/// The directories whose headers are not part of the API.
const PRIVATE_DIRS: [&str; 8] = ["target", "tests", "examples", "benches", "vendor", "third_party", "src", "dist"];
/// How many levels of directories are searched.
const SEARCH_DEPTH: usize = 6;

/// Lists the files and directories below `dir`, sorted. Hidden ones, other crates and build output are left out.
pub(super) fn list(dir: &Path) -> Vec<PathBuf> {
    let walk = WalkDir::new(dir).min_depth(1).max_depth(SEARCH_DEPTH).sort_by_file_name();
    let entries = walk.into_iter().filter_entry(|entry| belongs_to_crate(entry.path()));
    entries.flatten().map(DirEntry::into_path).collect()
}

/// Checks that `path` is not hidden, not the directory of another crate, and not build output.
fn belongs_to_crate(path: &Path) -> bool {
    let is_hidden = files::name(path).starts_with('.');
    // Cargo marks its target directory with CACHEDIR.TAG.
    !is_hidden && !path.join("Cargo.toml").exists() && !path.join("CACHEDIR.TAG").exists()
}

pub(super) fn has_extension(path: &Path, extension: &str) -> bool {
    path.extension().is_some_and(|found| found == extension)
}

/// Checks whether any Rust file below `source_dir` has one of the attributes that export a symbol under a C name.
pub(super) fn has_c_api(source_dir: &Path) -> bool {
    let rust_files = list(source_dir).into_iter().filter(|path| has_extension(path, "rs"));
    let mut sources = rust_files.filter_map(|path| fs_err::read_to_string(path).ok());
    sources.any(|source| source.contains("no_mangle") || source.contains("export_name"))
}

/// Returns globs, relative to `root`, for the public headers among the `paths` of the crate in `crate_dir`.
///
/// If any headers are in `include` directories, each such directory gets a glob per extension, and other headers get
/// none. Otherwise each header is listed by its own path.
pub(super) fn header_globs(paths: &[PathBuf], crate_dir: &Path, root: &Path) -> Vec<String> {
    let mut headers: Vec<&PathBuf> = paths.iter().filter(|path| is_public_header(path, crate_dir)).collect();
    // cbindgen's command line may have left its header among the sources.
    if headers.is_empty() && paths.contains(&crate_dir.join("cbindgen.toml")) {
        let source_dir = crate_dir.join("src");
        headers.extend(paths.iter().filter(|path| has_extension(path, "h") && path.parent() == Some(&source_dir)));
    }
    if headers.iter().all(|header| include_dir_of(header, root).is_none()) {
        headers.iter().map(|header| Pattern::escape(&display_relative(header, root))).collect()
    } else {
        let glob = |header: &&PathBuf| {
            let dir = Pattern::escape(&display_relative(include_dir_of(header, root)?, root));
            Some(format!("{dir}/**/*.{}", header.extension()?.display()))
        };
        text::unique(headers.iter().filter_map(glob))
    }
}

/// Checks whether `path` is a header that is not below any of the crate's [`PRIVATE_DIRS`].
fn is_public_header(path: &Path, crate_dir: &Path) -> bool {
    let in_crate = path.strip_prefix(crate_dir).unwrap_or(path);
    ["h", "hpp"].iter().any(|extension| has_extension(path, extension))
        && !PRIVATE_DIRS.iter().any(|dir| in_crate.iter().any(|component| component == *dir))
}

/// Returns the nearest directory called `include` that is above `header` and below `root`.
fn include_dir_of<'a>(header: &'a Path, root: &Path) -> Option<&'a Path> {
    header.ancestors().take_while(|dir| *dir != root).find(|dir| dir.ends_with("include"))
}

/// Formats `path` relative to `root`. `root` itself becomes `.`.
pub(super) fn display_relative(path: &Path, root: &Path) -> String {
    let relative = files::relative(path, root);
    if relative.as_os_str().is_empty() { ".".to_owned() } else { relative.display().to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The globs for a crate in `ffi/` that has these files. The directories above the project must not count.
    fn globs(names: &[&str]) -> Vec<String> {
        let root = Path::new("/src/include/project");
        let crate_dir = root.join("ffi");
        let paths: Vec<PathBuf> = names.iter().map(|name| crate_dir.join(name)).collect();
        header_globs(&paths, &crate_dir, root)
    }

    #[test]
    fn an_include_directory_gets_one_glob_and_other_headers_none() {
        assert_eq!(globs(&["config.h", "include/api.h", "include/demo/more.h"]), ["ffi/include/**/*.h"]);
        assert_eq!(globs(&["include/api.h", "include/api.hpp"]), ["ffi/include/**/*.h", "ffi/include/**/*.hpp"]);
    }

    #[test]
    fn without_an_include_directory_each_public_header_is_named() {
        let found = globs(&["api[1].h", "build.rs", "src/private.h", "vendor/zlib/include/zlib.h"]);
        assert_eq!(found, ["ffi/api[[]1[]].h"]);
    }

    #[test]
    fn a_c_api_in_a_nested_crate_does_not_count() {
        let dir = files::private_temp_dir().unwrap();
        files::write(&dir.path().join("nested/Cargo.toml"), "").unwrap();
        files::write(&dir.path().join("nested/lib.rs"), "#[unsafe(no_mangle)]").unwrap();
        assert!(!has_c_api(dir.path()));
        files::write(&dir.path().join("api/mod.rs"), "#[unsafe(no_mangle)]").unwrap();
        assert!(has_c_api(dir.path()));
    }
}
