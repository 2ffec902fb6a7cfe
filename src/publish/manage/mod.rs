//! Shows, copies, withdraws and deletes releases that have been published. None of it needs the project's sources.

mod by_hand;
pub mod expire;
pub mod fetch;
pub mod status;
pub mod yank;

use anyhow::{Result, anyhow};
use semver::Version;

use super::holdings::Contents;
use crate::store::release::Release;
use crate::sys::error::Help;

/// Returns a version among the releases of the destination `name`, or an error that says how to see them.
fn require<'a>(contents: &'a Contents, version: &Version, name: &str) -> Result<&'a Release> {
    let help = format!("see `xtask-dist status --from {name}`");
    contents.find(version).ok_or_else(|| anyhow!("it has no release {version}").help(help))
}
