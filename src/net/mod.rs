//! Network clients. Nothing here knows a matrix.

pub mod download;
pub mod http;
pub mod oci;
pub mod retry;
pub mod s3;
