//! What every format needs in order to write a package.

use crate::archive::streams::Streams;
use crate::archive::{Entry, Pieces, Time};
use crate::manifest::{Artifact, ArtifactKind};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::cache::Cache;
use crate::sdk::installed::Sdk;
use crate::sdk::lock::LockFile;
use crate::stage::Stage;
use crate::stage::evidence::Verdict;
use crate::sys::file_digest::FileDigest;
use crate::sys::{files, jobs, progress};
use anyhow::{Context, Result};
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub const PACKAGES: &str = "packages";

/// One variant, ready to be packaged.
pub struct Tested<'a> {
    pub variant: &'a Variant,
    pub stage: &'a Stage,
    pub sdk: &'a Sdk,
    pub verdict: Verdict,
}

/// What every format needs.
pub struct Packer<'a> {
    pub core: &'a Core,
    pub sources: &'a Sources,
    pub plan: &'a Plan,
    pub cache: &'a Cache,
    pub lock: &'a LockFile,
    pub streams: Streams,
    pub time: Time,
    pub dir: &'a Path,
    /// The last run's packages. One that would come out the same is taken over.
    pub last: &'a Path,
    pub made: Mutex<BTreeMap<String, FileDigest>>,
}

impl Packer<'_> {
    pub fn create(
        &self,
        kind: ArtifactKind,
        variant: Option<&Variant>,
        coordinates: String,
        name: &str,
        content: &Pieces,
    ) -> Result<Artifact> {
        let known = content.create_or_link(&self.dir.join(name), &self.last.join(name))?;
        let is_first = jobs::lock(&self.made).insert(name.to_owned(), known).is_none();
        anyhow::ensure!(is_first, "two artifacts are both named {name}\nhelp: rename one");
        let FileDigest { sha256, size, .. } = known;
        let (platform, variant) = (variant.map(|it| it.platform), variant.map(|it| it.name.clone()));
        let coordinates = coordinates.parse().map_err(anyhow::Error::msg)?;
        let path = Path::new(PACKAGES).join(name);
        Ok(Artifact { kind, variant, platform, coordinates, path, size, sha256, frontend: None, tree_sha1: None })
    }

    /// The SDK's run-time libraries, each under the name by which it is loaded, if the format bundles them.
    pub fn bundled(&self, format: Format, one: &Tested<'_>) -> Result<Vec<(String, PathBuf)>> {
        let libraries = one.stage.info.runtime.libraries.iter().filter(|_| self.plan.names.bundles(format));
        libraries
            .map(|it| {
                Ok((it.name.clone(), one.sdk.library(&it.name).with_context(|| format!("the SDK lacks {}", it.name))?))
            })
            .collect()
    }

    pub fn libraries(&self, folder: &str, libraries: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        libraries.iter().map(|(name, path)| self.streams.program(format!("{folder}/{name}"), path)).collect()
    }

    /// The licence texts of some of the SDK's files, below `folder`.
    pub fn sdk_licenses(&self, folder: &str, sdk: &Sdk, libraries: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        let mut texts = BTreeMap::new();
        for (name, path) in libraries {
            let found = sdk.licenses_of(path)?;
            if found.is_empty() {
                progress::warn(format!(
                    "{name} is bundled without a licence text, as its SDK has none; add it to `license-files` in [core]"
                ));
            }
            texts.extend(found.into_iter().map(|text| (text.name, text.path)));
        }
        texts.iter().map(|(name, path)| self.streams.file(format!("{folder}/{name}"), path)).collect()
    }

    /// The licence texts of a stage and of what is bundled with it.
    pub fn licenses(&self, folder: &str, one: &Tested<'_>, bundled: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        let mut entries = self.streams.tree(folder, &one.stage.dir.join("licenses"))?;
        entries.extend(self.sdk_licenses(folder, one.sdk, bundled)?);
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        Ok(entries)
    }

    pub fn core_licenses(&self, folder: &str) -> Result<Vec<Entry>> {
        let texts: BTreeMap<_, _> = self.sources.license_files.iter().map(|path| (files::name(path), path)).collect();
        texts.iter().map(|(name, path)| self.streams.file(format!("{folder}/{name}"), path)).collect()
    }
}

impl Tested<'_> {
    /// What a package says of itself, after the core's description.
    pub fn note(&self) -> String {
        let tests = match self.verdict {
            Verdict::Passed => "",
            _ if self.variant.needs.gpu.is_some() => "; untested: no test has run on a GPU",
            _ => "; untested: no test has run",
        };
        let notice = self.variant.notice.as_ref().map(|notice| format!("; it {notice}"));
        format!("{} variant{tests}{}", self.variant.name, notice.unwrap_or_default())
    }

    pub fn shared_library(&self) -> (String, PathBuf) {
        (self.stage.info.audit.soname.clone(), self.stage.shared_library())
    }
}
