//! Sorts what CMake or the project's command has installed into the core's own library, its headers and the rest.
//!
//! Every installed file is shipped, or is named in a warning, or is one that `exclude` lists.

mod listing;
mod main_library;

use std::path::Path;

use anyhow::Result;

pub use self::listing::kind_of;
use super::Job;
use super::extension;
use super::output::BuildOutput;
use super::toolchain::Toolchain;

/// Collects the files below `dir`, which the build took to be the directory `prefix`.
pub fn collect(job: &Job<'_>, toolchain: &Toolchain, dir: &Path, prefix: &Path) -> Result<BuildOutput> {
    let listing::Listing { headers, mut files } = listing::read(job, dir, prefix)?;
    let library = main_library::take(job, toolchain, &dir.join("lib"), &mut files)?;
    Ok(BuildOutput {
        library,
        others: files,
        prefix: Some(prefix.to_owned()),
        stable_abi: job.plan.extension().map(|_| extension::oldest_python(job.core)),
        headers,
        ..BuildOutput::default()
    })
}
