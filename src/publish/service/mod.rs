//! Destinations that have an API of their own.

pub mod central;
pub mod pypi;
pub mod registry;
