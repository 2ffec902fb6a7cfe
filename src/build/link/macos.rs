//! What is particular to the linkers of macOS.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, anyhow, bail};

use super::line::{Arg, LinkLine};
use super::sealing::Sealing;
use crate::binary::objects::ObjectFile;
use crate::build::job::Job;
use crate::sys::error::Help;
use crate::sys::{files, process, text};

/// The names of the system's C library, which every program links.
const SYSTEM_LIBRARIES: [&str; 5] = ["System", "c", "m", "dl", "pthread"];

/// Returns the arguments of `line`, with those that set the exports and the install name.
pub fn shared_arguments(job: &Job<'_>, line: &LinkLine, listed: &BTreeSet<String>, dir: &Path) -> Result<Vec<Arg>> {
    let list = dir.join("exports.list");
    files::write(&list, symbol_list(listed))?;
    let mut args = line.args.clone();
    args.push(Arg::linker(["-exported_symbols_list", &list.to_string_lossy()]));
    args.push(Arg::linker(["-install_name", &format!("@rpath/{}", job.soname())]));
    Ok(args)
}

fn symbol_list(names: &BTreeSet<String>) -> String {
    names.iter().map(|name| format!("_{name}\n")).collect()
}

/// Links the line's inputs into one object in which all but the exports is hidden and renamed, and returns its path.
///
/// The symbols cannot be made local: Apple's linker refuses an unwind table that names a local function.
pub fn seal(sealing: &Sealing<'_>) -> Result<PathBuf> {
    let Sealing { job, toolchain, line, dir, .. } = *sealing;
    if sealing.lto.is_some() {
        bail!("a static library for macOS cannot be sealed from bitcode; compile its C and C++ without -flto");
    }
    let Some(ld64) = files::glob(&job.sdk.tools.root.join("bin"), "*-apple-darwin*-ld")?.pop() else {
        let error = anyhow!("sealing a static library for macOS takes Apple's linker, which the tools lack");
        return Err(error.help("add the package ld64_osx-arm64 to the platform's `tools`"));
    };
    let mut inputs = Vec::new();
    for (index, arg) in line.args.iter().enumerate() {
        match arg {
            Arg::Archive { path, whole } => {
                inputs.extend(whole.then(|| PathBuf::from("-force_load")));
                inputs.push(in_apples_format(job, path, &dir.join(format!("archive-{index}.a")))?);
            }
            Arg::Object(path) => inputs.push(path.clone()),
            _ => {}
        }
    }
    inputs.extend(toolchain.sealed_cxx_library.clone());
    files::write(&dir.join("sealed.list"), symbol_list(sealing.exports))?;

    let oldest = job.variant.needs.floor.version().to_string();
    let mut ld = Command::new(ld64);
    ld.current_dir(dir).env("ZERO_AR_DATE", "1").args([
        "-r",
        "-S",
        "-keep_private_externs",
        "-arch",
        job.variant.platform.names().arch,
    ]);
    ld.args(["-platform_version", "macos", &oldest, &oldest, "-exported_symbols_list", "sealed.list"]);
    ld.args(sealing.roots.words_for_linker()).args(inputs).args(["-o", "partial.o"]);
    process::run(&mut ld).context("cannot link the static library")?;

    let partial = fs_err::read(dir.join("partial.o"))?;
    let mut renamings = String::new();
    for symbol in (ObjectFile { name: String::new(), bytes: &partial }).globals() {
        if !sealing.exports.contains(&symbol.name) {
            renamings += &format!("_{0} _{0}{1}\n", symbol.name, sealing.suffix());
        }
    }
    files::write(&dir.join("renamings"), renamings)?;
    let mut objcopy = job.llvm("llvm-objcopy")?;
    objcopy.arg("--redefine-syms=renamings");
    objcopy.args(["-R", "__LLVM,__bitcode", "-R", "__LLVM,__cmdline", "partial.o", "sealed.o"]);
    process::run(objcopy.current_dir(dir))?;
    Ok(dir.join("sealed.o"))
}

/// Returns the static library at `path`, or a `copy` of it if this machine's `ar` has made it, which ld64 cannot read.
fn in_apples_format(job: &Job<'_>, path: &Path, copy: &Path) -> Result<PathBuf> {
    const FIRST_NAME: &[u8] = b"!<arch>\n#1/";
    if files::map(path)?.starts_with(FIRST_NAME) {
        return Ok(path.to_owned());
    }
    process::run(job.llvm("llvm-ar")?.args(["--format=darwin", "qcsLD"]).args([copy, path]))?;
    Ok(copy.to_owned())
}

/// Returns the flags for a program that links the static library. `needed` are the shared library's dependencies.
pub fn link_flags(line: &LinkLine, needed: &[String]) -> Vec<String> {
    let mut flags = Vec::new();
    for arg in &line.args {
        match arg {
            Arg::Library(name) if !SYSTEM_LIBRARIES.contains(&name.as_str()) => flags.push(format!("-l{name}")),
            Arg::Driver(words) | Arg::Linker(words) if words[0].ends_with("framework") => {
                flags.push(format!("-Wl,{}", words.join(",")))
            }
            _ => {}
        }
    }
    // These come from a path.
    let names = needed.iter().filter(|name| !name.contains('/'));
    flags.extend(names.filter_map(|name| Some(format!("-l{}", name.strip_prefix("lib")?.strip_suffix(".dylib")?))));
    text::unique(flags)
}
