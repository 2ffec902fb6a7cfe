//! Setting a project up: its first matrix, what its host is missing, and its CI pipeline.

pub mod ci;
pub mod doctor;
pub mod init;
