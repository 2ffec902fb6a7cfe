//! The serial number of an SBOM, which is derived from its content so that the same build gives the same one.

use sha1::{Digest, Sha1};

/// The UUID that sets these name-based UUIDs apart from those of other programs. It was chosen at random.
const NAMESPACE: u128 = 0x6f0c_2b1e_93d4_4a57_8c3a_d51e_7b90_f246;

/// Returns the URN of the name-based UUID (version 5 of RFC 9562) of `content`.
pub fn of(content: &[u8]) -> String {
    let mut bytes = Sha1::new().chain_update(NAMESPACE.to_be_bytes()).chain_update(content).finalize();
    // These bits hold the version and the variant.
    bytes[6] = (bytes[6] & 0x0f) | 0x50;
    bytes[8] = (bytes[8] & 0x3f) | 0x80;
    let groups = [0..4, 4..6, 6..8, 8..10, 10..16].map(|range| hex::encode(&bytes[range]));
    format!("urn:uuid:{}", groups.join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_the_uuid_that_pythons_uuid5_gives() {
        assert_eq!(of(b"{}"), "urn:uuid:72a8bf39-18c9-5092-a5d5-99f1bb4b22e6");
    }
}
