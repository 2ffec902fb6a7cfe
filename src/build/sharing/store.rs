//! The directory of compiled crates that the variants share.
//!
//! It has a directory for each key, and in that an entry for each set of inputs: the compiled file, and a record. A
//! target directory that has the file also has a hard link to the record, so the count of links shows if it is in use.
//! An entry that is lost or damaged costs only time.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::call::Kind;
use super::inputs::Inputs;
use super::outputs::Outputs;
use crate::os;
use crate::sys::crc::SizeAndCrc;
use crate::sys::digest::Sha256;
use crate::sys::{files, json};

const RECORD: &str = "record.json";
const COMPILED: &str = "compiled";
/// The file in a key's directory that is locked while that crate is compiled.
pub const LOCK: &str = "lock";

/// What one compiled crate was made from.
#[derive(Debug, Serialize, Deserialize)]
pub struct Record {
    pub inputs: Inputs,
    /// The digest of the crate's code with all macros expanded, unless the inputs alone decide that.
    pub expansion: Option<Sha256>,
    pub compiled: SizeAndCrc,
    /// What stands for it in the keys of its dependents: the digest of a library's rmeta, or else of the compiled file.
    pub identity: Sha256,
    /// Whether it is a procedural macro that cannot see which variant it runs for.
    pub is_blind: bool,
    /// rustc's warnings, each as a line of JSON.
    pub messages: Vec<String>,
}

#[derive(Debug)]
pub struct Entry {
    dir: PathBuf,
    pub record: Record,
}

impl Record {
    pub fn read(path: &Path) -> Result<Self> {
        json::read(path)
    }

    /// Returns the name of its entry, which is also its checksum.
    fn name(&self) -> Result<String> {
        Ok(Sha256::of_value(self)?.short())
    }

    /// Adds the `outputs`, which this describes, to the directory of their key.
    pub fn add(&self, key_dir: &Path, outputs: &Outputs) -> Result<()> {
        files::write_dir(&key_dir.join(self.name()?), |dir| {
            fs_err::hard_link(&outputs.main, dir.join(COMPILED))?;
            json::write(&dir.join(RECORD), self)?;
            Ok(fs_err::hard_link(dir.join(RECORD), outputs.record())?)
        })
    }
}

impl Entry {
    /// Lists the entries in the directory of a key whose records are intact.
    pub fn all_in(key_dir: &Path) -> Vec<Self> {
        let mut entries = Vec::new();
        for dir in files::children(key_dir).unwrap_or_default() {
            if let Ok(record) = Record::read(&dir.join(RECORD))
                && record.name().is_ok_and(|name| dir.ends_with(name))
            {
                entries.push(Self { dir, record });
            }
        }
        entries
    }

    /// Puts the compiled crate where rustc would have written it. Fails if it is damaged.
    pub fn restore(&self, outputs: &Outputs) -> Result<()> {
        fs_err::hard_link(self.dir.join(RECORD), outputs.record())?;
        if outputs.kind == Kind::Library {
            fs_err::hard_link(self.dir.join(COMPILED), &outputs.main)?;
            fs_err::write(outputs.metadata(), "")?;
        } else {
            // It is the crate's only file, so it must be as new as if it had just been compiled.
            fs_err::copy(self.dir.join(COMPILED), &outputs.main)?;
            files::make_executable(&outputs.main)?;
        }
        ensure!(SizeAndCrc::of_file(&outputs.main)? == self.record.compiled, "{} is damaged", self.dir.display());
        Ok(())
    }
}

/// Removes the entries of the `store` that no target directory links to, and the keys that have no other.
pub fn remove_unused(store: &Path) -> Result<()> {
    let is_used = |entry: &PathBuf| entry.join(RECORD).metadata().is_ok_and(|it| os::file_facts(&it).links > 1);
    for key_dir in files::children(store)? {
        // Another run may be adding to it.
        let lock = fs_err::File::open(key_dir.join(LOCK));
        if lock.as_ref().is_ok_and(|lock| lock.file().try_lock().is_err()) {
            continue;
        }
        let (used, others): (Vec<PathBuf>, Vec<PathBuf>) = files::children(&key_dir)?.into_iter().partition(is_used);
        if used.is_empty() {
            files::remove(&key_dir)?;
        }
        for path in others.iter().filter(|path| !path.ends_with(LOCK)) {
            files::remove(path)?;
        }
    }
    Ok(())
}
