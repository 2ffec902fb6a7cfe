//! The life cycle of toolkit versions: which are due for retirement, what that costs, and the edits that retire them.

pub mod cost;
mod dates;
pub mod edit;
pub mod gpu_losses;
pub mod gpus;
pub mod guards;
mod list_edit;
pub mod policy;
pub mod prune;
pub mod published;
pub mod release_notes;
pub mod report;
mod rules;
pub mod test_status;
#[cfg(test)]
mod test_util;
