//! Lays out a zip from ready deflate streams, with no data descriptors.

use std::path::Path;

use anyhow::{Context, Result};

use super::deflate::END;
use super::{Blob, Entry, Pieces, Time};

/// In a 32-bit field, says that the value stands in the zip64 record.
const IN_ZIP64: u64 = 0xFFFF_FFFF;
const UNIX: u16 = 3 << 8;
const UTF8_NAME: u16 = 1 << 11;
const DEFLATE: u16 = 8;

#[derive(Default)]
struct Record(Vec<u8>);

impl Record {
    fn u16(self, value: u16) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn u32(self, value: u64) -> Self {
        self.bytes(&value.min(IN_ZIP64).to_le_bytes()[..4])
    }

    fn u64(self, value: u64) -> Self {
        self.bytes(&value.to_le_bytes())
    }

    fn bytes(mut self, bytes: &[u8]) -> Self {
        self.0.extend_from_slice(bytes);
        self
    }

    fn zip64_extra(values: &[u64]) -> Self {
        if values.is_empty() {
            return Self::default();
        }
        values.iter().fold(Self::default().u16(1).u16(8 * values.len() as u16), |record, value| record.u64(*value))
    }
}

pub fn of(entries: &[Entry], time: Time) -> Result<Pieces> {
    let utc = jiff::tz::Offset::UTC.to_datetime(time.0);
    let dos_time = (utc.hour() as u16) << 11 | (utc.minute() as u16) << 5 | (utc.second() as u16 / 2);
    let dos_date = (utc.year() as u16 - 1980) << 9 | (utc.month() as u16) << 5 | utc.day() as u16;
    let (mut offset, mut directory, mut blobs) = (0, Record::default(), Vec::new());
    for entry in entries {
        let stream =
            entry.stream().with_context(|| format!("{} is no file, and a zip holds only files", entry.name))?;
        let name_length =
            u16::try_from(entry.name.len()).with_context(|| format!("{} is too long a name", entry.name))?;
        let (size, packed) = (stream.plain.size(), stream.deflated.size() + END.len() as u64);
        let mut wide = if size.max(packed) >= IN_ZIP64 { vec![size, packed] } else { Vec::new() };
        let (short_size, short_packed) = if wide.is_empty() { (size, packed) } else { (IN_ZIP64, IN_ZIP64) };
        let version = if size.max(packed).max(offset) >= IN_ZIP64 { 45 } else { 20 };
        let shared = Record::default()
            .u16(version)
            .u16(if entry.name.is_ascii() { 0 } else { UTF8_NAME })
            .u16(DEFLATE)
            .u16(dos_time)
            .u16(dos_date)
            .u32(stream.crc.into())
            .u32(short_packed)
            .u32(short_size)
            .u16(name_length);

        let extra = Record::zip64_extra(&wide).0;
        let local = Record::default().bytes(b"PK\x03\x04").bytes(&shared.0).u16(extra.len() as u16);
        let local = local.bytes(entry.name.as_bytes()).bytes(&extra).0;
        blobs.extend([Blob::bytes(local.as_slice()), stream.deflated.clone(), Blob::bytes(END)]);

        wide.extend((offset >= IN_ZIP64).then_some(offset));
        let extra = Record::zip64_extra(&wide).0;
        directory = directory.bytes(b"PK\x01\x02").u16(UNIX | version).bytes(&shared.0).u16(extra.len() as u16);
        // No comment, first disk, no internal attributes; then the Unix mode of a regular file.
        directory = directory.u16(0).u16(0).u16(0).u32(u64::from(0o100_000 | entry.mode()) << 16).u32(offset);
        directory = directory.bytes(entry.name.as_bytes()).bytes(&extra);
        offset += local.len() as u64 + packed;
    }
    let trailer = trailer(entries.len() as u64, offset, directory.0.len() as u64);
    blobs.push(Blob::bytes(directory.bytes(&trailer.0).0));
    Ok(Pieces(blobs))
}

fn trailer(count: u64, start: u64, size: u64) -> Record {
    let mut record = Record::default();
    if count >= 0xFFFF || start.max(size) >= IN_ZIP64 {
        record = record.bytes(b"PK\x06\x06").u64(44).u16(UNIX | 45).u16(45).u32(0).u32(0);
        record = record.u64(count).u64(count).u64(size).u64(start);
        record = record.bytes(b"PK\x06\x07").u32(0).u64(start + size).u32(1);
    }
    let count = u16::try_from(count).unwrap_or(u16::MAX);
    record.bytes(b"PK\x05\x06").u16(0).u16(0).u16(count).u16(count).u32(size).u32(start).u16(0)
}

/// The first member of a zip whose name `wanted` accepts, as text.
pub fn read_text(path: &Path, wanted: impl Fn(&str) -> bool) -> Result<Option<String>> {
    let mut archive = ::zip::ZipArchive::new(fs_err::File::open(path)?)?;
    for index in 0..archive.len() {
        let member = archive.by_index(index)?;
        if wanted(&String::from_utf8_lossy(member.name_raw())) {
            return Ok(Some(std::io::read_to_string(member)?));
        }
    }
    Ok(None)
}
