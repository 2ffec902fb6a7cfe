//! Finds the paths of the build machine that a library holds.
//!
//! The project's own code may try to open such a path on a user's machine. A dependency that records its compiler's
//! flags or its build directory does that in every build of it, and only makes the bytes depend on where they were
//! built.

use std::ops::Range;
use std::path::Path;
use std::path::PathBuf;

use memchr::memmem;

use crate::build::remap::Remap;

/// How many bytes of a path a message shows.
const MAX_SHOWN: usize = 160;

/// What is no fault if a library holds it.
#[derive(Debug, Default)]
pub struct Harmless {
    /// The flags and programs that the build was given.
    pub words: Vec<String>,
    /// The directories of the dependencies that are not the project's, and those that their build scripts write.
    pub dirs: Vec<PathBuf>,
}

/// One example of each kind of path.
#[derive(Debug, Default, PartialEq)]
pub struct BuildPaths {
    pub harmless: Option<String>,
    pub other: Option<String>,
}

/// Finds paths in `bytes` that start with a directory of `remaps`.
pub fn find(bytes: &[u8], remaps: &[Remap], harmless: &Harmless) -> BuildPaths {
    let dirs = harmless.dirs.iter().map(|dir| dir.as_os_str().as_encoded_bytes());
    let texts: Vec<&[u8]> = harmless.words.iter().map(String::as_bytes).chain(dirs).collect();
    let mut found = BuildPaths::default();
    // A directory right below the root, such as /src or /app, occurs in too many unrelated strings.
    for remap in remaps.iter().filter(|remap| remap.dir.components().count() > 2) {
        let dir = remap.dir.as_os_str().as_encoded_bytes();
        for start in memmem::find_iter(bytes, dir) {
            let is_harmless = texts.iter().any(|text| is_within(bytes, start..start + dir.len(), text));
            let example = if is_harmless { &mut found.harmless } else { &mut found.other };
            example.get_or_insert_with(|| shown(&bytes[start..]));
            if !is_harmless {
                return found;
            }
        }
    }
    found
}

/// Returns whether the `part` of `bytes` lies within an occurrence of `text`.
fn is_within(bytes: &[u8], part: Range<usize>, text: &[u8]) -> bool {
    let mut offsets = memmem::find_iter(text, &bytes[part.clone()]);
    offsets.any(|offset| part.start.checked_sub(offset).is_some_and(|start| bytes[start..].starts_with(text)))
}

/// Returns the text that `bytes` start with, cut at a control character or a length limit.
fn shown(bytes: &[u8]) -> String {
    let text: Vec<u8> = bytes.iter().copied().take(MAX_SHOWN).take_while(|byte| *byte >= b' ').collect();
    String::from_utf8_lossy(&text).into_owned()
}

/// Returns a path in `bytes` that is below the directory `prefix`, unless it is part of a `harmless` word.
pub fn find_below(bytes: &[u8], prefix: &Path, harmless: &Harmless) -> Option<String> {
    let dir = format!("{}/", prefix.display());
    let is_harmless =
        |start: usize| harmless.words.iter().any(|it| is_within(bytes, start..start + dir.len(), it.as_bytes()));
    memmem::find_iter(bytes, dir.as_bytes()).find(|start| !is_harmless(*start)).map(|start| shown(&bytes[start..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths(bytes: &[u8]) -> [Option<String>; 2] {
        let remaps = ["/app", "/home/me"].map(|dir| Remap { dir: dir.into(), name: "/src".into() });
        let harmless = Harmless { words: vec!["-I/home/me/sdk".into()], dirs: vec!["/home/me/dep-1/out".into()] };
        let found = find(bytes, &remaps, &harmless);
        [found.harmless, found.other]
    }

    #[test]
    fn a_build_path_is_shown_to_its_end_unless_it_is_too_short_to_tell() {
        assert_eq!(paths(b"\0/app/x\0at /home/me/a.rs\0more"), [None, Some("/home/me/a.rs".into())]);
        assert_eq!(paths(b"text/application"), [None, None]);
    }

    #[test]
    fn a_recorded_flag_or_directory_of_a_dependency_does_not_hide_another_path() {
        assert_eq!(paths(b"cc -I/home/me/sdk\0/home/me/dep-1/out/lib"), [Some("/home/me/sdk".into()), None]);
        assert_eq!(paths(b"-I/home/me/sdk\0/home/me/sdk")[1], Some("/home/me/sdk".into()));
    }
}
