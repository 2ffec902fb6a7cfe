//! Setting a project up: its first matrix, what its host lacks, and its CI pipeline.

pub mod ci;
pub mod doctor;
pub mod init;
