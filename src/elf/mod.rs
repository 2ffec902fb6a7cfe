//! Reads ELF files: what they export, what they need, and which GPU code they hold. Nothing here uses `matrix.toml`.

mod dynamic;
pub mod gpu;
pub mod objects;
pub mod patch;
pub mod policy;
pub mod producers;
#[cfg(test)]
mod sample;

pub use self::dynamic::Dynamic;
#[cfg(test)]
pub use self::dynamic::VersionNeed;
