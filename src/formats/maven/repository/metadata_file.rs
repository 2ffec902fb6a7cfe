//! Reads and changes the `maven-metadata.xml` files of a repository.

use anyhow::Result;

use super::layout::MavenModule;
use crate::archive::Time;
use crate::formats::maven::metadata::{MavenMetadata, SnapshotBuild};
use crate::store::StoreDir;
use crate::store::destination::Destination;
use crate::sys::error::Help;
use crate::sys::progress;

pub const METADATA_FILE: &str = "maven-metadata.xml";
/// The `strftime` format of `<lastUpdated>`.
const UPDATE_TIME_FORMAT: &str = "%Y%m%d%H%M%S";

/// The metadata files at one destination.
#[derive(Debug)]
pub struct MetadataFiles<'a> {
    pub destination: &'a Destination<'a>,
    pub dir: &'a StoreDir<'a>,
}

impl MetadataFiles<'_> {
    /// Formats the current time. The preview uses the packages' fixed time instead, so that it is reproducible.
    pub fn now(&self, format: &str) -> Result<String> {
        let now = if self.destination.is_local() { Time::from_environment()?.0 } else { jiff::Timestamp::now() };
        Ok(now.strftime(format).to_string())
    }

    /// Reads the file in `dir`. A missing one lists nothing.
    pub fn read(&self, dir: &str) -> Result<MavenMetadata> {
        let path = format!("{dir}/{METADATA_FILE}");
        self.parse(&path, self.dir.read(&path)?.as_deref())
    }

    /// Returns the build that a SNAPSHOT's metadata names, if it has been published before.
    pub fn current_build(&self, module: &MavenModule) -> Result<Option<SnapshotBuild>> {
        Ok(self.read(&module.version_dir())?.versioning.snapshot)
    }

    /// Parses a stored file. A damaged one counts as empty where the release records can fill it again.
    fn parse(&self, path: &str, stored: Option<&[u8]>) -> Result<MavenMetadata> {
        match stored.map(MavenMetadata::parse) {
            None => Ok(MavenMetadata::default()),
            Some(Err(_)) if self.destination.settings.kind.holds_plain_files() => {
                let path = self.dir.store_path(path);
                progress::warn(format!("{path} is damaged; publishing rebuilds it from the release records"));
                Ok(MavenMetadata::default())
            }
            Some(result) => result.help(format!("repair {path}, or have the server rebuild it")),
        }
    }

    /// Applies `change` to the file in `dir`, and creates the file if it is missing.
    ///
    /// `<lastUpdated>` changes only if something else does.
    pub fn update(&self, dir: &str, module: &MavenModule, change: &dyn Fn(&mut MavenMetadata)) -> Result<()> {
        let path = format!("{dir}/{METADATA_FILE}");
        self.dir.update_with_checksums(&path, |stored| {
            let before = self.parse(&path, stored)?;
            let mut after = before.clone();
            after.group_id = module.group.clone();
            after.artifact_id = module.artifact.clone();
            change(&mut after);
            if after == before {
                return Ok(stored.unwrap_or_default().to_vec());
            }
            after.versioning.last_updated = self.now(UPDATE_TIME_FORMAT)?;
            after.to_bytes()
        })
    }
}
