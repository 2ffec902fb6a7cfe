//! Builds the core, the native library that is shipped, with the project's own `command`.

use anyhow::Result;

use super::copy::SourceCopy;
use super::incremental::{self, SCRATCH, Script};
use super::output::BuildOutput;
use super::toolchain::Toolchain;
use super::{Job, installed};
use crate::sys::process;

/// Runs the command `words` in the variant's `copy` of the sources, and collects what it left in `$XTASK_DIST_OUT`.
pub fn build(job: &Job<'_>, toolchain: &Toolchain, copy: &mut SourceCopy<'_>, words: &[String]) -> Result<BuildOutput> {
    let out_dir = toolchain.work.join("out");
    let run = |copy: &SourceCopy<'_>, job_count: usize| {
        for dir in ["lib", "include"] {
            fs_err::create_dir_all(out_dir.join(dir))?;
        }
        let mut command = process::command(words)?;
        process::run_in(&mut command, &copy.root()).envs(&toolchain.env);
        command.env("XTASK_DIST_JOBS", job_count.to_string());
        command.env("XTASK_DIST_OUT", &out_dir).env("XTASK_DIST_WORK", toolchain.work.join(SCRATCH));
        incremental::run_step(job, copy, &mut command, "build.log")
    };
    let script = Script { words, out_dir: &out_dir, may_continue: &|_| true };
    incremental::run_if_needed(job, toolchain, copy, &script, run)?;
    installed::collect(job, toolchain, &out_dir, &out_dir)
}
