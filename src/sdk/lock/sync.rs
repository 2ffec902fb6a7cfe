//! Brings `matrix.lock` up to date with the matrix, as far as `--locked` and `--offline` allow.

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
    /// Returns the lock for the complete plan, whichever variants a run builds, and writes it if it has changed.
    pub fn sync(plan: &Plan, cache: &Cache, mode: LockMode) -> Result<Self> {
        let settings = &plan.settings;
        let file_name = files::display(&settings.lock_path);
        let old = Self::read(settings)?;
        let reconciled = reconcile(&old, &Requests::of(plan), mode);
        if mode == LockMode::Locked {
            check_unchanged(&reconciled, &old, &file_name)?;
        }
        // Missing images are not refused here, because they may be in a layout on this machine.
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

/// Looks up the missing packages and images, and returns the complete lock. Paths of images start at `root`.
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
