//! Tells the tool's own files in the output directory from the user's, so that only its own are replaced or removed.
//!
//! `--out` may name any directory, such as the root of a project that has a `packages/` of its own. A run claims the
//! paths that it will write before it builds or deletes anything, and fails if one of them is the user's. The caller
//! must hold the lock of the output directory.

pub mod build_dirs;
pub mod documents;
mod ledger;
pub mod packages;
pub mod state;

use std::path::PathBuf;

use anyhow::Result;

use crate::sys::error::ConfigError;
use crate::sys::{files, text};

/// Fails if there are any `paths`, which are the user's and are in the way of this run.
fn refuse_collisions(paths: &[PathBuf]) -> Result<()> {
    let names = text::join(paths.iter().map(|path| files::display(path)), ", ");
    let error = match paths {
        [] => return Ok(()),
        [_] => ConfigError::new(format!("{names} was not written by xtask-dist, and this run would replace it"))
            .help("move it away, or name another directory with --out"),
        _ => ConfigError::new(format!("{names} were not written by xtask-dist, and this run would replace them"))
            .help("move them away, or name another directory with --out"),
    };
    Err(error.into())
}
