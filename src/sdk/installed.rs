//! A variant's SDK as it lies on this machine.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::cache::Cache;
use super::pins::{Pins, key, resolve_path};
use super::tree::Tree;
use crate::plan::axis_value::AxisValue;
use crate::plan::platform::Platform;
use crate::sys::digest::Sha256;
use crate::sys::error::ConfigError;
use crate::sys::files;
use crate::sys::license;
use crate::sys::version::NumericVersion;

pub struct Sdk {
    pub pins: Pins,
    platform: Platform,
    fetched: Tree,
    base: Tree,
    pub tools: Tree,
    paths: BTreeMap<String, PathBuf>,
}

impl Sdk {
    pub fn install(pins: Pins, platform: Platform, cache: &Cache) -> Result<Self> {
        let paths = pins.paths.iter().map(|(key, text)| Ok((key.clone(), resolve_path(text, &cache.project)?)));
        let paths = paths.collect::<Result<_>>()?;
        let (fetched, base, tools) =
            (cache.prefix(&pins.sdk)?, cache.prefix(&pins.sysroot)?, cache.prefix(&pins.tools)?);
        Ok(Self { pins, platform, fetched, base, tools, paths })
    }

    /// What `{sdk}` means in a value's definition.
    pub fn root_of(&self, part: &AxisValue) -> &Path {
        let fetched = if part.is_platform() { &self.base } else { &self.fetched };
        let is_bare = part.sdk.packages.is_none() && part.sdk.archive.is_none() && !part.is_platform();
        self.paths.get(&key(part)).map_or(if is_bare { self.main_root() } else { &fetched.root }, PathBuf::as_path)
    }

    /// The folder of all that was fetched or, if nothing was, the first installed toolkit.
    pub fn main_root(&self) -> &Path {
        self.roots()[0]
    }

    /// The folders of all SDKs but the platform's.
    pub fn roots(&self) -> Vec<&Path> {
        let paths: Vec<&Path> =
            self.paths.iter().filter(|(key, _)| !key.starts_with("platform-")).map(|(_, path)| &**path).collect();
        let fetched = (!self.pins.sdk.is_empty() || paths.is_empty()).then_some(&*self.fetched.root);
        fetched.into_iter().chain(paths).collect()
    }

    /// The folder of the platform's packages.
    pub fn base_root(&self) -> &Path {
        self.paths.iter().find(|(key, _)| key.starts_with("platform-")).map_or(&self.base.root, |(_, path)| path)
    }

    /// The platform's sysroot, given its `sysroot` key. A platform without packages has none.
    pub fn sysroot(&self, pattern: Option<&str>) -> Option<PathBuf> {
        let dir = PathBuf::from(pattern?.replace("{sdk}", &self.base_root().to_string_lossy()));
        dir.is_absolute().then(|| fs_err::canonicalize(dir).ok())?
    }

    fn existing(&self, below: &[&str]) -> Vec<PathBuf> {
        let below = || below.iter().map(|dir| dir.replace("{arch}", self.platform.names().arch));
        self.roots().iter().flat_map(|root| below().map(|dir| root.join(dir))).filter(|dir| dir.is_dir()).collect()
    }

    pub fn lib_dirs(&self) -> Vec<PathBuf> {
        self.existing(&["targets/{arch}-linux/lib", "lib64", "lib/{arch}-linux-gnu", "lib/intel64", "lib"])
    }

    /// Where these run-time libraries lie: in the SDK, or like libgomp among the platform's packages.
    pub fn runtime_dirs<'a>(&self, mut libraries: impl Iterator<Item = &'a str>) -> Vec<PathBuf> {
        let platforms = self.base_root().join("lib");
        self.lib_dirs()
            .into_iter()
            .chain(libraries.any(|name| platforms.join(name).exists()).then_some(platforms))
            .collect()
    }

    /// Stand-ins for the driver's libraries, to link against and never to ship.
    pub fn stub_dirs(&self) -> Vec<PathBuf> {
        self.lib_dirs().iter().map(|dir| dir.join("stubs")).filter(|dir| dir.is_dir()).collect()
    }

    pub fn include_dirs(&self) -> Vec<PathBuf> {
        self.existing(&["targets/{arch}-linux/include", "include"])
    }

    pub fn bin_dirs(&self) -> Vec<PathBuf> {
        self.existing(&["bin"])
    }

    /// The file that a library's name leads to, among the SDKs and then the platform's packages.
    pub fn library(&self, name: &str) -> Option<PathBuf> {
        let dirs = self.lib_dirs().into_iter().chain([self.base_root().join("lib")]);
        let real = dirs.filter_map(|dir| fs_err::canonicalize(dir.join(name)).ok());
        real.into_iter().find(|path| path.is_file() && !path.parent().is_some_and(|dir| dir.ends_with("stubs")))
    }

    /// The licence texts that go with a file of the SDK, each with its name below `licenses/`.
    pub fn licenses_of(&self, file: &Path) -> Result<Vec<license::LicenseFile>> {
        let mut found =
            [&self.fetched, &self.base].iter().map(|tree| tree.licenses_of(file)).collect::<Result<Vec<_>>>()?.concat();
        for (key, root) in self.paths.iter().filter(|(_, root)| file.starts_with(root)) {
            let texts = license::nearest_files(&[root, &root.join("licensing"), &root.join("doc")])?;
            found.extend(texts.into_iter().map(|path| (format!("{key}/{}", files::name(&path)), path)));
        }
        Ok(found.into_iter().map(|(name, path)| license::LicenseFile { name, path }).collect())
    }

    /// Changes whenever the SDK does. An installed toolkit is judged by the sizes and times of its files.
    pub fn fingerprint(&self) -> Result<Sha256> {
        let mut stats = Vec::new();
        for root in self.paths.values() {
            let dirs = ["bin", "include", "lib", "lib64", "targets"].map(|dir| root.join(dir));
            let below = dirs.iter().flat_map(|dir| walkdir::WalkDir::new(dir).max_depth(4).sort_by_file_name());
            for path in
                files::children(root)?.into_iter().chain(below.filter_map(|entry| Some(entry.ok()?.into_path())))
            {
                if let Some(meta) = path.metadata().ok().filter(std::fs::Metadata::is_file) {
                    stats.push((path.display().to_string(), meta.len(), meta.ctime(), meta.ctime_nsec()));
                }
            }
        }
        Sha256::of_value(&(&self.pins, &self.paths, stats))
    }

    /// Refuses a value that has nothing to fetch, and an installed toolkit of another version.
    pub fn check(&self, parts: &[std::sync::Arc<AxisValue>]) -> Result<()> {
        for part in parts {
            let definition = &part.sdk;
            let first = part.runtime_libs.first().map(String::as_str);
            let Some(root) = self.paths.get(&key(part)) else {
                if definition.packages.is_none()
                    && definition.archive.is_none()
                    && first.is_some_and(|name| self.library(name).is_none())
                {
                    bail!(
                        "there is no package of {} to fetch for this variant\nhelp: set `path`, or `url` and `sha256`, in {}",
                        part.title(),
                        part.table()
                    );
                }
                continue;
            };
            let Ok(wanted) = part.value.parse::<NumericVersion>() else { continue };
            let stated = definition
                .version_files
                .iter()
                .find_map(|file| first_version(&fs_err::read_to_string(root.join(file)).ok()?));
            let found = stated.map_or_else(|| self.library_versions(root, first), |version| vec![version]);
            if let Some(other) =
                found.first().filter(|_| !found.iter().any(|it| it.refines(&wanted) || wanted.refines(it)))
            {
                let error = ConfigError::new(format!("{} holds version {other}, not {}", root.display(), part.title()));
                return Err(error
                    .help(format!("change `path` in {}, or list the version that is installed", part.table()))
                    .into());
            }
        }
        Ok(())
    }

    /// The versions in the real file names of any release of the library `name` below `root`.
    fn library_versions(&self, root: &Path, name: Option<&str>) -> Vec<NumericVersion> {
        let Some((stem, _)) = name.and_then(|name| name.split_once(".so")) else { return Vec::new() };
        let dirs = self.lib_dirs().into_iter().filter(|dir| dir.starts_with(root));
        let found = dirs.flat_map(|dir| files::glob(&dir, &format!("{stem}.so.*")).unwrap_or_default());
        found.filter_map(|path| file_version(&fs_err::canonicalize(path).ok()?)).collect()
    }
}

/// 7.6.5 for `libx.so.7.6.5`.
pub fn file_version(library: &Path) -> Option<NumericVersion> {
    files::name(library).split_once(".so.")?.1.parse().ok()
}

fn first_version(text: &str) -> Option<NumericVersion> {
    text.split(|c: char| !c.is_ascii_digit() && c != '.')
        .filter(|word| word.contains('.'))
        .find_map(|word| word.parse().ok())
}
