//! Writes the wheels that the tests of the project's own Python package run against.
//!
//! They have the files of the released wheels, but for the verdict, which those tests are to find, and a bundled SDK.

use std::path::PathBuf;
use std::slice;
use std::sync::Mutex;

use anyhow::Result;

use super::session::Session;
use crate::archive::Time;
use crate::build::Job;
use crate::build::toolchain::Toolchain;
use crate::formats::packer::{self, Packer, Tested};
use crate::formats::wheel;
use crate::model::format::Format;
use crate::stage::Stage;
use crate::stage::evidence::Verdict;
use crate::sys::files;

/// Writes the wheels of a variant into its work directory, if the project has a Python package of its own.
pub fn write(
    session: &Session<'_>,
    job: &Job<'_>,
    toolchain: &Toolchain,
    stage: &Stage,
) -> Result<Option<Vec<PathBuf>>> {
    let Job { plan, core, sources, variant, sdk, .. } = *job;
    if sources.python.is_none() || !plan.names.holds(Format::Wheel, variant) {
        return Ok(None);
    }
    let dir = toolchain.work.join("wheels");
    let tested = Tested { variant, stage, sdk, verdict: Verdict::Untested, unbundled_verdict: Verdict::Untested };
    files::write_dir(&dir, |new_dir| {
        let packer = Packer {
            core,
            sources,
            plan,
            cache: &session.cache,
            lock: &session.lock,
            programs: packer::program_names(slice::from_ref(&tested)),
            streams: session.cache.streams(),
            time: Time::from_environment()?,
            dir: new_dir,
            previous_dir: &dir,
            digests: Mutex::default(),
        };
        wheel::write_for_tests(&packer, &tested)
    })?;
    Ok(Some(files::children(&dir)?))
}
