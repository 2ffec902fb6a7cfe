//! The hash that git gives a tree of files. Julia names an artifact by it.

use std::collections::BTreeMap;

use anyhow::Result;
use sha1::{Digest, Sha1};

use crate::archive::{Blob, Content, Entry};

pub fn of(entries: &[Entry]) -> Result<String> {
    Ok(hex::encode(tree(entries.iter().map(|entry| (entry.name.as_str(), &entry.content)).collect())?))
}

fn object(kind: &str, blob: &Blob) -> Result<Vec<u8>> {
    blob.cached(&format!("git {kind}"), || {
        let mut hasher = Sha1::new_with_prefix(format!("{kind} {}\0", blob.size()));
        blob.each_chunk(|chunk| hasher.update(chunk))?;
        Ok(hasher.finalize().to_vec())
    })
}

fn tree(entries: Vec<(&str, &Content)>) -> Result<Vec<u8>> {
    // git sorts a folder as if its name ended in a slash.
    let mut children: BTreeMap<&str, Vec<(&str, &Content)>> = BTreeMap::new();
    for (path, content) in entries {
        let (first, rest) = path.split_at(path.find('/').map_or(path.len(), |at| at + 1));
        children.entry(first).or_default().push((rest, content));
    }
    let mut listing = Vec::new();
    for (name, below) in children {
        let (mode, hash) = match below[0].1 {
            _ if name.ends_with('/') => ("40000", tree(below)?),
            Content::File(stream) => ("100644", object("blob", &stream.plain)?),
            Content::Program(stream) => ("100755", object("blob", &stream.plain)?),
            Content::Link(target) => ("120000", object("blob", &Blob::bytes(target.as_str()))?),
            Content::Folder => continue,
        };
        listing.extend(format!("{mode} {}\0", name.trim_end_matches('/')).into_bytes());
        listing.extend(hash);
    }
    object("tree", &Blob::bytes(listing))
}
