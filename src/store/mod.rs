//! Places that hold plain files, and what the package formats need to lay a repository out in them.

pub mod destination;
pub mod dir;
pub mod http;
pub mod images;
pub mod inventory;
pub mod release;
pub mod repository;
pub mod s3;
pub mod sidecar;
pub mod sign;
mod store_dir;

use std::fmt::Debug;
use std::path::Path;

use anyhow::Result;

pub use self::store_dir::StoreDir;
use crate::archive::Blob;
pub use crate::net::access::Access;
use crate::net::http::Url;
use crate::sys::digest::Sha256;

/// A place that holds files under paths: a directory, a bucket, or a server that accepts HTTP PUT.
pub trait Store: Debug + Send + Sync {
    /// Reads a small file into memory, if it exists.
    fn read(&self, path: &str) -> Result<Option<StoredFile>>;

    /// Copies a file of any size to the local path `to`.
    fn download(&self, path: &str, to: &Path) -> Result<()>;

    fn exists(&self, path: &str) -> Result<bool>;

    /// Returns the digest of a file's contents, if it exists.
    fn digest(&self, path: &str) -> Result<Option<Sha256>>;

    /// Writes a complete file or nothing. Returns `false` if it wrote nothing because `condition` did not hold.
    fn write(&self, path: &str, blob: &Blob, digest: Sha256, condition: WriteCondition<'_>) -> Result<bool>;

    /// Lists the files at any depth below `dir`, which ends in a slash. Returns `None` if the store cannot list.
    fn list(&self, dir: &str) -> Result<Option<Vec<ListedFile>>>;

    /// Deletes a file, if it exists.
    fn delete(&self, path: &str) -> Result<()>;

    /// Fails if a write would be refused for its credentials or permissions. It changes nothing.
    fn check_access(&self) -> Result<Access>;

    /// Returns the URL that the paths are relative to.
    fn url(&self) -> Result<Url>;

    /// Returns whether a write is refused if its condition does not hold. `path` has just been given these `bytes`.
    ///
    /// If not, a writer must wait for any other that overlaps, and read the file back to detect a lost update.
    fn enforces_conditions(&self, _path: &str, _bytes: &[u8]) -> bool {
        true
    }

    /// Returns a second path that must have the same contents, if any, such as `dir/` for `dir/index.html` in a bucket.
    fn alias<'a>(&self, _path: &'a str) -> Option<&'a str> {
        None
    }
}

/// A file in a listing.
#[derive(Debug)]
pub struct ListedFile {
    /// Its path from the store's root.
    pub path: String,
    pub size: u64,
}

/// A small file as it was read from a store.
#[derive(Debug)]
pub struct StoredFile {
    pub bytes: Vec<u8>,
    /// The server's name for these contents, which a conditional write refers to.
    pub etag: Option<String>,
}

/// What must be true of a path for a write to go ahead. It keeps publishers from overwriting each other.
#[derive(Clone, Copy, Debug)]
pub enum WriteCondition<'a> {
    Always,
    IfAbsent,
    /// The file must still be as it was when it was read.
    IfUnchanged(&'a StoredFile),
}

impl<'a> WriteCondition<'a> {
    /// Returns the HTTP header that asks a server to check the condition. `None` makes the write unconditional.
    fn header(self) -> Option<(&'static str, &'a str)> {
        match self {
            Self::Always => None,
            Self::IfAbsent => Some(("if-none-match", "*")),
            Self::IfUnchanged(file) => {
                let etag = file.etag.as_deref()?;
                // A weak ETag never matches, so the write would always be refused.
                if etag.starts_with("W/") { None } else { Some(("if-match", etag)) }
            }
        }
    }
}

/// Returns the media type with which a file must be served to browsers and installers.
pub fn content_type(path: &str) -> &'static str {
    // A path that ends in a slash is the alias of an `index.html`.
    let extension = if path.ends_with('/') { "html" } else { path.rsplit('.').next().unwrap_or_default() };
    match extension {
        "html" => "text/html; charset=utf-8",
        "xml" | "pom" => "application/xml",
        "json" => "application/json",
        "md5" | "sha1" | "sha256" | "asc" | "toml" | "metadata" => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_strong_etag_becomes_a_condition() {
        let file = |etag: &str| StoredFile { bytes: Vec::new(), etag: Some(etag.to_owned()) };
        assert_eq!(WriteCondition::IfUnchanged(&file("\"7\"")).header(), Some(("if-match", "\"7\"")));
        assert_eq!(WriteCondition::IfUnchanged(&file("W/\"7\"")).header(), None);
    }

    #[test]
    fn an_index_page_is_html_under_both_its_paths() {
        assert_eq!(content_type("simple/a.b/"), "text/html; charset=utf-8");
        assert_eq!(content_type("simple/a.b/index.html"), "text/html; charset=utf-8");
        assert_eq!(content_type("simple/a.b/a-1.0.whl"), "application/octet-stream");
    }
}
