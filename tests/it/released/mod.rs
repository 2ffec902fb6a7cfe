//! What commit `2d05e7f` released, which every later version keeps.
//!
//! To accept a change to a snapshot, run the test with `INSTA_UPDATE=always` and read the diff. Text may be reworded and
//! lines may be added. A command, flag or field that disappears or changes its type breaks users.

mod fields;
mod help;
mod json;
mod pipelines;
mod projects;
mod samples;
mod stored;
mod upgrading;
