//! A key-value cache on disk, for results that are slow to compute. An entry that is lost or damaged costs only time.
//!
//! A key must contain everything that its value depends on, because nothing else invalidates an entry.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::Sha256;
use super::{files, jobs};

static DIRS: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());

/// Sets the directories that hold the entries. Only the first is written. Without any, nothing is cached.
pub fn set_dirs(dirs: Vec<PathBuf>) {
    *jobs::lock(&DIRS) = dirs;
}

/// Returns the value that is stored under `key`, if there is one and it is intact.
pub fn get<T: DeserializeOwned>(key: &impl Serialize) -> Option<T> {
    serde_json::from_str(&entry_paths(key).iter().find_map(|path| read_entry(path))?).ok()
}

/// Returns the JSON of an entry.
fn read_entry(path: &Path) -> Option<String> {
    let text = fs_err::read_to_string(path).ok()?;
    let (stored_checksum, json) = text.split_once(' ')?;
    (stored_checksum == checksum(path, json)).then(|| json.to_owned())
}

/// Stores `value` under `key`. A failure is ignored, so that a read-only cache still works.
pub fn put(key: &impl Serialize, value: &impl Serialize) {
    let Some(path) = entry_paths(key).into_iter().next() else { return };
    let Ok(json) = serde_json::to_string(value) else { return };
    let _ = files::write(&path, format!("{} {json}", checksum(&path, &json)));
}

/// Returns the value that is stored under `key`, or else the result of `compute`, which is then stored.
pub fn get_or_compute<T: Serialize + DeserializeOwned>(
    key: &impl Serialize,
    compute: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(value) = get(key) {
        return Ok(value);
    }
    let value = compute()?;
    put(key, &value);
    Ok(value)
}

/// Returns the file that an entry has in each directory. It is named by the digest of its key.
fn entry_paths(key: &impl Serialize) -> Vec<PathBuf> {
    let Ok(name) = Sha256::of_value(key) else { return Vec::new() };
    jobs::lock(&DIRS).iter().map(|dir| dir.join(name.to_string())).collect()
}

/// Returns the checksum that starts an entry. It covers the file's name, so a copied entry is rejected.
fn checksum(path: &Path, json: &str) -> String {
    Sha256::of(format!("{} {json}", files::name(path))).short()
}
