//! Text as people save it, and as messages show it.

use std::fmt::Display;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

use super::error::{Invalid, Source};

/// The largest configuration file that is read.
const LIMIT: u64 = 4 << 20;

/// Reads a file that a person may have edited: UTF-8 or UTF-16, with or without a byte-order mark.
pub fn read_source(path: &Path) -> Result<Arc<Source>> {
    let name = super::files::shown(path);
    if fs_err::metadata(path)?.len() > LIMIT {
        return Err(Invalid::new(format!("{name} is larger than the limit of {}", size(LIMIT))).into());
    }
    let text = decode(&fs_err::read(path)?)
        .ok_or_else(|| Invalid::new(format!("{name} is neither UTF-8 nor UTF-16 text")).help("save it as UTF-8"))?;
    Ok(Arc::new(Source { name, text }))
}

/// Replaces a file that `read_source` has read, in its encoding and with its line ends and permissions.
pub fn rewrite(path: &Path, text: &str) -> Result<()> {
    let (path, old) = (fs_err::canonicalize(path)?, fs_err::read(path)?);
    let has_crlf =
        old.iter().filter(|byte| **byte != 0).collect::<Vec<_>>().windows(2).any(|pair| pair == [&b'\r', &b'\n']);
    let has_mark = matches!(old[..], [0xEF, 0xBB, 0xBF, ..] | [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..]);
    let text = format!(
        "{}{}",
        if has_mark { "\u{feff}" } else { "" },
        text.replace('\n', if has_crlf { "\r\n" } else { "\n" })
    );
    let bytes: Vec<u8> = match old[..] {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => text.into_bytes(),
    };
    let permissions = fs_err::metadata(&path)?.permissions();
    super::files::write(&path, bytes)?;
    Ok(fs_err::set_permissions(&path, permissions)?)
}

/// For source code, whose comments may be in any encoding.
pub fn decode_lossy(bytes: &[u8]) -> String {
    decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes).into_owned())
}

fn decode(bytes: &[u8]) -> Option<String> {
    let utf16 = |unit: fn([u8; 2]) -> u16| {
        let (pairs, rest) = bytes.as_chunks::<2>();
        let units: Vec<u16> = pairs.iter().map(|pair| unit(*pair)).collect();
        String::from_utf16(&units).ok().filter(|_| rest.is_empty())
    };
    let text = match bytes {
        [0xFF, 0xFE, ..] | [1..=0x7F, 0, ..] => utf16(u16::from_le_bytes)?,
        [0xFE, 0xFF, ..] | [0, 1..=0x7F, ..] => utf16(u16::from_be_bytes)?,
        _ => String::from_utf8(bytes.to_vec()).ok()?,
    };
    Some(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").replace('\r', "\n"))
}

pub fn join<T: Display>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

/// `a, b and c`
pub fn and(items: &[String]) -> String {
    match items {
        [most @ .., last] if !most.is_empty() => format!("{} and {last}", most.join(", ")),
        _ => items.concat(),
    }
}

/// Collapses line breaks and other control characters, for formats that hold one line.
pub fn one_line(text: &str) -> String {
    join(text.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty()), " ")
}

/// The last `count` lines of a child's output.
pub fn tail(text: &str, count: usize) -> String {
    let lines: Vec<&str> = text.trim_end().lines().collect();
    lines[lines.len().saturating_sub(count)..].join("\n")
}

pub fn size(bytes: u64) -> String {
    indicatif::HumanBytes(bytes).to_string()
}

/// Drops repeats, and keeps the order of first appearance.
pub fn unique<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}

/// The conversions behind `#[serde(try_from = "String", into = "String")]`, from `FromStr` and `Display`.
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

/// A licence as an SPDX expression, if it is one or an old spelling of one, such as `MIT/Apache-2.0`.
pub fn spdx(license: &str) -> Option<String> {
    let license = one_line(license);
    spdx::Expression::canonicalize(&license)
        .ok()
        .map(|mended| mended.unwrap_or(license))
        .filter(|it| spdx::Expression::parse(it).is_ok())
}
