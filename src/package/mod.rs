//! From tested stages to archives, jars, wheels and images.

mod frontend;

use std::path::Path;
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use crate::archive::Time;
use crate::archive::streams::Streams;
use crate::formats;
use crate::formats::packer::PACKAGES;
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::sbom;
use crate::manifest::{Artifact, Manifest, Packaged};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::project::core::Core;
use crate::project::sources::Sources;
use crate::sdk::cache::{Area, Cache};
use crate::sdk::lock::LockFile;
use crate::sys::{files, jobs, progress, text, timings};

/// Replaces the packages and the manifest in `out`.
pub fn package(
    plan: &Plan,
    core: &Core,
    sources: &Sources,
    cache: &Cache,
    lock: &LockFile,
    tested: &[Tested<'_>],
    out: &Path,
) -> Result<Manifest> {
    Manifest::remove(out)?;
    let (last, streams) = (out.join(PACKAGES), Streams::new(cache.dir(Area::Streams)));
    let (artifacts, made) = files::write_dir(&last, |dir| {
        let (time, made) = (Time::from_environment()?, Mutex::default());
        let packer = Packer { core, sources, plan, cache, lock, streams, time, dir, last: &last, made };
        let mut artifacts = jobs::in_pool(|| packer.natives(tested))?;
        artifacts.extend(frontend::build_all(&packer, &artifacts)?);
        let sums =
            text::join(artifacts.iter().map(|artifact| format!("{}  {}\n", artifact.sha256, artifact.file_name())), "");
        files::write(&dir.join("SHA256SUMS"), sums)?;
        Ok((artifacts, packer.made))
    })?;
    jobs::lock(&made).iter().for_each(|(name, known)| known.moved_to(&last.join(name)));
    let packaged = |one: &Tested<'_>| Packaged {
        name: one.variant.name.clone(),
        platform: one.variant.platform,
        tests: one.verdict,
        host_libs: one.stage.info.runtime.host_libraries.clone(),
    };
    let manifest = Manifest {
        name: plan.name.clone(),
        version: plan.versions.semver.clone(),
        variants: tested.iter().map(packaged).collect(),
        artifacts,
    };
    manifest.write(out)?;
    Ok(manifest)
}

/// The first failure is that of the first artifact, whichever thread met one first.
fn flattened(results: Vec<Result<Vec<Artifact>>>) -> Result<Vec<Artifact>> {
    Ok(results.into_iter().collect::<Result<Vec<_>>>()?.concat())
}

impl Packer<'_> {
    /// The variants' packages and the loaders, made side by side.
    fn natives(&self, tested: &[Tested<'_>]) -> Result<Vec<Artifact>> {
        let (loaders, variants) = rayon::join(
            || timings::step("loaders", "", || self.loaders()),
            || tested.par_iter().with_max_len(1).map(|one| self.of_variant(one)).collect(),
        );
        Ok([flattened(variants)?, loaders?].concat())
    }

    fn loaders(&self) -> Result<Vec<Artifact>> {
        let mut artifacts = Vec::new();
        for format in Format::all() {
            if self.plan.variants.iter().any(|variant| self.plan.names.holds(format, variant)) {
                artifacts.extend(formats::of(format).pack_loader(self)?);
            }
        }
        Ok(artifacts)
    }

    fn of_variant(&self, one: &Tested<'_>) -> Result<Vec<Artifact>> {
        let name = &one.variant.name;
        progress::status("Packaging", name);
        let held: Vec<Format> = Format::all().filter(|it| self.plan.names.holds(*it, one.variant)).collect();
        let large = held.iter().flat_map(|format| self.bundled(*format, one).unwrap_or_default());
        let large = text::unique(large.map(|(_, path)| path));
        self.streams.prepare(&large).with_context(|| format!("cannot compress the SDK of {name}"))?;
        let make = |format: &Format| {
            timings::step(format, name, || formats::of(*format).pack(self, one))
                .with_context(|| format!("cannot make the {format} of {name}"))
        };
        let mut artifacts = flattened(held.par_iter().with_max_len(1).map(make).collect())?;
        artifacts.push(sbom::of_variant(self, one)?);
        Ok(artifacts)
    }
}
