//! The `init` command.

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::setup::init;
use crate::sys::files;

/// The JSON document of `init`.
#[derive(Debug, Serialize)]
struct InitJson {
    /// The file that was written.
    path: String,
}

/// Writes an initial `matrix.toml`, and prints the commands to run next.
pub fn run(shared: &Shared) -> Result<()> {
    let path = files::display(&init::write_matrix(shared.matrix.as_deref())?);
    if shared.json {
        return output::json(&InitJson { path });
    }
    output::line(format!("Wrote {path}. Next:\n  xtask-dist doctor\n  xtask-dist release"));
    Ok(())
}
