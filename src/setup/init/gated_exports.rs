//! Guesses from a crate's sources which of its C functions exist only with a Cargo feature.

use std::collections::BTreeSet;
use std::path::Path;

use super::crate_files::{self, has_extension};

/// Returns the exports below `source_dir` that are behind `#[cfg(feature = "...")]`, and that have no counterpart.
pub(super) fn of_feature(source_dir: &Path, feature: &str) -> BTreeSet<String> {
    let mut gated = BTreeSet::new();
    let mut counterparts = BTreeSet::new();
    for path in crate_files::list(source_dir).iter().filter(|path| has_extension(path, "rs")) {
        let source = code_of(path);
        gated.extend(behind(&source, &format!("#[cfg(feature = \"{feature}\")]"), path));
        counterparts.extend(behind(&source, &format!("#[cfg(not(feature = \"{feature}\"))]"), path));
    }
    &gated - &counterparts
}

/// Returns the lines of a file that are not comments.
fn code_of(path: &Path) -> String {
    let source = fs_err::read_to_string(path).unwrap_or_default();
    source.split_inclusive('\n').filter(|line| !line.trim_start().starts_with("//")).collect()
}

/// Returns the exports of the items of `source` that have the `attribute`. `path` is its file.
fn behind(source: &str, attribute: &str, path: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for (position, _) in source.match_indices(attribute) {
        let start = source[..position].rfind(['{', '}', ';']).map_or(0, |end| end + 1);
        // An attribute of a field, a variant or a match arm reaches no further than the closing brace.
        let Some(length) = source[position..].find(['{', '}', ';']) else { continue };
        let (head, rest) = (&source[start..position + length], &source[position + length..]);
        match word_after(&source[position..position + length], "mod ") {
            Some(_) if rest.starts_with('{') => names.extend(exports(block(rest))),
            Some(module) => {
                let dirs = [path.with_file_name(""), path.with_extension("")];
                let files =
                    dirs.iter().flat_map(|dir| [dir.join(format!("{module}.rs")), dir.join(module).join("mod.rs")]);
                names.extend(files.flat_map(|file| exports(&code_of(&file))));
            }
            None => names.extend(exports(head)),
        }
    }
    names
}

/// Returns the names of the functions that `source` marks `no_mangle`.
fn exports(source: &str) -> Vec<String> {
    let heads = source.split("no_mangle").skip(1).filter_map(|rest| rest.split(['{', ';']).next());
    heads.filter_map(|head| word_after(head, "fn ")).map(str::to_owned).collect()
}

/// Returns the name after the first `keyword` in `text`.
fn word_after<'a>(text: &'a str, keyword: &str) -> Option<&'a str> {
    text.split_once(keyword)?.1.split(|c: char| !c.is_alphanumeric() && c != '_').next()
}

/// Returns the block that `text` starts with.
fn block(text: &str) -> &str {
    let mut depth = 0;
    for (index, brace) in text.match_indices(['{', '}']) {
        depth += if brace == "{" { 1 } else { -1 };
        if depth == 0 {
            return &text[..index];
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::files;

    const LIB: &str = r#"
        #[no_mangle] pub extern "C" fn common() { #[cfg(feature = "cuda")] launch(); }
        #[cfg(feature = "cuda")] #[no_mangle] pub extern "C" fn before() {}
        #[unsafe(no_mangle)]
        #[cfg(feature = "cuda")]
        pub unsafe extern "C" fn after() {}
        #[cfg(feature = "cuda")] #[no_mangle] pub extern "C" fn both() {}
        #[cfg(not(feature = "cuda"))] #[no_mangle] pub extern "C" fn both() {}
        #[cfg(feature = "cuda")] mod inline { fn a() {} #[no_mangle] extern "C" fn inside() {} }
        #[cfg(feature = "cuda")] pub mod gpu;
        #[cfg(feature = "cuda")]
        /// Is like fn other; see {this}.
        #[no_mangle] pub extern "C" fn documented() {}
        // #[cfg(feature = "cuda")]
        #[no_mangle] pub extern "C" fn once_gated() {}
        pub struct Options { #[cfg(feature = "cuda")] pub device: i64, pub threads: i32 }
        #[no_mangle] pub extern "C" fn last() {}
    "#;

    #[test]
    fn a_function_counts_if_it_or_its_module_needs_the_feature() {
        let dir = files::private_temp_dir().unwrap();
        files::write(&dir.path().join("lib.rs"), LIB).unwrap();
        files::write(&dir.path().join("gpu/mod.rs"), "#[no_mangle]\nextern \"C\" fn in_file() {}").unwrap();
        let found = Vec::from_iter(of_feature(dir.path(), "cuda"));
        assert_eq!(found, ["after", "before", "documented", "in_file", "inside"]);
    }
}
