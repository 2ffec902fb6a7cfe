//! Exactly what one variant is built against. A pin is one archive to fetch, with its digest.
//!
//! The pins are stored in the variant's stage, the directory of its build results, so that another machine can fetch
//! the same files. An axis value is one of the choices that make up a variant, such as CUDA 10.1.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::plan::axis_value::{AxisValue, PLATFORM_AXIS};
use crate::sys::digest::Sha256;

/// One file of a conda channel, or a wheel. The channel is known by its name and never by its host, so any mirror can
/// serve it.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
pub struct PackageFile {
    pub channel: String,
    /// Its path in the channel, which has the form `subdir/name-version-build.conda`, or a wheel's file name.
    pub file: String,
    /// The size of the download, in bytes.
    pub size: u64,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

impl PackageFile {
    /// Returns the project and the version of a wheel, as its file name spells them, or `None` for a conda package.
    pub fn wheel(&self) -> Option<(&str, &str)> {
        let mut parts = self.file.strip_suffix(".whl")?.split('-');
        Some((parts.next()?, parts.next()?))
    }
}

/// Returns the `name` in a file name of the form `name-version-build.conda`. Only the name may contain hyphens.
pub(super) fn conda_package_name(file_name: &str) -> Option<&str> {
    file_name.rsplitn(3, '-').nth(2)
}

/// One archive to fetch, with the digest that it must have.
#[derive(Clone, Debug, PartialEq, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Pin {
    Package(PackageFile),
    /// An archive that an axis value names with `url` and `sha256`.
    Url {
        /// The [`ValueKey`] of that value.
        name: String,
        /// The URL or path as it was written, with `${VARIABLE}`s still in it.
        url: String,
        sha256: Sha256,
    },
}

impl Pin {
    pub fn sha256(&self) -> Sha256 {
        match self {
            Self::Package(package) => package.sha256,
            Self::Url { sha256, .. } => *sha256,
        }
    }

    /// Returns the archive's file name, without a URL's query or fragment.
    pub fn file_name(&self) -> &str {
        let location = match self {
            Self::Package(package) => &package.file,
            Self::Url { url, .. } => url,
        };
        let path = location.split(['?', '#']).next().unwrap_or(location);
        path.rsplit('/').next().unwrap_or(path)
    }

    /// Returns the name of the package, or the key of the axis value that names the URL.
    pub fn name(&self) -> &str {
        match self {
            Self::Package(package) => match package.wheel() {
                Some((project, _)) => project,
                None => conda_package_name(self.file_name()).unwrap_or(self.file_name()),
            },
            Self::Url { name, .. } => name,
        }
    }

    /// Returns the version of the package, if this is one.
    pub fn version(&self) -> Option<&str> {
        match self.package()?.wheel() {
            Some((_, version)) => Some(version),
            None => self.file_name().rsplit('-').nth(1),
        }
    }

    /// Returns the package, if this is one.
    pub fn package(&self) -> Option<&PackageFile> {
        match self {
            Self::Package(package) => Some(package),
            Self::Url { .. } => None,
        }
    }

    /// The size of the download in bytes, which is known only for a package.
    pub fn size(&self) -> Option<u64> {
        Some(self.package()?.size)
    }
}

/// Names an axis value in stored pins. It has the form `axis-value`, as in `cuda-10.1` or `platform-linux-x86_64`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct ValueKey(String);

impl ValueKey {
    pub(super) fn of(value: &AxisValue) -> Self {
        Self(format!("{}-{}", value.axis, value.value))
    }

    /// Whether it names a platform, whose directory holds the sysroot rather than an SDK.
    pub(super) fn is_platform(&self) -> bool {
        self.0.split_once('-').is_some_and(|(axis, _)| axis == PLATFORM_AXIS)
    }
}

impl Deref for ValueKey {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for ValueKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Everything that a variant is built against. [`Pins::of`] looks it up in the lock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// The platform's packages: glibc, libgcc and libstdc++.
    pub sysroot: Vec<Pin>,
    /// The packages and archives of all other axes.
    pub sdk: Vec<Pin>,
    /// Programs for the build host.
    pub tools: Vec<Pin>,
    /// The Rust toolchain, if it is not the project's own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rust: Vec<Pin>,
    /// The `path` of each value whose toolkit is installed rather than fetched, as it was written.
    pub paths: BTreeMap<ValueKey, String>,
}

impl Pins {
    /// Returns pins with nothing to fetch: only the paths of the `values` whose toolkit is installed locally.
    pub fn installed<'a>(values: impl IntoIterator<Item = &'a Arc<AxisValue>>) -> Self {
        let mut pins = Self::default();
        for value in values {
            if let Some(path) = &value.sdk.path {
                pins.paths.insert(ValueKey::of(value), path.clone());
            }
        }
        pins
    }

    /// Removes the SDKs, whether fetched or installed. The platform's packages and the tools stay.
    pub fn drop_sdk(&mut self) {
        self.sdk.clear();
        self.paths.retain(|key, _| key.is_platform());
    }

    /// Removes all that only a build runs.
    pub fn drop_tools(&mut self) {
        self.tools.clear();
        self.rust.clear();
    }

    /// Returns whether the platform has a `path`.
    pub fn has_platform_path(&self) -> bool {
        self.paths.keys().any(ValueKey::is_platform)
    }

    /// Takes the directory that the environment variable `name` has as the `path` of the `platform`.
    pub fn set_platform_path(&mut self, platform: &AxisValue, name: &str) {
        self.paths.insert(ValueKey::of(platform), format!("${{{name}}}"));
    }

    /// Removes the platform's packages or its installed sysroot. The SDKs and the tools stay.
    pub fn drop_platform(&mut self) {
        self.sysroot.clear();
        self.paths.retain(|key, _| !key.is_platform());
    }

    /// Returns every archive to fetch. An archive that is in two of the lists appears twice.
    pub fn all(&self) -> impl Iterator<Item = &Pin> {
        self.sdk.iter().chain(&self.sysroot).chain(&self.tools).chain(&self.rust)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn stored() -> serde_json::Value {
        let sha256 = Sha256::of("");
        json!({
            "sysroot": [{ "channel": "main", "file": "noarch/c-library-2.17-h0_1.conda", "size": 5, "sha256": sha256 }],
            "sdk": [{ "name": "cudnn-7", "url": "https://example.org/v7/cudnn.tgz?from=/a#b", "sha256": sha256 }],
            "tools": [],
            "paths": { "cuda-10.1": "${CUDA}", "platform-linux-x86_64": "/sysroot", "platforms-all": "/other" },
        })
    }

    fn pins() -> Pins {
        serde_json::from_value(stored()).unwrap()
    }

    fn paths(pins: &Pins) -> Vec<&str> {
        pins.paths.values().map(String::as_str).collect()
    }

    #[test]
    fn pins_keep_their_stored_form() {
        assert_eq!(serde_json::to_value(pins()).unwrap(), stored());
    }

    #[test]
    fn names_come_from_the_file_name_or_the_axis_value() {
        let pins = pins();
        assert_eq!(pins.sysroot[0].file_name(), "c-library-2.17-h0_1.conda");
        assert_eq!(pins.sysroot[0].name(), "c-library");
        assert_eq!(pins.sdk[0].file_name(), "cudnn.tgz");
        assert_eq!(pins.sdk[0].name(), "cudnn-7");
    }

    #[test]
    fn an_installed_path_is_dropped_with_the_platform_or_with_the_sdk() {
        let mut without_sdk = pins();
        without_sdk.drop_sdk();
        assert_eq!(paths(&without_sdk), ["/sysroot"]);
        assert_eq!(without_sdk.all().map(Pin::name).collect::<Vec<_>>(), ["c-library"]);

        let mut without_platform = pins();
        without_platform.drop_platform();
        assert_eq!(paths(&without_platform), ["${CUDA}", "/other"]);
        assert_eq!(without_platform.all().map(Pin::name).collect::<Vec<_>>(), ["cudnn-7"]);
    }
}
