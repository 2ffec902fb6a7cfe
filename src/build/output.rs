//! What a builder leaves, whether it is Cargo or the project's own command.

use std::path::PathBuf;

use super::unsealed::Unsealed;
use crate::project::sources::Header;
use crate::stage::Ingredient;
use crate::sys::license::LicenseFile;

/// A compiled core, and the files and facts that go into its stage with it.
#[derive(Debug)]
pub struct BuildOutput {
    pub library: BuiltLibrary,
    pub headers: Vec<Header>,
    pub licenses: Vec<LicenseFile>,
    /// The crates and compilers that the library was made from.
    pub ingredients: Vec<Ingredient>,
}

/// The library as its builder left it.
#[derive(Debug)]
pub enum BuiltLibrary {
    /// A static library, from which both of the shipped libraries are linked.
    Static(Unsealed),
    /// A shared library, which is shipped as it is, except for its debug information.
    Shared(PathBuf),
}
