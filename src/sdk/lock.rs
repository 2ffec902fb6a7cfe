//! `matrix.lock`. As with `Cargo.lock`, a pin stays while the matrix asks for it, and no index is read for it.

use std::collections::BTreeMap;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::cache::Cache;
use super::pins::Package;
use super::{Network, base, channel};
use crate::model::package_spec::PackageSpec;
use crate::plan::Plan;
use crate::plan::platform::Platform;
use crate::plan::settings::Settings;
use crate::sys::digest::Sha256;
use crate::sys::{files, progress, text};

const VERSION: u32 = 1;
const HEADER: &str = "# Written by xtask-dist. Commit it; `xtask-dist sdk lock --update` moves the pins.\n";

#[derive(Clone, Copy, PartialEq)]
pub enum LockMode {
    /// Adds what is missing, and drops what is no longer used.
    Complete,
    /// Pins everything anew.
    Update,
    /// Fails where `Complete` would change the file.
    Locked,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LockFile {
    version: u32,
    #[serde(default, rename = "package", skip_serializing_if = "Vec::is_empty")]
    packages: Vec<Entry>,
    #[serde(default, rename = "image", skip_serializing_if = "Vec::is_empty")]
    images: Vec<Image>,
    #[serde(skip)]
    channel: String,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Entry {
    spec: String,
    platform: Platform,
    /// It runs on the build host. Another host's tools stay pinned, so that hosts do not undo each other.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    tool: bool,
    #[serde(flatten)]
    package: Package,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Image {
    reference: String,
    platform: Platform,
    /// Of the platform's own manifest.
    sha256: Sha256,
}

impl LockFile {
    /// The lock that fits the whole plan, whichever variants a run builds.
    pub fn sync(plan: &Plan, cache: &Cache, mode: LockMode) -> Result<Self> {
        let old = Self::read(&plan.settings)?;
        let mut new = Self { version: VERSION, channel: old.channel.clone(), ..Self::default() };
        new.packages.extend(old.packages.iter().filter(|entry| entry.tool && entry.platform != plan.host).cloned());

        let mut missing: BTreeMap<(&str, Platform), Vec<(&PackageSpec, bool)>> = BTreeMap::new();
        for ((platform, _), (spec, tool)) in wanted_packages(plan) {
            new.packages.retain(|entry| (entry.platform, entry.spec.as_str()) != (platform, spec.text()));
            match old.entry(spec, platform).filter(|_| mode != LockMode::Update) {
                Some(entry) => new.packages.push(Entry { tool, ..entry.clone() }),
                None => missing.entry((old.channel_of(spec), platform)).or_default().push((spec, tool)),
            }
        }
        let mut missing_images = Vec::new();
        for (reference, platform) in
            text::unique(plan.variants.iter().filter_map(|it| Some((plan.names.base_image(it)?, it.platform))))
        {
            match old.image(reference, platform).filter(|_| mode != LockMode::Update) {
                Some(sha256) => new.images.push(Image { reference: reference.to_owned(), platform, sha256 }),
                None => missing_images.push((reference, platform)),
            }
        }

        let path = &plan.settings.lock_path;
        let specs = missing.values().flatten().map(|(spec, _)| spec.text());
        let lacks = text::join(
            specs.chain(missing_images.iter().map(|(reference, _)| *reference)).take(4).map(|it| format!("`{it}`")),
            ", ",
        );
        if mode == LockMode::Locked && !lacks.is_empty() {
            bail!(
                "{} has no pin for {lacks}, and --locked forbids adding one\nhelp: run `xtask-dist sdk lock` and commit the file",
                files::display(&path)
            );
        }
        if cache.remote.network == Network::Offline && !missing.is_empty() {
            bail!(
                "{} has no pin for {lacks}, and --offline forbids looking one up\nhelp: run `xtask-dist sdk lock` online",
                files::display(&path)
            );
        }
        for ((name, platform), wanted) in missing {
            let specs: Vec<&PackageSpec> = wanted.iter().map(|(spec, _)| *spec).collect();
            let packages = channel::resolve(&cache.remote, name, platform.names().conda, &specs)?;
            let entry = |((spec, tool), package): ((&PackageSpec, bool), Package)| Entry {
                spec: spec.text().to_owned(),
                platform,
                tool,
                package,
            };
            new.packages.extend(wanted.into_iter().zip(packages).map(entry));
        }
        for (reference, platform) in missing_images {
            let sha256 = base::resolve(reference, platform, &plan.settings.root, cache)?;
            new.images.push(Image { reference: reference.to_owned(), platform, sha256 });
        }
        new.packages.sort_by(|a, b| (&a.spec, a.platform).cmp(&(&b.spec, b.platform)));
        new.images.sort_by(|a, b| (&a.reference, a.platform).cmp(&(&b.reference, b.platform)));

        let used = |lock: &Self| (lock.packages.len(), lock.images.len());
        if mode == LockMode::Locked && used(&new) != used(&old) {
            bail!(
                "{} pins what the matrix no longer uses, and --locked forbids changing it\nhelp: run `xtask-dist sdk lock`",
                files::display(&path)
            );
        }
        if mode != LockMode::Locked && new != old {
            progress::status("Locking", format!("{} packages in {}", new.packages.len(), files::display(&path)));
            new.write(&plan.settings)?;
        }
        Ok(new)
    }

    /// Without the pins that `plan` has no use for. Nothing is looked up.
    pub fn trimmed(mut self, plan: &Plan) -> Self {
        let wanted = wanted_packages(plan);
        self.packages.retain(|entry| {
            wanted.contains_key(&(entry.platform, entry.spec.as_str())) || (entry.tool && entry.platform != plan.host)
        });
        self.images.retain(|image| {
            plan.variants
                .iter()
                .any(|it| it.platform == image.platform && plan.names.base_image(it) == Some(&image.reference))
        });
        self
    }

    /// Of the pins alone, however the file is laid out.
    pub fn digest(&self) -> Sha256 {
        let packages = self.packages.iter().map(|entry| entry.package.sha256);
        Sha256::of(text::join(packages.chain(self.images.iter().map(|image| image.sha256)), " "))
    }

    pub fn write(&self, settings: &Settings) -> Result<()> {
        files::write(&settings.lock_path.clone(), format!("{HEADER}{}", toml::to_string(self)?))
    }

    /// The lock as it is stored. Without a file it is empty.
    pub fn read(settings: &Settings) -> Result<Self> {
        let channel = settings.sdk_channel.clone();
        let path = settings.lock_path.clone();
        if !path.exists() {
            return Ok(Self { channel, ..Self::default() });
        }
        let mend = "restore it from version control, or delete it and run `xtask-dist sdk lock`";
        Ok(Self {
            channel,
            ..crate::sys::toml_file::TomlFormat { version_key: "version", version: VERSION, repair_help: mend }
                .read(&path)?
        })
    }

    fn channel_of<'a>(&'a self, spec: &'a PackageSpec) -> &'a str {
        spec.channel().unwrap_or(&self.channel)
    }

    fn entry(&self, spec: &PackageSpec, platform: Platform) -> Option<&Entry> {
        let same = |entry: &&Entry| entry.spec == spec.text() && entry.package.channel == self.channel_of(spec);
        self.packages.iter().filter(same).find(|entry| entry.platform == platform)
    }

    pub fn package(&self, spec: &PackageSpec, platform: Platform) -> Result<&Package> {
        match self.entry(spec, platform) {
            Some(entry) => Ok(&entry.package),
            None => bail!("the lock has no pin for `{}`\nhelp: run `xtask-dist sdk lock`", spec.text()),
        }
    }

    pub fn image(&self, reference: &str, platform: Platform) -> Option<Sha256> {
        self.images
            .iter()
            .find(|image| image.reference == reference && image.platform == platform)
            .map(|image| image.sha256)
    }
}

/// Each spec by platform, and whether it is wanted only as a tool.
fn wanted_packages(plan: &Plan) -> BTreeMap<(Platform, &str), (&PackageSpec, bool)> {
    let parts = || plan.variants.iter().flat_map(|variant| variant.values.iter().map(|part| (variant.platform, part)));
    let tools = parts().map(|(_, part)| part).chain(&plan.jdk);
    let mut wanted = BTreeMap::new();
    for spec in tools.flat_map(|part| &part.sdk.tools) {
        wanted.insert((plan.host, spec.text()), (spec, true));
    }
    for (platform, part) in parts() {
        wanted.extend(part.sdk.packages.iter().flatten().map(|spec| ((platform, spec.text()), (spec, false))));
    }
    wanted
}
