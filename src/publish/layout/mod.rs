//! How each format's clients expect a repository to be laid out.

pub mod archives;
pub mod images;
pub mod maven;
mod maven_metadata;
mod maven_version;
pub mod oci;
pub mod simple;
