//! The support policy: which versions are due, what retiring them costs, and the edits that do it.

pub mod cost;
pub mod edit;
pub mod gpus;
pub mod guards;
pub mod policy;
pub mod prune;
pub mod report;
pub mod test_status;
