//! Archives: safe unpacking, and reproducible zip and tar writers that compress each file only once between them.

mod blob;
mod bzip2;
pub mod deflate;
mod entry;
mod pieces;
pub mod streams;
pub mod tar;
mod time;
pub mod unpack;
pub mod zip;

pub use self::blob::Blob;
pub use self::entry::{Content, Entry};
pub use self::pieces::Pieces;
pub use self::time::Time;
