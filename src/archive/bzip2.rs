//! Decodes the blocks of a bzip2 file in parallel. One thread takes most of a minute for cuDNN 7.
//!
//! A file is one or more streams, each laid out as follows and then padded to a byte:
//!
//! ```text
//! header | block marker, CRC, data | block marker, CRC, data | ... | end marker, CRC
//! ```
//!
//! Blocks are independent, but they start at any bit and the file has no index. So this module searches for the
//! markers, and wraps each block in a stream of its own for the library to decode. All positions are in bits.

use std::io::{self, Read};

use ::bzip2::bufread::{BzDecoder, MultiBzDecoder};
use memchr::memmem;

use crate::sys::jobs::{self, Concurrency};

const BLOCK_MARKER: u64 = 0x3141_5926_5359;
const END_MARKER: u64 = 0x1772_4538_5090;
const MARKER_BITS: usize = 48;
const CRC_BITS: usize = 32;
const HEADER_BITS: usize = 32;
/// The header of a stream with the largest block size, which any block fits.
const HEADER: &[u8] = b"BZh9";
/// No block is longer than this, as it holds 900,000 symbols of at most 20 bits.
const LONGEST_BLOCK_BITS: usize = 19_000_000;
/// Most blocks decode to a little less than this many bytes.
const USUAL_DECODED_SIZE: usize = 1 << 20;
/// The most threads that decode at once. This limits memory use, since a block of zeros decodes to 46 MB.
const MOST_THREADS: usize = 16;

/// A place where the file has the bits of a marker. Compressed data can also have them by chance.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Marker {
    position: usize,
    /// Either [`BLOCK_MARKER`] or [`END_MARKER`].
    value: u64,
}

/// The bits of one block, from the start of its marker to the start of the next marker.
#[derive(Clone, Copy, Debug)]
struct BlockSpan {
    start: usize,
    end: usize,
}

/// The result of decoding one block.
#[derive(Debug)]
struct DecodedBlock {
    /// The number of bytes that the block takes in the file.
    compressed_size: u64,
    plain: io::Result<Vec<u8>>,
}

/// Calls `consume` with a reader of the decoded bytes. If the blocks cannot be located, one thread decodes the file.
///
/// `advance` reports progress: it gets the compressed size of each block, and is not called if no blocks were located.
pub fn decode<T>(file: &[u8], advance: impl Fn(u64), consume: impl FnOnce(&mut dyn Read) -> T) -> T {
    let Some(blocks) = find_blocks(file) else { return consume(&mut MultiBzDecoder::new(file)) };
    let threads = jobs::threads().min(MOST_THREADS);
    jobs::in_order(
        blocks.into_iter(),
        Concurrency { threads, read_ahead: threads + 2 },
        |block| decode_block(file, block),
        |decoded| consume(&mut BlockReader::new(file, decoded, &advance)),
    )
}

/// Decodes one block on its own. A failure is stored in the result, for [`BlockReader`] to handle.
fn decode_block(file: &[u8], block: BlockSpan) -> DecodedBlock {
    let stream = wrap_in_stream(file, block);
    let mut plain = Vec::with_capacity(USUAL_DECODED_SIZE);
    let result = BzDecoder::new(stream.as_slice()).read_to_end(&mut plain);
    DecodedBlock { compressed_size: (block.end - block.start) as u64 / 8, plain: result.map(|_| plain) }
}

/// Returns the 64 bits from `position` on, with zeros past the end of the file.
fn word_at(file: &[u8], position: usize) -> u64 {
    // A word that does not start on a byte boundary touches nine bytes.
    let rest = file.get(position / 8..).unwrap_or_default();
    let count = rest.len().min(9);
    let mut bytes = [0; 16];
    bytes[..count].copy_from_slice(&rest[..count]);
    let aligned = u128::from_be_bytes(bytes) << (position % 8);
    (aligned >> 64) as u64
}

/// Finds every marker, at any bit, in the order of the file.
fn find_markers(file: &[u8]) -> Vec<Marker> {
    let mut markers = Vec::new();
    for value in [BLOCK_MARKER, END_MARKER] {
        for shift in 0..8 {
            // A marker that starts `shift` bits into a byte fills the next five bytes, which are fast to search for.
            let shifted = (value << (64 - MARKER_BITS - shift)).to_be_bytes();
            for found in memmem::find_iter(file, &shifted[1..6]) {
                let Some(first_byte) = found.checked_sub(1) else { continue };
                let position = first_byte * 8 + shift;
                if word_at(file, position) >> (64 - MARKER_BITS) == value {
                    markers.push(Marker { position, value });
                }
            }
        }
    }
    markers.sort_unstable();
    markers
}

/// Finds the blocks, or returns `None` if the markers are not laid out as in a valid file.
fn find_blocks(file: &[u8]) -> Option<Vec<BlockSpan>> {
    let mut blocks = Vec::new();
    let mut stream_start = 0;
    // This is `None` between streams.
    let mut block_start = None;
    // Each marker must either end a block of a possible length, or directly follow a stream's header.
    for Marker { position, value } in find_markers(file) {
        match block_start {
            Some(start) if position - start <= LONGEST_BLOCK_BITS => blocks.push(BlockSpan { start, end: position }),
            None if position == stream_start + HEADER_BITS => {}
            _ => return None,
        }
        if value == BLOCK_MARKER {
            block_start = Some(position);
        } else {
            block_start = None;
            stream_start = (position + MARKER_BITS + CRC_BITS).next_multiple_of(8);
        }
    }
    let ends_with_a_stream = block_start.is_none() && stream_start == file.len() * 8;
    if ends_with_a_stream { Some(blocks) } else { None }
}

/// Builds a stream that holds only this block, moved to a byte boundary. Zeros may follow the stream's end.
fn wrap_in_stream(file: &[u8], block: BlockSpan) -> Vec<u8> {
    let full_words = (block.end - block.start) / 64;
    let spare_bits = (block.end - block.start) % 64;
    let mut stream = HEADER.to_vec();
    for index in 0..full_words {
        stream.extend_from_slice(&word_at(file, block.start + 64 * index).to_be_bytes());
    }

    // The CRC of a stream with one block is the CRC of that block.
    let crc = word_at(file, block.start + MARKER_BITS) >> (64 - CRC_BITS);
    // `spare` holds the block's last bits that do not fill a word, and `trailer` the end marker and the CRC. Both are
    // aligned to the highest bit.
    let spare = u128::from(word_at(file, block.end - spare_bits) & !(u64::MAX >> spare_bits)) << 64;
    let trailer = (u128::from(END_MARKER) << CRC_BITS | u128::from(crc)) << (128 - MARKER_BITS - CRC_BITS);
    // The trailer follows the spare bits directly, which can push its end into a second number.
    let overflow = trailer << 64 << (64 - spare_bits);
    stream.extend((spare | trailer >> spare_bits).to_be_bytes());
    stream.extend(overflow.to_be_bytes());
    stream
}

/// Reads decoded blocks one after the other, and falls back to a sequential decoder if one of them is invalid.
struct BlockReader<'a> {
    file: &'a [u8],
    /// The blocks that are still to come, or `None` once the sequential decoder has taken over.
    blocks: Option<&'a mut dyn Iterator<Item = DecodedBlock>>,
    /// Reports progress. It is called with the compressed size of each block that the reader reaches.
    advance: &'a dyn Fn(u64),
    current: Box<dyn Read + 'a>,
    /// The number of decoded bytes that have been returned to the caller.
    bytes_read: u64,
}

impl<'a> BlockReader<'a> {
    fn new(file: &'a [u8], blocks: &'a mut dyn Iterator<Item = DecodedBlock>, advance: &'a dyn Fn(u64)) -> Self {
        Self { file, blocks: Some(blocks), advance, current: Box::new(io::empty()), bytes_read: 0 }
    }

    /// Decodes the file again from its start, and skips the bytes that were already returned.
    fn continue_sequentially(&mut self) -> io::Result<()> {
        let mut decoder = MultiBzDecoder::new(self.file);
        io::copy(&mut decoder.by_ref().take(self.bytes_read), &mut io::sink())?;
        self.blocks = None;
        self.current = Box::new(decoder);
        Ok(())
    }
}

impl Read for BlockReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            self.bytes_read += count as u64;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            let Some(block) = self.blocks.as_mut().and_then(Iterator::next) else { return Ok(0) };
            (self.advance)(block.compressed_size);
            match block.plain {
                Ok(plain) => self.current = Box::new(io::Cursor::new(plain)),
                // The block is corrupt, or was split at bits that only look like a marker. Sequential decoding fails
                // only in the first case.
                Err(_) => self.continue_sequentially()?,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::test_util;

    fn encoded(plain: &[u8]) -> Vec<u8> {
        let mut file = Vec::new();
        ::bzip2::read::BzEncoder::new(plain, ::bzip2::Compression::fast()).read_to_end(&mut file).unwrap();
        file
    }

    fn decoded(file: &[u8]) -> io::Result<Vec<u8>> {
        let mut plain = Vec::new();
        decode(file, drop, |reader| reader.read_to_end(&mut plain))?;
        Ok(plain)
    }

    /// Picks from `letters` at random, but never twice in a row, since bzip2 encodes a run with a letter of its own.
    fn noise(letters: &[u8], length: usize) -> Vec<u8> {
        let mut state = 1_u32;
        let mut index = 0;
        let mut bytes = Vec::new();
        for _ in 0..length {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            index = (index + 1 + (state >> 16) as usize % (letters.len() - 1)) % letters.len();
            bytes.push(letters[index]);
        }
        bytes
    }

    #[test]
    fn every_block_of_joined_streams_decodes_alone() {
        let plain = noise(b"abcdefg", 1_000_000);
        let mut parts = vec![&plain[..], b""];
        parts.extend((1..200).map(|length| &plain[..length]));
        let file: Vec<u8> = parts.iter().flat_map(|part| encoded(part)).collect();
        let blocks = find_blocks(&file).unwrap();
        assert_eq!(blocks.len(), 11 + 199);
        let mut joined = Vec::new();
        for block in blocks {
            joined.extend(decode_block(&file, block).plain.unwrap());
        }
        assert!(joined == parts.concat());
        assert!(decoded(&file).unwrap() == joined);
    }

    #[test]
    fn a_block_that_holds_a_marker_still_decodes() {
        // A block lists its letters as bits, so these spell the marker.
        let letters: Vec<u8> = (0..48).filter(|bit| BLOCK_MARKER >> (47 - bit) & 1 == 1).collect();
        let parts = [noise(b"abc", 150_000), noise(&letters, 5000)];
        let file: Vec<u8> = parts.iter().flat_map(|part| encoded(part)).collect();
        assert_eq!(find_blocks(&file).unwrap().len(), 2 + 1 + 1);
        assert!(decoded(&file).unwrap() == parts.concat());
    }

    #[test]
    fn corruption_never_gives_different_contents() {
        let plain = noise(b"abc", 3000);
        let file = [encoded(&plain[..1000]), encoded(&plain[1000..])].concat();
        for damaged in test_util::mutate(&file, 400).filter(|damaged| damaged.len() == file.len()) {
            if let Ok(found) = decoded(&damaged) {
                assert!(found == plain);
            }
        }
        assert!(decoded(&file[..file.len() - 20]).is_err());
    }
}
