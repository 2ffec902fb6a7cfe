//! The records of a release as one file at a `dir` or `s3` destination, which all its publishers merge into.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::record::{Change, RecordStore, Records};
use crate::plan::Plan;
use crate::store::{Store, StoreDir};
use crate::sys::json;

pub const FILE_NAME: &str = "origins.json";

/// The file `releases/<name>/<version>/origins.json`.
#[derive(Debug)]
pub struct SharedFile {
    dir: StoreDir<'static>,
    path: String,
}

/// The contents of the file.
#[derive(Debug, Serialize, Deserialize)]
struct Document {
    variants: Records,
}

impl SharedFile {
    pub fn new(store: Box<dyn Store>, plan: &Plan) -> Self {
        let dir = StoreDir::new(store.into(), "releases/");
        Self { dir, path: format!("{}/{}/{FILE_NAME}", plan.name, plan.versions.semver) }
    }

    fn parse(&self, stored: Option<&[u8]>) -> Result<Records> {
        let Some(bytes) = stored else { return Ok(Records::new()) };
        let document: Document = json::parse(bytes, &self.dir.store_path(&self.path))?;
        Ok(document.variants)
    }
}

impl RecordStore for SharedFile {
    fn read(&self) -> Result<Records> {
        self.parse(self.dir.read(&self.path)?.as_deref())
    }

    fn update(&self, change: Change<'_>) -> Result<()> {
        let stored = self.read()?;
        // This keeps a change that adds nothing from creating an empty file.
        if change(&stored)? == stored {
            return Ok(());
        }
        self.dir.update(&self.path, |stored| {
            let variants = change(&self.parse(stored)?)?;
            Ok(json::to_text(&Document { variants })?.into_bytes())
        })
    }
}
