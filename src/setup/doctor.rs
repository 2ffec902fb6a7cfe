//! Finds all that a release of some variants needs and this host lacks. It fetches and builds nothing.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::build::cargo::features;
use crate::host::{Host, rule};
use crate::pipeline::project::Project;
use crate::plan::variant::Variant;
use crate::project::core::Builder;
use crate::project::core::Core;
use crate::sdk::Network;
use crate::sdk::cache::Cache;
use crate::sdk::installed::Sdk;
use crate::sdk::lock::{LockFile, LockMode};
use crate::sdk::pins::{Pin, Pins};
use crate::sys::env;
use crate::sys::error::Diagnostic;
use crate::sys::{process, text};

/// For each byte of a package: the download, and its files, which are up to six times as large but mostly under three.
const UNPACKED: u64 = 4;
/// For each byte of an SDK: its deflated libraries in the cache, in the image, and in `dist/repo`.
const PACKAGED: u64 = 3;
/// For a variant's work folder, stage and packages, if its core is small.
const BUILT: u64 = 100 << 20;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Level {
    /// A release would fail.
    Missing,
    Note,
}

#[derive(Serialize)]
pub struct Finding {
    pub level: Level,
    pub problem: String,
    pub fix: String,
    /// With none, it holds for all.
    pub variants: Vec<String>,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Findings {
    /// `message` is a problem, then `help:` and the fix, as errors have them.
    fn add(&mut self, level: Level, variant: Option<&Variant>, message: impl AsRef<str>) {
        let (problem, fix) = message.as_ref().split_once("\nhelp: ").unwrap_or((message.as_ref(), ""));
        let variants = variant.map(|it| it.name.to_string()).into_iter().collect();
        match self.0.iter_mut().find(|known| known.problem == problem) {
            Some(known) => known.variants = text::unique([known.variants.clone(), variants].concat()),
            None => self.0.push(Finding { level, problem: problem.to_owned(), fix: fix.to_owned(), variants }),
        }
    }

    fn check<T, E: Into<anyhow::Error>>(&mut self, variant: Option<&Variant>, result: Result<T, E>) -> Option<T> {
        result.map_err(|error| self.add(Level::Missing, variant, Diagnostic::of(&error.into()).render())).ok()
    }

    fn program(&mut self, level: Level, variant: Option<&Variant>, name: &str, purpose: &str, package: &str) {
        if process::find(name).is_none() {
            self.add(level, variant, format!("`{name}` is not installed, and {purpose}\nhelp: install {package}"));
        }
    }
}

pub fn examine(project: &Project, variants: &[&Variant]) -> Result<Vec<Finding>> {
    let (mut findings, host) = (Findings::default(), Host::detect()?);
    project.sources()?;
    let cache = findings.check(None, project.cache());
    for variant in variants {
        tools(project.core()?, variant, &mut findings);
        sdks(variant, cache.as_ref(), &mut findings);
        match variant.settings.runner.first().filter(|_| variant.platform != host.platform) {
            Some(runner) => findings.program(
                Level::Note,
                Some(variant),
                runner,
                &format!("without it {} stays untested", variant.platform),
                "qemu-user, or set `runner`",
            ),
            None => rule::fit(&variant.needs, &host).err().into_iter().for_each(|reason| {
                let fix = "run `xtask-dist test --stage` on a host that fits, or publish with --allow-untested";
                findings.add(
                    Level::Note,
                    Some(variant),
                    format!("it stays untested here, as it {reason}\nhelp: {fix}"),
                );
            }),
        }
    }
    if let Some(cache) = &cache {
        downloads(project, variants, cache, &mut findings);
    }
    let settings = &project.plan.settings;
    let build = match &project.core()?.builder {
        Builder::Command(words) => Some(words),
        Builder::Cargo(_) => None,
    };
    let commands =
        build.into_iter().chain(&settings.core.tests.command).chain(settings.frontends.iter().map(|it| &it.command));
    for name in
        commands.filter_map(|words| words.first()).filter(|name| !project.plan.settings.root.join(name).is_file())
    {
        findings.program(Level::Missing, None, name, "matrix.toml runs it", "it");
    }
    if settings.signing.is_some() {
        findings.program(Level::Missing, None, "gpg", "[sign] needs it", "GnuPG");
    }
    findings.0.sort_by_key(|finding| finding.level);
    Ok(findings.0)
}

fn tools(core: &Core, variant: &Variant, findings: &mut Findings) {
    if let Builder::Cargo(krate) = &core.builder {
        for part in &variant.values {
            findings.check(Some(variant), features(part, krate));
        }
    }
    let named = |variable: &str, default: &str| {
        std::env::var(variable)
            .ok()
            .and_then(|it| Some(it.split_whitespace().last()?.to_owned()))
            .unwrap_or(default.to_owned())
    };
    match variant.settings.cc.as_ref().map(|it| &it.command) {
        // A fetched compiler comes with its binutils.
        Some(cc) if cc.contains('{') => return,
        Some(cc) => {
            findings.program(Level::Missing, Some(variant), cc, "it is the variant's C compiler", "it, or change `cc`")
        }
        None => findings.program(Level::Missing, None, &named("CC", "cc"), "every build links with it", "gcc or clang"),
    }
    for name in ["ld", "objcopy", "ar"] {
        findings.program(Level::Missing, None, name, "it seals the libraries", "binutils");
    }
    if variant.settings.components.iter().any(|name| name == "nvcc") && variant.settings.cxx.is_none() {
        findings.program(Level::Missing, Some(variant), &named("CXX", "c++"), "nvcc needs it", "g++");
    }
}

fn sdks(variant: &Variant, cache: Option<&Cache>, findings: &mut Findings) {
    if variant.needs.gpu.is_some() && variant.settings.runtime_libs.is_empty() {
        findings.add(
            Level::Note,
            Some(variant),
            "it is a GPU variant with no toolkit\nhelp: list a version in `cuda` of [matrix]",
        );
    }
    for part in &variant.values {
        let definition = &part.sdk;
        part.env
            .values()
            .chain(definition.archive.iter().map(|it| &it.url))
            .for_each(|text| drop(findings.check(Some(variant), env::expand(text))));
        if let Some(lacks) = definition.lacks.as_ref().filter(|_| definition.packages.is_some()) {
            let message = format!(
                "the {} that is fetched has no {lacks}\nhelp: if the core needs those, give {} the `path` of a full install",
                part.title(),
                part.table()
            );
            findings.add(Level::Note, Some(variant), message);
        }
        let others = || variant.values.iter().filter(|other| other.sdk.path.is_some());
        let is_unfetchable =
            definition.packages.is_none() && definition.archive.is_none() && !part.runtime_libs.is_empty();
        if let Some(cache) = cache.filter(|_| definition.path.is_some() || is_unfetchable) {
            // With no packages in the pins, this only looks at what is installed.
            let installed = if definition.path.is_some() { vec![part] } else { others().collect() };
            let sdk = Sdk::install(Pins::installed(installed), variant.platform, cache);
            findings.check(Some(variant), sdk.and_then(|sdk| sdk.check(std::slice::from_ref(part))));
        }
    }
}

fn downloads(project: &Project, variants: &[&Variant], cache: &Cache, findings: &mut Findings) {
    let plan = &project.plan;
    if LockFile::sync(plan, cache, LockMode::Locked).is_err()
        && findings.check(None, LockFile::read(&plan.settings)).is_some()
    {
        let is_stuck = project.options.locked || project.options.network == Network::Offline;
        let message = "matrix.lock does not fit the matrix yet, so the size of what it lacks is unknown\nhelp: run `xtask-dist sdk lock`";
        findings.add(if is_stuck { Level::Missing } else { Level::Note }, None, message);
    }
    let Ok(lock) = LockFile::read(&plan.settings) else { return };
    let of_variants: Vec<Pins> =
        variants.iter().filter_map(|it| Pins::of(&it.values, it.platform, plan.host, &lock).ok()).collect();
    let jdk = Pins::of_jdk(plan, &lock).unwrap_or_default();
    let size = |pins: &mut dyn Iterator<Item = &Pin>| pins.filter_map(|pin| Some(pin.package()?.size)).sum::<u64>();
    let absent = size(
        &mut text::unique(of_variants.iter().chain([&jdk]).flat_map(Pins::all).filter(|pin| !cache.has(pin)))
            .into_iter(),
    );
    if absent > 0 {
        let level = if project.options.network == Network::Offline { Level::Missing } else { Level::Note };
        findings.add(
            level,
            None,
            format!("{} of SDKs are not in the cache yet\nhelp: run `xtask-dist sdk fetch`", text::size(absent)),
        );
    }
    let shipped = size(&mut of_variants.iter().flat_map(|pins| &pins.sdk));
    let needs = [(&cache.root, absent * UNPACKED), (&project.out, shipped * PACKAGED + BUILT * variants.len() as u64)];
    let mut disks: BTreeMap<u64, (&Path, u64, u64)> = BTreeMap::new();
    for (dir, bytes) in needs {
        let nearest = dir.ancestors().find(|dir| dir.exists()).unwrap_or(dir);
        if let Some((meta, disk)) = nearest.metadata().ok().zip(rustix::fs::statvfs(nearest).ok()) {
            disks.entry(meta.dev()).or_insert((dir, disk.f_bavail.saturating_mul(disk.f_frsize), 0)).2 += bytes;
        }
    }
    for (dir, free, needed) in disks.into_values() {
        let message = format!(
            "the disk of {} has {} free, and a release needs about {}",
            dir.display(),
            text::size(free),
            text::size(needed)
        );
        let fix = "\nhelp: run `xtask-dist sdk gc`, or use another disk with XTASK_DIST_CACHE and --out";
        if free < needed {
            findings.add(Level::Missing, None, message + fix)
        } else {
            findings.add(Level::Note, None, message)
        }
    }
}
