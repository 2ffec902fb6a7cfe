//! What each command does, as a sequence of the steps that the other modules provide. Nothing here prints.

pub mod abi;
pub mod debug;
mod gather;
mod manifest_check;
pub mod packaged;
pub mod project;
pub mod promote;
pub mod prune;
pub mod published;
pub mod release;
pub mod sdk;
pub mod session;
pub mod source_tree;
pub mod stage_store;
pub mod stage_test;
mod test_wheels;
pub mod variants;
pub mod verdicts;
