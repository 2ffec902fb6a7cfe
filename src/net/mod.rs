//! Clients for HTTP servers, S3 buckets and OCI registries. Nothing here depends on `matrix.toml`.

pub mod access;
pub mod download;
pub mod http;
pub mod oci;
pub mod retry;
pub mod s3;
mod settings;
