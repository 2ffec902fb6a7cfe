//! Seeded mutations of a valid file, for the tests of the readers.

/// File headers and trailers lie within this many bytes of either end.
const HEADER_SIZE: usize = 2048;

/// A linear congruential generator, so that a failing test fails the same way every time.
#[derive(Debug)]
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) as usize % limit
    }
}

/// Yields `count` copies of `original`, each with a few bytes changed, and some also truncated.
pub fn mutate(original: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut random = Random(1);
    (0..count).map(move |_| mutate_once(original, &mut random))
}

fn mutate_once(original: &[u8], random: &mut Random) -> Vec<u8> {
    let mut bytes = original.to_vec();
    let edge = bytes.len().min(HEADER_SIZE);
    for _ in 0..=random.below(4) {
        // Two changes in three fall near an end, where they reach a parser rather than a payload.
        let position = match random.below(3) {
            0 => random.below(edge),
            1 => bytes.len() - 1 - random.below(edge),
            _ => random.below(bytes.len()),
        };
        bytes[position] = match random.below(4) {
            0 => 0,
            1 => 0xFF,
            2 => 0x7F,
            _ => random.below(256) as u8,
        };
    }
    if random.below(8) == 0 {
        bytes.truncate(random.below(original.len()));
    }
    bytes
}
