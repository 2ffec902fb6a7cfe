//! The compilers, flags and work folder of one variant's build.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail};

use super::{Job, environment};
use crate::plan::platform::Platform;
use crate::project::core::Builder;
use crate::stage::{Ingredient, IngredientKind, Profile};
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::file_lock::FileLock;
use crate::sys::files;
use crate::sys::process::{self, Env};
use crate::sys::{progress, text};

pub struct Toolchain {
    /// This variant's alone, and emptied when the SDK or a compiler changes.
    pub work: PathBuf,
    /// What the core's build sees, on top of this process's variables.
    pub env: Env,
    /// The C compiler, with a wrapper such as ccache before it if the user has one.
    pub cc: Vec<String>,
    pub cflags: Vec<String>,
    /// Makes the compiler link against the sysroot, and find the SDK.
    pub link: Vec<String>,
    /// Folders of this machine and the names that stand for them in the output, the most specific last.
    pub remaps: Vec<(PathBuf, &'static str)>,
    pub fingerprint: Sha256,
    platforms: (Platform, Platform),
    _lock: FileLock,
}

impl Toolchain {
    pub fn new(job: &Job<'_>) -> Result<Self> {
        let (variant, sdk) = (job.variant, job.sdk);
        let root = match &job.core.builder {
            Builder::Cargo(krate) => krate.target_dir.join("xtask-dist"),
            Builder::Command(_) => job.out.join("work"),
        };
        let name = variant.id().to_string() + if job.options.profile == Profile::Debug { ".debug" } else { "" };
        let lock = FileLock::exclusive(&root.join(format!("{name}.lock")), &format!("the build of {}", variant.name))?;
        let work = fs_err::canonicalize(&root)?.join(name);

        let (cc, cxx) =
            (compiler(job, "CC", "cc", &variant.settings.cc)?, compiler(job, "CXX", "c++", &variant.settings.cxx)?);
        let Some(program) = cc.last().and_then(|program| process::find(program)) else {
            bail!("cannot find the C compiler `{}`\nhelp: install gcc or clang, or name one in $CC", cc.join(" "));
        };
        let remaps = if job.options.profile == Profile::Debug { Vec::new() } else { environment::remaps(job, &work)? };
        let mut cflags: Vec<String> =
            remaps.iter().map(|(dir, name)| format!("-ffile-prefix-map={}={name}", dir.display())).collect();
        let mut link = Vec::new();
        if let Some(sysroot) = environment::sysroot(job) {
            let sysroot = sysroot.display();
            cflags.push(format!("--sysroot={sysroot}"));
            // --sysroot alone leaves the host's start files and libc first in line.
            link.extend([format!("--sysroot={sysroot}"), format!("-B{sysroot}/usr/lib64")]);
            link.extend([
                format!("-L{}/lib", sdk.base_root().display()),
                format!("-L{sysroot}/usr/lib64"),
                format!("-L{sysroot}/lib64"),
            ]);
        }
        link.extend(sdk.lib_dirs().iter().chain(&sdk.stub_dirs()).map(|dir| format!("-L{}", dir.display())));
        // The SDK's own needs are met where it runs, and may be newer than the sysroot.
        link.push("-Wl,--allow-shlib-undefined".to_owned());
        let specs = if program.starts_with(&sdk.tools.root) { specs_without_rpath(&program)? } else { None };
        link.extend(specs.iter().map(|_| format!("-specs={}/gcc.specs", work.display())));

        let mut toolchain = Self {
            work,
            env: Env::new(),
            cc,
            cflags,
            link,
            remaps,
            fingerprint: Sha256::of(""),
            platforms: (job.plan.host, variant.platform),
            _lock: lock,
        };
        toolchain.env = environment::variables(job, &toolchain, &cxx)?;
        // Build scripts rarely declare what they read of an SDK, so Cargo could not tell that it changed.
        let steady = toolchain.env.iter().filter(|(name, _)| !environment::UNSTEADY.contains(&name.as_str()));
        let others =
            cxx.last().cloned().into_iter().chain(["as", "ld", "ar", "objcopy"].map(|it| toolchain.binutil(it)));
        let programs = others.filter_map(|name| process::find(&name)).chain([program]);
        let programs: Vec<Sha256> = programs.map(|path| file_digest::of_program(&path)).collect();
        toolchain.fingerprint =
            Sha256::of_value(&(sdk.fingerprint()?, steady.collect::<Vec<_>>(), &toolchain.link, programs))?;
        let stamp = toolchain.work.join("toolchain.fingerprint");
        if fs_err::read_to_string(&stamp).ok() != Some(toolchain.fingerprint.to_string()) {
            if stamp.exists() {
                progress::status("Cleaning", format!("{}: its SDK, compiler or variables changed", variant.name));
            }
            files::remove(&toolchain.work)?;
            specs.iter().try_for_each(|specs| files::write(&toolchain.work.join("gcc.specs"), specs))?;
            files::write(&stamp, toolchain.fingerprint.to_string())?;
        }
        files::remove_leftovers(&toolchain.work)?;
        Ok(toolchain)
    }

    pub fn is_cross(&self) -> bool {
        self.platforms.0 != self.platforms.1
    }

    /// The name of `ld`, `ar` or `objcopy` that goes with the C compiler: beside it and under its prefix, if there is one.
    pub fn binutil(&self, name: &str) -> String {
        let cc = self.cc.last().map_or("", String::as_str);
        let prefixed =
            ["gcc", "clang", "cc"].iter().find_map(|driver| Some(format!("{}{name}", &cc[..cc.rfind(driver)?])));
        prefixed.filter(|program| process::find(program).is_some()).unwrap_or(name.to_owned())
    }

    pub fn tool(&self, name: &str) -> Command {
        Command::new(self.binutil(name))
    }

    /// The C compiler as the `cc` crate sets it up for the platform, with the sysroot's flags.
    pub fn compile(&self) -> Result<Command> {
        let mut build = cc::Build::new();
        build.host(self.platforms.0.names().triple).target(self.platforms.1.names().triple).out_dir(&self.work);
        build.compiler(self.cc.last().context("no C compiler is named")?).opt_level(2).debug(false).warnings(false);
        let mut command = build.cargo_metadata(false).cargo_warnings(false).try_get_compiler()?.to_command();
        command.args(&self.cflags);
        Ok(command)
    }

    /// The C compiler as a linker alone, which the user's CFLAGS do not reach.
    pub fn linker(&self) -> Result<Command> {
        let mut command = process::command(&self.cc)?;
        command.args(&self.link);
        Ok(command)
    }

    /// Writes `from` to `to` without what `option` strips.
    pub fn strip(&self, option: &str, from: &Path, to: &Path) -> Result<()> {
        process::run(self.tool("objcopy").arg(option).args([from, to])).map(drop)
    }

    pub(super) fn compiler_ingredient(&self) -> Result<Option<Ingredient>> {
        let banner = process::run(process::command(&self.cc)?.arg("--version"))?;
        let version = process::run(process::command(&self.cc)?.args(["-dumpfullversion", "-dumpversion"]))?;
        let known = [
            ("clang", "clang", "Apache-2.0 WITH LLVM-exception"),
            ("Free Software", "gcc", "GPL-3.0-or-later WITH GCC-exception-3.1"),
        ];
        Ok(known.iter().find(|(sign, ..)| banner.contains(sign)).map(|(_, name, license)| Ingredient {
            kind: IngredientKind::Compiler,
            name: (*name).to_owned(),
            version: version.trim().to_owned(),
            license: Some((*license).to_owned()),
        }))
    }
}

/// The variant's own, else the user's, else the system's.
fn compiler(
    job: &Job<'_>,
    variable: &str,
    default: &str,
    own: &Option<crate::plan::variant::Compiler>,
) -> Result<Vec<String>> {
    if let Some(own) = own {
        return Ok(vec![environment::expand(job, &own.set_by, &own.command)?]);
    }
    let platform = job.variant.platform;
    if platform != job.plan.host {
        bail!(
            "no compiler is set for {platform} on this host\nhelp: set `cc` and `cxx` in [variants.platform.{platform}]"
        );
    }
    let given = std::env::var(variable).ok().filter(|words| !words.trim().is_empty()).unwrap_or(default.to_owned());
    Ok(if process::find(&given).is_some() {
        vec![given]
    } else {
        given.split_whitespace().map(str::to_owned).collect()
    })
}

/// A fetched gcc adds the folder where its packager built it to every search path.
fn specs_without_rpath(gcc: &Path) -> Result<Option<String>> {
    let path = process::run(Command::new(gcc).arg("-print-file-name=specs"))?;
    let Ok(specs) = fs_err::read_to_string(path.trim()) else { return Ok(None) };
    let without_path = |(index, piece): (usize, &str)| match piece.find(['}', ' ', '\n']) {
        Some(end) if index > 0 => piece[end..].to_owned(),
        _ => piece.to_owned(),
    };
    // Only the specs that change: gcc has by then added to others, such as the sysroot to `link`.
    let changed = specs.split("\n\n").filter(|spec| spec.contains("-rpath /"));
    let mend = |spec: &str| text::join(spec.trim().split("-rpath /").enumerate().map(without_path), "") + "\n\n";
    Ok(Some(text::join(changed.map(mend), "")).filter(|specs| !specs.is_empty()))
}
