//! The cache that all runs of one user share.
//!
//! A pin names one package archive and its digest. A prefix is a directory in which several packages are merged. A
//! receipt is the list of an entry's files and checksums, which reveals damage. Each entry is built in a temporary
//! directory and then renamed, under its own lock, so a killed run never leaves a partial entry.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use strum::VariantArray;

use super::garbage::Garbage;
use super::pins::{PackageFile, Pin};
use super::remote::{Network, Remote};
use super::tree::CacheTree;
use super::{entries, location, unpacked, wheel};
use crate::archive::streams::Streams;
use crate::archive::unpack::unpack;
use crate::model::package_spec::PYPI;
use crate::net::download;
use crate::os;
use crate::sys::digest::Sha256;
use crate::sys::error::{Diagnostic, Help};
use crate::sys::file_lock::FileLock;
use crate::sys::files::{self, TempPath};
use crate::sys::{disk_cache, file_digest, jobs, progress, text, timings};

/// The most packages that are downloaded at once.
const PARALLEL_DOWNLOADS: usize = 6;
/// The directory below [`Area::Memos`] for the format that `disk_cache` has in this release.
const MEMO_FORMAT: &str = "1";
/// Part of every prefix's name. It changes when the same packages are merged differently.
const PREFIX_FORMAT: &str = "3";

/// One of the cache's top-level directories. Each file or directory that the tool makes in it is an entry.
#[derive(Clone, Copy, Debug, VariantArray)]
pub enum Area {
    /// Archives that are being downloaded, or whose download was interrupted.
    Downloads,
    /// Each archive, unpacked once.
    Packages,
    /// The packages of one SDK, hard-linked into one directory.
    Prefixes,
    /// The manifests, configurations and layers of base images.
    Blobs,
    /// The deflated form of large files, which is reused between the archives that contain them.
    Streams,
    /// Compiled Java loaders: the generated classes that pick a variant of the library at run time.
    Loaders,
    /// The entries of `disk_cache`, such as digests of files, in a directory for each format that they have had.
    Memos,
}

impl Area {
    fn dir_name(self) -> &'static str {
        match self {
            Self::Downloads => "downloads",
            Self::Packages => "packages",
            Self::Prefixes => "prefixes",
            Self::Blobs => "blobs",
            Self::Streams => "streams",
            Self::Loaders => "loaders",
            Self::Memos => "memos",
        }
    }
}

/// The open cache. No other run removes an entry for as long as this lives.
#[derive(Debug)]
pub struct Cache {
    /// Its directory, with symlinks resolved.
    pub root: PathBuf,
    pub remote: Remote,
    /// The directory from which the relative paths of archives, toolkits and base images start.
    pub(super) project_root: PathBuf,
    /// Whether this user cannot write to it, as in a CI image or on a read-only mount.
    pub is_read_only: bool,
    /// The directory that takes the place of a read-only cache for what a release makes.
    spare: Option<PathBuf>,
    /// A shared lock on the whole cache. `sdk gc` needs it exclusively. A read-only cache may have none.
    in_use: Option<FileLock>,
    /// Why [`Self::prefetch`] could not get a package, by the package's digest. This saves a second round of retries.
    failed: Mutex<BTreeMap<Sha256, Diagnostic>>,
}

impl Cache {
    /// Opens the cache, after creating it if it is missing, and makes `disk_cache` store its entries there.
    pub fn open(remote: Remote, project_root: &Path) -> Result<Self> {
        let root = configured_root()?;
        fs_err::create_dir_all(&root)
            .context("cannot create the cache")
            .help("set XTASK_DIST_CACHE to another directory")?;
        let root = os::canonicalize(root)?;
        let lock_path = root.join("locks/all");
        let is_read_only = !os::is_writable(if lock_path.exists() { &lock_path } else { &root });
        let in_use = if is_read_only {
            FileLock::shared_if_present(&lock_path, "the cache")?
        } else {
            Some(FileLock::shared(&lock_path, "the cache")?)
        };
        let project_root = project_root.to_owned();
        let cache = Self { root, remote, project_root, is_read_only, spare: None, in_use, failed: Mutex::default() };
        disk_cache::set_dirs(vec![cache.dir(Area::Memos).join(MEMO_FORMAT)]);
        Ok(cache)
    }

    /// Makes a read-only cache put compressed files, Java loaders and digests below `dir`.
    pub fn use_spare(&mut self, dir: PathBuf) {
        self.spare = Some(dir);
        let dirs = [self.writable_dir(Area::Memos), self.dir(Area::Memos)];
        disk_cache::set_dirs(dirs.map(|dir| dir.join(MEMO_FORMAT)).into());
    }

    /// Returns the directory of an area, which may not exist yet.
    pub fn dir(&self, area: Area) -> PathBuf {
        self.root.join(area.dir_name())
    }

    /// Returns the directory for the new entries of an area that a release adds to even if nothing is fetched.
    pub fn writable_dir(&self, area: Area) -> PathBuf {
        self.spare.as_ref().unwrap_or(&self.root).join(area.dir_name())
    }

    /// Returns the compressor that keeps its files in the cache.
    pub fn streams(&self) -> Streams {
        Streams::new(self.writable_dir(Area::Streams), self.is_read_only.then(|| self.dir(Area::Streams)))
    }

    /// Fails if the cache is read-only, so that `what` cannot be put into it.
    pub fn require_writable(&self, what: &str) -> Result<()> {
        if self.is_read_only {
            let error = anyhow!("the cache {} is read-only, and has no intact copy of {what}", self.root.display());
            return Err(error.help(
                "run `xtask-dist sdk fetch` where it can be written, or set XTASK_DIST_CACHE to another directory",
            ));
        }
        Ok(())
    }

    /// Returns the entry into which a package is unpacked.
    pub fn package_dir(&self, pin: &Pin) -> PathBuf {
        self.dir(Area::Packages).join(format!("{}-{}", pin.name(), pin.sha256().short()))
    }

    /// Returns the entry in which exactly these packages, in this order, are merged.
    pub fn prefix_dir(&self, pins: &[Pin]) -> PathBuf {
        let members = text::join(pins.iter().map(|pin| format!("{} {}", pin.name(), pin.sha256())), "\n");
        self.dir(Area::Prefixes).join(Sha256::of(format!("{PREFIX_FORMAT}\n{members}")).short())
    }

    /// Checks whether a package has been fetched. This does not check it for damage.
    pub fn has(&self, pin: &Pin) -> bool {
        CacheTree::exists(&self.package_dir(pin))
    }

    /// Fetches the missing packages, several at a time. A failure is only recorded here, and is reported when that
    /// package is opened.
    pub fn prefetch<'a>(&self, pins: impl IntoIterator<Item = &'a Pin>) {
        let mut missing = text::unique(pins.into_iter().filter(|pin| !self.has(pin)));
        // Workers pop from the end, so the largest downloads, which decide the total time, start first. An unknown size
        // counts as the largest.
        missing.sort_by_key(|pin| pin.size().unwrap_or(u64::MAX));
        let threads = missing.len().min(PARALLEL_DOWNLOADS);
        let queue = Mutex::new(missing);
        std::thread::scope(|scope| {
            for _ in 0..threads {
                scope.spawn(|| self.fetch_queued(&queue));
            }
        });
    }

    /// Fetches packages from `queue` until it is empty, and records those that fail.
    fn fetch_queued(&self, queue: &Mutex<Vec<&Pin>>) {
        loop {
            // Unlike `while let`, this unlocks the queue before the download.
            let Some(pin) = jobs::lock(queue).pop() else { return };
            if let Err(error) = self.package(pin) {
                jobs::lock(&self.failed).insert(pin.sha256(), Diagnostic::of(&error));
            }
        }
    }

    /// Opens the directory in which these packages are merged, after fetching and merging them if necessary.
    pub fn prefix(&self, pins: &[Pin]) -> Result<CacheTree> {
        for pin in pins {
            if let Pin::Url { url, .. } = pin {
                location::hide_values(url);
            }
        }
        if self.is_read_only
            && let Some(missing) = pins.iter().find(|pin| !self.has(pin))
            && !CacheTree::exists(&self.prefix_dir(pins))
        {
            self.require_writable(missing.file_name())?;
        }
        self.open_or_make(&self.prefix_dir(pins), "an SDK", |dir| self.merge_packages(pins, dir))
    }

    /// Fetches the packages, and fills the empty directory `dir` with hard links to their files and a receipt.
    fn merge_packages(&self, pins: &[Pin], dir: &Path) -> Result<()> {
        self.prefetch(pins);
        let mut packages = Vec::new();
        for pin in pins {
            packages.push(self.package(pin)?);
        }
        refuse_shadowing_wheels(pins, &packages)?;
        CacheTree::merge(&packages, dir)
    }

    /// Opens an unpacked package, after fetching it if necessary. If its prefetch failed, returns that error without
    /// trying again.
    fn package(&self, pin: &Pin) -> Result<CacheTree> {
        if let Some(failure) = jobs::lock(&self.failed).get(&pin.sha256()) {
            return Err(failure.clone().into());
        }
        self.open_or_make(&self.package_dir(pin), pin.file_name(), |dir| self.download_and_unpack(pin, dir))
    }

    /// Fills the empty directory `dir` with a package's files, its licence texts and its receipt.
    fn download_and_unpack(&self, pin: &Pin, dir: &Path) -> Result<()> {
        let archive = self.download(pin)?;
        let file_name = pin.file_name();
        timings::step("unpack", file_name, || unpack(&archive, file_name, dir))?;
        if matches!(pin, Pin::Url { .. }) {
            // Vendor archives often wrap everything in one top-level directory. Strip it.
            unpacked::lift_single_directory(dir)?;
        }
        unpacked::gather_licenses(dir, pin.name())?;
        match pin.package().and_then(PackageFile::wheel) {
            Some((_, version)) => wheel::lay_out(dir, version)?,
            None => unpacked::lay_out_conda_package(dir)?,
        }
        CacheTree::write_receipt(dir, pin.name())?;
        files::remove(&archive)
    }

    /// Downloads a package's archive, or the rest of it, checks its digest, and returns its path.
    fn download(&self, pin: &Pin) -> Result<PathBuf> {
        let archive = self.download_path(pin);
        files::create_parent(&archive)?;
        let source = match pin {
            Pin::Package(package) if package.channel == PYPI => {
                // Locking a wheel downloads it.
                if !archive.is_file() || file_digest::sha256(&archive)? != package.sha256 {
                    self.announce_download(pin, true)?;
                    timings::step("download", pin.file_name(), || wheel::download(package, &archive, self))?;
                }
                return Ok(archive);
            }
            Pin::Package(package) => self.remote.url(&package.channel, &package.file).into(),
            Pin::Url { url, .. } => location::expand(url, &self.project_root)?,
        };
        self.announce_download(pin, source.url.scheme() != "file")?;
        timings::step("download", pin.file_name(), || download::verified(&source, &archive, pin.sha256()))?;
        Ok(archive)
    }

    /// Returns where a package's archive is until it has been unpacked.
    pub(super) fn download_path(&self, pin: &Pin) -> PathBuf {
        self.dir(Area::Downloads).join(format!("{}.partial", files::name(&self.package_dir(pin))))
    }

    /// Says that a package is being fetched, or fails if that `needs_network` and the run is offline.
    fn announce_download(&self, pin: &Pin, needs_network: bool) -> Result<()> {
        let file_name = pin.file_name();
        if self.remote.network == Network::Offline && needs_network {
            let error = anyhow!("{file_name} is not in the cache, and --offline forbids fetching it");
            return Err(error.help("run `xtask-dist sdk fetch` online first"));
        }
        match pin.size() {
            Some(size) => progress::status("Fetching", format!("{file_name} ({})", text::size(size))),
            None => progress::status("Fetching", file_name),
        }
        Ok(())
    }

    /// Opens the entry at `dir`, whose files this tool makes itself. Messages call it `what`.
    ///
    /// If the entry is missing or damaged, `make` first writes its files into an empty directory.
    pub fn tree(&self, dir: &Path, what: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<CacheTree> {
        self.open_or_make(dir, what, |new_dir| {
            make(new_dir)?;
            CacheTree::write_receipt(new_dir, what)
        })
    }

    /// Opens the entry at `dir`, which has the files of `base` and those that `make` writes into an empty directory.
    pub fn extended_tree(
        &self,
        dir: &Path,
        base: CacheTree,
        what: &str,
        make: impl FnOnce(&Path) -> Result<()>,
    ) -> Result<CacheTree> {
        self.open_or_make(dir, what, |new_dir| {
            let added = files::temp_dir_beside(&new_dir.join("added"))?;
            make(added.path())?;
            CacheTree::write_receipt(added.path(), what)?;
            let added_tree =
                CacheTree::open(added.path()).with_context(|| format!("{what} changed while it was made"))?;
            CacheTree::merge(&[base, added_tree], new_dir)
        })
    }

    /// Works like [`Self::tree`], except that `make` must also write the receipt.
    fn open_or_make(&self, dir: &Path, what: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<CacheTree> {
        if let Some(tree) = CacheTree::open(dir) {
            return Ok(tree);
        }
        let spare = self.spare.as_ref().filter(|spare| dir.starts_with(spare));
        if spare.is_none() {
            self.require_writable(what)?;
        }
        let _lock = FileLock::exclusive(&spare.unwrap_or(&self.root).join("locks").join(files::name(dir)), what)?;
        // Another run may have made it while this one waited for the lock.
        if let Some(tree) = CacheTree::open(dir) {
            return Ok(tree);
        }
        if dir.exists() {
            progress::status("Repairing", format!("{what}, which is damaged in the cache"));
        }
        let temp = temp_dir_for(dir)?;
        make(temp.path())?;
        files::remove(dir)?;
        fs_err::rename(temp.path(), dir)?;
        CacheTree::open(dir).with_context(|| format!("{} changed while it was being made", dir.display()))
    }

    /// Finds every entry that is not in `keep`, and removes nothing.
    pub fn find_garbage(&self, keep: &BTreeSet<PathBuf>) -> Result<Garbage> {
        let mut all_entries = Vec::new();
        for area in Area::VARIANTS {
            all_entries.extend(self.entries_in(*area)?);
        }
        Ok(Garbage::among(all_entries, keep))
    }

    /// Lists the entries of an area, without anything that the user keeps in the same directory.
    fn entries_in(&self, area: Area) -> Result<Vec<PathBuf>> {
        let dir = self.dir(area);
        match area {
            Area::Downloads => entries::downloads(&dir),
            Area::Packages | Area::Prefixes | Area::Loaders => entries::trees(&dir, &self.root.join("locks")),
            Area::Blobs => entries::image_files(&dir),
            Area::Streams => entries::streams(&dir),
            Area::Memos => entries::memos(&dir),
        }
    }

    /// Waits until no other run uses the cache, and then removes every entry that is not in `keep`.
    pub fn remove_garbage(self, keep: &BTreeSet<PathBuf>) -> Result<Garbage> {
        if self.is_read_only {
            let error = anyhow!("the cache {} is read-only", self.root.display());
            return Err(error.help("clean it up where it can be written"));
        }
        if let Some(in_use) = &self.in_use {
            in_use.upgrade("the cache")?;
        }
        let garbage = self.find_garbage(keep)?;
        for entry in &garbage.entries {
            files::remove(entry)?;
        }
        Ok(garbage)
    }
}

/// Fails if a wheel has a library that another package has too. Which of the two a build then gets would be chance.
fn refuse_shadowing_wheels(pins: &[Pin], packages: &[CacheTree]) -> Result<()> {
    let libraries: Vec<_> = pins.iter().zip(packages).map(|(pin, package)| (pin, package.library_names())).collect();
    for (wheel, own) in libraries.iter().filter(|(pin, _)| pin.package().and_then(PackageFile::wheel).is_some()) {
        for (other, others) in libraries.iter().filter(|(other, _)| other != wheel) {
            if let Some(name) = own.intersection(others).next() {
                let error = anyhow!("both {} and {} have {name}", wheel.file_name(), other.file_name());
                return Err(error.help("remove one of the two from `packages`"));
            }
        }
    }
    Ok(())
}

/// Returns the cache's directory: `XTASK_DIST_CACHE` if it is set, and otherwise `xtask-dist` in the user's cache
/// directory.
fn configured_root() -> Result<PathBuf> {
    // `env::var` would ignore a path that is not UTF-8.
    if let Some(dir) = std::env::var_os("XTASK_DIST_CACHE")
        && !dir.is_empty()
    {
        return Ok(PathBuf::from(dir));
    }
    match dirs::cache_dir() {
        Some(dir) => Ok(dir.join("xtask-dist")),
        None => Err(anyhow!("there is no home directory for the cache").help("set XTASK_DIST_CACHE")),
    }
}

/// Creates the empty directory in which `entry` is built. The caller must hold that entry's lock.
///
/// The name depends only on the entry, so that the next run removes whatever a killed run left behind.
fn temp_dir_for(entry: &Path) -> Result<TempPath> {
    let path = entry.with_file_name(format!("{}{}", files::TEMP_PREFIX, files::name(entry)));
    files::remove(&path)?;
    let temp = TempPath::new(|| {
        fs_err::create_dir_all(&path)?;
        Ok(path)
    })?;
    Ok(temp)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// An offline cache in `root`. Unlike [`Cache::open`], this changes no process-wide state.
    fn offline_cache(root: &Path) -> Cache {
        Cache {
            root: root.to_owned(),
            remote: Remote::new(Network::Offline, None, root).unwrap(),
            project_root: root.to_owned(),
            is_read_only: false,
            spare: None,
            in_use: None,
            failed: Mutex::default(),
        }
    }

    fn failure_to_fetch(url: &str) -> Diagnostic {
        let dir = files::private_temp_dir().unwrap();
        let pin = Pin::Url { name: "kit-1".to_owned(), url: url.to_owned(), sha256: Sha256::of("kit") };
        Diagnostic::of(&offline_cache(dir.path()).prefix(&[pin]).unwrap_err())
    }

    #[test]
    fn a_failed_prefetch_keeps_its_help_and_its_exit_code() {
        let offline = failure_to_fetch("https://example.org/kit.tar.gz");
        assert_eq!(offline.message, "kit.tar.gz is not in the cache, and --offline forbids fetching it");
        assert_eq!(offline.help, ["run `xtask-dist sdk fetch` online first"]);
        assert!(!offline.is_config_error);
        assert!(failure_to_fetch("ftp://example.org/kit.tar.gz").is_config_error);
    }

    #[test]
    fn an_entry_is_made_once_and_a_failure_leaves_nothing() {
        let dir = files::private_temp_dir().unwrap();
        let cache = offline_cache(dir.path());
        let entry = cache.dir(Area::Loaders).join("entry");
        assert!(cache.tree(&entry, "it", |_| Err(anyhow!("no compiler"))).is_err());
        assert!(files::children(&cache.dir(Area::Loaders)).unwrap().is_empty());

        cache.tree(&entry, "it", |dir| files::write(&dir.join("file"), "first")).unwrap();
        let tree = cache.tree(&entry, "it", |dir| files::write(&dir.join("file"), "second")).unwrap();
        assert_eq!(fs_err::read_to_string(tree.root.join("file")).unwrap(), "first");
    }
}
