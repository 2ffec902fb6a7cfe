//! The hash that git gives a tree of files. Julia identifies an artifact by it.

use std::collections::BTreeMap;

use anyhow::Result;
use sha1::{Digest, Sha1};

use crate::archive::{Blob, Content, Entry};

/// An entry, with its path relative to the directory that is being hashed.
#[derive(Debug)]
struct RelativeEntry<'a> {
    path: &'a str,
    content: &'a Content,
}

/// Returns the git tree hash, in hex, of the directory that `entries` unpack into.
pub fn of(entries: &[Entry]) -> Result<String> {
    let entries = entries.iter().map(|entry| RelativeEntry { path: &entry.name, content: &entry.content });
    Ok(hex::encode(hash_tree(entries.collect())?))
}

/// Hashes one directory, given everything that is below it.
fn hash_tree(entries: Vec<RelativeEntry<'_>>) -> Result<Vec<u8>> {
    let mut listing = Vec::new();
    for (name, below) in group_by_child(entries) {
        // The numbers are git's file modes. A child that is not a directory has exactly one entry, which is itself.
        let (mode, hash) = match below[0].content {
            _ if name.ends_with('/') => ("40000", hash_tree(below)?),
            Content::File(stream) => ("100644", hash_object("blob", &stream.plain)?),
            Content::Program(stream) => ("100755", hash_object("blob", &stream.plain)?),
            Content::Link(target) => ("120000", hash_object("blob", &Blob::bytes(target.as_str()))?),
            Content::Directory => continue,
        };
        listing.extend(format!("{mode} {}\0", name.trim_end_matches('/')).into_bytes());
        listing.extend(hash);
    }
    hash_object("tree", &Blob::bytes(listing))
}

/// Groups entries by the first component of their paths, and removes that component from each.
///
/// The name of a directory keeps its slash, because git sorts it as if it had one.
fn group_by_child(entries: Vec<RelativeEntry<'_>>) -> BTreeMap<&str, Vec<RelativeEntry<'_>>> {
    let mut children: BTreeMap<&str, Vec<RelativeEntry<'_>>> = BTreeMap::new();
    for RelativeEntry { path, content } in entries {
        let end = path.find('/').map_or(path.len(), |slash| slash + 1);
        let (child, rest) = path.split_at(end);
        children.entry(child).or_default().push(RelativeEntry { path: rest, content });
    }
    children
}

/// Hashes a git object of type `kind`. The result for a large file is cached between runs.
fn hash_object(kind: &str, blob: &Blob) -> Result<Vec<u8>> {
    blob.cached(&format!("git {kind}"), || {
        let mut hasher = Sha1::new_with_prefix(format!("{kind} {}\0", blob.size()));
        blob.each_chunk(|chunk| hasher.update(chunk))?;
        Ok(hasher.finalize().to_vec())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::deflate::Stream;

    #[test]
    fn files_programs_symlinks_and_directories_hash_as_git_write_tree_does() {
        let program = Content::Program(Stream::of_bytes(b"b\n".to_vec()).unwrap());
        let entries = [
            Entry { name: "top/lib/libx.so.1".to_owned(), content: program },
            Entry::link("top/lib/libx.so", "libx.so.1"),
            // This sorts before the directory `lib` only if that counts as `lib/`.
            Entry::bytes("top/lib.txt", "a\n").unwrap(),
        ];
        assert_eq!(of(&entries).unwrap(), "1ca2f44476be07aad05b0077a5d8b8027a3ce614");
    }
}
