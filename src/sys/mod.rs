//! The operating system as the tool uses it. Nothing here knows about a matrix.

pub mod crc;
pub mod digest;
pub mod disk_cache;
pub mod env;
pub mod error;
pub mod file_digest;
pub mod file_lock;
pub mod files;
pub mod interrupt;
pub mod jobs;
pub mod json;
pub mod license;
pub mod log_file;
pub mod process;
mod process_tree;
pub mod progress;
pub mod secrets;
pub mod signals;
pub mod supervise;
pub mod template;
#[cfg(test)]
pub mod test_util;
pub mod text;
pub mod text_file;
pub mod timings;
pub mod toml_file;
pub mod tree_digest;
pub mod version;
pub mod xml;
