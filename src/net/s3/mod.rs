//! The few requests of the S3 API that a static repository needs.

mod bucket;
mod conditions;
mod keys;
mod listing;
mod role;
mod upload;

pub use self::bucket::Bucket;
pub use self::keys::{KeySource, Keys};
pub use self::role::{Container, Role, WebIdentity};
