//! Small value types that mean the same in `matrix.toml` as in every later step. Each is validated when it is parsed.

pub mod check;
pub mod classifier;
pub mod day;
pub mod destination;
pub mod format;
pub mod gpu;
pub mod library;
pub mod macros;
pub mod package_spec;
pub mod symbol_glob;
pub mod timeout;
pub mod variant_name;
pub mod web_url;
