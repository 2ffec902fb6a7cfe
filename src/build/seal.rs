//! Seals a static library: links it into one object in which only the API is global, so that nothing else in it can
//! clash with a user's symbols. The shared library is linked from that same object.
//!
//! The core is the project's own code, as opposed to the SDK, such as CUDA, that it is built against. A constructor is
//! a function that runs when the library is loaded.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::exports;
use super::job::Job;
use super::toolchain::Toolchain;
use super::unsealed::Unsealed;
use crate::elf::objects::{self, ObjectFile};
use crate::sys::error::Help;
use crate::sys::{files, process, text};

// The tools run in the scratch directory and are given these relative names, so that no path reaches their output.
const PARTIAL_OBJECT: &str = "partial.o";
const SEALED_OBJECT: &str = "sealed.o";
const SHARED_LIBRARY: &str = "shared.so";

/// The results of sealing. `object` and `shared` are in the scratch directory.
#[derive(Debug)]
pub struct Sealed {
    /// The object from which the shipped static library is made.
    pub object: PathBuf,
    /// The shared library, not yet stripped.
    pub shared: PathBuf,
    pub exports: BTreeSet<String>,
    /// The `-l` flags that a program needs if it links `object`.
    pub link_flags: Vec<String>,
    /// The SDK's static libraries that code may have been taken from.
    pub sdk_archives: Vec<PathBuf>,
}

/// The members of a static library, split by where they came from.
#[derive(Debug)]
struct MembersByOrigin<'a> {
    /// The members that are not copies of the SDK's.
    core_members: Vec<&'a ObjectFile<'a>>,
    /// The SDK's static libraries that the other members were copied from.
    sdk_archives: Vec<PathBuf>,
}

/// Identifies an archive member across archives.
#[derive(Debug, PartialEq, Eq, Hash)]
struct MemberKey {
    name: String,
    size: usize,
}

impl MemberKey {
    fn of(member: &ObjectFile<'_>) -> Self {
        Self { name: member.name.clone(), size: member.bytes.len() }
    }
}

/// Seals a static library and links a shared one from it, in the scratch directory `dir`.
pub fn seal(job: &Job<'_>, toolchain: &Toolchain, unsealed: &Unsealed, dir: &Path) -> Result<Sealed> {
    let bytes = files::map(&unsealed.archive)?;
    let members =
        objects::members(&bytes).with_context(|| format!("cannot read {}", files::display(&unsealed.archive)))?;
    let MembersByOrigin { core_members, mut sdk_archives } = split_by_origin(&members, &job.sdk.lib_dirs())?;
    // Companions are the other static libraries that the archive needs, which are linked in with it.
    sdk_archives.extend_from_slice(&unsealed.companions);
    let patterns = job.plan.settings.core.exports.as_deref();
    let exports = exports::of_archive(&core_members, patterns, unsealed.core_crate.as_deref())?;

    link_partially(toolchain, unsealed, &core_members, &exports, dir)?;
    hide_other_symbols(toolchain, &exports, dir)?;
    link_shared(job, toolchain, unsealed, &exports, dir)?;
    Ok(Sealed {
        object: dir.join(SEALED_OBJECT),
        shared: dir.join(SHARED_LIBRARY),
        exports,
        link_flags: unsealed.link_flags.clone(),
        sdk_archives,
    })
}

/// Separates the core's members from those that Cargo copied out of the static libraries in `sdk_lib_dirs`.
///
/// A member counts as a copy if an SDK library has one of the same name and size. Copies are set apart so that their
/// symbols are not exported, and their constructors are linked only if their code is used.
fn split_by_origin<'a>(members: &'a [ObjectFile<'a>], sdk_lib_dirs: &[PathBuf]) -> Result<MembersByOrigin<'a>> {
    let mut core_keys: HashSet<MemberKey> = members.iter().map(MemberKey::of).collect();
    let mut sdk_archives = Vec::new();
    for dir in sdk_lib_dirs {
        for path in files::glob(dir, "*.a")? {
            let bytes = files::map(&path)?;
            let count_before = core_keys.len();
            // Some of these files are linker scripts, which have no members.
            for member in objects::members(&bytes).unwrap_or_default() {
                core_keys.remove(&MemberKey::of(&member));
            }
            if core_keys.len() < count_before {
                sdk_archives.push(path);
            }
        }
    }
    let core_members = members.iter().filter(|member| core_keys.contains(&MemberKey::of(member))).collect();
    Ok(MembersByOrigin { core_members, sdk_archives })
}

/// Links the exports, the constructors and everything that they use into `PARTIAL_OBJECT`.
fn link_partially(
    toolchain: &Toolchain,
    unsealed: &Unsealed,
    core_members: &[&ObjectFile<'_>],
    exports: &BTreeSet<String>,
    dir: &Path,
) -> Result<()> {
    let roots: String = exports.iter().map(|name| format!("--undefined={name}\n")).collect();
    files::write(&dir.join("undefined"), roots)?;
    let mut ld = toolchain.tool("ld");
    ld.current_dir(dir).args(["-r", "-d", "--gc-sections", "--force-group-allocation"]);
    ld.args(["@undefined", "-o", PARTIAL_OBJECT]);
    // The linker skips archive members that nothing refers to, so each one with a constructor is passed as a file.
    for (index, member) in core_members.iter().filter(|member| member.has_constructors()).enumerate() {
        let name = format!("constructor-{index}.o");
        files::write(&dir.join(&name), member.bytes)?;
        ld.arg(name);
    }
    ld.arg("--start-group").arg(&unsealed.archive).args(&unsealed.companions).arg("--end-group");
    process::run(&mut ld)?;
    Ok(())
}

/// Makes `SEALED_OBJECT` from `PARTIAL_OBJECT`: makes every symbol but the exports local, and removes LLVM bitcode.
fn hide_other_symbols(toolchain: &Toolchain, exports: &BTreeSet<String>, dir: &Path) -> Result<()> {
    files::write(&dir.join("exports"), text::join(exports, "\n") + "\n")?;
    let mut objcopy = toolchain.tool("objcopy");
    objcopy.current_dir(dir).args(["--keep-global-symbols=exports", "-R", ".llvmbc", "-R", ".llvmcmd"]);
    process::run(objcopy.args([PARTIAL_OBJECT, SEALED_OBJECT]))?;
    Ok(())
}

/// Links `SHARED_LIBRARY` from `SEALED_OBJECT`.
fn link_shared(
    job: &Job<'_>,
    toolchain: &Toolchain,
    unsealed: &Unsealed,
    exports: &BTreeSet<String>,
    dir: &Path,
) -> Result<()> {
    const FAILED: &str = "cannot link the shared library";
    files::write(&dir.join("exports.map"), version_script(exports))?;
    let mut cc = toolchain.linker()?;
    cc.current_dir(dir).args(shared_link_flags(&job.core.soname, unsealed));
    let finished = process::capture(&mut cc).context(FAILED)?;
    if finished.status.success() {
        return Ok(());
    }
    let program = files::name(Path::new(cc.get_program()));
    let linker_output = finished.output();
    let error = finished.failure(format!("{FAILED}: `{program}` failed ({}):\n{linker_output}", finished.status));
    // GNU ld says "undefined reference", and lld says "undefined symbol".
    if !linker_output.contains("undefined") {
        return Err(error);
    }
    Err(error.help(format!(
        "the library may use only what glibc {} and its SDK have; a newer `glibc` in [variants.platform.{}] \
         allows more",
        job.variant.needs.glibc, job.variant.platform
    )))
}

/// Returns the linker script that makes a shared library export `exports` and nothing else.
fn version_script(exports: &BTreeSet<String>) -> String {
    let globals: String = exports.iter().map(|name| format!("\"{name}\"; ")).collect();
    format!("{{ global: {globals} local: *; }};\n")
}

/// Returns the compiler arguments that link `SHARED_LIBRARY`. They make any undefined symbol an error.
fn shared_link_flags(soname: &str, unsealed: &Unsealed) -> Vec<String> {
    let soname_flag = format!("-Wl,-soname,{soname}");
    let fixed = [
        "-shared",
        SEALED_OBJECT,
        "-o",
        SHARED_LIBRARY,
        &soname_flag,
        "-Wl,--version-script=exports.map,--no-undefined-version",
        "-Wl,--build-id=sha1,--gc-sections,--as-needed",
        "-Wl,-z,defs,-z,relro,-z,now",
        // Unlike DT_RUNPATH, DT_RPATH also covers what bundled libraries need, and overrides LD_LIBRARY_PATH.
        "-Wl,--disable-new-dtags,-rpath,$ORIGIN",
    ];
    let mut flags = Vec::from(fixed.map(str::to_owned));
    flags.extend(unsealed.search_dirs.iter().map(|dir| format!("-L{}", dir.display())));
    flags.extend_from_slice(&unsealed.link_flags);
    flags
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An archive in the common `ar` format, whose members all have the four bytes `code`.
    fn archive(names: &[&str]) -> String {
        let mut text = "!<arch>\n".to_owned();
        for name in names {
            text += &format!("{:<16}{:<12}{:<6}{:<6}{:<8}{:<10}`\ncode", format!("{name}/"), 0, 0, 0, 644, 4);
        }
        text
    }

    #[test]
    fn every_member_that_came_from_an_sdk_archive_is_left_out() {
        let sdk = tempfile::tempdir().unwrap();
        files::write(&sdk.path().join("libused.a"), archive(&["a.o", "b.o"])).unwrap();
        files::write(&sdk.path().join("libunused.a"), archive(&["c.o"])).unwrap();
        files::write(&sdk.path().join("libscript.a"), "GROUP(libused.a)").unwrap();
        let library = archive(&["a.o", "core.o", "b.o"]);
        let members = objects::members(library.as_bytes()).unwrap();

        let sorted = split_by_origin(&members, &[sdk.path().to_owned()]).unwrap();
        let names: Vec<&str> = sorted.core_members.iter().map(|member| member.name.as_str()).collect();
        assert_eq!(names, ["core.o"]);
        assert_eq!(sorted.sdk_archives, [sdk.path().join("libused.a")]);
    }

    #[test]
    fn the_version_script_quotes_each_export_and_hides_the_rest() {
        let exports = ["b", "a"].map(str::to_owned).into();
        assert_eq!(version_script(&exports), "{ global: \"a\"; \"b\";  local: *; };\n");
    }
}
