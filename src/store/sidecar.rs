//! Sidecars: the small files, such as checksums, that are published next to a file.

use anyhow::Result;
use md5::{Digest, Md5};
use sha1::Sha1;

use crate::archive::Blob;
use crate::manifest::Artifact;

/// The extension of the sidecar with a file's SHA-256 digest.
pub const SHA256: &str = "sha256";
/// The extension of the sidecar with a file's OpenPGP signature.
pub const SIGNATURE: &str = "asc";

/// A small text file that describes another, and is named by adding an extension to that file's name.
#[derive(Debug)]
pub struct Sidecar {
    pub extension: &'static str,
    pub text: String,
}

impl Sidecar {
    /// Returns the checksum file of an archive or an SBOM, which holds one line as `sha256sum` prints it.
    pub fn checksum_line(artifact: &Artifact) -> Self {
        Self { extension: SHA256, text: format!("{}  {}\n", artifact.sha256, artifact.file_name()) }
    }

    /// Returns the sidecar's own path, given the path of the file that it describes.
    pub fn path(&self, described: &str) -> String {
        format!("{described}.{}", self.extension)
    }

    /// Returns whether a stored text is equivalent to this sidecar.
    ///
    /// Some servers write checksum files of their own, with a file name or a line break after the digest.
    pub fn matches(&self, stored: &str) -> bool {
        stored == self.text || stored.split_whitespace().next() == Some(&self.text)
    }
}

/// Returns the MD5, SHA-1 and SHA-256 checksum files of a blob, in the order in which they are written.
pub fn checksums(blob: &Blob) -> Result<Vec<Sidecar>> {
    let [md5, sha1] = blob.cached("md5 and sha1", || md5_and_sha1(blob))?;
    Ok(vec![
        Sidecar { extension: "md5", text: md5 },
        Sidecar { extension: "sha1", text: sha1 },
        Sidecar { extension: SHA256, text: blob.sha256()?.to_string() },
    ])
}

/// Computes the MD5 and SHA-1 digests, in hex, in one pass. The disk cache stores them as this array.
fn md5_and_sha1(blob: &Blob) -> Result<[String; 2]> {
    let mut md5 = Md5::new();
    let mut sha1 = Sha1::new();
    blob.each_chunk(|chunk| {
        md5.update(chunk);
        sha1.update(chunk);
    })?;
    Ok([hex::encode(md5.finalize()), hex::encode(sha1.finalize())])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_checksums_are_those_of_the_standards() {
        let sidecars = checksums(&Blob::bytes("abc")).unwrap();
        let lines: Vec<String> = sidecars.iter().map(|file| format!("{} {}", file.path("a"), file.text)).collect();
        let expected = [
            "a.md5 900150983cd24fb0d6963f7d28e17f72",
            "a.sha1 a9993e364706816aba3e25717850c26c9cd0d89d",
            "a.sha256 ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn a_server_may_add_to_a_bare_digest_only() {
        let bare = Sidecar { extension: SHA256, text: "12ab".to_owned() };
        assert!(bare.matches("12ab\n") && bare.matches("12ab  a.jar"));
        assert!(!bare.matches("12abc"));
        let named = Sidecar { extension: SHA256, text: "12ab  a.tar.gz\n".to_owned() };
        assert!(named.matches("12ab  a.tar.gz\n"));
        assert!(!named.matches("12ab"));
    }
}
