//! Lays out tar archives as [`Pieces`], which are lists of byte ranges that are written out later.
//!
//! Each file arrives as a [`Stream`]: its plain bytes together with their deflated form. A gzipped tar is made by
//! concatenating those deflated bytes with deflated headers, so no file is compressed again.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use anyhow::{Context, Result};
use tar::{EntryType, Header};

use super::blob::Blob;
use super::deflate::{FINAL_BLOCK, Stream};
use super::entry::{Content, Entry};
use super::pieces::Pieces;
use super::time::Time;

/// Every header and every file of a tar starts at a multiple of this size.
const RECORD_SIZE: usize = 512;
/// Two records of zeros end a tar.
const END_OF_ARCHIVE: [u8; 2 * RECORD_SIZE] = [0; 2 * RECORD_SIZE];
/// A gzip header that gives no file name, no time and an unknown operating system.
const GZIP_HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 255];

/// A tar archive that can be written plain or gzipped, without compressing its files again.
#[derive(Debug)]
pub struct Tar {
    /// The archive's bytes in order: headers, then a file's contents, then padding and more headers, and so on.
    streams: Vec<Stream>,
}

impl Tar {
    /// Lays out the entries in the order given, all with the same modification time.
    pub fn new(entries: &[Entry], time: Time) -> Result<Self> {
        let mut streams = Vec::new();
        // The padding and the headers that lie between the contents of two files.
        let mut between = Vec::new();
        for entry in entries {
            let Some(contents) = entry.stream() else {
                between.extend(header(entry, 0, time)?);
                continue;
            };
            let size = contents.plain.size();
            between.extend(header(entry, size, time)?);
            streams.push(Stream::of_bytes(between)?);
            streams.push(contents.clone());
            between = padding(size);
        }
        between.extend(END_OF_ARCHIVE);
        streams.push(Stream::of_bytes(between)?);
        Ok(Self { streams })
    }

    /// The archive as a `.tar` file.
    pub fn plain(&self) -> Pieces {
        Pieces(self.streams.iter().map(|stream| stream.plain.clone()).collect())
    }

    /// Returns the archive as a `.tar.gz` file.
    pub fn gzip(&self) -> Pieces {
        let mut crc = crc32fast::Hasher::new();
        let mut size = 0;
        let mut blobs = vec![Blob::bytes(GZIP_HEADER)];
        for stream in &self.streams {
            crc.combine(&crc32fast::Hasher::new_with_initial_len(stream.crc, stream.plain.size()));
            size += stream.plain.size();
            blobs.push(stream.deflated.clone());
        }
        let mut trailer = FINAL_BLOCK.to_vec();
        trailer.extend(crc.finalize().to_le_bytes());
        // Gzip records only the lowest 32 bits of the size.
        trailer.extend((size as u32).to_le_bytes());
        blobs.push(Blob::bytes(trailer));
        Pieces(blobs)
    }
}

/// Lays out an uncompressed tar of regular files, given by name. Unlike [`Tar`], it needs no compressed form of them.
pub fn stored(members: BTreeMap<String, Pieces>, time: Time) -> Result<Pieces> {
    let mut blobs = Vec::new();
    for (name, contents) in members {
        let size = contents.size();
        // This entry is an empty placeholder: `header` uses only its name and kind, and gets the size separately.
        let entry = Entry::bytes(name, [])?;
        blobs.push(Blob::bytes(header(&entry, size, time)?));
        blobs.extend(contents.0);
        blobs.push(Blob::bytes(padding(size)));
    }
    blobs.push(Blob::bytes(END_OF_ARCHIVE));
    Ok(Pieces(blobs))
}

/// Lists the members of an uncompressed tar by name, as ranges of its file.
pub fn read_stored(path: &Path) -> Result<BTreeMap<String, Blob>> {
    let mut archive = tar::Archive::new(fs_err::File::open(path)?);
    let mut members = BTreeMap::new();
    for member in archive.entries_with_seek()? {
        let member = member.with_context(|| format!("{} is damaged", path.display()))?;
        let blob = Blob::Slice { path: path.to_owned(), offset: member.raw_file_position(), size: member.size() };
        members.insert(member.path()?.display().to_string(), blob);
    }
    Ok(members)
}

/// Returns the zeros that fill the last record of a file of this size.
fn padding(size: u64) -> Vec<u8> {
    let padded_size = size.next_multiple_of(RECORD_SIZE as u64);
    vec![0; (padded_size - size) as usize]
}

/// Returns the header records of an entry whose contents have `size` bytes. A long name takes more than one record.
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
        Content::Directory => EntryType::Directory,
    });
    let mut builder = tar::Builder::new(Vec::new());
    match &entry.content {
        Content::Link(target) => builder.append_link(&mut header, &entry.name, target)?,
        _ => builder.append_data(&mut header, &entry.name, io::empty())?,
    }
    // Taking the bytes out with `into_inner` would append the end of an archive.
    Ok(builder.get_ref().clone())
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn a_gzipped_tar_holds_each_entry_with_a_fixed_mode_and_time() {
        let long_name = "d/".repeat(80) + "file";
        let entries = [Entry::directory("d"), Entry::bytes(&long_name, "text").unwrap(), Entry::link("link", "d")];
        let mut gzip = Vec::new();
        Tar::new(&entries, Time::parse("1000000000").unwrap()).unwrap().gzip().write_to(&mut gzip).unwrap();
        // Reading to the end makes the decoder check the CRC and the size.
        let mut plain = Vec::new();
        flate2::read::GzDecoder::new(gzip.as_slice()).read_to_end(&mut plain).unwrap();

        let mut found = Vec::new();
        for member in tar::Archive::new(plain.as_slice()).entries().unwrap() {
            let member = member.unwrap();
            assert_eq!(member.header().mtime().unwrap(), 1_000_000_000);
            let summary = format!("{} {:o}", member.path().unwrap().display(), member.header().mode().unwrap());
            found.push(format!("{summary} [{}]", io::read_to_string(member).unwrap()));
        }
        assert_eq!(found, ["d 755 []", &format!("{long_name} 644 [text]"), "link 777 []"]);
    }
}
