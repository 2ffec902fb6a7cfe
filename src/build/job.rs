//! The inputs of one variant's build.
//!
//! The core is the native library that is shipped. A variant is one combination of axis values, such as `cuda = 12.9`,
//! and its SDK is the libraries, headers and tools that it is built against.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::probe::Probes;
use crate::plan::Plan;
use crate::plan::axis_value::AxisValue;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::Network;
use crate::sdk::installed::Sdk;
use crate::stage::Profile;
use crate::stage::origin::Origin;
use crate::sys::env::{self, Placeholder};

/// Everything that the build of one variant starts from.
#[derive(Debug)]
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub core: &'a Core,
    pub sources: &'a Sources,
    pub variant: &'a Variant,
    /// The variant's installed SDK, sysroot and tools.
    pub sdk: &'a Sdk,
    /// The root of the SDK cache.
    pub cache: &'a Path,
    /// The output directory, such as `dist`.
    pub out: &'a Path,
    /// The git commit and the lock file that the build is from.
    pub origin: &'a Origin,
    /// The cached rustc version and project rustflags, which the variants of a run share.
    pub probes: &'a Probes,
    pub options: BuildOptions,
    pub freshness: Freshness,
}

/// Whether the crate's last build may be reused.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Freshness {
    /// Cargo decides what has changed.
    AskCargo,
    /// The core's own crate is compiled again, even if Cargo considers it up to date.
    Rebuild,
}

/// The command-line options that affect a build.
#[derive(Clone, Copy, Debug)]
pub struct BuildOptions {
    pub profile: Profile,
    pub network: Network,
    /// Whether lock files must stay as they are.
    pub locked: bool,
    /// The value of `-j`, if it was given.
    pub jobs: Option<usize>,
}

impl<'a> Job<'a> {
    /// Returns whether the variant is built for another platform than this host's.
    pub(super) fn is_cross(&self) -> bool {
        self.variant.platform != self.plan.host
    }

    /// Returns Rust's target triple for the variant's platform.
    pub(super) fn triple(&self) -> &'static str {
        self.variant.platform.names().triple
    }

    /// Returns the sysroot that has the platform's C library, or `None` if the host's own C library is used.
    pub(super) fn sysroot(&self) -> Option<PathBuf> {
        self.sdk.sysroot(self.variant.settings.sysroot.as_deref())
    }

    /// Returns the SONAMEs of the libraries that come with the host, and that no package may contain.
    pub(super) fn host_libraries(&self) -> Vec<&'a str> {
        self.variant.settings.host_libs.iter().chain(&self.plan.settings.core.host_libs).map(String::as_str).collect()
    }

    /// Expands `${VARIABLE}`s and placeholders such as `{sdk}` in `text`, a setting of the axis value `value`.
    pub(super) fn expand(&self, value: &AxisValue, text: &str) -> Result<String> {
        let sysroot = self.sysroot().unwrap_or("/".into());
        let placeholders = [
            Placeholder { name: "{sdk}", value: &self.sdk.root_of(value).to_string_lossy() },
            Placeholder { name: "{tools}", value: &self.sdk.tools.root.to_string_lossy() },
            Placeholder { name: "{sysroot}", value: &sysroot.to_string_lossy() },
            Placeholder { name: "{value}", value: &value.value },
        ];
        Ok(env::expand_with_placeholders(text, &placeholders)?)
    }
}
