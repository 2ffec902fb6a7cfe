//! The few requests of the S3 API that a static repository needs.

mod bucket;
mod keys;
mod listing;

pub use self::bucket::Bucket;
pub use self::keys::Keys;
