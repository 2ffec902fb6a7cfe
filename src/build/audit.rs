//! Judges a build by its bytes: would it load, as promised, on a stranger's machine?

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};

use super::install::Libraries;
use super::toolchain::Toolchain;
use super::{Job, exports, runtime};
use crate::elf::gpu::GpuCode;
use crate::elf::{Dynamic, objects, policy};
use crate::model::gpu::ComputeCapability;
use crate::stage::Audit;
use crate::sys::{files, progress, text};

/// Code for the build machine's own processor cannot be told from the bytes, so the flags are judged.
pub fn refuse_native_cpu<S: AsRef<str>>(flags: &[S]) -> Result<()> {
    let native =
        |flag: &&str| ["target-cpu=native", "-march=native", "-mcpu=native"].iter().any(|it| flag.contains(it));
    match flags.iter().flat_map(|flags| flags.as_ref().split_whitespace()).find(native) {
        Some(flag) => bail!(
            "the audit failed: `{flag}` builds for this machine's processor alone\nhelp: remove it, or name the \
             features instead and list them in a variant's `cpu-features`"
        ),
        None => Ok(()),
    }
}

/// `sealed` has the exports that sealing chose. `runtime` has the SDK's run-time libraries.
pub fn audit(
    job: &Job<'_>,
    toolchain: &Toolchain,
    libraries: &Libraries,
    sealed: Option<BTreeSet<String>>,
    runtime: &[(String, Dynamic)],
) -> Result<Audit> {
    let c_flags = toolchain.env.iter().filter(|(name, _)| name.starts_with("CFLAGS") || name.starts_with("CXXFLAGS"));
    refuse_native_cpu(&c_flags.map(|(_, flags)| flags).collect::<Vec<_>>())?;
    let (library, name) = (&libraries.dynamic, files::name(&libraries.shared));
    // Linkers and start files define these in a library that has no version script.
    let mut exported = library.exports.clone();
    exported.retain(|symbol| !["_init", "_fini", "_end", "_edata", "__bss_start"].contains(&symbol.as_str()));
    let expected = match (sealed, &job.plan.settings.core.exports) {
        (Some(exports), _) => exports,
        (None, Some(patterns)) => exports::matching(patterns, &exported)?,
        (None, None) => exported.clone(),
    };

    let mut faults: Vec<String> = other_exports(&name, &exported, &expected).into_iter().collect();
    if let Some(path) = &libraries.archive {
        let bytes = files::map(path)?;
        let globals =
            objects::members(&bytes)?.iter().flat_map(objects::Member::globals).map(|global| global.name).collect();
        faults.extend(other_exports(&files::name(path), &globals, &expected));
    }
    if library.machine != job.variant.platform.names().elf_machine {
        faults.push(format!("{name} is not built for {}\nhelp: compile it with $CC", job.variant.platform));
    }
    if library.executable_stack {
        faults.push(format!(
            "{name} asks for an executable stack, which hardened systems and glibc 2.41 refuse\nhelp: give each assembly \
             file a `.section .note.GNU-stack,\"\",%progbits`, and take no nested function's address"
        ));
    }
    let absolute: Vec<_> = library
        .search_paths
        .iter()
        .filter(|dir| !dir.starts_with("$ORIGIN") && !dir.starts_with("${ORIGIN}"))
        .collect();
    if !absolute.is_empty() {
        let dirs = text::join(absolute, ", ");
        faults.push(format!(
            "{name} has a search path (RPATH) outside its own folder: {dirs}\nhelp: link it with -rpath '$ORIGIN' alone"
        ));
    }
    for (name, file) in [(&name, library)].into_iter().chain(runtime.iter().map(|(name, file)| (name, file))) {
        faults.extend(portability(job, name, file, runtime));
    }
    for path in [&libraries.shared].into_iter().chain(&libraries.archive) {
        faults.extend(build_path(toolchain, path)?.map(|found| {
            format!("{} holds a path of the build machine: {found}\nhelp: embed no absolute path, such as env!(\"OUT_DIR\")", files::name(path))
        }));
    }
    if let Some(found) = libraries.debug.as_ref().map(|path| build_path(toolchain, path)).transpose()?.flatten() {
        progress::warn(format!(
            "{} is not reproducible in another folder: its debug information holds {found}",
            job.variant.name
        ));
    }
    if libraries
        .debug
        .as_ref()
        .map(|path| files::map(path))
        .transpose()?
        .is_some_and(|bytes| memchr::memmem::find(&bytes, b"tmpxft_").is_some())
    {
        progress::warn(format!(
            "{} is not reproducible: nvcc put the names of its temporary files into it; give nvcc --objdir-as-tempdir",
            job.variant.name
        ));
    }
    let gpu_code = GpuCode::scan(&files::map(&libraries.shared)?);
    faults.extend(gpu_faults(job, &name, &gpu_code));
    if !faults.is_empty() {
        bail!(
            "the audit failed:\n{}",
            text::join(faults.iter().map(|fault| format!("- {}", fault.replace('\n', "\n  "))), "\n")
        );
    }
    let all: Vec<&Dynamic> = runtime.iter().map(|(_, file)| file).chain([library]).collect();
    let manylinux = policy::floor(&all, &job.variant.needs.glibc);
    Ok(Audit { soname: name, exports: expected, needed: library.needed.clone(), manylinux, gpu_code })
}

fn some<T: std::fmt::Display>(items: impl IntoIterator<Item = T>) -> String {
    let items: Vec<T> = items.into_iter().collect();
    text::join(items.iter().take(12), ", ")
        + &if items.len() > 12 { format!(" and {} more", items.len() - 12) } else { String::new() }
}

fn other_exports(name: &str, found: &BTreeSet<String>, expected: &BTreeSet<String>) -> Option<String> {
    if !expected.is_subset(found) {
        return Some(format!("{name} does not export {}", some(expected.difference(found))));
    }
    (found != expected).then(|| {
        format!(
            "{name} exports what `exports` does not list: {}\nhelp: hide it, or leave a static library to be sealed",
            some(found.difference(expected))
        )
    })
}

/// The needs of `file` that a system with the promised glibc may not meet.
fn portability(job: &Job<'_>, name: &str, file: &Dynamic, runtime: &[(String, Dynamic)]) -> Vec<String> {
    let (glibc, of_host) = (&job.variant.needs.glibc, runtime::host_libraries(job));
    let declared = |needed: &str| of_host.contains(&needed) || runtime.iter().any(|(name, _)| name == needed);
    let mut faults = Vec::new();
    let unknown: Vec<_> =
        file.needed.iter().filter(|needed| !policy::is_everywhere(needed) && !declared(needed)).collect();
    if !unknown.is_empty() {
        faults.push(format!(
            "{name} needs {}, which not every Linux has\nhelp: link it statically, or declare it: in a value's `runtime-libs` \
             if the SDK has it, or in `host-libs` of [core] if users install it",
            some(unknown)
        ));
    }
    let too_new = policy::too_new(file, glibc).into_iter().filter(|need| !declared(&need.library));
    let spell = |need: &crate::elf::VersionNeed| match &need.symbols[..] {
        [] => vec![need.name.clone()],
        symbols => symbols.iter().map(|symbol| format!("{symbol}@{}", need.name)).collect(),
    };
    let symbols: Vec<String> = too_new.flat_map(spell).collect();
    if !symbols.is_empty() {
        faults.push(format!(
            "{name} needs symbols that a system with glibc {glibc} lacks: {}\nhelp: build with $CFLAGS and $LDFLAGS, link \
             libstdc++ statically, or raise `glibc` in [variants.platform.{}]",
            some(symbols),
            job.variant.platform
        ));
    }
    faults
}

/// The first text in the file that starts with one of this machine's folders.
fn build_path(toolchain: &Toolchain, path: &Path) -> Result<Option<String>> {
    let bytes = files::map(path)?;
    // A folder such as /src or /app is part of too many innocent texts.
    let dirs = toolchain.remaps.iter().map(|(dir, _)| dir).filter(|dir| dir.components().count() > 2);
    let mut starts = dirs.filter_map(|dir| memchr::memmem::find(&bytes, dir.as_os_str().as_encoded_bytes()));
    Ok(starts.next().map(|at| {
        let text: Vec<u8> = bytes[at..].iter().copied().take(160).take_while(|byte| *byte >= b' ').collect();
        String::from_utf8_lossy(&text).into_owned()
    }))
}

/// A library with no GPU code of its own only calls the SDK's, and claims nothing.
fn gpu_faults(job: &Job<'_>, name: &str, code: &GpuCode) -> Vec<String> {
    let Some(claim) = job.variant.needs.gpu.as_ref().filter(|_| !code.is_empty()) else { return Vec::new() };
    let list = |archs: &BTreeSet<u32>| {
        if archs.is_empty() { "none".to_owned() } else { text::join(archs.iter().map(|it| format!("sm_{it}")), ", ") }
    };
    let native =
        claim.native.iter().filter(|arch| !code.native.iter().any(|has| ComputeCapability(*has).runs_on(**arch)));
    let ptx = claim.ptx.filter(|arch| code.ptx.first().is_none_or(|oldest| *oldest > arch.0));
    let lacks: Vec<String> = native
        .map(|arch| format!("native code for sm_{}", arch.0))
        .chain(ptx.map(|arch| format!("PTX for sm_{}", arch.0)))
        .collect();
    let mut faults = Vec::new();
    if !lacks.is_empty() {
        faults.push(format!(
            "{name} lacks {} (it has native code: {}; PTX: {})\nhelp: compile for each of $CUDAARCHS, or set `archs` and \
             `gpu-code` to what the core builds",
            lacks.join(", "),
            list(&code.native),
            list(&code.ptx)
        ));
    }
    if let (Some(found), Some(crate::plan::variant::PtxLimit { version: limit, set_by: part })) =
        (&code.ptx_version, &job.variant.settings.ptx_limit)
        && found > limit
    {
        faults.push(format!(
            "{name} has PTX of version {found}, and the driver of {} reads up to {limit}\nhelp: compile it with the toolkit in $CUDA_PATH",
            part.title()
        ));
    }
    faults
}
