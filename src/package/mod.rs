//! From tested stages to archives, jars, wheels and images.

mod archive;
mod frontend;
mod image;
mod jar;
pub mod javac;
pub mod manifest;
mod rows;
mod sbom;
mod tree_hash;
pub mod wheel;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result};
use rayon::prelude::*;

use self::manifest::{Artifact, Kind, Manifest, Packaged};
use crate::archive::streams::Streams;
use crate::archive::{Entry, Pieces, Time};
use crate::config::Config;
use crate::config::matrix::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::sdk::cache::{Area, Cache};
use crate::sdk::installed::Sdk;
use crate::sdk::lock::Lock;
use crate::stage::Stage;
use crate::stage::evidence::Verdict;
use crate::sys::file_digest::FileDigest;
use crate::sys::{files, jobs, progress, text, timings};

const PACKAGES: &str = "packages";

/// One variant, ready to be packaged.
pub struct Tested<'a> {
    pub variant: &'a Variant,
    pub stage: &'a Stage,
    pub sdk: &'a Sdk,
    pub verdict: Verdict,
}

/// What every format needs.
struct Packer<'a> {
    config: &'a Config,
    plan: &'a Plan,
    cache: &'a Cache,
    lock: &'a Lock,
    streams: Streams,
    time: Time,
    dir: &'a Path,
    /// The last run's packages. One that would come out the same is taken over.
    last: &'a Path,
    made: Mutex<BTreeMap<String, FileDigest>>,
}

/// Replaces the packages and the manifest in `out`.
pub fn package(
    config: &Config,
    plan: &Plan,
    cache: &Cache,
    lock: &Lock,
    tested: &[Tested<'_>],
    out: &Path,
) -> Result<Manifest> {
    Manifest::withdraw(out)?;
    let (last, streams) = (out.join(PACKAGES), Streams::new(cache.dir(Area::Streams)));
    let (artifacts, made) = files::write_dir(&last, |dir| {
        let (time, made) = (Time::from_environment()?, Mutex::default());
        let packer = Packer { config, plan, cache, lock, streams, time, dir, last: &last, made };
        let mut artifacts = packer.natives(tested)?;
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
        name: config.core.name.clone(),
        version: plan.versions.semver.clone(),
        variants: tested.iter().map(packaged).collect(),
        artifacts,
    };
    manifest.write(out)?;
    Ok(manifest)
}

/// Lays the Python loader out below `dir`, as its wheel would.
pub fn write_python_loader(config: &Config, plan: &Plan, dir: &Path) -> Result<()> {
    wheel::loader_sources(config, plan)?.iter().try_for_each(|(name, source)| files::write(&dir.join(name), source))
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
        let mut artifacts = if self.plan.jdk.is_some() { jar::loader(self)? } else { Vec::new() };
        if self.plan.variants.iter().any(|variant| self.plan.names.holds(Format::Wheel, variant)) {
            artifacts.push(wheel::loader(self)?);
        }
        Ok(artifacts)
    }

    fn of_variant(&self, one: &Tested<'_>) -> Result<Vec<Artifact>> {
        let name = &one.variant.name;
        progress::status("Packaging", name);
        let formats: Vec<Format> =
            Format::ALL.into_iter().filter(|it| self.plan.names.holds(*it, one.variant)).collect();
        let large = formats.iter().flat_map(|format| self.bundled(*format, one).unwrap_or_default());
        let large = text::unique(large.map(|(_, path)| path));
        self.streams.prepare(&large).with_context(|| format!("cannot compress the SDK of {name}"))?;
        let make = |format: &Format| {
            let make = [archive::of_variant, jar::of_variant, wheel::of_variant, image::of_variant][*format as usize];
            timings::step(format, name, || make(self, one))
                .with_context(|| format!("cannot make the {format} of {name}"))
        };
        let mut artifacts = flattened(formats.par_iter().with_max_len(1).map(make).collect())?;
        artifacts.push(sbom::of_variant(self, one)?);
        Ok(artifacts)
    }

    fn create(
        &self,
        kind: Kind,
        variant: Option<&Variant>,
        coordinates: String,
        name: &str,
        content: &Pieces,
    ) -> Result<Artifact> {
        let known = content.create_or_link(&self.dir.join(name), &self.last.join(name))?;
        let is_first = jobs::lock(&self.made).insert(name.to_owned(), known).is_none();
        anyhow::ensure!(is_first, "two artifacts are both named {name}\nhelp: rename one");
        let FileDigest { sha256, size, .. } = known;
        let (platform, variant) = (variant.map(|it| it.platform), variant.map(|it| it.name.clone()));
        let path = Path::new(PACKAGES).join(name);
        Ok(Artifact { kind, variant, platform, coordinates, path, size, sha256, frontend: None, tree_sha1: None })
    }

    /// The SDK's run-time libraries, each under the name by which it is loaded, if the format bundles them.
    fn bundled(&self, format: Format, one: &Tested<'_>) -> Result<Vec<(String, PathBuf)>> {
        let libraries = one.stage.info.runtime.libraries.iter().filter(|_| self.plan.names.bundles(format));
        libraries
            .map(|it| {
                Ok((it.name.clone(), one.sdk.library(&it.name).with_context(|| format!("the SDK lacks {}", it.name))?))
            })
            .collect()
    }

    fn libraries(&self, folder: &str, libraries: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        libraries.iter().map(|(name, path)| self.streams.program(format!("{folder}/{name}"), path)).collect()
    }

    /// The licence texts of some of the SDK's files, below `folder`.
    fn sdk_licenses(&self, folder: &str, sdk: &Sdk, libraries: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        let mut texts = BTreeMap::new();
        for (name, path) in libraries {
            let found = sdk.licenses_of(path)?;
            if found.is_empty() {
                progress::warn(format!(
                    "{name} is bundled without a licence text, as its SDK has none; add it to `license-files` in [core]"
                ));
            }
            texts.extend(found);
        }
        texts.iter().map(|(name, path)| self.streams.file(format!("{folder}/{name}"), path)).collect()
    }

    /// The licence texts of a stage and of what is bundled with it.
    fn licenses(&self, folder: &str, one: &Tested<'_>, bundled: &[(String, PathBuf)]) -> Result<Vec<Entry>> {
        let mut entries = self.streams.tree(folder, &one.stage.dir.join("licenses"))?;
        entries.extend(self.sdk_licenses(folder, one.sdk, bundled)?);
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        entries.dedup_by(|a, b| a.name == b.name);
        Ok(entries)
    }

    fn core_licenses(&self, folder: &str) -> Result<Vec<Entry>> {
        let texts: BTreeMap<_, _> =
            self.config.core.license_files.iter().map(|path| (files::name(path), path)).collect();
        texts.iter().map(|(name, path)| self.streams.file(format!("{folder}/{name}"), path)).collect()
    }
}

impl Tested<'_> {
    /// What a package says of itself, after the core's description.
    fn note(&self) -> String {
        let tests = match self.verdict {
            Verdict::Passed => "",
            _ if self.variant.needs.gpu.is_some() => "; untested: no test has run on a GPU",
            _ => "; untested: no test has run",
        };
        let notice = self.variant.notice.as_ref().map(|notice| format!("; it {notice}"));
        format!("{} variant{tests}{}", self.variant.name, notice.unwrap_or_default())
    }

    fn shared_library(&self) -> (String, PathBuf) {
        (self.stage.info.audit.soname.clone(), self.stage.shared_library())
    }
}
