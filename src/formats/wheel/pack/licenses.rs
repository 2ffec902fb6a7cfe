//! What a wheel may declare about its licences. Python's metadata allows less than SPDX and file systems do.

use crate::sys::{license, text};

/// The identifiers that PyPI knows, separated by white space. Its copy of SPDX's list is older than the `spdx` crate's.
const KNOWN_IDS: &str = include_str!("spdx-ids.txt");

/// Returns a licence as an SPDX expression, if it is one that PyPI accepts. Any other is declared as free text.
pub fn expression(license: &str) -> Option<String> {
    let expression = license::spdx_expression(license)?;
    let is_accepted = expression.split([' ', '(', ')']).filter(|word| !word.is_empty()).all(is_known_word);
    is_accepted.then_some(expression)
}

fn is_known_word(word: &str) -> bool {
    let mut ids = KNOWN_IDS.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace);
    let is_operator = ["AND", "OR", "WITH"].contains(&word);
    is_operator || word.starts_with("LicenseRef-") || ids.any(|id| id == word.trim_end_matches('+'))
}

/// Returns whether PyPI accepts `path` as a `License-File`. A file with another name is shipped, but not declared.
pub fn can_be_declared(path: &str) -> bool {
    !path.contains("..") && !path.contains(['*', '\\']) && text::one_line(path) == path
}
