//! TOML files that the tool writes, users commit, and later releases must read.

use std::path::Path;

use anyhow::Result;
use serde::de::DeserializeOwned;

use super::error::Invalid;
use super::text;

/// `key` holds the format's version, which must be `known`. `mend` says what to do about a damaged file.
pub fn read<T: DeserializeOwned>(path: &Path, key: &str, known: u32, mend: &str) -> Result<T> {
    let source = text::read_source(path)?;
    let damaged = |error: toml::de::Error| {
        let message = format!("{} is damaged: {}", source.name, error.message().trim());
        Invalid::new(message).at(&source.at(error.span().unwrap_or(0..0))).help(mend)
    };
    let table: toml::Table = toml::from_str(&source.text).map_err(damaged)?;
    if let Some(found) = table.get(key).and_then(toml::Value::as_integer).filter(|found| *found != i64::from(known)) {
        let message = format!("{} has {key} {found}, and this xtask-dist reads {known}", source.name);
        return Err(Invalid::new(message).help("upgrade xtask-dist").into());
    }
    Ok(toml::from_str(&source.text).map_err(damaged)?)
}
