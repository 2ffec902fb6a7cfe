//! The digest of all that is known about a call of rustc before it has run.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::call::{Call, Kind};
use super::outputs;
use super::settings::Settings;
use super::store::Record;
use crate::build::variables;
use crate::sys::digest::Sha256;
use crate::sys::file_digest;
use crate::sys::process::{self, Env};

/// The variables by which a linker finds files.
const LINKER_SEARCH_PATHS: [&str; 4] = ["COMPILER_PATH", "GCC_EXEC_PREFIX", "LD_RUN_PATH", "LIBRARY_PATH"];

/// Returns the key of a `call` of the program `rustc`. It is the same in two variants whose calls differ only in
/// their work directories, and in what rustc does not use for a crate of this kind.
pub fn of(call: &Call, rustc: &str, settings: &Settings) -> Result<Sha256> {
    let rustc_path = process::find(rustc).context("rustc is missing")?;
    let current_dir = std::env::current_dir()?;
    let mut places = Vec::new();
    // The sources of the standard library are beside rustc.
    for path in [current_dir.as_path(), Path::new(&call.source), &rustc_path] {
        places.push(settings.neutral(&path.to_string_lossy()));
        places.push(settings.neutral(&call.remapped(path).to_string_lossy()));
    }
    let mut externs = BTreeMap::new();
    for given in &call.externs {
        externs.insert(&given.name, extern_digest(&given.path)?);
    }
    let mut env = variables::seen_with(&Env::new());
    let linker = if call.kind == Some(Kind::Library) { None } else { Some(linker_digest(call, &env, settings)?) };
    env.retain(|name, _| is_read_by_rustc(name));

    let programs = (env!("CARGO_PKG_VERSION"), &settings.rustc_banner, file_digest::sha256(&rustc_path)?, linker);
    Sha256::of_value(&(programs, &call.crate_name, &call.suffix, &call.target, &call.plain, places, externs, env))
}

/// Returns the digest of a dependency. Its metadata names those of its own, so this covers them too.
fn extern_digest(path: &Path) -> Result<Sha256> {
    if let Ok(record) = Record::read(&outputs::record_of(path)) {
        return Ok(record.identity);
    }
    ensure!(!outputs::is_placeholder(path), "{} has lost its record", path.display());
    file_digest::sha256(path)
}

/// Returns the digest of the programs that link a build script or a macro, and of where they look for libraries.
fn linker_digest(call: &Call, env: &Env, settings: &Settings) -> Result<Sha256> {
    let names = [call.linker.as_deref().unwrap_or("cc"), "ld"];
    let programs = names.map(|name| process::find(name).map(|path| file_digest::of_program(&path)));
    let search_paths = LINKER_SEARCH_PATHS.map(|name| env.get(name));
    let sdk = search_paths.iter().any(Option::is_some).then_some(settings.sdk);
    Sha256::of_value(&(names, programs, search_paths, sdk))
}

fn is_read_by_rustc(name: &str) -> bool {
    name.starts_with("RUSTC_") && name != "RUSTC_WRAPPER" || name == "MACOSX_DEPLOYMENT_TARGET"
}
