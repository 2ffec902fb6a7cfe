//! Audits a variant's built libraries: checks that they would load on every machine that the variant claims to support.
//!
//! This file reads the libraries and gathers the results. The checks are in `faults`, and each returns the problems
//! that it finds. Run-time libraries are the SDK's shared libraries that are loaded together with the built one.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use super::exports;
use super::faults::{self, Portability};
use super::install::StagedLibraries;
use super::job::Job;
use super::remap::Remap;
use super::runtime::RuntimeFile;
use super::toolchain::Toolchain;
use crate::elf::gpu::EmbeddedGpuCode;
use crate::elf::objects::{self, ObjectFile};
use crate::elf::{Dynamic, policy};
use crate::stage::{Audit, Profile};
use crate::sys::error::Diagnostic;
use crate::sys::{files, progress};

/// The symbols that linkers and start files define in a library that has no version script.
const LINKER_SYMBOLS: [&str; 5] = ["_init", "_fini", "_end", "_edata", "__bss_start"];

/// Checks the built libraries, and returns the facts about them that `stage.json` records.
///
/// All faults are reported in one error, except that a flag such as `-march=native` or an `exports` pattern that
/// matches nothing fails at once. `sealed_exports` are the symbols that were kept global when the static library was
/// linked into one object. It is `None` if the build produced only a shared library.
pub fn audit(
    job: &Job<'_>,
    toolchain: &Toolchain,
    libraries: &StagedLibraries,
    sealed_exports: Option<&BTreeSet<String>>,
    runtime_files: &[RuntimeFile],
) -> Result<Audit> {
    faults::refuse_native_cpu(c_flags(toolchain))?;
    let variant = job.variant;
    let library = &libraries.dynamic;
    let soname = files::name(&libraries.shared);
    let mut exported = library.exports.clone();
    exported.retain(|symbol| !LINKER_SYMBOLS.contains(&symbol.as_str()));
    let expected = match (sealed_exports, &job.plan.settings.core.exports) {
        (Some(sealed_exports), _) => sealed_exports.clone(),
        (None, Some(patterns)) => exports::matching(patterns, &exported)?,
        (None, None) => exported.clone(),
    };

    let mut found = Vec::from_iter(faults::wrong_exports(&soname, &exported, &expected));
    if let Some(archive) = &libraries.archive {
        found.extend(faults::wrong_exports(&files::name(archive), &global_symbols(archive)?, &expected));
    }
    found.extend(faults::of_elf_headers(&soname, library, variant.platform));
    found.extend(portability_faults(job, &soname, library, runtime_files));
    if job.options.profile == Profile::Release {
        for path in [&libraries.shared].into_iter().chain(&libraries.archive) {
            found.extend(faults::embedded_path(&files::name(path), &files::map(path)?, &toolchain.remaps));
        }
    }
    if let Some(debug_file) = &libraries.debug {
        warn_if_not_reproducible(&variant.name, &files::map(debug_file)?, &toolchain.remaps);
    }
    let gpu_code = EmbeddedGpuCode::scan(&files::map(&libraries.shared)?);
    found.extend(faults::of_gpu_code(&soname, &gpu_code, variant));
    if !found.is_empty() {
        return Err(Diagnostic::list("the audit failed:", found).into());
    }

    let loaded: Vec<&Dynamic> = runtime_files.iter().map(|file| &file.dynamic).chain([library]).collect();
    // This is the glibc of the oldest manylinux policy that they all satisfy, and at most the variant's own.
    let manylinux = policy::floor(&loaded, &variant.needs.glibc);
    Ok(Audit { soname, exports: expected, needed: library.needed.clone(), manylinux, gpu_code })
}

/// Returns the C and C++ flags from the compiler commands and the environment. One item may hold several flags.
fn c_flags(toolchain: &Toolchain) -> Vec<&String> {
    let mut flags: Vec<&String> = toolchain.cc.flags.iter().chain(&toolchain.cxx.flags).collect();
    for (name, value) in &toolchain.env {
        if name.starts_with("CFLAGS") || name.starts_with("CXXFLAGS") {
            flags.push(value);
        }
    }
    flags
}

/// Returns the names of the global symbols that a static library defines.
fn global_symbols(archive: &Path) -> Result<BTreeSet<String>> {
    let bytes = files::map(archive)?;
    let members = objects::members(&bytes)?;
    Ok(members.iter().flat_map(ObjectFile::globals).map(|symbol| symbol.name).collect())
}

/// Checks that the library and its run-time libraries need no undeclared library, and no symbol version that is too new
/// for the variant's oldest supported glibc.
fn portability_faults(
    job: &Job<'_>,
    soname: &str,
    library: &Dynamic,
    runtime_files: &[RuntimeFile],
) -> Vec<Diagnostic> {
    let mut declared = job.host_libraries();
    declared.extend(runtime_files.iter().map(|file| file.soname.as_str()));
    let portability = Portability { platform: job.variant.platform, glibc: &job.variant.needs.glibc, declared };
    let mut found = portability.faults(soname, library);
    for file in runtime_files {
        found.extend(portability.faults(&file.soname, &file.dynamic));
    }
    found
}

/// Warns if the debug information contains a path of this machine, or the name of a temporary file of nvcc.
///
/// Either makes the library itself differ between builds, because its build id covers the debug information.
fn warn_if_not_reproducible(variant_name: &str, debug_info: &[u8], remaps: &[Remap]) {
    if let Some(path) = faults::find_build_path(debug_info, remaps) {
        progress::warn(format!(
            "{variant_name} is not reproducible in another directory: its debug information contains {path}"
        ));
    }
    if memchr::memmem::find(debug_info, b"tmpxft_").is_some() {
        progress::warn(format!(
            "{variant_name} is not reproducible: nvcc put the names of its temporary files into it; give nvcc \
             --objdir-as-tempdir"
        ));
    }
}
