//! The members of an archive, in a form that does not depend on the archive's format.
//!
//! A file's contents are held as a [`Stream`]: its plain bytes together with their deflated form.

use anyhow::Result;

use super::deflate::Stream;

/// One member of an archive that is to be written.
#[derive(Clone, Debug)]
pub struct Entry {
    /// The member's path in the archive, with `/` between its components.
    pub name: String,
    pub content: Content,
}

/// What kind of member an entry is, and what it holds.
#[derive(Clone, Debug)]
pub enum Content {
    /// A regular file that is not executable.
    File(Stream),
    /// An executable file.
    Program(Stream),
    /// A symlink to this target.
    Link(String),
    /// A directory. Its files are entries of their own.
    Directory,
}

impl Entry {
    /// Makes a regular file from bytes in memory, and compresses them immediately.
    pub fn bytes(name: impl Into<String>, bytes: impl Into<Vec<u8>>) -> Result<Self> {
        let stream = Stream::of_bytes(bytes.into())?;
        Ok(Self { name: name.into(), content: Content::File(stream) })
    }

    /// Makes a symlink.
    pub fn link(name: impl Into<String>, target: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Link(target.into()) }
    }

    /// Makes a directory.
    pub fn directory(name: impl Into<String>) -> Self {
        Self { name: name.into(), content: Content::Directory }
    }

    /// Returns the contents of a file, both plain and compressed. A symlink or a directory has none.
    pub fn stream(&self) -> Option<&Stream> {
        match &self.content {
            Content::File(stream) | Content::Program(stream) => Some(stream),
            Content::Link(_) | Content::Directory => None,
        }
    }

    /// Returns the Unix permission bits. They depend only on the kind of entry, so that no umask affects a package.
    pub(super) fn mode(&self) -> u32 {
        match self.content {
            Content::File(_) => 0o644,
            Content::Program(_) | Content::Directory => 0o755,
            Content::Link(_) => 0o777,
        }
    }
}
