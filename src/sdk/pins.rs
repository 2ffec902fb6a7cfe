//! Exactly what one variant is built against. A stage carries this, so that any machine can fetch the same.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::lock::LockFile;
use crate::plan::Plan;
use crate::plan::axis_value::AxisValue;
use crate::plan::platform::Platform;
use crate::sys::digest::Sha256;
use crate::sys::env;
use crate::sys::error::ConfigError;

/// A conda package, by channel name and never by host.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Package {
    pub channel: String,
    /// `subdir/name-version-build.conda`
    pub file: String,
    pub size: u64,
    pub sha256: Sha256,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub license: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Pin {
    Conda(Package),
    /// `name` is that of the axis value. The URL may hold `${VARIABLE}`s, which stay unexpanded here.
    Url {
        name: String,
        url: String,
        sha256: Sha256,
    },
}

impl Pin {
    pub fn sha256(&self) -> Sha256 {
        match self {
            Self::Conda(Package { sha256, .. }) | Self::Url { sha256, .. } => *sha256,
        }
    }

    pub fn file_name(&self) -> &str {
        let (Self::Conda(Package { file: path, .. }) | Self::Url { url: path, .. }) = self;
        path.split(['?', '#']).next().and_then(|path| path.rsplit('/').next()).unwrap_or(path)
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Conda(_) => self.file_name().rsplitn(3, '-').nth(2).unwrap_or(self.file_name()),
            Self::Url { name, .. } => name,
        }
    }

    pub fn package(&self) -> Option<&Package> {
        if let Self::Conda(package) = self { Some(package) } else { None }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Pins {
    /// Those of the platform: glibc, libgcc and libstdc++.
    pub sysroot: Vec<Pin>,
    /// Those of all other axes.
    pub sdk: Vec<Pin>,
    /// Programs for the build host.
    pub tools: Vec<Pin>,
    /// Installed toolkits by `axis-value`, as they were written.
    pub paths: BTreeMap<String, String>,
}

pub(super) fn key(part: &AxisValue) -> String {
    format!("{}-{}", part.axis, part.value)
}

impl Pins {
    pub fn of(
        parts: &[std::sync::Arc<AxisValue>],
        platform: Platform,
        host: Platform,
        lock: &LockFile,
    ) -> Result<Self> {
        let mut pins = Self::installed(parts);
        for part in parts {
            let definition = &part.sdk;
            let own = if part.is_platform() { &mut pins.sysroot } else { &mut pins.sdk };
            for spec in definition.packages.iter().flatten() {
                own.push(Pin::Conda(lock.package(spec, platform)?.clone()));
            }
            match (definition.archive.as_ref().map(|it| &it.url), definition.archive.as_ref().and_then(|it| it.sha256))
            {
                (Some(url), Some(sha256)) => own.push(Pin::Url { name: key(part), url: url.clone(), sha256 }),
                (Some(_), None) => {
                    let error = ConfigError::new(format!("{} has a `url` and no `sha256`", part.title()));
                    return Err(error
                        .help(format!("add what `sha256sum` prints for the archive to {}", part.table()))
                        .into());
                }
                (None, _) => {}
            }
            {
                for spec in &definition.tools {
                    pins.tools.push(Pin::Conda(lock.package(spec, host)?.clone()));
                }
            }
        }
        for list in [&mut pins.sysroot, &mut pins.sdk, &mut pins.tools] {
            *list = crate::sys::text::unique(list.drain(..));
        }
        Ok(pins)
    }

    /// The JDK, if any jar is made.
    pub fn of_jdk(plan: &Plan, lock: &LockFile) -> Result<Self> {
        Self::of(plan.jdk.as_slice(), plan.host, plan.host, lock)
    }

    /// Of those parts, only the toolkits that are installed.
    pub fn installed<'a>(parts: impl IntoIterator<Item = &'a std::sync::Arc<AxisValue>>) -> Self {
        Self {
            paths: parts.into_iter().filter_map(|part| Some((key(part), part.sdk.path.clone()?))).collect(),
            ..Self::default()
        }
    }

    /// Leaves the platform's own.
    pub fn drop_sdk(&mut self) {
        self.sdk.clear();
        self.paths.retain(|key, _| key.starts_with("platform-"));
    }

    pub fn drop_platform(&mut self) {
        self.sysroot.clear();
        self.paths.retain(|key, _| !key.starts_with("platform-"));
    }

    pub fn all(&self) -> impl Iterator<Item = &Pin> {
        self.sdk.iter().chain(&self.sysroot).chain(&self.tools)
    }
}

pub(super) fn resolve_path(text: &str, root: &Path) -> Result<std::path::PathBuf> {
    let path = root.join(env::expand(text)?);
    if !path.is_dir() {
        let error = ConfigError::new(format!("there is no SDK at {}", path.display()));
        return Err(error.help(format!("install it there, or change `path = \"{text}\"`")).into());
    }
    Ok(fs_err::canonicalize(path)?)
}
