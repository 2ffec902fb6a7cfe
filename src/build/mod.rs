//! Builds one variant, such as `gpu-cu129`, of the core, the native library that is shipped.
//!
//! The result is a stage: a directory with the variant's products, headers and licences. On the way, a static library
//! is sealed (everything but its API is hidden), and the libraries are audited (checked for portability).

pub mod advice;
mod assemble;
mod audit;
pub mod cargo;
mod cargo_clean;
pub mod cargo_home;
mod cargo_messages;
pub mod cmake;
mod command;
pub mod compiler;
pub mod copy;
pub mod cross;
mod declarations;
mod environment;
mod exports;
pub mod extension;
mod flags;
mod incremental;
mod ingredients;
mod installed;
mod jni_probe;
mod job;
mod link;
mod output;
mod package_files;
pub mod probe;
mod products;
mod recipe;
mod remap;
mod runtime;
pub mod sharing;
mod side_effects;
pub mod system;
pub mod toolchain;
mod used_libraries;
pub mod variables;

use std::path::{Path, PathBuf};

use anyhow::Result;

pub use self::assemble::Built;
use self::cargo::Cargo;
use self::copy::SourceCopy;
pub use self::job::{BuildOptions, Job};
use self::output::{BuildOutput, BuiltLibrary};
use self::output::{BuiltFile, FileKind};
pub use self::recipe::open_copy;
use self::toolchain::Toolchain;
use crate::project::core::Builder;
use crate::project::{cbindgen, sources};
use crate::sys::license::LicenseFile;
use crate::sys::{files, timings};

/// Compiles the core for one variant in its `copy` of the sources, and brings that variant's stage up to date.
pub fn build(job: &Job<'_>, toolchain: &Toolchain, copy: &mut SourceCopy<'_>) -> Result<Built> {
    // This call only checks that the SDK has each of the `runtime-libs`, to fail before a long compile.
    runtime::find_libraries(job)?;

    let mut output = timings::step("compile", &job.variant.name, || compile(job, toolchain, copy))?;
    // The globs are expanded only now, as the build may have written what they match.
    let headers = match (&job.plan.settings.core.files.headers, &job.core.builder) {
        (Some(globs), _) => sources::headers(&copy.root(), output.out_dir.as_deref(), globs)?,
        (None, Builder::Cargo(krate)) => {
            cbindgen::headers(krate, &copy.place.of(&krate.dir), output.out_dir.as_deref())?
        }
        (None, Builder::Cmake(_) | Builder::Command(_)) => Vec::new(),
    };
    for (name, path) in sources::data_files(&copy.root(), &job.plan.settings.core.files.data)? {
        let name = format!("share/{}/{}", job.plan.name, name.display());
        if output.others.iter().all(|installed| installed.name != name) {
            let kind = installed::kind_of("share", &files::name(&path), &path)?;
            let is_executable = matches!(kind, FileKind::Program | FileKind::Shared);
            output.others.push(BuiltFile::new(if is_executable { kind } else { FileKind::Data }, name, path));
        }
    }
    // These files are read only after the compiler has ended.
    let mut shipped: Vec<PathBuf> = headers.iter().map(|header| header.path.clone()).collect();
    shipped
        .extend(output.others.iter().map(|file| file.path.clone()).filter(|path| path.starts_with(&copy.place.base)));
    if let Some(BuiltLibrary::Unlinked(unlinked)) = &output.library {
        shipped.extend(unlinked.line.files().into_iter().filter(|path| path.starts_with(&copy.place.base)));
    }
    copy.count_as_shipped(&shipped.iter().map(PathBuf::as_path).collect::<Vec<&Path>>())?;
    output.headers.extend(headers);
    for (name, path) in job.sources.named_licenses() {
        output.licenses.push(LicenseFile { name, path });
    }
    let origin = copy.origin(job.lock)?;
    side_effects::warn_of_ignored_inputs(&origin);
    timings::step("seal and audit", &job.variant.name, || assemble::update_stage(job, toolchain, output, &origin))
}

/// Compiles the core with Cargo, CMake or the project's own command.
fn compile(job: &Job<'_>, toolchain: &Toolchain, copy: &mut SourceCopy<'_>) -> Result<BuildOutput> {
    match &job.core.builder {
        Builder::Cargo(krate) => Cargo::new(job, toolchain, krate)?.build(copy),
        Builder::Cmake(project) => cmake::build(job, toolchain, copy, project),
        Builder::Command(words) => command::build(job, toolchain, copy, words),
    }
}
