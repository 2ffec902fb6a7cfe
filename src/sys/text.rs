//! Small helpers for the text of messages and names.

use std::collections::HashMap;
use std::fmt::Display;
use std::hash::{BuildHasher, Hash};
use std::time::Duration;

/// Formats each item, and puts `separator` between them.
pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    let texts: Vec<String> = items.into_iter().map(|item| item.to_string()).collect();
    texts.join(separator)
}

/// Joins items as a sentence does: `a, b and c`.
pub fn join_with_and(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [most @ .., last] => format!("{} and {last}", most.join(", ")),
    }
}

/// Formats an optional value, and gives an empty string for `None`.
pub fn or_empty(value: Option<impl Display>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Replaces each run of white space and control characters with one space, for formats that hold a single line.
pub fn one_line(text: &str) -> String {
    let words = text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    join(words, " ")
}

/// Returns the last `count` lines of a text.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

/// Formats a number of bytes for people, such as `1.50 MiB`.
pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// Formats a length of time for people, such as `1m 30s`.
pub fn duration(length: Duration) -> String {
    format!("{:#}", jiff::SignedDuration::try_from(length).unwrap_or(jiff::SignedDuration::MAX))
}

/// Collects the items without duplicates, in the order of their first appearance.
pub fn unique<T: PartialEq + Hash>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    // With hashes as its keys, this map is compiled once, and not for each type of item.
    let mut positions: HashMap<u64, Vec<usize>> = HashMap::new();
    for item in items {
        let alike = positions.entry(positions.hasher().hash_one(&item)).or_default();
        if alike.iter().all(|&position| kept[position] != item) {
            alike.push(kept.len());
            kept.push(item);
        }
    }
    kept
}

/// Returns whether `c` is an ASCII letter or digit, `.`, `_` or `-`, which every package format allows in a name.
pub fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '-')
}

/// Returns whether `name` consists of name characters, and starts with neither `.` nor `-`.
///
/// Such a name is safe as a file name, in a URL, and as a command's argument.
pub fn is_plain_name(name: &str) -> bool {
    !name.is_empty() && !name.starts_with(['.', '-']) && name.chars().all(is_name_char)
}

/// The help for a name that [`is_plain_name`] refuses.
pub const PLAIN_NAME_HELP: &str = "use letters, digits, `.`, `_` and `-`";

/// Implements the conversions behind `#[serde(try_from = "String", into = "String")]` by `FromStr` and `Display`.
macro_rules! serde_as_text {
    ($type:ty) => {
        impl TryFrom<String> for $type {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    };
}
pub(crate) use serde_as_text;

/// Joins the first few items with commas, and says how many more there are.
pub fn short_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    const MAX_LISTED: usize = 12;
    let items: Vec<T> = items.into_iter().collect();
    let listed = join(items.iter().take(MAX_LISTED), ", ");
    if items.len() > MAX_LISTED { format!("{listed} and {} more", items.len() - MAX_LISTED) } else { listed }
}

/// Writes names as a list of TOML, for advice that says which line to add.
pub fn toml_list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    format!("[{}]", join(items.into_iter().map(|item| format!("\"{item}\"")), ", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_list_is_cut_after_twelve_items() {
        assert_eq!(short_list(1..=14), "1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12 and 2 more");
        assert!(short_list(1..=12).ends_with("11, 12"));
    }
}
