//! A project with its SDKs pinned: what a command needs in order to fetch, build and package.
//!
//! An SDK is the set of libraries and tools that a variant is built against. A pin is one exact package or archive in
//! the lock, `matrix.lock`. A stage is the directory with one variant's build output.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::Result;

use super::project::Project;
use crate::build::cross::{self, CrossTools};
use crate::build::probe::Probes;
use crate::formats::maven::javac;
use crate::host;
use crate::model::format::Format;
use crate::os;
use crate::ownership::state;
use crate::plan::variant::Variant;
use crate::sdk::base;
use crate::sdk::cache::Cache;
use crate::sdk::cmake::CmakeTools;
use crate::sdk::installed::Sdk;
use crate::sdk::lock::{LockFile, LockMode};
use crate::sdk::pins::Pins;
use crate::sys::file_lock::FileLock;
use crate::sys::{files, jobs, timings};

/// An output directory that no other run may use for as long as this lives.
#[derive(Debug)]
pub struct OutDir {
    /// Its path, with symlinks resolved.
    pub path: PathBuf,
    _lock: FileLock,
}

/// Locks the output directory, waiting for any other run that holds it, and removes the temporary files of killed runs.
///
/// A missing directory is created, with a `.gitignore` that ignores everything.
pub fn lock_out_dir(out: &Path) -> Result<OutDir> {
    create_out_dir(out)?;
    let lock = FileLock::exclusive(&out.join(".lock"), &files::display(out))?;
    for dir in [out, &out.join("stage"), &out.join("stage-debug")] {
        files::remove_leftovers(dir)?;
    }
    Ok(OutDir { path: os::canonicalize(out)?, _lock: lock })
}

fn create_out_dir(out: &Path) -> Result<()> {
    if !out.exists() {
        files::write(&out.join(".gitignore"), "*\n")?;
    }
    Ok(())
}

/// A project with the SDK cache open and `matrix.lock` up to date.
#[derive(Debug)]
pub struct Session<'a> {
    pub project: &'a Project,
    pub cache: Cache,
    pub lock: LockFile,
    /// Cached answers about how Cargo and rustc are set up, shared by the variants.
    pub(super) probes: Probes,
    /// Held while an SDK is installed. Variants share packages, so without this a variant would block on a file lock
    /// that this process holds, and report that it is waiting for another run.
    installing: Mutex<()>,
}

impl<'a> Session<'a> {
    /// Opens the cache, and brings the lock in line with the matrix. Under `--locked`, fails if the lock would change.
    pub fn open(project: &'a Project) -> Result<Self> {
        Self::open_with(project, if project.options.locked { LockMode::Locked } else { LockMode::Complete })
    }

    /// Works like [`Self::open`], but finds the core's sources first, so that a mistake in `[core]` changes no file.
    pub fn open_to_build(project: &'a Project) -> Result<Self> {
        host::require_build_host()?;
        project.sources()?;
        Self::open(project)
    }

    /// Opens the cache, and treats the lock as `mode` says.
    pub fn open_with(project: &'a Project, mode: LockMode) -> Result<Self> {
        host::require_build_host()?;
        let mut cache = project.cache()?;
        if cache.is_read_only {
            create_out_dir(&project.out)?;
            cache.use_spare(state::spare_cache(&project.out)?);
        }
        let lock = timings::step("lock", "", || LockFile::sync(&project.plan, &cache, mode))?;
        Ok(Self { project, cache, lock, probes: Probes::default(), installing: Mutex::default() })
    }

    /// Returns the exact packages that a variant is built against.
    pub fn pins(&self, variant: &Variant) -> Result<Pins> {
        self.project.pins(variant, &self.lock)
    }

    /// Installs and checks everything that a variant is built against.
    pub fn sdk(&self, variant: &Variant) -> Result<Sdk> {
        let pins = self.pins(variant)?;
        let _turn = jobs::lock(&self.installing);
        let sdk = timings::step("sdk", &variant.name, || Sdk::install(pins, variant.platform, &self.cache))?;
        sdk.check(&variant.values)?;
        Ok(sdk)
    }

    /// Installs, or makes, the compilers with which a variant is built for another platform.
    pub(super) fn cross_tools(&self, variant: &Variant, sdk: &Sdk) -> Result<CrossTools> {
        let host = self.project.plan.host;
        if variant.platform == host {
            return Ok(CrossTools::default());
        }
        let _turn = jobs::lock(&self.installing);
        CrossTools::prepare(variant, sdk, &self.cache, self.project.crate_dir()?)
    }

    /// Installs only what packaging a finished stage needs: no compilers, and no SDK unless a package bundles it.
    pub fn sdk_to_package(&self, variant: &Variant) -> Result<Sdk> {
        let names = &self.project.plan.names;
        let has_package = |format: Format| names.holds(format, variant);
        let is_bundled = Format::all().any(|format| has_package(format) && names.bundles(format));
        let mut pins = Pins::of(variant, self.project.plan.host, &self.lock)?;
        pins.drop_tools();
        if variant.platform.sdk_variable().is_some() {
            pins.drop_platform();
        }
        if variant.settings.runtime_libs.is_empty() || !is_bundled {
            pins.drop_sdk();
        }
        Sdk::install(pins, variant.platform, &self.cache)
    }

    /// Installs CMake and Ninja, if they build the core.
    pub(super) fn cmake(&self) -> Result<Option<CmakeTools>> {
        let plan = &self.project.plan;
        if plan.cmake.is_none() {
            return Ok(None);
        }
        CmakeTools::install(Pins::of_cmake(plan, &self.lock)?, plan.host, &self.cache).map(Some)
    }

    /// Returns the pins of each of the variants, and those of CMake.
    pub(super) fn build_pins(&self, variants: &[&Variant]) -> Result<Vec<Pins>> {
        let mut pins = variants.iter().map(|variant| self.pins(variant)).collect::<Result<Vec<Pins>>>()?;
        pins.push(Pins::of_cmake(&self.project.plan, &self.lock)?);
        Ok(pins)
    }

    /// Returns the pins of a build of the variants, and those of the JDK that packaging needs.
    pub(super) fn release_pins(&self, variants: &[&Variant]) -> Result<Vec<Pins>> {
        let mut pins = self.build_pins(variants)?;
        pins.push(Pins::of_jdk(&self.project.plan, &self.lock)?);
        Ok(pins)
    }

    /// Fetches everything that a release of the variants needs, so that it then works offline.
    pub fn fetch(&self, variants: &[&Variant]) -> Result<()> {
        let plan = &self.project.plan;
        self.cache.prefetch(self.release_pins(variants)?.iter().flat_map(Pins::all));
        for variant in variants {
            self.cross_tools(variant, &self.sdk(variant)?)?;
            if let Some(reference) = plan.names.base_image(variant)
                && let Some(digest) = self.lock.image(reference, variant.platform)
            {
                // The base image that the variant's container image is built on.
                base::fetch(reference, digest, variant.platform, &self.cache)?;
            }
        }
        Sdk::install(Pins::of_jdk(plan, &self.lock)?, plan.host, &self.cache)?;
        self.cmake()?;
        Ok(())
    }

    /// Returns the entries of the cache that a release of the variants reads, and that `sdk gc` therefore keeps.
    pub fn cache_entries(&self, variants: &[&Variant]) -> Result<BTreeSet<PathBuf>> {
        let plan = &self.project.plan;
        let mut entries = BTreeSet::new();
        for pins in self.release_pins(variants)? {
            entries.extend(pins.all().map(|pin| self.cache.package_dir(pin)));
            // Each group of packages is also merged into one directory, its prefix.
            for group in [&pins.sdk, &pins.sysroot, &pins.tools] {
                entries.insert(self.cache.prefix_dir(group));
            }
        }
        for variant in variants {
            entries.extend(cross::cache_entries(variant.platform, &self.pins(variant)?, &self.cache)?);
            if let Some(reference) = plan.names.base_image(variant)
                && let Some(digest) = self.lock.image(reference, variant.platform)
            {
                entries.extend(base::cached_files(digest, &self.cache));
            }
        }
        // Keep the compiled Java loader. `dir` fails if a local JDK is gone, and the entry is then useless.
        if let Ok(dir) = javac::dir(plan, &self.cache, &self.lock, &javac::sources(plan)?) {
            entries.insert(dir);
        }
        Ok(entries)
    }
}
