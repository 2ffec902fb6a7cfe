//! The C API as the headers declare it, its baseline, and which changes to it break existing programs.

mod api;
pub mod compare;
mod ctype;
mod debug_info;
mod describe;
mod parse;
mod probe;

pub use self::api::Api;
