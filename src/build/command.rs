//! Builds the core, the native library that is shipped, with the project's own `command` instead of Cargo.

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};

use super::copy::{Changes, SourceCopy, Step, Update, Written};
use super::job::Job;
use super::link::Unlinked;
use super::link::line::LinkLine;
use super::output::{BuildOutput, BuiltLibrary};
use super::toolchain::Toolchain;
use super::{advice, recipe, side_effects};
use crate::elf::{Dynamic, objects, policy};
use crate::project::sources::Header;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::supervise::Supervisor;
use crate::sys::{files, jobs, log_file, process, tree_digest};

/// The system libraries that a static library may need. The linker drops any that are unused.
const SYSTEM_LIBRARIES: [&str; 5] = ["-lstdc++", "-lm", "-lrt", "-lpthread", "-ldl"];
/// The directory below the work directory that `$XTASK_DIST_WORK` names.
const SCRATCH: &str = "scratch";
/// The file of the work directory that exists until a run of the command is known to have left a sound state.
const UNCONFIRMED: &str = "command.unconfirmed";
/// The extensions of the files that compilers are given by name. After an edit of one, the last build is continued.
const COMPILED: [&str; 12] = ["c", "cc", "cpp", "cxx", "c++", "C", "cu", "hip", "f90", "rs", "s", "S"];

/// Held while a command runs that may write into the checkout itself.
static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());

/// Runs the command `words` in the variant's `copy` of the sources, and collects what it left in `$XTASK_DIST_OUT`.
///
/// If the project lists its `inputs`, the command is skipped while nothing has changed. Otherwise it may read anything
/// on the machine, and only the command itself can tell.
pub fn build(job: &Job<'_>, toolchain: &Toolchain, copy: &mut SourceCopy<'_>, words: &[String]) -> Result<BuildOutput> {
    let out_dir = toolchain.work.join("out");
    run_if_needed(job, toolchain, copy, words, &out_dir)?;
    let library = find_library(job, toolchain, &out_dir.join("lib"))?;
    let include_dir = out_dir.join("include");
    let mut headers = Vec::new();
    for name in files::walk(&include_dir)? {
        headers.push(Header { path: include_dir.join(&name), name });
    }
    Ok(BuildOutput {
        library,
        headers,
        out_dir: None,
        dependency_dirs: Vec::new(),
        licenses: Vec::new(),
        ingredients: Vec::new(),
    })
}

/// Brings the copy up to date, and runs the command unless it may be skipped.
fn run_if_needed(
    job: &Job<'_>,
    toolchain: &Toolchain,
    copy: &mut SourceCopy<'_>,
    words: &[String],
    out_dir: &Path,
) -> Result<()> {
    let stamp = toolchain.work.join("command.fingerprint");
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
        if matches!(&changes, Changes::Edited(paths) if !copy.can_follow_edits(paths)) {
            changes = copy.update(&recipe, |_, _| Changes::Any)?.changes;
        }
        files::write(&unconfirmed, "")?;
        if changes == Changes::Any {
            files::remove(&toolchain.work.join(SCRATCH))?;
        }
        copy.begin()?;
        let result = run(job, toolchain, copy, words, out_dir);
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

/// Runs the command with an empty `out_dir`.
fn run(job: &Job<'_>, toolchain: &Toolchain, copy: &SourceCopy<'_>, words: &[String], out_dir: &Path) -> Result<()> {
    let scratch_dir = toolchain.work.join(SCRATCH);
    files::remove(out_dir)?;
    fs_err::create_dir_all(out_dir.join("lib"))?;
    fs_err::create_dir_all(out_dir.join("include"))?;
    fs_err::create_dir_all(&scratch_dir)?;

    // A command that is told where the checkout is may build there, and so must not run beside another variant's.
    let turn = copy.knows_original().then(|| jobs::lock(&ONE_AT_A_TIME));
    let job_count = if turn.is_some() { jobs::threads() } else { job.command_jobs };
    let mut command = process::command(words)?;
    process::run_in(&mut command, &copy.root()).envs(&toolchain.env);
    command.env("XTASK_DIST_JOBS", job_count.to_string());
    command.env("XTASK_DIST_OUT", out_dir).env("XTASK_DIST_WORK", scratch_dir);
    let log = job.log_dir().join("build.log");
    let supervisor = Supervisor::for_build(format!("the build of {}", job.variant.name), &log);
    let result = supervisor.run_build(&mut command, &|error| copy.place.with_original_paths(error));
    result.map_err(|error| advice::for_output(job, error, log_file::lines(&log).into_iter().flatten()))
}

/// Finds the library in `lib_dir`: the static one if there is one, and otherwise the shared one.
fn find_library(job: &Job<'_>, toolchain: &Toolchain, lib_dir: &Path) -> Result<BuiltLibrary> {
    let name = &job.core.lib_name;
    let shared = files::glob(lib_dir, &format!("lib{name}.so*"))?.into_iter().next();
    let archive = lib_dir.join(format!("lib{name}.a"));
    if archive.is_file() {
        objects::members(&files::map(&archive)?)
            .with_context(|| format!("cannot read {}", files::display(&archive)))?;
        // A static library does not record what it needs, but a shared one from the same build does.
        let needed = match shared {
            Some(path) => Dynamic::read(&path)?.needed,
            None => declared_libraries(job, toolchain),
        };
        let mut words = vec!["-shared".to_owned(), "-Wl,--gc-sections,--as-needed,-z,relro,-z,now".to_owned()];
        // It may need the other static libraries that the command has installed.
        let mut helpers = files::glob(lib_dir, "*.a")?;
        helpers.retain(|path| *path != archive);
        words.extend([&archive].into_iter().chain(&helpers).map(|path| path.display().to_string()));
        words.extend(link_flags(&needed).into_iter().chain(toolchain.link.iter().cloned()));
        let driver = toolchain.cc.words().into_iter().map(str::to_owned).collect();
        let search_path = toolchain.env.get("PATH").cloned().unwrap_or_default();
        let line = LinkLine::parse(driver, lib_dir.to_owned(), search_path, &words)?;
        return Ok(BuiltLibrary::Unlinked(Unlinked { line, krate: None, helpers }));
    }
    let Some(shared) = shared else {
        let error = anyhow!("the command left neither lib/lib{name}.a nor lib/lib{name}.so in $XTASK_DIST_OUT");
        return Err(error.help("copy one there, or set `lib-name` in [core]"));
    };
    Ok(BuiltLibrary::Shared(shared))
}

/// Returns the SONAMEs of the variant's `runtime-libs`, and of those `host-libs` that this machine has.
fn declared_libraries(job: &Job<'_>, toolchain: &Toolchain) -> Vec<String> {
    let is_here = |soname: &&String| toolchain.system.last_libraries.join(soname).exists();
    let host_libs = job.plan.settings.core.host_libs.iter().filter(is_here);
    job.variant.settings.runtime_libs.iter().chain(host_libs).cloned().collect()
}

/// Returns a `-l:` flag for each SONAME in `needed` that [`SYSTEM_LIBRARIES`] do not cover, followed by those.
fn link_flags(needed: &[String]) -> Vec<String> {
    let others = needed.iter().filter(|soname| !policy::is_glibc(soname) && *soname != "libstdc++.so.6");
    others.map(|soname| format!("-l:{soname}")).chain(SYSTEM_LIBRARIES.map(str::to_owned)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn needed_libraries_are_linked_by_soname_except_those_of_glibc() {
        let needed = ["libc.so.6", "libcudart.so.10.1", "libm.so.6"].map(str::to_owned);
        assert_eq!(link_flags(&needed).join(" "), "-l:libcudart.so.10.1 -lstdc++ -lm -lrt -lpthread -ldl");
    }
}
