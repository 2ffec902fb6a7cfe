//! Lays out a zip as [`Pieces`], a list of byte ranges that are written out later. Each file arrives already deflated,
//! as a [`Stream`], so its sizes are known in advance and the zip needs no data descriptors.
//!
//! A zip is a local header and the data for each file, then the central directory with a second header for each
//! file, then a trailer that locates the central directory. Values too large for their field go in Zip64 records.

use std::path::Path;

use anyhow::{Context, Result};

use super::blob::Blob;
use super::deflate::{FINAL_BLOCK, Stream};
use super::entry::Entry;
use super::pieces::Pieces;
use super::time::Time;

const LOCAL_HEADER: &[u8] = b"PK\x03\x04";
const CENTRAL_HEADER: &[u8] = b"PK\x01\x02";
const TRAILER: &[u8] = b"PK\x05\x06";
const ZIP64_TRAILER: &[u8] = b"PK\x06\x06";
const ZIP64_TRAILER_LOCATOR: &[u8] = b"PK\x06\x07";
/// The size of the Zip64 trailer, without its signature and this size.
const ZIP64_TRAILER_SIZE: u64 = 44;
const ZIP64_EXTRA_FIELD_ID: u16 = 1;
/// In a 32-bit field, this says that the real value is in a Zip64 record.
const IN_ZIP64: u64 = 0xFFFF_FFFF;

/// The versions of the format that a reader must support.
const VERSION_DEFLATE: u16 = 20;
const VERSION_ZIP64: u16 = 45;
/// Combined with a version, this says that the external attributes hold a Unix mode.
const MADE_ON_UNIX: u16 = 3 << 8;
const FLAG_UTF8_NAME: u16 = 1 << 11;
const METHOD_DEFLATE: u16 = 8;
/// The file type bits of a Unix mode for a regular file.
const REGULAR_FILE: u32 = 0o100_000;

/// Lays out a zip of these entries, which must all be files, in the order given.
pub fn of(entries: &[Entry], time: Time) -> Result<Pieces> {
    let mut blobs = Vec::new();
    let mut directory = Vec::new();
    let mut offset = 0;
    for entry in entries {
        let file = ZipMember::new(entry, time, offset)?;
        let local_header = file.local_header();
        offset += local_header.len() as u64 + file.compressed_size();
        blobs.extend([Blob::bytes(local_header), file.stream.deflated.clone(), Blob::bytes(FINAL_BLOCK)]);
        directory.extend(file.central_header());
    }
    let trailer = trailer(entries.len() as u64, offset, directory.len() as u64);
    directory.extend(trailer);
    blobs.push(Blob::bytes(directory));
    Ok(Pieces(blobs))
}

/// Reads the first member of a zip whose name `is_wanted` accepts, as text.
pub fn read_text(path: &Path, is_wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
    let mut archive = ::zip::ZipArchive::new(fs_err::File::open(path)?)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        if is_wanted(&String::from_utf8_lossy(member.name_raw())) {
            return Ok(Some(std::io::read_to_string(member)?));
        }
    }
    Ok(None)
}

/// A file and its place in the zip: everything that its two headers say.
#[derive(Debug)]
struct ZipMember<'a> {
    name: &'a str,
    name_length: u16,
    stream: &'a Stream,
    permissions: u32,
    time: Time,
    /// The position of its local header in the zip.
    offset: u64,
}

impl<'a> ZipMember<'a> {
    /// Describes `entry` with its local header at `offset`. Fails if it is not a file, or if its name is too long.
    fn new(entry: &'a Entry, time: Time, offset: u64) -> Result<Self> {
        let name = &entry.name;
        let stream = entry.stream().with_context(|| format!("{name} is not a file, and a zip holds only files"))?;
        let name_length =
            u16::try_from(name.len()).with_context(|| format!("the name {name} is too long for a zip"))?;
        Ok(Self { name, name_length, stream, permissions: entry.mode(), time, offset })
    }

    /// Returns the size of the file's data in the zip: its deflated bytes, plus the empty block that terminates them.
    fn compressed_size(&self) -> u64 {
        self.stream.deflated.size() + FINAL_BLOCK.len() as u64
    }

    /// Whether either size is too large for its field. Both then move to the Zip64 extra field.
    fn has_zip64_sizes(&self) -> bool {
        self.stream.plain.size().max(self.compressed_size()) >= IN_ZIP64
    }

    fn has_zip64_offset(&self) -> bool {
        self.offset >= IN_ZIP64
    }

    fn version_needed(&self) -> u16 {
        if self.has_zip64_sizes() || self.has_zip64_offset() { VERSION_ZIP64 } else { VERSION_DEFLATE }
    }

    /// The sizes that go in the Zip64 extra field, if any.
    fn zip64_sizes(&self) -> Vec<u64> {
        if self.has_zip64_sizes() { vec![self.stream.plain.size(), self.compressed_size()] } else { Vec::new() }
    }

    /// Returns the run of fields that the local and the central header have in common.
    fn common_fields(&self) -> Vec<u8> {
        let flags = if self.name.is_ascii() { 0 } else { FLAG_UTF8_NAME };
        let compressed_size = if self.has_zip64_sizes() { IN_ZIP64 } else { self.compressed_size() };
        let plain_size = if self.has_zip64_sizes() { IN_ZIP64 } else { self.stream.plain.size() };
        let utc = jiff::tz::Offset::UTC.to_datetime(self.time.0);
        FieldWriter::default()
            .u16(self.version_needed())
            .u16(flags)
            .u16(METHOD_DEFLATE)
            .u16(dos_time(utc))
            .u16(dos_date(utc))
            .u32(self.stream.crc)
            .u32_or_zip64(compressed_size)
            .u32_or_zip64(plain_size)
            .u16(self.name_length)
            .finish()
    }

    /// Returns the header that precedes the file's data.
    fn local_header(&self) -> Vec<u8> {
        let extra = zip64_extra_field(&self.zip64_sizes());
        FieldWriter::default()
            .bytes(LOCAL_HEADER)
            .bytes(&self.common_fields())
            .u16(extra.len() as u16)
            .bytes(self.name.as_bytes())
            .bytes(&extra)
            .finish()
    }

    /// Returns the file's header in the central directory.
    fn central_header(&self) -> Vec<u8> {
        let mut zip64_values = self.zip64_sizes();
        if self.has_zip64_offset() {
            zip64_values.push(self.offset);
        }
        let extra = zip64_extra_field(&zip64_values);
        FieldWriter::default()
            .bytes(CENTRAL_HEADER)
            .u16(MADE_ON_UNIX | self.version_needed())
            .bytes(&self.common_fields())
            .u16(extra.len() as u16)
            .u16(0) // the length of the comment
            .u16(0) // the disk on which the file starts
            .u16(0) // internal attributes
            .u32((REGULAR_FILE | self.permissions) << 16) // external attributes
            .u32_or_zip64(self.offset)
            .bytes(self.name.as_bytes())
            .bytes(&extra)
            .finish()
    }
}

/// Packs a time of day as MS-DOS does, which counts seconds in twos.
fn dos_time(utc: jiff::civil::DateTime) -> u16 {
    (utc.hour() as u16) << 11 | (utc.minute() as u16) << 5 | (utc.second() as u16 / 2)
}

/// Packs a date as MS-DOS does, which counts years from 1980.
fn dos_date(utc: jiff::civil::DateTime) -> u16 {
    (utc.year() as u16 - 1980) << 9 | (utc.month() as u16) << 5 | utc.day() as u16
}

/// Returns the extra field of a header that holds these 64-bit values. It is left out if there are none.
fn zip64_extra_field(values: &[u64]) -> Vec<u8> {
    if values.is_empty() {
        return Vec::new();
    }
    let mut field = FieldWriter::default().u16(ZIP64_EXTRA_FIELD_ID).u16(size_of_val(values) as u16);
    for value in values {
        field = field.u64(*value);
    }
    field.finish()
}

/// Returns the end of a zip with `count` files, which says where its central directory is.
fn trailer(count: u64, directory_start: u64, directory_size: u64) -> Vec<u8> {
    let mut fields = FieldWriter::default();
    if count >= u64::from(u16::MAX) || directory_start.max(directory_size) >= IN_ZIP64 {
        fields = fields.bytes(&zip64_trailer(count, directory_start, directory_size));
    }
    let count = u16::try_from(count).unwrap_or(u16::MAX);
    fields
        .bytes(TRAILER)
        .u16(0) // this disk
        .u16(0) // the disk on which the central directory starts
        .u16(count) // on this disk
        .u16(count) // on all disks
        .u32_or_zip64(directory_size)
        .u32_or_zip64(directory_start)
        .u16(0) // the length of the comment
        .finish()
}

/// Returns the trailer with 64-bit fields, followed by the record through which readers find it.
fn zip64_trailer(count: u64, directory_start: u64, directory_size: u64) -> Vec<u8> {
    FieldWriter::default()
        .bytes(ZIP64_TRAILER)
        .u64(ZIP64_TRAILER_SIZE)
        .u16(MADE_ON_UNIX | VERSION_ZIP64)
        .u16(VERSION_ZIP64)
        .u32(0) // this disk
        .u32(0) // the disk on which the central directory starts
        .u64(count) // on this disk
        .u64(count) // on all disks
        .u64(directory_size)
        .u64(directory_start)
        .bytes(ZIP64_TRAILER_LOCATOR)
        .u32(0) // the disk that has the Zip64 trailer
        .u64(directory_start + directory_size) // the position of the Zip64 trailer
        .u32(1) // the number of disks
        .finish()
}

/// Builds a record by appending little-endian fields.
#[derive(Debug, Default)]
struct FieldWriter(Vec<u8>);

impl FieldWriter {
    fn u16(self, value: u16) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u32(self, value: u32) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    /// Appends a 32-bit field with the value, or with [`IN_ZIP64`] if the value does not fit.
    fn u32_or_zip64(self, value: u64) -> Self {
        self.u32(value.min(IN_ZIP64) as u32)
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn finish(self) -> Vec<u8> {
        self.0
    }
}

#[cfg(test)]
mod tests {
    use std::io::{Cursor, read_to_string};

    use super::*;

    fn written(entries: &[Entry]) -> ::zip::ZipArchive<Cursor<Vec<u8>>> {
        let mut bytes = Vec::new();
        of(entries, Time::parse("").unwrap()).unwrap().write_to(&mut bytes).unwrap();
        ::zip::ZipArchive::new(Cursor::new(bytes)).unwrap()
    }

    #[test]
    fn another_reader_finds_the_names_modes_and_contents() {
        let mut archive = written(&[Entry::bytes("empty", "").unwrap(), Entry::bytes("dir/é", "text").unwrap()]);
        let member = archive.by_name("dir/é").unwrap();
        assert_eq!(member.unix_mode(), Some(0o100_644));
        assert_eq!(read_to_string(member).unwrap(), "text");
        assert_eq!(read_to_string(archive.by_name("empty").unwrap()).unwrap(), "");
    }

    #[test]
    fn more_files_than_sixteen_bits_can_count_are_all_listed() {
        let empty = Entry::bytes("", "").unwrap();
        let entries: Vec<Entry> = (0..65_537).map(|index| Entry { name: index.to_string(), ..empty.clone() }).collect();
        assert_eq!(written(&entries).len(), 65_537);
    }

    #[test]
    fn sizes_and_offsets_past_four_gibibytes_move_to_the_extra_field() {
        let huge = Blob::Slice { path: "never-read".into(), offset: 0, size: 5 << 32 };
        let stream = Stream { plain: huge, deflated: Blob::bytes([0; 7]), crc: 0 };
        let time = Time::parse("").unwrap();
        let file = ZipMember { name: "a", name_length: 1, stream: &stream, permissions: 0o644, time, offset: 6 << 32 };
        let header = file.central_header();
        // The positions are those of the specification: both sizes, the offset, and the extra field after the name.
        assert_eq!(header[20..28], [0xFF; 8]);
        assert_eq!(header[42..46], [0xFF; 4]);
        let extra = concat!("0100", "1800", "0000000005000000", "0900000000000000", "0000000006000000");
        assert_eq!(hex::encode(&header[47..]), extra);
    }

    #[test]
    fn dates_are_packed_as_in_ms_dos() {
        let utc = jiff::civil::datetime(2001, 9, 9, 1, 46, 41, 0);
        assert_eq!(dos_date(utc), 21 * 512 + 9 * 32 + 9);
        assert_eq!(dos_time(utc), 2048 + 46 * 32 + 20);
    }
}
