//! Works out what a built library needs of its SDK when it is loaded.

use std::path::PathBuf;

use anyhow::{Context, Result};

use super::Job;
use crate::elf::Dynamic;
use crate::sdk::installed::file_version;
use crate::stage::{BuiltAgainst, Runtime, RuntimeLibrary};
use crate::sys::{progress, text};

/// The libraries that come with the host, and that no package may hold.
pub fn host_libraries<'a>(job: &Job<'a>) -> Vec<&'a str> {
    let declared = job.variant.settings.host_libs.iter().chain(&job.plan.settings.core.host_libs);
    declared.map(|name| name.as_str()).collect()
}

/// The files of the variant's run-time libraries, in load order.
pub fn files<'a>(job: &Job<'a>) -> Result<Vec<(&'a str, PathBuf)>> {
    let (of_host, shipped): (Vec<&str>, Vec<&str>) = job
        .variant
        .settings
        .runtime_libs
        .iter()
        .map(String::as_str)
        .partition(|name| host_libraries(job).contains(name));
    for name in of_host {
        progress::warn(format!(
            "{name} comes with the host's driver, so it is not shipped; remove it from `runtime-libs`"
        ));
    }
    let lacks = |name: &str| {
        format!(
            "`runtime-libs` lists {name}, which the SDK of {} lacks\nhelp: add its package, or correct the list",
            job.variant.name
        )
    };
    shipped.into_iter().map(|name| Ok((name, job.sdk.library(name).with_context(|| lacks(name))?))).collect()
}

/// Also returns what each run-time library says of itself.
pub fn resolve(job: &Job<'_>, library: &Dynamic) -> Result<(Runtime, Vec<(String, Dynamic)>)> {
    let of_host = host_libraries(job);
    let (mut found, mut checks) = (Vec::new(), Vec::new());
    for (name, path) in files(job)? {
        let check =
            job.variant.settings.version_checks.iter().find(|check| name.split(".so").next() == Some(&check.library));
        if let Some((check, version)) = check.zip(file_version(&path)) {
            checks.push(BuiltAgainst { check: check.clone(), soname: name.to_owned(), version });
        }
        found.push((name.to_owned(), Dynamic::read(&path)?));
    }
    let mut linked = library.needed.clone();
    for _ in &found {
        let needs = found.iter().filter(|(name, _)| linked.contains(name)).flat_map(|(_, file)| file.needed.clone());
        linked = text::unique(linked.iter().cloned().chain(needs));
    }
    let runtime = Runtime {
        libraries: found
            .iter()
            .map(|(name, _)| RuntimeLibrary { name: name.clone(), linked: linked.contains(name) })
            .collect(),
        host_libraries: linked.iter().filter(|name| of_host.contains(&name.as_str())).cloned().collect(),
        env: job.variant.settings.runtime_env.clone(),
        checks,
    };
    Ok((runtime, found))
}
