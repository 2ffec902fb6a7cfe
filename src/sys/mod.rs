//! The operating system as the tool uses it. Nothing here knows a matrix.

pub mod digest;
pub mod dotted;
pub mod error;
pub mod files;
pub mod json;
pub mod process;
pub mod progress;
pub mod secrets;
pub mod template;
pub mod text;
