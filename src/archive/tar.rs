//! Lays out a tar as is, or gzipped by splicing ready deflate streams between deflated headers.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use tar::{EntryType, Header};

use super::deflate::{END, Stream};
use super::{Blob, Content, Entry, Pieces, Time};

const RECORD: usize = 512;
/// No name, no time, made on an unknown system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];

/// A tar as a sequence of streams: headers and padding, then a file, and so on.
pub struct Tar(Vec<Stream>);

impl Tar {
    pub fn new(entries: &[Entry], time: Time) -> Result<Self> {
        let (mut pieces, mut between) = (Vec::new(), Vec::new());
        for entry in entries {
            let size = entry.stream().map_or(0, |stream| stream.plain.size());
            between.extend(header(entry, size, time)?);
            if let Some(stream) = entry.stream() {
                pieces.push(Stream::of_bytes(std::mem::replace(&mut between, padding(size)))?);
                pieces.push(stream.clone());
            }
        }
        between.extend([0; 2 * RECORD]);
        pieces.push(Stream::of_bytes(between)?);
        Ok(Self(pieces))
    }

    pub fn plain(&self) -> Pieces {
        Pieces(self.0.iter().map(|piece| piece.plain.clone()).collect())
    }

    pub fn gzip(&self) -> Pieces {
        let (mut crc, mut size) = (crc32fast::Hasher::new(), 0);
        let mut blobs = vec![Blob::bytes(GZIP_HEADER)];
        for piece in &self.0 {
            crc.combine(&crc32fast::Hasher::new_with_initial_len(piece.crc, piece.plain.size()));
            size += piece.plain.size();
            blobs.push(piece.deflated.clone());
        }
        blobs.push(Blob::bytes([&END[..], &crc.finalize().to_le_bytes(), &size.to_le_bytes()[..4]].concat()));
        Pieces(blobs)
    }
}

/// An uncompressed tar of these files.
pub fn stored(members: BTreeMap<String, Pieces>, time: Time) -> Result<Pieces> {
    let mut blobs = Vec::new();
    for (name, pieces) in members {
        let size = pieces.size();
        blobs.push(Blob::bytes(header(&Entry::bytes(name, [])?, size, time)?));
        blobs.extend(pieces.0);
        blobs.push(Blob::bytes(padding(size)));
    }
    blobs.push(Blob::bytes([0; 2 * RECORD]));
    Ok(Pieces(blobs))
}

/// The members of an uncompressed tar, as ranges of its file.
pub fn read_stored(path: &Path) -> Result<BTreeMap<String, Blob>> {
    let mut members = BTreeMap::new();
    for member in tar::Archive::new(fs_err::File::open(path)?).entries_with_seek()? {
        let member = member.with_context(|| format!("{} is damaged", path.display()))?;
        let blob = Blob::Slice { path: path.to_owned(), offset: member.raw_file_position(), size: member.size() };
        members.insert(member.path()?.display().to_string(), blob);
    }
    Ok(members)
}

fn padding(size: u64) -> Vec<u8> {
    vec![0; (size.next_multiple_of(RECORD as u64) - size) as usize]
}

/// The header records of one entry. A long name takes more than one.
fn header(entry: &Entry, size: u64, time: Time) -> Result<Vec<u8>> {
    let mut header = Header::new_gnu();
    header.set_mode(entry.mode());
    header.set_uid(0);
    header.set_gid(0);
    header.set_size(size);
    header.set_mtime(time.0.as_second().unsigned_abs());
    header.set_entry_type(match entry.content {
        Content::File(_) | Content::Program(_) => EntryType::Regular,
        Content::Link(_) => EntryType::Symlink,
        Content::Folder => EntryType::Directory,
    });
    let mut builder = tar::Builder::new(Vec::new());
    match &entry.content {
        Content::Link(target) => builder.append_link(&mut header, &entry.name, target)?,
        _ => builder.append_data(&mut header, &entry.name, io::empty())?,
    }
    Ok(builder.get_ref().clone())
}
