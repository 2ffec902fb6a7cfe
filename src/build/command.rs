//! Builds the core, the native library that is shipped, with the project's own `command` instead of Cargo.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::job::Job;
use super::output::{BuildOutput, BuiltLibrary};
use super::toolchain::Toolchain;
use super::unsealed::{NativeLibraries, Unsealed};
use crate::elf::{Dynamic, policy};
use crate::project::sources::Header;
use crate::sys::digest::Sha256;
use crate::sys::error::Help;
use crate::sys::{file_digest, files, jobs, process};

/// The system libraries that a static library may need. The linker drops any that are unused.
const SYSTEM_LIBRARIES: [&str; 5] = ["-lstdc++", "-lm", "-lrt", "-lpthread", "-ldl"];

/// Runs the command `words`, unless its inputs are unchanged, and collects what it left in `$XTASK_DIST_OUT`.
pub fn build(job: &Job<'_>, toolchain: &Toolchain, words: &[String]) -> Result<BuildOutput> {
    let out_dir = toolchain.work.join("out");
    let stamp = toolchain.work.join("command.fingerprint");
    let fingerprint = fingerprint(job, words)?.to_string();
    let is_unchanged = fs_err::read_to_string(&stamp).is_ok_and(|recorded| recorded == fingerprint);
    // Without `inputs`, only the command itself can tell what has changed.
    if job.sources.inputs.is_empty() || !is_unchanged {
        files::remove(&stamp)?;
        run(job, toolchain, words, &out_dir)?;
        files::write(&stamp, fingerprint)?;
    }

    let library = find_library(&out_dir.join("lib"), &job.core.lib_name, &job.variant.settings.runtime_libs)?;
    let include_dir = out_dir.join("include");
    let mut headers = Vec::new();
    for name in files::walk(&include_dir)? {
        headers.push(Header { path: include_dir.join(&name), name });
    }
    Ok(BuildOutput { library, headers, licenses: Vec::new(), ingredients: Vec::new() })
}

/// Returns a digest of the command, the files that it reads and the version.
fn fingerprint(job: &Job<'_>, words: &[String]) -> Result<Sha256> {
    let mut inputs = Vec::new();
    for path in &job.sources.inputs {
        inputs.push((path, file_digest::sha256(path)?));
    }
    Sha256::of_value(&(words, inputs, &job.plan.versions))
}

/// Runs the command with an empty `out_dir`. Its scratch directory is kept between runs, for incremental builds.
fn run(job: &Job<'_>, toolchain: &Toolchain, words: &[String], out_dir: &Path) -> Result<()> {
    let scratch_dir = toolchain.work.join("scratch");
    files::remove(out_dir)?;
    fs_err::create_dir_all(out_dir.join("lib"))?;
    fs_err::create_dir_all(out_dir.join("include"))?;
    fs_err::create_dir_all(&scratch_dir)?;

    let mut command = process::command(words)?;
    command.current_dir(&job.plan.settings.root).envs(&toolchain.env);
    command.env("XTASK_DIST_JOBS", job.options.jobs.unwrap_or_else(jobs::threads).to_string());
    command.env("XTASK_DIST_OUT", out_dir).env("XTASK_DIST_WORK", scratch_dir);
    process::run(&mut command)?;
    Ok(())
}

/// Finds the library `name` in `lib_dir`: the static one if there is one, and otherwise the shared one.
///
/// A static library is assumed to need the same libraries as the shared one or, without a shared one, `runtime_libs`.
fn find_library(lib_dir: &Path, name: &str, runtime_libs: &[String]) -> Result<BuiltLibrary> {
    let shared = files::glob(lib_dir, &format!("lib{name}.so*"))?.into_iter().next();
    let archive = lib_dir.join(format!("lib{name}.a"));
    if archive.is_file() {
        // A static library does not record what it needs, but a shared one from the same build does.
        let needed = match shared {
            Some(path) => Dynamic::read(&path)?.needed,
            None => runtime_libs.to_vec(),
        };
        let native = NativeLibraries { flags: link_flags(&needed), ..NativeLibraries::default() };
        // `Unsealed` is a static library whose internal symbols have not been hidden yet.
        return Ok(BuiltLibrary::Static(Unsealed::new(archive, None, native)));
    }
    let Some(shared) = shared else {
        let error = anyhow!("the command left neither lib/lib{name}.a nor lib/lib{name}.so in $XTASK_DIST_OUT");
        return Err(error.help("copy one there, or set `lib-name` in [core]"));
    };
    Ok(BuiltLibrary::Shared(shared))
}

/// Returns a `-l:` flag for each SONAME in `needed` that is not part of glibc, followed by [`SYSTEM_LIBRARIES`].
fn link_flags(needed: &[String]) -> Vec<String> {
    let outside_glibc = needed.iter().filter(|soname| !policy::is_glibc(soname));
    outside_glibc.map(|soname| format!("-l:{soname}")).chain(SYSTEM_LIBRARIES.map(str::to_owned)).collect()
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
