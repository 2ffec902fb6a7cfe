//! Brings `matrix.lock` up to date with the matrix, as far as `--locked` and `--offline` allow.
//!
//! The matrix requests conda packages by spec, such as `zlib 1.3.*`, and base images by name. A pin is the lock's
//! record of the exact package or image that a request resolved to.

use std::path::Path;

use anyhow::{Result, anyhow};

use super::file::LockFile;
use super::reconcile::{LockMode, Reconciled, Requests, reconcile};
use crate::model::package_spec::PackageSpec;
use crate::plan::Plan;
use crate::sdk::cache::Cache;
use crate::sdk::remote::{Network, Remote};
use crate::sdk::{base, channel};
use crate::sys::error::Help;
use crate::sys::{files, progress, text};

/// The most specs and images that an error names.
const MOST_NAMED: usize = 4;

impl LockFile {
    /// Returns the up-to-date lock for all variants of the plan, including those that this run does not build.
    ///
    /// Missing pins are looked up, unused pins are removed, and the file is written if it changed. In
    /// [`LockMode::Locked`], a missing or unused pin is an error instead, and nothing is written.
    pub fn sync(plan: &Plan, cache: &Cache, mode: LockMode) -> Result<Self> {
        let settings = &plan.settings;
        let file_name = files::display(&settings.lock_path);
        let old = Self::read(settings)?;
        // Work out, without any I/O, which pins can be kept and which must be looked up.
        let reconciled = reconcile(&old, &Requests::of(plan), mode);
        if mode == LockMode::Locked {
            check_unchanged(&reconciled, &old, &file_name)?;
        }
        // Missing images are not refused here, because they may be in a local OCI layout directory.
        if cache.remote.network == Network::Offline && !reconciled.missing_packages.is_empty() {
            let missing = quote_first(&reconciled.missing_names());
            let error = anyhow!("{file_name} has no pin for {missing}, and --offline forbids looking one up");
            return Err(error.help("run `xtask-dist sdk lock` online"));
        }
        let new = pin_missing(reconciled, &cache.remote, &settings.root)?;
        if mode != LockMode::Locked && new != old {
            progress::status("Locking", format!("{} packages in {file_name}", new.packages.len()));
            new.write(settings)?;
        }
        Ok(new)
    }
}

/// Fails if a pin would be added to the `old` lock or removed from it, which `--locked` forbids.
fn check_unchanged(reconciled: &Reconciled<'_>, old: &LockFile, file_name: &str) -> Result<()> {
    let missing = reconciled.missing_names();
    if !missing.is_empty() {
        let error = anyhow!("{file_name} has no pin for {}, and --locked forbids adding one", quote_first(&missing));
        return Err(error.help("run `xtask-dist sdk lock` and commit the file"));
    }
    if reconciled.drops_pins_of(old) {
        let error = anyhow!("{file_name} has pins that the matrix no longer uses, and --locked forbids changing it");
        return Err(error.help("run `xtask-dist sdk lock`"));
    }
    Ok(())
}

/// Lists the first few of `names`, each in backticks.
fn quote_first(names: &[&str]) -> String {
    text::join(names.iter().take(MOST_NAMED).map(|name| format!("`{name}`")), ", ")
}

/// Looks up the missing packages and images, and returns the complete lock. Image paths are relative to `root`.
fn pin_missing(reconciled: Reconciled<'_>, remote: &Remote, root: &Path) -> Result<LockFile> {
    let mut lock = reconciled.kept;
    for (index, requests) in reconciled.missing_packages {
        let specs: Vec<&PackageSpec> = requests.iter().map(|request| request.spec).collect();
        let packages = channel::resolve(remote, index.channel, index.platform.names().conda, &specs)?;
        for (request, package) in requests.iter().zip(packages) {
            lock.packages.push(request.pinned_to(package));
        }
    }
    for request in reconciled.missing_images {
        let digest = base::resolve(request.reference, request.platform, root, remote.network)?;
        lock.images.push(request.pinned_to(digest));
    }
    lock.sort();
    Ok(lock)
}
