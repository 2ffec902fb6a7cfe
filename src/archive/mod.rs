//! Archives: safe unpacking, and deterministic zip and tar writers that share one deflate per file.

mod blob;
mod bzip2;
pub mod deflate;
pub mod streams;
pub mod tar;
pub mod unpack;
pub mod zip;

use anyhow::Result;

pub use self::blob::{Blob, Pieces};
use self::deflate::Stream;
use crate::sys::error::ConfigError;

/// One member of an archive, whatever the archive's format.
#[derive(Clone)]
pub struct Entry {
    pub name: String,
    pub content: Content,
}

#[derive(Clone)]
pub enum Content {
    File(Stream),
    Program(Stream),
    Link(String),
    Folder,
}

impl Entry {
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        Ok(Self { name: name.into(), content: Content::File(Stream::of_bytes(bytes.into())?) })
    }

    pub fn link(name: impl Into<String>, target: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Link(target.into()) }
    }

    pub fn folder(name: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Folder }
    }

    pub fn stream(&self) -> Option<&Stream> {
        match &self.content {
            Content::File(stream) | Content::Program(stream) => Some(stream),
            Content::Link(_) | Content::Folder => None,
        }
    }

    /// Modes follow from the kind of entry, so that no umask reaches a package.
    fn mode(&self) -> u32 {
        match self.content {
            Content::File(_) => 0o644,
            Content::Program(_) | Content::Folder => 0o755,
            Content::Link(_) => 0o777,
        }
    }
}

/// The time of every member of every archive.
#[derive(Clone, Copy)]
pub struct Time(pub jiff::Timestamp);

impl Time {
    /// 1980-01-01 and 2107-12-31, between which a zip can date a member.
    const RANGE: (i64, i64) = (315_532_800, 4_354_732_800);

    pub fn from_environment() -> Result<Self> {
        let seconds = match std::env::var("SOURCE_DATE_EPOCH") {
            Ok(text) if !text.trim().is_empty() => text.trim().parse::<i64>().map_err(|_| {
                ConfigError::new(format!("SOURCE_DATE_EPOCH is `{text}`"))
                    .help("give whole seconds since 1970, as `git log -1 --format=%ct` prints them")
            })?,
            _ => 0,
        };
        Ok(Self(jiff::Timestamp::from_second(seconds.clamp(Self::RANGE.0, Self::RANGE.1))?))
    }
}
