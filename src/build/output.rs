//! The output of a builder, which is either Cargo or the project's own build command.

use std::path::PathBuf;

use super::link::Unlinked;
use crate::project::sources::Header;
use crate::stage::Ingredient;
use crate::sys::license::LicenseFile;

/// A compiled library, with the headers, licences and SBOM entries that ship with it.
#[derive(Debug)]
pub struct BuildOutput {
    pub library: BuiltLibrary,
    pub headers: Vec<Header>,
    /// The `OUT_DIR` of the crate's build script, if it has one.
    pub out_dir: Option<PathBuf>,
    /// The directories of the dependencies that are not the project's own, and those that their build scripts wrote.
    pub dependency_dirs: Vec<PathBuf>,
    pub licenses: Vec<LicenseFile>,
    /// The crates and compilers that the library was made from.
    pub ingredients: Vec<Ingredient>,
}

/// The library that the builder produced.
#[derive(Debug)]
pub enum BuiltLibrary {
    /// Objects and static libraries, with the line that links them. Both shipped libraries are made from these.
    Unlinked(Unlinked),
    /// A shared library, which is shipped as it is, except for its debug information.
    Shared(PathBuf),
}
