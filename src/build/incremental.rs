//! Decides whether a build that is not Cargo's is skipped, continued, or started again from clean sources.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use anyhow::Result;

use super::copy::{Changes, SourceCopy, Step, Update, Written};
use super::toolchain::Toolchain;
use super::{Job, advice, recipe, side_effects};
use crate::sys::digest::Sha256;
use crate::sys::supervise::Supervisor;
use crate::sys::{files, jobs, log_file, tree_digest};

/// The directory below the work directory that is kept between runs, and that `$XTASK_DIST_WORK` names.
pub const SCRATCH: &str = "scratch";
/// The file of the work directory that exists until a run of the command is known to have left a sound state.
const UNCONFIRMED: &str = "command.unconfirmed";
/// The file of the work directory that has the [`fingerprint`] of the last run.
const STAMP: &str = "command.fingerprint";
/// The extensions of the files that compilers are given by name. After an edit of one, the last build is continued.
const COMPILED: [&str; 12] = ["c", "cc", "cpp", "cxx", "c++", "C", "cu", "hip", "f90", "rs", "s", "S"];

/// Held while a command runs that may write into the checkout itself.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// What is known about a build from the outside.
#[derive(Clone, Copy)]
pub struct Script<'a> {
    /// All that it is told, besides its environment.
    pub words: &'a [String],
    /// The directory that it fills.
    pub out_dir: &'a Path,
    /// Tells whether it notices an edit of this source file, which it compiles.
    pub may_continue: &'a dyn Fn(&Path) -> bool,
}

/// Makes the next build start from a clean copy of the sources.
pub fn start_again(toolchain: &Toolchain) -> Result<()> {
    files::write(&toolchain.work.join(UNCONFIRMED), "")?;
    files::remove(&toolchain.work.join(STAMP))
}

/// Brings the copy up to date, and calls `run` with the number of jobs that it may use.
///
/// If the project lists its `inputs`, that is skipped while nothing has changed. Otherwise the build may read anything
/// on the machine, and only the build itself can tell.
pub fn run_if_needed(
    job: &Job<'_>,
    toolchain: &Toolchain,
    copy: &mut SourceCopy<'_>,
    script: &Script<'_>,
    run: impl Fn(&SourceCopy<'_>, usize) -> Result<()>,
) -> Result<()> {
    let Script { words, out_dir, may_continue } = *script;
    let stamp = toolchain.work.join(STAMP);
    let unconfirmed = toolchain.work.join(UNCONFIRMED);
    let current = fingerprint(job, toolchain, out_dir)?;
    let may_skip = !job.sources.inputs.is_empty() && fs_err::read_to_string(&stamp).is_ok_and(|old| old == current);
    let decide = |changes: Changes, written: Written| match changes.trusting(&COMPILED) {
        Changes::None if may_skip => Changes::None,
        _ if written == Written::Sources || unconfirmed.exists() => Changes::Any,
        changes => changes,
    };
    let recipe = recipe::of(job, toolchain, &words)?;
    let Update { mut changes, has_newer_prerequisite, .. } = copy.update(&recipe, decide)?;
    if changes == Changes::None && may_skip && !has_newer_prerequisite {
        copy.begin()?;
        return copy.record_nothing();
    }
    files::remove(&stamp)?;
    loop {
        if let Changes::Edited(paths) = &changes
            && !(copy.can_follow_edits(paths) && paths.iter().all(|path| may_continue(path)))
        {
            changes = copy.update(&recipe, |_, _| Changes::Any)?.changes;
        }
        files::write(&unconfirmed, "")?;
        if changes == Changes::Any {
            files::remove(&toolchain.work.join(SCRATCH))?;
        }
        copy.begin()?;
        files::remove(out_dir)?;
        fs_err::create_dir_all(toolchain.work.join(SCRATCH))?;
        // A build that is told where the checkout is may write there, and so must not run beside another variant's.
        let turn = copy.knows_original().then(|| jobs::lock(&ONE_AT_A_TIME));
        let result = run(copy, if turn.is_some() { jobs::threads() } else { job.command_jobs });
        drop(turn);
        let has_read_edits = if let Changes::Edited(paths) = &changes { copy.has_read(paths) } else { true };
        side_effects::check_shared_writes(job, &copy.record(Step::Library)?)?;
        // A continued build that overlooks an edit, or regenerates a source, would differ from one in a clean copy.
        if changes == Changes::Any || (has_read_edits && copy.written() != Written::Sources) {
            files::remove(&unconfirmed)?;
            result?;
            return files::write(&stamp, fingerprint(job, toolchain, out_dir)?);
        }
        result?;
        changes = copy.update(&recipe, |_, _| Changes::Any)?.changes;
    }
}

/// Returns a digest of the `inputs`, of the search path for programs, and of what the command left in `out_dir`.
fn fingerprint(job: &Job<'_>, toolchain: &Toolchain, out_dir: &Path) -> Result<String> {
    if job.sources.inputs.is_empty() {
        return Ok(String::new());
    }
    let inputs: Vec<_> = job.sources.inputs.iter().map(|path| path.to_string_lossy()).collect();
    Ok(Sha256::of_value(&(inputs, toolchain.env.get("PATH"), tree_digest::of_path(out_dir, &[])?))?.to_string())
}

/// Runs one step of a build, with its output in the variant's log `log_name`.
pub fn run_step(job: &Job<'_>, copy: &SourceCopy<'_>, command: &mut Command, log_name: &str) -> Result<()> {
    let log = job.log_dir().join(log_name);
    let supervisor = Supervisor::for_build(format!("the build of {}", job.variant.name), &log);
    let result = supervisor.run_build(command, &|error| copy.place.with_original_paths(error));
    result.map_err(|error| advice::for_output(job, error, log_file::lines(&log).into_iter().flatten()))
}
