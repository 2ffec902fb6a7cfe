//! Seeded damage, for the tests of the readers.

/// Copies of `sound` that are cut short, or have a few bytes changed. Most changes fall near the ends, where headers are.
pub fn copies(sound: &[u8], count: usize) -> impl Iterator<Item = Vec<u8>> {
    let mut state = 1_u64;
    let mut below = move |limit: usize| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % limit
    };
    (0..count).map(move |_| {
        let (mut bytes, near) = (sound.to_vec(), sound.len().min(2048));
        for _ in 0..=below(4) {
            let at = [below(near), sound.len() - 1 - below(near), below(sound.len())][below(3)];
            bytes[at] = [0, 0xFF, 0x7F, below(256) as u8][below(4)];
        }
        bytes.truncate(if below(8) == 0 { below(sound.len()) } else { sound.len() });
        bytes
    })
}
