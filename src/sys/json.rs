//! JSON files that carry a format version.

use std::path::Path;

use anyhow::{Context, Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::files;

/// The version of every JSON format that this release writes.
pub const SCHEMA: u32 = 1;

#[derive(Serialize)]
struct Versioned<'a, T> {
    schema: u32,
    #[serde(flatten)]
    body: &'a T,
}

pub fn to_text(body: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(&Versioned { schema: SCHEMA, body })? + "\n")
}

pub fn write(path: &Path, body: &impl Serialize) -> Result<()> {
    files::write(path, to_text(body)?)
}

pub fn read<T: DeserializeOwned>(path: &Path) -> Result<T> {
    parse(&fs_err::read(path)?, &files::shown(path))
}

/// `name` says in errors what the bytes are.
pub fn parse<T: DeserializeOwned>(bytes: &[u8], name: &str) -> Result<T> {
    #[derive(Deserialize)]
    struct Header {
        schema: u32,
    }
    let damaged = || format!("{name} is damaged");
    let Header { schema } = serde_json::from_slice(bytes).with_context(damaged)?;
    if schema > SCHEMA {
        bail!("{name} has schema {schema}, and this xtask-dist reads up to {SCHEMA}\nhelp: upgrade xtask-dist");
    }
    serde_json::from_slice(bytes).with_context(damaged)
}
