//! Detached OpenPGP signatures, made and checked by the user's gpg.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};

use super::destination::Destination;
use super::repository::ReleaseFile;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::files::TempPath;
use crate::sys::{env, files, jobs, process, secrets};

/// The environment variable that may hold the private key, ASCII-armored.
const KEY_VARIABLE: &str = "XTASK_DIST_SIGNING_KEY";
const PASSPHRASE_VARIABLE: &str = "XTASK_DIST_SIGNING_PASSPHRASE";

/// Signs files with the key of `[sign]`. It keeps no secret in memory.
#[derive(Debug)]
pub struct Signer {
    /// The key's id or user, as `gpg --local-user` takes it. Without one, gpg uses its default key.
    key_name: Option<String>,
    /// A directory that only this user can read, for the passphrase and the temporary keyring.
    private_dir: TempPath,
    /// Whether the key came from [`KEY_VARIABLE`], and so is kept out of the user's own keyring.
    has_temporary_keyring: bool,
    /// The signatures that have been made, by the digest of the signed file.
    signatures: Mutex<HashMap<Sha256, Vec<u8>>>,
}

impl Signer {
    /// Sets up a signer and checks that it works, if `[sign]` asks for one and any destination holds signatures.
    pub fn for_destinations(destinations: &[Destination<'_>]) -> Result<Option<Self>> {
        let Some(signed) = destinations.iter().find(|destination| destination.holds_signatures()) else {
            return Ok(None);
        };
        let settings = &signed.plan.settings;
        let Some(signing) = &settings.signing else { return Ok(None) };
        let armored_key = env::credential(KEY_VARIABLE);
        let signer = Self {
            key_name: signing.key.clone(),
            private_dir: files::private_temp_dir()?,
            has_temporary_keyring: armored_key.is_some(),
            signatures: Mutex::default(),
        };
        let help = format!(
            "import the `key` of [sign] into gpg, or put it in {KEY_VARIABLE}; {PASSPHRASE_VARIABLE} unlocks it"
        );
        let result = signer.set_up(armored_key.as_deref(), &settings.matrix_file.path);
        result.context("nothing was published: cannot sign").help(help)?;
        Ok(Some(signer))
    }

    /// Makes the passphrase and the key available to gpg, and signs the file `sample` to check that they work.
    fn set_up(&self, armored_key: Option<&str>, sample: &Path) -> Result<()> {
        if let Some(passphrase) = env::credential(PASSPHRASE_VARIABLE) {
            // This hides the passphrase in all output.
            secrets::remember(&passphrase);
            files::write(&self.passphrase_file(), passphrase)?;
        }
        if let Some(armored_key) = armored_key {
            let key_file = self.private_dir.path().join("key");
            files::write(&key_file, armored_key)?;
            process::run(self.gpg().arg("--import").arg(key_file))?;
        }
        self.sign_path(sample)?;
        Ok(())
    }

    fn passphrase_file(&self) -> PathBuf {
        self.private_dir.path().join("passphrase")
    }

    /// Starts a gpg command that never prompts and never fetches keys.
    fn gpg(&self) -> Command {
        let mut gpg = Command::new("gpg");
        gpg.args(["--batch", "--no-auto-key-retrieve"]);
        if self.has_temporary_keyring {
            gpg.arg("--homedir").arg(self.private_dir.path());
        }
        let passphrase_file = self.passphrase_file();
        if passphrase_file.exists() {
            gpg.args(["--pinentry-mode=loopback", "--passphrase-file"]).arg(passphrase_file);
        }
        gpg
    }

    fn sign_path(&self, path: &Path) -> Result<Vec<u8>> {
        let mut gpg = self.gpg();
        if let Some(key_name) = &self.key_name {
            gpg.args(["--local-user", key_name]);
        }
        gpg.args(["--armor", "--detach-sign", "--output", "-", "--"]).arg(path);
        Ok(process::run(&mut gpg)?.into_bytes())
    }

    /// Returns a file's ASCII-armored signature. Each file is signed only once, so all destinations get the same one.
    pub fn sign(&self, file: &ReleaseFile<'_>) -> Result<Vec<u8>> {
        let mut signatures = jobs::lock(&self.signatures);
        if let Some(signature) = signatures.get(&file.artifact.sha256) {
            return Ok(signature.clone());
        }
        let signature = self.sign_path(&file.path).context("cannot sign it")?;
        signatures.insert(file.artifact.sha256, signature.clone());
        Ok(signature)
    }

    /// Returns whether `signature` is a valid signature of the file by any key that gpg knows.
    pub fn verifies(&self, signature: &[u8], file: &ReleaseFile<'_>) -> Result<bool> {
        let signature_file = tempfile::NamedTempFile::new_in(self.private_dir.path())?;
        fs_err::write(signature_file.path(), signature)?;
        let mut gpg = self.gpg();
        gpg.args(["--verify", "--"]).arg(signature_file.path()).arg(&file.path);
        Ok(process::capture(&mut gpg)?.status.success())
    }
}

impl Drop for Signer {
    /// Stops the agent that gpg started for the temporary keyring.
    fn drop(&mut self) {
        if self.has_temporary_keyring {
            let mut gpgconf = Command::new("gpgconf");
            gpgconf.arg("--homedir").arg(self.private_dir.path()).args(["--kill", "gpg-agent"]);
            let _ = process::capture(&mut gpgconf);
        }
    }
}
