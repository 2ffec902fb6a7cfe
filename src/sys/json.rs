//! JSON documents that carry the version of their format in a `schema` field.

use std::path::Path;

use anyhow::{Context, Result, anyhow};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::error::Help;
use super::files;

/// The version of every JSON format that does not name its own.
const SCHEMA: u32 = 1;

/// A document with the `schema` field before its own.
#[derive(Debug, Serialize)]
struct Versioned<'a, T> {
    schema: u32,
    #[serde(flatten)]
    body: &'a T,
}

/// The one field that every version of every document has.
#[derive(Debug, Deserialize)]
struct SchemaField {
    schema: u32,
}

/// Formats `body` as an indented document, with the `schema` field added.
pub fn to_text(body: &impl Serialize) -> Result<String> {
    text_of_version(body, SCHEMA)
}

fn text_of_version(body: &impl Serialize, schema: u32) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Versioned { schema, body })? + "\n")
}

/// Writes `body` to a file, with the `schema` field added.
pub fn write(path: &Path, body: &impl Serialize) -> Result<()> {
    files::write(path, to_text(body)?)
}

/// Works like [`write`], for a format that has several versions.
pub fn write_version(path: &Path, body: &impl Serialize, schema: u32) -> Result<()> {
    files::write(path, text_of_version(body, schema)?)
}

/// Reads a file that [`write_version`] wrote, of any version up to `newest`.
pub fn read_up_to<T: DeserializeOwned>(path: &Path, newest: u32) -> Result<T> {
    parse_up_to(&fs_err::read(path)?, &files::display(path), newest)
}

/// Reads a file that [`write`] wrote.
pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&fs_err::read(path)?, &files::display(path))
}

/// Parses a document, and fails if its schema is newer than this release reads. `name` is its name in errors.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    parse_up_to(bytes, name, SCHEMA)
}

fn parse_up_to<T: DeserializeOwned>(bytes: &[u8], name: &str, newest: u32) -> Result<T> {
    let damaged = || format!("{name} is damaged");
    let SchemaField { schema } = serde_json::from_slice(bytes).with_context(damaged)?;
    if schema > newest {
        let error = anyhow!("{name} has schema {schema}, and this xtask-dist reads up to {newest}");
        return Err(error.help("upgrade xtask-dist"));
    }
    serde_json::from_slice(bytes).with_context(damaged)
}
