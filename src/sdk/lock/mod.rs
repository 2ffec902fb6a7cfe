//! `matrix.lock`. As with `Cargo.lock`, a pin stays for as long as the matrix asks for it, and no index is read for it.

mod file;
mod lookup;
mod reconcile;
mod sync;

pub use self::file::LockFile;
pub use self::reconcile::LockMode;
