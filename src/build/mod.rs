//! Builds one variant, such as `gpu-cu129`, of the core, the native library that is shipped.
//!
//! The result is a stage: a directory with the variant's libraries, headers and licences. On the way, a static library
//! is sealed (everything but its API is hidden), and the libraries are audited (checked for portability).

mod assemble;
mod audit;
pub mod cargo;
pub mod cargo_home;
mod cargo_messages;
mod command;
pub mod compiler;
mod environment;
mod exports;
mod faults;
mod ingredients;
mod install;
mod job;
mod output;
pub mod probe;
mod remap;
mod runtime;
mod seal;
pub mod toolchain;
mod unsealed;

use anyhow::Result;

pub use self::assemble::Built;
use self::cargo::Cargo;
pub use self::job::{BuildOptions, Freshness, Job};
use self::output::BuildOutput;
use self::toolchain::Toolchain;
use crate::project::core::Builder;
use crate::sys::license::LicenseFile;
use crate::sys::{files, timings};

/// Compiles the core for one variant, and brings that variant's stage up to date.
pub fn build(job: &Job<'_>, toolchain: &Toolchain) -> Result<Built> {
    // This call only checks that the SDK has each of the `runtime-libs`, to fail before a long compile.
    runtime::find_libraries(job)?;

    let mut output = timings::step("compile", &job.variant.name, || compile(job, toolchain))?;
    output.headers.extend_from_slice(&job.sources.headers);
    for path in &job.sources.license_files {
        output.licenses.push(LicenseFile { name: files::name(path), path: path.clone() });
    }
    timings::step("seal and audit", &job.variant.name, || assemble::update_stage(job, toolchain, output))
}

/// Compiles the core with Cargo or with the project's own command.
fn compile(job: &Job<'_>, toolchain: &Toolchain) -> Result<BuildOutput> {
    match &job.core.builder {
        Builder::Cargo(krate) => Cargo::new(job, toolchain, krate)?.build_library(),
        Builder::Command(words) => command::build(job, toolchain, words),
    }
}
