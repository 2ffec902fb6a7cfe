//! The destinations that have an API of their own. Each holds only one format.

pub mod central;
pub mod github;
pub mod pypi;
pub mod registry;
