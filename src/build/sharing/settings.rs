//! What the wrapper is told about its variant. It is a symlink to this program, and finds this in a file beside it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::os;
use crate::sys::digest::Sha256;
use crate::sys::{files, json};

/// The directory of the symlink, in the variant's work directory.
pub const WRAPPER_DIR: &str = "xtask-dist-rustc";
const FILE_NAME: &str = "settings.json";
/// What stands for the work directory in the store. No argument, path or variable can contain it.
const WORK: &str = "\0work\0";

#[derive(Debug, Serialize, Deserialize)]
pub struct Settings {
    /// The variant's work directory.
    pub work: PathBuf,
    /// Cargo's target directory, which is in the work directory.
    pub target_dir: PathBuf,
    /// The directory of the compiled crates that the variants share.
    pub store: PathBuf,
    /// The wrapper that Cargo would have used, which is given every call that is passed on.
    pub users_wrapper: Option<PathBuf>,
    /// What `rustc --version` prints.
    pub rustc_banner: String,
    /// The digest of the variant's SDK.
    pub sdk: Sha256,
}

impl Settings {
    /// Makes `link` the wrapper with these settings. `program` is this program.
    pub fn install(&self, link: &Path, program: &Path) -> Result<()> {
        json::write(&link.with_file_name(FILE_NAME), self)?;
        if !link.read_link().is_ok_and(|target| target == program) {
            files::remove(link)?;
            os::symlink(program, link)?;
        }
        Ok(())
    }

    /// Returns the settings of the wrapper that was started as `program`, or `None` if that is not a wrapper.
    pub fn of_program(program: &Path) -> Option<Result<Self>> {
        program.parent()?.ends_with(WRAPPER_DIR).then(|| json::read(&program.with_file_name(FILE_NAME)))
    }

    /// Returns `text` as it is in every variant, with a placeholder for the work directory.
    pub fn neutral(&self, text: &str) -> String {
        text.replace(self.work.to_string_lossy().as_ref(), WORK)
    }

    /// Undoes [`Self::neutral`] for this variant.
    pub fn own(&self, neutral: &str) -> String {
        neutral.replace(WORK, &self.work.to_string_lossy())
    }
}
