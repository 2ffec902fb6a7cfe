//! Seals the inputs of a link line: links them into one object in which only the exports are global, so that nothing
//! else in it can clash with a user's symbols. That object is the static library.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::binary::objects::ObjectFile;
use crate::binary::{Cpu, patch, policy, systems};
use crate::build::job::Job;
use crate::build::link::line::{Arg, LinkLine};
use crate::build::link::lto;
use crate::build::link::sealing::Sealing;
use crate::build::toolchain::Toolchain;
use crate::sys::{files, process, text};

// objcopy runs in the scratch directory and is given these relative names, so that no path reaches its output.
const PARTIAL_OBJECT: &str = "partial.o";
const SEALED_OBJECT: &str = "sealed.o";

/// The linker's options that decide which definition a symbol gets, or which code is kept.
const SYMBOL_OPTIONS: [&str; 7] =
    ["allow-multiple-definition", "defsym", "no-gc-sections", "require-defined", "u", "undefined", "wrap"];
/// Seals the line's inputs, and returns the path of the object.
pub fn seal(sealing: &Sealing<'_>) -> Result<PathBuf> {
    hide(sealing.job, sealing.toolchain, &link_partially(sealing)?, sealing.exports)
}

/// Links what the exports and the constructors use into one object, and returns its path.
fn link_partially(sealing: &Sealing<'_>) -> Result<PathBuf> {
    let Sealing { job, toolchain, line, roots, lto: kind, dir, .. } = *sealing;
    let mut inputs = vec![roots.clone()];
    inputs.extend(line.args.iter().filter(|arg| is_symbol_option(arg)).cloned());
    inputs.extend(files_in_a_group(toolchain, line));
    if let Some(kind) = kind {
        let compiled = dir.join("compiled.o");
        lto::compile(line, kind, &inputs, &compiled)?;
        // Symbols must not be wrapped or defined a second time.
        inputs.retain(|arg| arg == roots || arg.as_option().is_some_and(|option| option.name == "no-gc-sections"));
        inputs.push(Arg::Object(compiled));
    }

    let partial = dir.join(PARTIAL_OBJECT);
    let mut ld = toolchain.tool("ld");
    ld.current_dir(dir).args(["-r", "--force-group-allocation", "-o", PARTIAL_OBJECT]);
    // A kit has lld, which here would drop what only the unwind tables refer to.
    if job.cross.kit.is_none() {
        ld.args(["-d", "--gc-sections"]);
    }
    // A linker script that stands for a static library may name others.
    ld.args(line.search_dirs().iter().map(|dir| format!("-L{}", dir.display()))).arg("-Bstatic");
    for arg in &inputs {
        ld.args(arg.words_for_linker());
    }
    process::run(&mut ld).context("cannot link the static library")?;
    Ok(partial)
}

fn is_symbol_option(arg: &Arg) -> bool {
    arg.as_option().is_some_and(|option| match option.name {
        "z" => ["muldefs", "execstack", "noexecstack"].contains(&option.value),
        name => SYMBOL_OPTIONS.contains(&name),
    })
}

/// Returns the objects and static libraries of `line`, as a group that the linker searches until nothing is missing.
fn files_in_a_group(toolchain: &Toolchain, line: &LinkLine) -> Vec<Arg> {
    let mut args = vec![Arg::linker(["--start-group"])];
    for arg in &line.args {
        match arg {
            Arg::Archive { whole: true, .. } => {
                args.extend([Arg::linker(["--whole-archive"]), arg.clone(), Arg::linker(["--no-whole-archive"])]);
            }
            Arg::Archive { .. } | Arg::Object(_) => args.push(arg.clone()),
            _ => {}
        }
    }
    // A C++ compiler that drives a link adds this library without being asked.
    args.extend(toolchain.sealed_cxx_library.clone().map(|path| Arg::Archive { path, whole: false }));
    args.push(Arg::linker(["--end-group"]));
    args
}

/// Makes every symbol of the `partial` object local except for `exports`, and returns the path of the result.
fn hide(job: &Job<'_>, toolchain: &Toolchain, partial: &Path, exports: &BTreeSet<String>) -> Result<PathBuf> {
    let dir = partial.parent().unwrap_or(partial);
    let mut bytes = fs_err::read(partial)?;
    if job.variant.platform.cpu() != Cpu::Armv7 {
        patch::weaken_unique_symbols(&mut bytes)?;
        patch::forbid_new_relaxations(&mut bytes)?;
        files::write(partial, &bytes)?;
    }
    let object = ObjectFile { name: PARTIAL_OBJECT.to_owned(), bytes: &bytes };

    files::write(&dir.join("exports"), text::join(exports, "\n") + "\n")?;
    let mut objcopy = toolchain.tool("objcopy");
    objcopy.current_dir(dir).args([
        "--keep-global-symbols=exports",
        "-R",
        ".llvmbc",
        "-R",
        ".llvmcmd",
        "-R",
        ".llvm_addrsig",
    ]);
    // An object that gcc has compiled with -ffat-lto-objects would be compiled again, with all its symbols global.
    objcopy.args(["-R", ".gnu.lto_*", "-R", ".gnu.debuglto_*"]);
    // A linker joins the sections of one name, so a table would also get the entries of any other library.
    let suffix: String = job.core.lib_name.chars().map(|c| if c.is_ascii_alphanumeric() { c } else { '_' }).collect();
    for table in object.table_sections() {
        objcopy.arg(format!("--rename-section={table}={table}_{suffix}"));
        objcopy.args(["start", "stop"].map(|end| format!("--redefine-sym=__{end}_{table}=__{end}_{table}_{suffix}")));
    }
    // A static library has no symbol versions, so the default version of an export gets its plain name.
    for symbol in object.globals() {
        if let Some((name, _)) = symbol.name.split_once("@@") {
            objcopy.arg(format!("--redefine-sym={}={name}", symbol.name));
        }
    }
    process::run(objcopy.args([PARTIAL_OBJECT, SEALED_OBJECT]))?;
    Ok(dir.join(SEALED_OBJECT))
}

/// Returns the `-l` flags for a program that links the static library. `needed` are the shared library's dependencies.
pub fn link_flags(line: &LinkLine, needed: &[String]) -> Vec<String> {
    let mut names = Vec::new();
    let mut unnamed: Vec<&String> =
        needed.iter().filter(|soname| !policy::is_glibc(soname) && !systems::is_musl(soname)).collect();
    for arg in &line.args {
        let Arg::Library(name) = arg else { continue };
        let file = name.strip_prefix(':').map_or_else(|| format!("lib{name}.so"), str::to_owned);
        unnamed.retain(|soname| !soname.starts_with(&file));
        // A C program may have no C++ library at hand.
        if name != "stdc++" || needed.iter().any(|soname| soname.starts_with(&file)) {
            names.push(name.clone());
        }
    }
    // These come from a path, or from an option such as `-fopenmp`.
    names.extend(unnamed.iter().map(|soname| format!(":{soname}")));
    // The compiler adds its own run-time library, in the form that suits a dynamic or a fully static program.
    names.retain(|name| name != "gcc_s" && name != ":libgcc_s.so.1");
    text::unique(names).iter().map(|name| format!("-l{name}")).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(libraries: &str, needed: &str) -> String {
        let args = libraries.split(' ').map(|name| Arg::Library(name.to_owned())).collect();
        let line = LinkLine { driver: Vec::new(), dir: PathBuf::new(), search_path: String::new(), args };
        link_flags(&line, &needed.split(' ').map(str::to_owned).collect::<Vec<_>>()).join(" ")
    }

    #[test]
    fn a_program_is_told_each_library_once_and_none_that_its_compiler_chooses() {
        assert_eq!(flags("z gcc_s m z stdc++", "libz.so.1 libgcc_s.so.1 libc.so.6"), "-lz -lm");
        assert_eq!(flags("stdc++ m", "libstdc++.so.6 libgomp.so.1"), "-lstdc++ -lm -l:libgomp.so.1");
    }
}
