//! The contents of `matrix.lock`, and reading and writing them.
//!
//! A spec is a conda package requirement as `matrix.toml` writes it, such as `zlib 1.3.*`. A pin records the exact
//! package that a spec resolved to on one platform, or the exact manifest of a base image.

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::model::package_spec::PackageSpec;
use crate::plan::platform::Platform;
use crate::plan::settings::Settings;
use crate::sdk::pins::CondaPackage;
use crate::sys::digest::Sha256;
use crate::sys::toml_file::TomlFormat;
use crate::sys::{files, text};

const FORMAT: TomlFormat = TomlFormat {
    version_key: "version",
    version: 1,
    repair_help: "restore it from version control, or delete it and run `xtask-dist sdk lock`",
};
/// The first line of the file.
const HEADER: &str = "# Written by xtask-dist. Commit it; `xtask-dist sdk lock --update` moves the pins.\n";

/// The exact conda package for each spec of the matrix, and the exact manifest for each base image.
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    /// The version of the format. It is 0 if there is no file, so that even an empty new lock compares as changed.
    version: u32,
    #[serde(default, rename = "package", skip_serializing_if = "Vec::is_empty")]
    pub(super) packages: Vec<LockedPackage>,
    #[serde(default, rename = "image", skip_serializing_if = "Vec::is_empty")]
    pub(super) images: Vec<LockedImage>,
    /// The channel of a spec that names none. It comes from the matrix, and is not stored.
    #[serde(skip)]
    pub(super) default_channel: String,
}

/// The package that one spec is pinned to on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LockedPackage {
    /// The spec as the matrix writes it.
    pub spec: String,
    pub platform: Platform,
    /// Whether it is only a program for the build host.
    #[serde(default, rename = "tool", skip_serializing_if = "std::ops::Not::not")]
    pub is_tool: bool,
    #[serde(flatten)]
    pub package: CondaPackage,
}

/// The manifest that one base image is pinned to on one platform.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LockedImage {
    /// The image's name as the matrix writes it.
    pub reference: String,
    pub platform: Platform,
    /// The digest of the platform's own manifest, not that of an index of several platforms.
    pub sha256: Sha256,
}

impl LockFile {
    /// Creates a lock in the current format, with no pins.
    pub(super) fn empty(default_channel: &str) -> Self {
        Self { version: FORMAT.version, default_channel: default_channel.to_owned(), ..Self::default() }
    }

    /// Reads the lock as it is stored. If the file does not exist, returns a lock with no pins.
    pub fn read(settings: &Settings) -> Result<Self> {
        let path = &settings.lock_path;
        let mut lock: Self = if path.exists() { FORMAT.read(path)? } else { Self::default() };
        lock.default_channel.clone_from(&settings.sdk_channel);
        Ok(lock)
    }

    /// Creates or replaces the project's `matrix.lock`.
    pub fn write(&self, settings: &Settings) -> Result<()> {
        files::write(&settings.lock_path, format!("{HEADER}{}", toml::to_string(self)?))
    }

    /// Puts the pins in the order in which they are stored.
    pub(super) fn sort(&mut self) {
        self.packages.sort_by_cached_key(|locked| (locked.spec.clone(), locked.platform));
        self.images.sort_by_cached_key(|locked| (locked.reference.clone(), locked.platform));
    }

    /// Returns a digest of the pins alone, which does not depend on the file's formatting.
    pub fn digest(&self) -> Sha256 {
        let packages = self.packages.iter().map(|locked| locked.package.sha256);
        let images = self.images.iter().map(|locked| locked.sha256);
        Sha256::of(text::join(packages.chain(images), " "))
    }

    /// Returns the channel in which `spec` is looked up.
    pub(super) fn channel_of<'a>(&'a self, spec: &'a PackageSpec) -> &'a str {
        spec.channel().unwrap_or(&self.default_channel)
    }

    /// Returns the package that `spec` is pinned to on `platform`. A pin from another channel than the spec's does not
    /// count.
    pub(super) fn package(&self, spec: &PackageSpec, platform: Platform) -> Option<&CondaPackage> {
        let for_spec = self.packages.iter().filter(|locked| locked.spec == spec.text() && locked.platform == platform);
        for_spec.map(|locked| &locked.package).find(|package| package.channel == self.channel_of(spec))
    }

    /// Returns the digest of the manifest that a base image is pinned to on `platform`.
    pub fn image(&self, reference: &str, platform: Platform) -> Option<Sha256> {
        let locked = self.images.iter().find(|locked| locked.reference == reference && locked.platform == platform)?;
        Some(locked.sha256)
    }
}
