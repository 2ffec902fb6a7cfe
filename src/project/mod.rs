//! The core (the native library that is released) as it is on disk. Each part is read only by commands that need it:
//!
//! - `identity` reads the name and version from `Cargo.toml`;
//! - `core` asks Cargo about the crate;
//! - `sources` expands the globs of `[core]`.

pub mod cargo;
pub mod core;
pub mod identity;
pub mod sources;
