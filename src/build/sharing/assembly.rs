//! Finds the assembler's directives that read a file. rustc does not list such a file, so that crate is never shared.

use std::path::Path;

use anyhow::Result;

use crate::sys::files;

/// The directives as they stand in a plain and in a raw string literal.
const DIRECTIVES: [&str; 3] = [".incbin", r#".include \""#, r#".include ""#];

pub fn reads_files(text: &[u8]) -> bool {
    DIRECTIVES.iter().any(|directive| memchr::memmem::find(text, directive.as_bytes()).is_some())
}

/// Returns whether a source file has such a directive, or a compiled crate has one that its macros may write.
pub fn is_in_file(path: &Path) -> Result<bool> {
    Ok(path.metadata()?.len() > 0 && reads_files(&files::map(path)?))
}
