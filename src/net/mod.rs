//! Clients for HTTP servers, S3 buckets and OCI registries. Nothing here knows a matrix.

pub mod download;
pub mod http;
pub mod oci;
pub mod retry;
pub mod s3;
mod settings;
