//! The record of which sources a published variant was built from, and the interface of the places that keep it.

use std::collections::BTreeMap;
use std::fmt::Debug;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::stage::origin::Origin;

/// What a publisher noted about one variant before it sent the variant's files, which may never have arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub origin: Origin,
    /// Whether the files of a SNAPSHOT are being replaced, so that some of them may still be of other sources.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub replacing: bool,
}

/// The records of one release, by the ids of the variants, such as `linux-x86_64-cpu`.
pub type Records = BTreeMap<String, Record>;

/// Turns the stored records into the wanted ones, or fails if they forbid the change. It removes none.
pub type Change<'a> = &'a dyn Fn(&Records) -> Result<Records>;

/// A place that keeps the records of one release.
pub trait RecordStore: Debug + Send + Sync {
    fn read(&self) -> Result<Records>;

    /// Applies `change`, and after a write shows it the records again, with what other publishers wrote meanwhile.
    fn update(&self, change: Change<'_>) -> Result<()>;
}
