//! Detached OpenPGP signatures, made and checked by the user's gpg.

use std::collections::HashMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use anyhow::{Context, Result};

use crate::model::destination::DestinationKind;
use crate::plan::settings::Settings;
use crate::store::destination::Destination;
use crate::store::repository::ReleaseFile;
use crate::sys::digest::Sha256;
use crate::sys::env;
use crate::sys::files::TempPath;
use crate::sys::{files, jobs, process, secrets};

pub struct Signer {
    key: Option<String>,
    /// Only this user can read it. It holds the passphrase, and the keyring of a key that came in a variable.
    private: TempPath,
    has_own_keyring: bool,
    made: Mutex<HashMap<Sha256, Vec<u8>>>,
}

impl Signer {
    /// A signer that is known to work, if `[sign]` asks for one and a destination holds signatures.
    pub fn for_targets(settings: &Settings, targets: &[Destination<'_>]) -> Result<Option<Self>> {
        let holds = |target: &Destination<'_>| {
            !target.is_local() && !matches!(target.table.kind, DestinationKind::Pypi | DestinationKind::Oci)
        };
        let Some(table) = settings.signing.as_ref().filter(|_| targets.iter().any(holds)) else { return Ok(None) };
        let private = files::private_temp_dir()?;
        let armored = env::credential("XTASK_DIST_SIGNING_KEY");
        let signer =
            Self { key: table.key.clone(), private, has_own_keyring: armored.is_some(), made: Mutex::default() };
        let try_out = || {
            if let Some(passphrase) = env::credential("XTASK_DIST_SIGNING_PASSPHRASE") {
                secrets::remember(&passphrase);
                files::write(&signer.private.path().join("passphrase"), passphrase)?;
            }
            if let Some(armored) = armored {
                files::write(&signer.private.path().join("key"), armored)?;
                process::run(signer.gpg().arg("--import").arg(signer.private.path().join("key")))?;
            }
            signer.sign_path(&settings.matrix_file.path)
        };
        try_out().map_err(|error| {
            anyhow::anyhow!(
                "nothing was published: cannot sign: {error:#}\nhelp: gpg must have the `key` of [sign], or \
                 XTASK_DIST_SIGNING_KEY hold it; XTASK_DIST_SIGNING_PASSPHRASE unlocks it"
            )
        })?;
        Ok(Some(signer))
    }

    fn gpg(&self) -> Command {
        let (mut gpg, passphrase) = (Command::new("gpg"), self.private.path().join("passphrase"));
        gpg.args(["--batch", "--no-auto-key-retrieve"]);
        if self.has_own_keyring {
            gpg.arg("--homedir").arg(self.private.path());
        }
        if passphrase.exists() {
            gpg.args(["--pinentry-mode=loopback", "--passphrase-file"]).arg(passphrase);
        }
        gpg
    }

    fn sign_path(&self, path: &Path) -> Result<Vec<u8>> {
        let mut gpg = self.gpg();
        gpg.args(self.key.iter().flat_map(|key| ["--local-user", key])).args([
            "--armor",
            "--detach-sign",
            "--output",
            "-",
            "--",
        ]);
        Ok(process::run(gpg.arg(path))?.into_bytes())
    }

    /// One signature for each file, so that all destinations get the same.
    pub fn sign(&self, file: &ReleaseFile<'_>) -> Result<Vec<u8>> {
        let mut made = jobs::lock(&self.made);
        if let Some(signature) = made.get(&file.artifact.sha256) {
            return Ok(signature.clone());
        }
        let signature = self.sign_path(&file.path).context("cannot sign it")?;
        made.insert(file.artifact.sha256, signature.clone());
        Ok(signature)
    }

    pub fn verifies(&self, signature: &[u8], file: &ReleaseFile<'_>) -> Result<bool> {
        let copy = tempfile::NamedTempFile::new_in(self.private.path())?;
        fs_err::write(copy.path(), signature)?;
        Ok(process::capture(self.gpg().args(["--verify", "--"]).args([copy.path(), &file.path]))?.status.success())
    }
}

impl Drop for Signer {
    fn drop(&mut self) {
        if self.has_own_keyring {
            let _ = process::capture(
                Command::new("gpgconf").arg("--homedir").arg(self.private.path()).args(["--kill", "gpg-agent"]),
            );
        }
    }
}
