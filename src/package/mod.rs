//! From tested stages to archives, jars, wheels and images.

mod archive;
mod frontend;
mod image;
mod jar;
mod javac;
pub mod manifest;
mod rows;
mod sbom;
mod tree_hash;
pub mod wheel;

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use self::manifest::{Artifact, Kind, Manifest, Packaged};
use crate::archive::deflate::Streams;
use crate::archive::{Entry, Time};
use crate::config::Config;
use crate::config::matrix::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::sdk::cache::{Area, Cache};
use crate::sdk::installed::Sdk;
use crate::sdk::lock::Lock;
use crate::stage::Stage;
use crate::stage::evidence::Verdict;
use crate::sys::{files, progress, text};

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
    let artifacts = files::write_dir(&out.join(PACKAGES), |dir| {
        let streams = Streams::new(cache.dir(Area::Streams));
        let packer = Packer { config, plan, cache, lock, streams, time: Time::from_environment()?, dir };
        let mut artifacts = Vec::new();
        for one in tested {
            progress::status("Packaging", &one.variant.name);
            for format in Format::ALL.into_iter().filter(|format| plan.names.holds(*format, one.variant)) {
                let make =
                    [archive::of_variant, jar::of_variant, wheel::of_variant, image::of_variant][format as usize];
                artifacts.extend(
                    make(&packer, one).with_context(|| format!("cannot make the {format} of {}", one.variant.name))?,
                );
            }
            artifacts.push(sbom::of_variant(&packer, one)?);
        }
        if plan.jdk.is_some() {
            artifacts.extend(jar::loader(&packer)?);
        }
        if plan.variants.iter().any(|variant| plan.names.holds(Format::Wheel, variant)) {
            artifacts.push(wheel::loader(&packer)?);
        }
        artifacts.extend(frontend::build_all(&packer, &artifacts)?);
        let sums =
            text::join(artifacts.iter().map(|artifact| format!("{}  {}\n", artifact.sha256, artifact.file_name())), "");
        files::write(&dir.join("SHA256SUMS"), sums)?;
        Ok(artifacts)
    })?;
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

impl Packer<'_> {
    fn create(
        &self,
        kind: Kind,
        variant: Option<&Variant>,
        coordinates: String,
        name: &str,
        fill: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Result<Artifact> {
        anyhow::ensure!(!self.dir.join(name).exists(), "two artifacts are both named {name}\nhelp: rename one");
        let (sha256, size) = crate::archive::create(&self.dir.join(name), fill)?;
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
        let mut texts = std::collections::BTreeMap::new();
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
        let texts: std::collections::BTreeMap<_, _> =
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
