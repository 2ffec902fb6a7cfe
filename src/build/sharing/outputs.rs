//! The files that stand for one compiled crate in a variant's target directory.
//!
//! A shared rlib is a hard link, and so has the time at which another variant compiled it. Cargo would take it for
//! out of date, but goes by the newest of a crate's files. So an empty rmeta is written beside it, which rustc passes
//! over in favour of the metadata in the rlib.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::call::{Call, Kind};
use crate::sys::files;

/// The extension of the hard link to the crate's record in the store.
pub const RECORD: &str = "shared";
/// The extension of the file that says which macros a dependent gets through the crate.
pub const REACH: &str = "reach";

#[derive(Debug)]
pub struct Outputs {
    pub kind: Kind,
    /// The rlib, the macro's shared library or the script's executable.
    pub main: PathBuf,
    /// The list of the files and variables that rustc read.
    pub dep_info: PathBuf,
}

impl Outputs {
    pub fn of(call: &Call, kind: Kind) -> Self {
        let stem = format!("{}{}", call.crate_name, call.suffix);
        let name = match kind {
            Kind::Library => format!("lib{stem}.rlib"),
            Kind::ProcMacro => format!("lib{stem}.so"),
            Kind::BuildScript => stem.clone(),
        };
        Self { kind, main: call.out_dir.join(name), dep_info: call.out_dir.join(format!("{stem}.d")) }
    }

    pub fn metadata(&self) -> PathBuf {
        self.main.with_extension("rmeta")
    }

    pub fn record(&self) -> PathBuf {
        record_of(&self.main)
    }

    /// Removes those of an earlier call, so that rustc writes into no file that other variants have too.
    pub fn remove(&self) -> Result<()> {
        for path in [self.record(), self.main.with_extension(REACH), self.metadata(), self.main.clone()] {
            files::remove(&path)?;
        }
        Ok(())
    }

    /// Returns the object file that rustc writes if it is asked to.
    pub fn object(&self) -> PathBuf {
        self.dep_info.with_extension("o")
    }
}

/// Returns the path of the link to the record of the compiled crate at `path`.
pub fn record_of(path: &Path) -> PathBuf {
    path.with_extension(RECORD)
}

/// Returns whether `path` is the empty rmeta of a shared rlib.
pub fn is_placeholder(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "rmeta") && path.metadata().is_ok_and(|it| it.len() == 0)
}

/// Returns rustc's `arguments` with each `--extern NAME=PATH` of an empty rmeta changed to name its rlib.
pub fn without_placeholders(arguments: &[OsString]) -> Vec<OsString> {
    let mut changed = arguments.to_vec();
    for (index, pair) in arguments.windows(2).enumerate() {
        if pair[0] == "--extern"
            && let Some((name, path)) = pair[1].to_str().and_then(|value| value.split_once('='))
            && is_placeholder(Path::new(path))
        {
            changed[index + 1] = format!("{name}={}", Path::new(path).with_extension("rlib").display()).into();
        }
    }
    changed
}
