//! Reads what destinations hold.

use std::path::Path;

use anyhow::Result;

use crate::publish::holdings::Holdings;
use crate::publish::with_request_threads;
use crate::store::destination::Destination;
use crate::store::release::Release;

/// Returns all the project's releases at a destination, the oldest first. `out` is the output directory.
pub fn releases(destination: &Destination<'_>, out: &Path) -> Result<Vec<Release>> {
    with_request_threads(|| {
        let holdings = Holdings::open(destination, out)?;
        let mut releases = holdings.read(None)?.releases;
        holdings.mark_unlisted(&mut releases)?;
        Ok(releases)
    })
}
