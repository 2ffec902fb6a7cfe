//! A project as a command sees it: its plan, and the cache, lock and output folder that it works with.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use anyhow::Result;

use super::Goal;
use crate::build;
use crate::build::probe::Probes;
use crate::config::Config;
use crate::config::matrix::Format;
use crate::package::javac;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::sdk::cache::Cache;
use crate::sdk::installed::Sdk;
use crate::sdk::lock::{self, Lock};
use crate::sdk::pins::Pins;
use crate::sdk::{Remote, base};
use crate::stage::origin::Origin;
use crate::sys::file_lock::FileLock;
use crate::sys::{files, jobs, timings};

pub struct Project {
    pub config: Config,
    pub plan: Plan,
    pub options: build::Options,
    pub out: PathBuf,
}

/// A project with its SDKs pinned.
pub struct Workshop<'a> {
    pub project: &'a Project,
    pub cache: Cache,
    pub lock: Lock,
    pub out: PathBuf,
    pub(super) probes: Probes,
    origin: OnceLock<Origin>,
    /// Variants share packages, and would otherwise take each other for another run.
    installing: Mutex<()>,
}

/// Keeps other runs out of an output folder, and returns its real path.
pub fn claim(out: &Path) -> Result<(PathBuf, FileLock)> {
    if !out.exists() {
        files::write(&out.join(".gitignore"), "*\n")?;
    }
    let lock = FileLock::exclusive(&out.join(".lock"), &files::display(out))?;
    [out, &out.join("stage"), &out.join("stage-debug")].into_iter().try_for_each(files::remove_leftovers)?;
    Ok((fs_err::canonicalize(out)?, lock))
}

impl Project {
    pub fn cache(&self) -> Result<Cache> {
        let root = &self.config.root;
        Cache::open(Remote::new(self.options.network, self.config.file.sdk.mirror.as_deref(), root)?, root)
    }

    pub fn lock_mode(&self) -> lock::Mode {
        if self.options.locked { lock::Mode::Locked } else { lock::Mode::Complete }
    }

    /// `out` is the output folder's real path, if the command has claimed it.
    pub fn workshop(&self, out: &Path, mode: lock::Mode) -> Result<Workshop<'_>> {
        let cache = self.cache()?;
        Ok(Workshop {
            lock: timings::step("lock", "", || Lock::sync(&self.config, &self.plan, &cache, mode))?,
            project: self,
            cache,
            out: out.to_owned(),
            probes: Probes::default(),
            origin: OnceLock::new(),
            installing: Mutex::default(),
        })
    }
}

impl Workshop<'_> {
    pub fn origin(&self) -> &Origin {
        self.origin.get_or_init(|| Origin::of(&self.project.config.root, self.lock.digest()))
    }

    /// Without the compilers, and without the SDK unless a package bundles it.
    pub fn sdk_to_package(&self, variant: &Variant) -> Result<Sdk> {
        let (mut pins, names) = (self.pins(variant)?, &self.project.plan.names);
        let bundles = |format: &Format| names.holds(*format, variant) && names.bundles(*format);
        pins.tools.clear();
        if variant.runtime_libs().is_empty() || !Format::ALL.iter().any(bundles) {
            pins.drop_sdk();
        }
        Sdk::install(pins, variant.platform, &self.cache)
    }

    pub fn pins(&self, variant: &Variant) -> Result<Pins> {
        Pins::of(&variant.parts, variant.platform, self.project.plan.host, &self.lock)
    }

    pub fn sdk(&self, variant: &Variant) -> Result<Sdk> {
        let (pins, _turn) = (self.pins(variant)?, jobs::lock(&self.installing));
        let sdk = timings::step("sdk", &variant.name, || Sdk::install(pins, variant.platform, &self.cache))?;
        sdk.check(&variant.parts)?;
        Ok(sdk)
    }

    /// What the variants need, and for packages the JDK.
    fn all_pins(&self, variants: &[&Variant], goal: Goal) -> Result<Vec<Pins>> {
        let packages = matches!(goal, Goal::Release | Goal::Test(crate::test::Mode::IfNeeded));
        let jdk = packages.then(|| Pins::of_jdk(&self.project.plan, &self.lock));
        variants.iter().map(|variant| self.pins(variant)).chain(jdk).collect()
    }

    pub(super) fn prefetch(&self, variants: &[&Variant], goal: Goal) -> Result<()> {
        self.cache.prefetch(self.all_pins(variants, goal)?.iter().flat_map(Pins::all));
        Ok(())
    }

    /// Fetches all that a release of the variants needs.
    pub fn fetch(&self, variants: &[&Variant]) -> Result<()> {
        let plan = &self.project.plan;
        self.prefetch(variants, Goal::Release)?;
        for variant in variants {
            self.sdk(variant)?;
            if let Some((reference, digest)) =
                plan.names.base(variant).and_then(|it| Some((it, self.lock.image(it, variant.platform)?)))
            {
                base::fetch(reference, digest, variant.platform, &self.cache)?;
            }
        }
        Sdk::install(Pins::of_jdk(plan, &self.lock)?, plan.host, &self.cache).map(drop)
    }

    /// The cache's entries that a release of the variants reads.
    pub fn in_use(&self, variants: &[&Variant]) -> Result<BTreeSet<PathBuf>> {
        let (plan, mut used) = (&self.project.plan, BTreeSet::new());
        for pins in self.all_pins(variants, Goal::Release)? {
            used.extend(pins.all().map(|pin| self.cache.package_dir(pin)));
            used.extend([&pins.sdk, &pins.sysroot, &pins.tools].map(|pins| self.cache.prefix_dir(pins)));
        }
        let bases = variants.iter().filter_map(|variant| self.lock.image(plan.names.base(variant)?, variant.platform));
        used.extend(bases.flat_map(|digest| base::cached_files(digest, &self.cache)));
        // An installed JDK that has gone is no reason to stop: its loader is then of no use.
        used.extend(javac::dir(plan, &self.cache, &self.lock, &javac::sources(&self.project.config, plan)?));
        Ok(used)
    }
}
