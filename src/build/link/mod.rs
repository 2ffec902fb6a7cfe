//! Makes the shared and the static library from one link line, so that both behave as the builder's own would.
//!
//! For a crate, that line is rustc's. A constructor is a function that runs when the library is loaded.

mod elf;
mod inputs;
pub mod line;
mod lto;
mod macos;
pub mod record;
mod sealing;
mod shared;
mod windows;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::Serialize;

use self::inputs::{Constructor, ForeignDirs, Inputs};
use self::line::{Arg, LinkLine};
pub use self::sealing::RENAMED;
use self::sealing::Sealing;
use super::audit::imports;
use super::declarations::Declared;
use super::exports::{self, CrateSymbols, Defined};
use super::job::Job;
use super::runtime::RuntimeFile;
use super::toolchain::Toolchain;
use crate::binary::{BinaryFormat, Dynamic};
use crate::sys::{files, progress, text};

/// What a builder has compiled, and how it would link that.
#[derive(Debug, Serialize)]
pub struct Unlinked {
    pub line: LinkLine,
    /// What is known about the symbols of a crate. It is `None` if Cargo is not the builder.
    pub krate: Option<CrateSymbols>,
    /// The static libraries of the line that only serve the others, and so export nothing.
    pub helpers: Vec<PathBuf>,
    /// Whether a sealed static library is made too.
    pub is_sealed: bool,
}

/// Both libraries, not yet stripped.
#[derive(Debug)]
pub struct Linked {
    pub shared: PathBuf,
    /// The objects of the static library, if that is sealed. Only one for Windows has more than one.
    pub objects: Vec<PathBuf>,
    pub exports: BTreeSet<String>,
    /// Those of the `exports` that have only old symbol versions, which the static library cannot hold.
    pub retired: BTreeSet<String>,
    /// Globs for the parts of a C++ API that the headers declare, and that are not exported.
    pub hidden_cxx_api: Vec<String>,
    /// The `-l` flags that a program needs if it links the static library.
    pub link_flags: Vec<String>,
    /// The directories in which the link looked for libraries.
    pub search_dirs: Vec<PathBuf>,
    /// The SDK's static libraries that code may have been taken from.
    pub sdk_archives: BTreeSet<PathBuf>,
}

/// Links both libraries in the scratch directory `dir`. `declared` are the symbols of the shipped headers.
pub fn link(
    job: &Job<'_>,
    toolchain: &Toolchain,
    unlinked: &Unlinked,
    declared: &Declared,
    runtime_files: &[RuntimeFile],
    dir: &Path,
) -> Result<Linked> {
    let mut line = unlinked.line.clone();
    shared::remove_local_options(job, toolchain, &mut line);
    let inputs = Inputs::read(&line, &foreign_dirs(job, toolchain, unlinked), dir)?;
    line.args.extend(inputs.lto.map(|kind| lto::options(&line, kind)).unwrap_or_default());
    let defined = Defined { visible: &inputs.visible, in_objects: &inputs.in_objects, in_sdk: &inputs.in_sdk };
    let chosen = exports::choose(job, &defined, unlinked.krate.as_ref(), declared)?;

    // A symbol that has a version in its name is exported under that version, whatever the list says.
    let versioned: BTreeSet<&str> = inputs.visible.iter().filter_map(|name| Some(name.split_once('@')?.0)).collect();
    let listed = chosen.iter().filter(|name| !versioned.contains(name.as_str())).cloned().collect();
    let roots = write_roots(job, &chosen, dir)?;
    let link_shared = |line: &LinkLine| shared::link(job, line, &listed, &roots, dir);
    let search_dirs: Vec<PathBuf> = line.search_dirs().into_iter().map(Path::to_owned).collect();
    let is_complete = |library: &Path| -> Result<bool> {
        let undefined = imports::undefined(job, &Dynamic::read(library)?, runtime_files, &search_dirs)?;
        Ok(undefined.symbols.is_empty())
    };
    let (line, shared) = link_with_constructors(job, line, &inputs.constructors, link_shared, is_complete)?;

    let library = Dynamic::read(&shared)?;
    let exports = exports::with_linkers_own(job, chosen, &library);
    let mut objects = Vec::new();
    if unlinked.is_sealed {
        let roots = &write_roots(job, &exports, dir)?;
        let sealing = Sealing { job, toolchain, line: &line, exports: &exports, roots, lto: inputs.lto, dir };
        objects = match job.format() {
            BinaryFormat::Elf => vec![elf::seal(&sealing)?],
            BinaryFormat::Pe => windows::seal(&sealing)?,
            BinaryFormat::MachO => vec![macos::seal(&sealing)?],
        };
        sealing.warn_of_lost_options();
    }
    let link_flags = match job.format() {
        BinaryFormat::Elf => elf::link_flags(&line, &library.needed),
        BinaryFormat::Pe => windows::link_flags(&line),
        BinaryFormat::MachO => macos::link_flags(&line, &library.needed),
    };
    let current: BTreeSet<&str> = inputs.visible.iter().filter_map(|name| name.split("@@").next()).collect();
    let retired = versioned.difference(&current).map(|name| (*name).to_owned()).collect();
    Ok(Linked {
        shared,
        objects,
        retired,
        hidden_cxx_api: exports::hidden_cxx_api(&inputs.visible, &exports, declared),
        exports,
        link_flags,
        search_dirs,
        sdk_archives: inputs.sdk_archives,
    })
}

fn foreign_dirs(job: &Job<'_>, toolchain: &Toolchain, unlinked: &Unlinked) -> ForeignDirs {
    let mut dirs =
        vec![job.sdk.base_root().to_owned(), job.sdk.tools.root.clone(), toolchain.system.first_libraries.clone()];
    dirs.extend(unlinked.krate.as_ref().map(|krate| krate.rust_libraries.clone()));
    dirs.extend_from_slice(&unlinked.helpers);
    dirs.extend(job.cross.kit.as_ref().map(|kit| kit.root.clone()));
    ForeignDirs { sdk: job.sdk.lib_dirs(), toolchain: dirs }
}

/// Writes the options that make a linker look for each of the `exports`, and returns the argument that reads them.
fn write_roots(job: &Job<'_>, exports: &BTreeSet<String>, dir: &Path) -> Result<Arg> {
    let path = dir.join("roots");
    // Every linker reads both this option and this quoting.
    let start = if job.format() == BinaryFormat::MachO { "_" } else { "" };
    files::write(&path, exports.iter().map(|name| format!("-u {:?}\n", format!("{start}{name}"))).collect::<String>())?;
    // The linker reads it, because gcc repeats its own options in one variable, which has room for only a few thousand.
    Ok(Arg::linker([&format!("@{}", path.display())]))
}

/// Links the shared library with the `constructors`, and returns it with the line that made it.
///
/// Nothing refers to their files, so they may need what the builder's `line` does not have. They are then left out, as
/// they are by the builder itself.
fn link_with_constructors(
    job: &Job<'_>,
    line: LinkLine,
    constructors: &[Constructor],
    link: impl Fn(&LinkLine) -> Result<PathBuf>,
    is_complete: impl Fn(&Path) -> Result<bool>,
) -> Result<(LinkLine, PathBuf)> {
    let mut extended = line.clone();
    for constructor in constructors.iter().rev() {
        extended.args.insert(constructor.before, Arg::Object(constructor.path.clone()));
    }
    let first = link(&extended);
    if constructors.is_empty() || first.as_ref().is_ok_and(|library| is_complete(library).unwrap_or(true)) {
        return Ok((extended, first?));
    }
    let library = link(&line)?;
    if !is_complete(&library)? {
        // They are not the cause.
        return Ok((extended.clone(), link(&extended)?));
    }
    progress::warn(format!(
        "{}: the library does not link with all of these files, which have constructors, so only those that its code \
         refers to are in it: {}",
        job.variant.name,
        text::short_list(constructors.iter().map(|constructor| &constructor.title))
    ));
    Ok((line, library))
}
