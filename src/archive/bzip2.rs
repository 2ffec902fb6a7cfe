//! Decodes the blocks of a bzip2 file side by side. One thread takes most of a minute for cuDNN 7.
//!
//! Blocks are independent and carry their own CRC, but start at any bit and are listed nowhere. They are
//! found by the mark that starts each, and the library decodes each as a stream of its own.

use std::io::{self, Read};

use ::bzip2::bufread::{BzDecoder, MultiBzDecoder};
use memchr::memmem;

use crate::sys::jobs;

const BLOCK: u64 = 0x3141_5926_5359;
const END: u64 = 0x1772_4538_5090;
/// In bits, as are all places and lengths here.
const MARK: usize = 48;
const CRC: usize = 32;
const HEADER: usize = 32;
/// A block holds 900,000 symbols of at most 20 bits.
const LONGEST: usize = 19_000_000;
/// Bounds the memory, as a block of zeros decodes to 46 MB.
const MOST_THREADS: usize = 16;

/// Hands `consume` the decoded bytes, and tells `advance` how many more bytes of `file` are done.
pub fn decode<T>(file: &[u8], advance: impl Fn(u64), consume: impl FnOnce(&mut dyn Read) -> T) -> T {
    let Some(blocks) = blocks(file) else { return consume(&mut MultiBzDecoder::new(file)) };
    let threads = jobs::threads().min(MOST_THREADS);
    let one = |(start, end): (usize, usize)| {
        let mut plain = Vec::with_capacity(1 << 20);
        let result = BzDecoder::new(&as_stream(file, start, end)[..]).read_to_end(&mut plain);
        ((end - start) as u64 / 8, result.ok().map(|_| plain))
    };
    jobs::in_order(blocks.into_iter(), jobs::Concurrency { threads, read_ahead: threads + 2 }, one, |decoded| {
        let blocks = decoded.map(|(size, plain)| (advance(size), plain).1);
        consume(&mut Joined { file, blocks: Some(blocks), current: Box::new(io::empty()), done: 0 })
    })
}

/// The 64 bits from `at` on, with zeros past the end.
fn word(file: &[u8], at: usize) -> u64 {
    let (rest, mut bytes) = (file.get(at / 8..).unwrap_or_default(), [0; 16]);
    let count = rest.len().min(9);
    bytes[..count].copy_from_slice(&rest[..count]);
    (u128::from_be_bytes(bytes) << (at % 8) >> 64) as u64
}

/// Where each block starts and ends, unless the marks are not laid out as in a sound file.
fn blocks(file: &[u8]) -> Option<Vec<(usize, usize)>> {
    let mut marks = Vec::new();
    for (mark, shift) in [BLOCK, END].into_iter().flat_map(|mark| (0..8).map(move |shift| (mark, shift))) {
        // At any shift, the mark fills these five bytes.
        let whole = &(mark << (16 - shift)).to_be_bytes()[1..6];
        let places = memmem::find_iter(file, whole).filter_map(|at| Some(at.checked_sub(1)? * 8 + shift));
        marks.extend(places.filter(|at| word(file, *at) >> 16 == mark).map(|at| (at, mark)));
    }
    marks.sort_unstable();
    // `stream` is where the next stream starts, and `open` where the current block did.
    let (mut blocks, mut stream, mut open) = (Vec::new(), 0, None);
    for (at, mark) in marks {
        match open {
            Some(start) if at - start <= LONGEST => blocks.push((start, at)),
            None if at == stream + HEADER => {}
            _ => return None,
        }
        open = (mark == BLOCK).then_some(at);
        stream = (at + MARK + CRC).next_multiple_of(8);
    }
    (open.is_none() && stream == file.len() * 8).then_some(blocks)
}

/// A stream of one block, whose CRC is then the stream's too.
fn as_stream(file: &[u8], start: usize, end: usize) -> Vec<u8> {
    let (words, rest) = ((end - start) / 64, (end - start) % 64);
    let mut stream = b"BZh9".to_vec();
    (0..words).for_each(|index| stream.extend_from_slice(&word(file, start + 64 * index).to_be_bytes()));
    let last = u128::from(word(file, end - rest) & !(u64::MAX >> rest)) << 64;
    let trailer = u128::from(END) << 80 | u128::from(word(file, start + MARK) >> 32) << 48;
    stream.extend((last | trailer >> rest).to_be_bytes());
    stream.extend((trailer << 64 << (64 - rest)).to_be_bytes());
    stream
}

struct Joined<'a, I> {
    file: &'a [u8],
    /// Absent once one thread has taken over.
    blocks: Option<I>,
    current: Box<dyn Read + 'a>,
    done: u64,
}

impl<I: Iterator<Item = Option<Vec<u8>>>> Read for Joined<'_, I> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let count = self.current.read(buffer)?;
            self.done += count as u64;
            if count > 0 || buffer.is_empty() {
                return Ok(count);
            }
            self.current = match self.blocks.as_mut().and_then(Iterator::next) {
                None => return Ok(0),
                Some(Some(plain)) => Box::new(io::Cursor::new(plain)),
                // A block may hold a mark by chance. Only decoding from the start tells that from damage.
                Some(None) => {
                    let mut whole = MultiBzDecoder::new(self.file);
                    io::copy(&mut whole.by_ref().take(self.done), &mut io::sink())?;
                    self.blocks = None;
                    Box::new(whole)
                }
            };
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
        decode(file, drop, |reader| reader.read_to_end(&mut plain)).map(|_| plain)
    }

    /// Of these letters, and never twice the same in a row, so that no run adds a letter of its own.
    fn noise(letters: &[u8], length: usize) -> Vec<u8> {
        let (mut state, mut at) = (1_u32, 0);
        let next = |_| {
            state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
            at = (at + 1 + (state >> 16) as usize % (letters.len() - 1)) % letters.len();
            letters[at]
        };
        (0..length).map(next).collect()
    }

    #[test]
    fn every_block_of_joined_streams_decodes_alone() {
        let plain = noise(b"abcdefg", 1_000_000);
        let mut parts = vec![&plain[..], b""];
        parts.extend((1..200).map(|length| &plain[..length]));
        let file = parts.iter().flat_map(|part| encoded(part)).collect::<Vec<_>>();
        let (blocks, mut joined) = (blocks(&file).unwrap(), Vec::new());
        assert_eq!(blocks.len(), 11 + 199);
        for (start, end) in blocks {
            BzDecoder::new(&as_stream(&file, start, end)[..]).read_to_end(&mut joined).unwrap();
        }
        assert!(joined == parts.concat() && decoded(&file).unwrap() == joined);
    }

    #[test]
    fn a_block_that_holds_a_mark_decodes_all_the_same() {
        // A block lists its letters as bits, so these spell the mark.
        let letters: Vec<u8> = (0..48).filter(|bit| BLOCK >> (47 - bit) & 1 == 1).collect();
        let parts = [noise(b"abc", 150_000), noise(&letters, 5000)];
        let file = parts.iter().flat_map(|part| encoded(part)).collect::<Vec<_>>();
        assert_eq!(blocks(&file).unwrap().len(), 2 + 1 + 1);
        assert!(decoded(&file).unwrap() == parts.concat());
    }

    #[test]
    fn damage_never_gives_other_bytes() {
        let plain = noise(b"abc", 3000);
        let file = [encoded(&plain[..1000]), encoded(&plain[1000..])].concat();
        for damaged in test_util::mutate(&file, 400).filter(|damaged| damaged.len() == file.len()) {
            assert!(decoded(&damaged).map_or(true, |found| found == plain));
        }
        assert!(decoded(&file[..file.len() - 20]).is_err());
    }
}
