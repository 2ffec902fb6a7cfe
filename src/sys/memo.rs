//! Answers that are slow to work out, kept from run to run. One that is lost or damaged costs only time.

use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::Result;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::digest::Sha256;
use super::files;

static DIR: OnceLock<PathBuf> = OnceLock::new();

/// Until this is called, nothing is kept.
pub fn keep_in(dir: PathBuf) {
    DIR.get_or_init(|| dir);
}

/// A memo is named by its question, which must hold all that the answer depends on.
fn path(question: &impl Serialize) -> Option<PathBuf> {
    Some(DIR.get()?.join(Sha256::of_value(question).ok()?.to_string()))
}

/// Starts a memo, so that neither a changed answer nor another question's is believed.
fn checksum(name: &str, answer: &str) -> String {
    Sha256::of(format!("{name} {answer}")).short()
}

pub fn recall<T: DeserializeOwned>(question: &impl Serialize) -> Option<T> {
    let path = path(question)?;
    let text = fs_err::read_to_string(&path).ok()?;
    let (_, answer) = text.split_once(' ').filter(|(sum, answer)| *sum == checksum(&files::name(&path), answer))?;
    serde_json::from_str(answer).ok()
}

pub fn keep(question: &impl Serialize, answer: &impl Serialize) {
    if let Some((path, answer)) = path(question).zip(serde_json::to_string(answer).ok()) {
        let _ = files::write(&path, format!("{} {answer}", checksum(&files::name(&path), &answer)));
    }
}

pub fn recall_or<T: Serialize + DeserializeOwned>(
    question: &impl Serialize,
    work_out: impl FnOnce() -> Result<T>,
) -> Result<T> {
    recall(question).map_or_else(|| work_out().inspect(|answer| keep(question, answer)), Ok)
}
