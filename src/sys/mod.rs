//! The operating system as the tool uses it. Nothing here knows a matrix.

#[cfg(test)]
pub mod damage;
pub mod digest;
pub mod dotted;
pub mod error;
pub mod files;
pub mod interrupt;
pub mod jobs;
pub mod json;
pub mod known;
pub mod memo;
pub mod process;
pub mod progress;
pub mod secrets;
pub mod stored;
pub mod template;
pub mod text;
pub mod timings;
