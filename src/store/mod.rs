//! Places that hold plain files, and the steps on them that can be cut and repeated.

pub mod destination;
pub mod dir;
pub mod http;
pub mod repository;
pub mod s3;
pub mod sign;

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Result, bail};

use self::repository::{FileState, ReleaseFile};
use self::sign::Signer;
use crate::archive::Blob;
use crate::net::http::Url;
use crate::sys::digest::Sha256;
use crate::sys::jobs;

/// A small file as it was read.
pub struct Stored {
    pub bytes: Vec<u8>,
    /// Names this content in a conditional write.
    pub tag: Option<String>,
}

#[derive(Clone, Copy)]
pub enum Condition<'a> {
    None,
    Absent,
    Unchanged(&'a Stored),
}

pub trait Store: Send + Sync {
    fn read(&self, path: &str) -> Result<Option<Stored>>;

    fn download(&self, path: &str, to: &Path) -> Result<()>;

    fn exists(&self, path: &str) -> Result<bool>;

    fn digest(&self, path: &str) -> Result<Option<Sha256>>;

    /// Writes a whole file or nothing. Says whether it did, which it may not if `condition` fails.
    fn write(&self, path: &str, blob: &Blob, digest: Sha256, condition: Condition<'_>) -> Result<bool>;

    fn check_access(&self) -> Result<()>;

    fn url(&self) -> Result<Url>;

    /// Waits until a rival that read before our write has written too, where no condition stops it.
    fn settle(&self, _took: std::time::Duration) {}

    /// The other name under which readers ask for this file.
    fn alias<'a>(&self, _path: &'a str) -> Option<&'a str> {
        None
    }
}

/// One format's folder of a store.
pub struct StoreDir<'a> {
    pub store: Box<dyn Store>,
    pub folder: &'static str,
    pub signer: Option<&'a Signer>,
    pub replaces: bool,
}

/// Small files that go with one, by the ending that they add to its name.
pub type Sidecars = Vec<(&'static str, String)>;

impl StoreDir<'_> {
    fn full(&self, path: &str) -> String {
        format!("{}{path}", self.folder)
    }

    pub fn read(&self, path: &str) -> Result<Option<Vec<u8>>> {
        Ok(self.store.read(&self.full(path))?.map(|stored| stored.bytes))
    }

    pub fn text(&self, path: &str) -> Result<Option<String>> {
        Ok(self.read(path)?.map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
    }

    pub fn download(&self, path: &str, to: &Path) -> Result<()> {
        self.store.download(&self.full(path), to)
    }

    pub fn exists(&self, path: &str) -> Result<bool> {
        self.store.exists(&self.full(path))
    }

    /// Whether a file is there with its last sidecar and its signature.
    pub fn is_complete(&self, path: &str, last: &str) -> Result<bool> {
        let ending = if self.signer.is_some() { "asc" } else { last };
        Ok(self.exists(path)? && self.exists(&format!("{path}.{ending}"))?)
    }

    /// Some servers write a checksum file of their own, with a name or a line break after the digest.
    fn holds_sidecar(&self, path: &str, ending: &str, content: &str) -> Result<bool> {
        let held = self.text(&format!("{path}.{ending}"))?;
        Ok(held.is_some_and(|held| {
            held == content || (!content.contains(' ') && held.split_whitespace().next() == Some(content))
        }))
    }

    /// Signatures differ each time that they are made, so one that verifies is as good as ours.
    fn signature_state(&self, path: &str, file: &ReleaseFile<'_>) -> Result<FileState> {
        let Some(signer) = self.signer else { return Ok(FileState::Same) };
        let Some(signature) = self.read(&format!("{path}.asc"))? else { return Ok(FileState::Absent) };
        Ok(if signer.verifies(&signature, file)? { FileState::Same } else { FileState::Other })
    }

    pub fn state(&self, path: &str, file: &ReleaseFile<'_>, sidecars: &Sidecars) -> Result<FileState> {
        match self.store.digest(&self.full(path))? {
            None => return Ok(FileState::Absent),
            Some(digest) if digest != file.artifact.sha256 => return Ok(FileState::Other),
            Some(_) => {}
        }
        for (ending, content) in sidecars {
            if !self.holds_sidecar(path, ending, content)? {
                return Ok(FileState::Absent);
            }
        }
        match self.signature_state(path, file)? {
            FileState::Other if !self.replaces => {
                bail!("the published signature of {path} does not verify\nhelp: give gpg the public key that made it")
            }
            state => Ok(state),
        }
    }

    /// Writes the file, then its sidecars, then its signature.
    pub fn upload(&self, path: &str, file: &ReleaseFile<'_>, sidecars: &Sidecars) -> Result<()> {
        self.put(path, &file.blob, file.artifact.sha256)?;
        self.put_sidecars(path, sidecars)?;
        match self.signer {
            Some(signer) if self.signature_state(path, file)? != FileState::Same => {
                self.put_small(&format!("{path}.asc"), &signer.sign(file)?)
            }
            _ => Ok(()),
        }
    }

    pub fn put_sidecars(&self, path: &str, sidecars: &Sidecars) -> Result<()> {
        for (ending, content) in sidecars {
            if !self.holds_sidecar(path, ending, content)? {
                self.put_small(&format!("{path}.{ending}"), content.as_bytes())?;
            }
        }
        Ok(())
    }

    fn put_small(&self, path: &str, bytes: &[u8]) -> Result<()> {
        self.store.write(&self.full(path), &Blob::bytes(bytes), Sha256::of(bytes), Condition::None).map(drop)
    }

    /// A write whose reply was lost is refused when it is repeated, so only the digest says how it went.
    pub fn put(&self, path: &str, blob: &Blob, digest: Sha256) -> Result<()> {
        let full = self.full(path);
        let mut held = self.store.digest(&full)?;
        if held.is_none() || (held != Some(digest) && self.replaces) {
            let result =
                self.store.write(&full, blob, digest, if held.is_none() { Condition::Absent } else { Condition::None });
            if matches!(result, Ok(true)) {
                return Ok(());
            }
            held = self.store.digest(&full).ok().flatten();
            if held != Some(digest) {
                result?;
            }
        }
        match held {
            Some(held) if held == digest => Ok(()),
            Some(_) => bail!("another run has published other bytes as {path}"),
            None => bail!("{path} did not arrive"),
        }
    }

    /// Changes a file that other publishers change too, until `merge` finds nothing to change in what is read back.
    pub fn update(
        &self,
        path: &str,
        merge: impl Fn(Option<&[u8]>) -> Result<Vec<u8>>,
        sidecars: impl Fn(&[u8]) -> Result<Sidecars>,
    ) -> Result<()> {
        // Spares this run's own threads the race.
        static TURN: Mutex<()> = Mutex::new(());
        let _turn = jobs::lock(&TURN);
        let (full, mut followed) = (self.full(path), None);
        for _ in 0..50 {
            let start = std::time::Instant::now();
            let old = self.store.read(&full)?;
            let new = merge(old.as_ref().map(|old| old.bytes.as_slice()))?;
            if followed.as_ref() == Some(&new) && old.as_ref().is_some_and(|old| old.bytes == new) {
                return Ok(());
            }
            let changes = old.as_ref().is_none_or(|old| old.bytes != new);
            let condition = old.as_ref().map_or(Condition::Absent, Condition::Unchanged);
            if changes && !self.store.write(&full, &Blob::bytes(new.as_slice()), Sha256::of(&new), condition)? {
                continue;
            }
            let took = start.elapsed();
            self.put_sidecars(path, &sidecars(&new)?)?;
            if let Some(alias) = self.store.alias(&full)
                && self.store.read(alias)?.is_none_or(|held| held.bytes != new)
            {
                self.store.write(alias, &Blob::bytes(new.as_slice()), Sha256::of(&new), Condition::None)?;
            }
            if changes {
                self.store.settle(took);
            }
            followed = Some(new);
        }
        bail!("other publishers keep changing {path}")
    }
}

/// For `StoreDir::update`.
pub fn no_sidecars(_: &[u8]) -> Result<Sidecars> {
    Ok(Vec::new())
}

/// What a browser or an installer must be told of a file.
fn content_type(path: &str) -> &'static str {
    match path.rsplit('.').next().unwrap_or_default() {
        _ if path.ends_with('/') => "text/html; charset=utf-8",
        "html" => "text/html; charset=utf-8",
        "xml" | "pom" => "application/xml",
        "json" => "application/json",
        "md5" | "sha1" | "sha256" | "asc" | "toml" | "metadata" => "text/plain; charset=utf-8",
        _ => "application/octet-stream",
    }
}

impl<'a> Condition<'a> {
    fn header(self) -> Option<(&'static str, &'a str)> {
        match self {
            Self::None => None,
            Self::Absent => Some(("if-none-match", "*")),
            // A weak tag never matches.
            Self::Unchanged(stored) => {
                stored.tag.as_deref().filter(|tag| !tag.starts_with("W/")).map(|tag| ("if-match", tag))
            }
        }
    }
}
