//! A throwaway gpg keyring.

use std::process::Command;

use super::{Run, write};

/// A keyring with one key, whose passphrase is `open sesame`.
pub struct Keyring(tempfile::TempDir);

impl Keyring {
    pub fn new() -> Self {
        let keyring = Self(tempfile::tempdir().unwrap());
        // Without this, each use of the key takes a calibrated part of a second.
        write(keyring.0.path().join("gpg-agent.conf"), "s2k-count 65536\n");
        keyring.gpg().args(["--quick-gen-key", "release@example.org", "ed25519", "sign"]).ok();
        keyring
    }

    pub fn gpg(&self) -> Command {
        let mut gpg = Command::new("gpg");
        gpg.env("GNUPGHOME", self.0.path()).args([
            "--batch",
            "--pinentry-mode=loopback",
            "--passphrase",
            "open sesame",
        ]);
        gpg
    }

    /// Lets a command use the key.
    pub fn lend(&self, mut command: Command) -> Command {
        command.env("GNUPGHOME", self.0.path()).env("XTASK_DIST_SIGNING_PASSPHRASE", "open sesame");
        command
    }
}

impl Drop for Keyring {
    fn drop(&mut self) {
        self.lend(Command::new("gpgconf")).args(["--kill", "gpg-agent"]).ran();
    }
}
