//! The core (the native library that is released) as it is on disk. Each part is read only by commands that need it:
//!
//! - `identity` reads the name and version from `Cargo.toml` or, by `cmake`, from `CMakeLists.txt`;
//! - `python` reads `pyproject.toml`, and finds the project's own Python packages and their tests;
//! - `core` asks Cargo about the crate;
//! - `sources` expands the globs of `[core]`, and `page` reads the README;
//! - `tree` lists all the sources with their digests, and asks `git` about them.

pub mod cargo;
pub mod cbindgen;
pub mod cmake;
pub mod core;
pub mod dependencies;
pub mod git;
pub mod identity;
pub mod page;
mod path_dependencies;
pub mod python;
pub mod scan;
pub mod sources;
pub mod tree;
