//! Links a static library down to one object in which only the API is global, and a shared library from that.

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::toolchain::Toolchain;
use super::{Job, exports};
use crate::elf::objects::{self, Member};
use crate::sys::{files, process, text};

/// A static library as its builder left it.
pub struct Unsealed {
    pub archive: PathBuf,
    /// The crate whose symbols are the default exports.
    own: Option<String>,
    /// The static libraries that it needs, which are sealed in with it.
    pub companions: Vec<PathBuf>,
    /// The `-l` flags of the shared libraries that it needs, and where they may lie.
    pub link: Vec<String>,
    pub search: Vec<PathBuf>,
}

pub struct Sealed {
    pub object: PathBuf,
    pub shared: PathBuf,
    pub exports: BTreeSet<String>,
    pub link: Vec<String>,
    /// The SDK's static libraries that code may have been taken from.
    pub sdk_archives: Vec<PathBuf>,
}

impl Unsealed {
    /// Sorts `flags` into static and shared libraries, as a linker would.
    pub fn new(
        archive: PathBuf,
        own: Option<String>,
        flags: &[String],
        search: Vec<PathBuf>,
        declared_static: &[String],
    ) -> Self {
        let find = |file: String| search.iter().map(|dir| dir.join(&file)).find(|path| path.is_file());
        let as_static = |flag: &str| match flag.strip_prefix("-l")? {
            name if name.starts_with(':') => find(name[1..].to_owned()).filter(|_| name.ends_with(".a")),
            name if declared_static.iter().any(|it| it == name) || find(format!("lib{name}.so")).is_none() => {
                find(format!("lib{name}.a"))
            }
            _ => None,
        };
        let flags = text::unique(flags.iter().cloned());
        let companions = flags.iter().filter_map(|flag| as_static(flag)).collect();
        let link = flags.into_iter().filter(|flag| as_static(flag).is_none()).collect();
        Self { archive, own, companions, link, search }
    }
}

pub fn seal(job: &Job<'_>, toolchain: &Toolchain, unsealed: &Unsealed, dir: &Path) -> Result<Sealed> {
    let bytes = files::map(&unsealed.archive)?;
    let members =
        objects::members(&bytes).with_context(|| format!("cannot read {}", files::display(&unsealed.archive)))?;
    let (members, mut sdk_archives) = without_sdk_members(job, &members)?;
    sdk_archives.extend(unsealed.companions.iter().cloned());
    let exports = exports::of_archive(&members, job.plan.settings.core.exports.as_deref(), unsealed.own.as_deref())?;

    let mut ld = toolchain.tool("ld");
    ld.current_dir(dir).args([
        "-r",
        "-d",
        "--gc-sections",
        "--force-group-allocation",
        "@undefined",
        "-o",
        "partial.o",
    ]);
    files::write(&dir.join("undefined"), text::join(exports.iter().map(|name| format!("--undefined={name}\n")), ""))?;
    // Nothing refers to an object that only registers itself, so the linker must be handed it.
    for (index, member) in members.iter().filter(|member| member.has_constructors()).enumerate() {
        files::write(&dir.join(format!("constructor-{index}.o")), member.bytes)?;
        ld.arg(format!("constructor-{index}.o"));
    }
    process::run(ld.arg("--start-group").arg(&unsealed.archive).args(&unsealed.companions).arg("--end-group"))?;

    files::write(&dir.join("exports"), text::join(&exports, "\n") + "\n")?;
    let localise = ["--keep-global-symbols=exports", "-R", ".llvmbc", "-R", ".llvmcmd", "partial.o", "sealed.o"];
    process::run(toolchain.tool("objcopy").current_dir(dir).args(localise))?;

    let globals = text::join(exports.iter().map(|name| format!("\"{name}\"; ")), "");
    files::write(&dir.join("exports.map"), format!("{{ global: {globals} local: *; }};\n"))?;
    let mut cc = toolchain.linker()?;
    cc.current_dir(dir).args(["-shared", "sealed.o", "-o", "shared.so", &format!("-Wl,-soname,{}", job.core.soname)]);
    cc.args([
        "-Wl,--version-script=exports.map,--no-undefined-version",
        "-Wl,--build-id=sha1,--gc-sections,--as-needed",
    ]);
    // DT_RPATH, unlike DT_RUNPATH, also serves the needs of bundled libraries, and comes before LD_LIBRARY_PATH.
    cc.args(["-Wl,-z,defs,-z,relro,-z,now", "-Wl,--disable-new-dtags,-rpath,$ORIGIN"]);
    cc.args(unsealed.search.iter().map(|dir| format!("-L{}", dir.display()))).args(&unsealed.link);
    process::run(&mut cc).map_err(|error| {
        let glibc = &job.variant.needs.glibc;
        let help = format!("\nhelp: the library may use only what glibc {glibc} and its SDK have; a newer `glibc` in [variants.platform.{}] widens that", job.variant.platform);
        anyhow::anyhow!("cannot link the shared library: {error:#}{}", if error.to_string().contains("undefined") { &help } else { "" })
    })?;
    Ok(Sealed {
        object: dir.join("sealed.o"),
        shared: dir.join("shared.so"),
        exports,
        link: unsealed.link.clone(),
        sdk_archives,
    })
}

/// Drops the members that Cargo copied from the SDK's archives, and names those archives. An SDK's
/// constructors are wanted only with the code that they serve, and its symbols are no API.
fn without_sdk_members<'a>(job: &Job<'_>, members: &'a [Member<'a>]) -> Result<(Vec<&'a Member<'a>>, Vec<PathBuf>)> {
    let key = |member: &Member<'_>| (member.name.clone(), member.bytes.len());
    let mut ours: HashSet<_> = members.iter().map(key).collect();
    let mut used = Vec::new();
    for dir in job.sdk.lib_dirs() {
        for path in files::glob(&dir, "*.a")? {
            let bytes = files::map(&path)?;
            // Some are linker scripts.
            let theirs = objects::members(&bytes).unwrap_or_default();
            if theirs.iter().filter(|member| ours.remove(&key(member))).count() > 0 {
                used.push(path);
            }
        }
    }
    Ok((members.iter().filter(|member| ours.contains(&key(member))).collect(), used))
}
