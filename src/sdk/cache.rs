//! The cache that runs share. Each entry is made aside and renamed under its own lock, so no kill can poison it.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use anyhow::{Context, Result, bail};

use super::pins::Pin;
use super::tree::Tree;
use super::{Network, Remote, location};
use crate::archive::unpack::{check_links, unpack};
use crate::net::download;
use crate::sys::digest::Sha256;
use crate::sys::disk_cache;
use crate::sys::env;
use crate::sys::file_lock::FileLock;
use crate::sys::files;
use crate::sys::files::TempPath;
use crate::sys::{jobs, progress, text, timings};

const PARALLEL_DOWNLOADS: usize = 6;

#[derive(Clone, Copy)]
pub enum Area {
    Downloads,
    /// Each archive, unpacked once.
    Packages,
    /// The packages of one SDK, hard-linked into one folder.
    Prefixes,
    /// Of base images.
    Blobs,
    /// Deflated files.
    Streams,
    /// Compiled Java loaders.
    Loaders,
    /// Remembered digests and the like, in a folder for each format that they have had.
    Memos,
}

impl Area {
    const ALL: [Self; 7] =
        [Self::Downloads, Self::Packages, Self::Prefixes, Self::Blobs, Self::Streams, Self::Loaders, Self::Memos];
}

pub struct Cache {
    pub root: PathBuf,
    pub remote: Remote,
    /// What relative URLs and paths start from.
    pub(super) project: PathBuf,
    /// Keeps `sdk gc` away while this run may use an entry.
    in_use: FileLock,
    /// Spares a second round of retries for what `prefetch` could not get.
    failed: Mutex<BTreeMap<Sha256, String>>,
}

impl Cache {
    pub fn open(remote: Remote, project: &Path) -> Result<Self> {
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let users = || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
        let root = variable("XTASK_DIST_CACHE").or_else(|| Some(users()?.join("xtask-dist")));
        let root = root.context("there is no home folder for the cache\nhelp: set XTASK_DIST_CACHE")?;
        fs_err::create_dir_all(&root)
            .context("cannot create the cache; XTASK_DIST_CACHE names another folder for it")?;
        let root = fs_err::canonicalize(root)?;
        let in_use = FileLock::shared(&root.join("locks/all"), "the cache")?;
        let cache = Self { root, remote, project: project.to_owned(), in_use, failed: Mutex::default() };
        disk_cache::set_dir(Some(cache.dir(Area::Memos).join("1")));
        Ok(cache)
    }

    pub fn dir(&self, area: Area) -> PathBuf {
        self.root.join(["downloads", "packages", "prefixes", "blobs", "streams", "loaders", "memos"][area as usize])
    }

    pub fn package_dir(&self, pin: &Pin) -> PathBuf {
        self.dir(Area::Packages).join(format!("{}-{}", pin.name(), pin.sha256().short()))
    }

    pub fn prefix_dir(&self, pins: &[Pin]) -> PathBuf {
        let members = text::join(pins.iter().map(|pin| format!("{} {}", pin.name(), pin.sha256())), "\n");
        self.dir(Area::Prefixes).join(Sha256::of(members).short())
    }

    pub fn has(&self, pin: &Pin) -> bool {
        Tree::exists(&self.package_dir(pin))
    }

    /// Fetches what is absent, several at a time. A failure is reported to whoever then needs that package.
    pub fn prefetch<'a>(&self, pins: impl IntoIterator<Item = &'a Pin>) {
        let mut absent = text::unique(pins.into_iter().filter(|pin| !self.has(pin)));
        // Taken from the end, so the largest, which decides the total time, starts first.
        absent.sort_by_key(|pin| pin.package().map_or(u64::MAX, |package| package.size));
        let workers = absent.len().min(PARALLEL_DOWNLOADS);
        let queue = Mutex::new(absent);
        let next = || jobs::lock(&queue).pop();
        std::thread::scope(|scope| {
            for _ in 0..workers {
                scope.spawn(|| {
                    while let Some(pin) = next() {
                        if let Err(error) = self.package(pin) {
                            jobs::lock(&self.failed).insert(pin.sha256(), format!("{error:#}"));
                        }
                    }
                });
            }
        });
    }

    /// The packages in one folder.
    pub fn prefix(&self, pins: &[Pin]) -> Result<Tree> {
        self.entry(&self.prefix_dir(pins), "an SDK", |root| {
            self.prefetch(pins);
            Tree::merge(&pins.iter().map(|pin| self.package(pin)).collect::<Result<Vec<_>>>()?, root)
        })
    }

    fn package(&self, pin: &Pin) -> Result<Tree> {
        if let Some(message) = jobs::lock(&self.failed).get(&pin.sha256()) {
            bail!("{message}");
        }
        let (name, dir) = (pin.file_name(), self.package_dir(pin));
        self.entry(&dir, name, |root| {
            let url = match pin {
                Pin::Conda(package) => self.remote.url(&package.channel, &package.file),
                Pin::Url { url, .. } => location(&env::expand(url)?, &self.project)?,
            };
            if self.remote.network == Network::Offline && url.scheme() != "file" {
                bail!("{name} is not in the cache, and --offline forbids fetching it\nhelp: run `xtask-dist sdk fetch` online first");
            }
            let size = pin.package().map(|package| format!(" ({})", text::size(package.size)));
            progress::status("Fetching", format!("{name}{}", size.unwrap_or_default()));
            let archive = self.dir(Area::Downloads).join(format!("{}.partial", files::name(&dir)));
            fs_err::create_dir_all(self.dir(Area::Downloads))?;
            timings::step("download", name, || download::verified(&url, &archive, pin.sha256()))?;
            timings::step("unpack", name, || unpack(&archive, name, root))?;
            if pin.package().is_none() {
                lift_single_folder(root)?;
            }
            Tree::seal(root, pin.name())?;
            files::remove(&archive)
        })
    }

    /// A tree of the tool's own making.
    pub fn tree(&self, dir: &Path, what: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<Tree> {
        self.entry(dir, what, |root| make(root).and_then(|()| Tree::record(root, what)))
    }

    /// Opens the tree at `dir`, after making it if it is absent or damaged.
    fn entry(&self, dir: &Path, what: &str, make: impl FnOnce(&Path) -> Result<()>) -> Result<Tree> {
        if let Some(tree) = Tree::open(dir) {
            return Ok(tree);
        }
        let _lock = FileLock::exclusive(&self.root.join("locks").join(files::name(dir)), what)?;
        if let Some(tree) = Tree::open(dir) {
            return Ok(tree);
        }
        if dir.exists() {
            progress::status("Mending", format!("{what}, which is damaged in the cache"));
        }
        // One name for each entry, so that the next run clears what a killed one left.
        let aside = dir.with_file_name(format!("{}{}", files::TEMP_PREFIX, files::name(dir)));
        files::remove(&aside)?;
        let aside = TempPath::new(|| fs_err::create_dir_all(&aside).map(|()| aside))?;
        make(aside.path())?;
        files::remove(dir)?;
        fs_err::rename(aside.path(), dir)?;
        Tree::open(dir).with_context(|| format!("{} changed while it was being made", dir.display()))
    }

    /// Every entry that is not in `keep`.
    pub fn garbage(&self, keep: &BTreeSet<PathBuf>) -> Result<Garbage> {
        let entries = Area::ALL.iter().map(|area| files::children(&self.dir(*area))).collect::<Result<Vec<_>>>()?;
        let (kept, entries): (Vec<_>, Vec<_>) = entries.concat().into_iter().partition(|path| keep.contains(path));
        let inodes = |paths: &[PathBuf]| -> BTreeMap<u64, u64> {
            let found = paths.iter().flat_map(walkdir::WalkDir::new).filter_map(|entry| entry.ok()?.metadata().ok());
            found.filter(std::fs::Metadata::is_file).map(|meta| (meta.ino(), meta.len())).collect()
        };
        let staying = inodes(&kept);
        let bytes =
            inodes(&entries).into_iter().filter(|(inode, _)| !staying.contains_key(inode)).map(|(_, size)| size).sum();
        Ok(Garbage { entries, bytes })
    }

    /// Waits until no other run uses the cache, then removes every entry that is not in `keep`.
    pub fn collect(self, keep: &BTreeSet<PathBuf>) -> Result<Garbage> {
        self.in_use.upgrade("the cache")?;
        let garbage = self.garbage(keep)?;
        garbage.entries.iter().try_for_each(|path| files::remove(path))?;
        Ok(garbage)
    }
}

pub struct Garbage {
    pub entries: Vec<PathBuf>,
    pub bytes: u64,
}

/// Vendors wrap an archive's `lib/` and `include/` in one folder named for the release.
fn lift_single_folder(root: &Path) -> Result<()> {
    let [only] = &files::children(root)?[..] else { return Ok(()) };
    if only.is_symlink()
        || !only.is_dir()
        || ["lib", "lib64", "include", "bin", "targets", "share"].contains(&files::name(only).as_str())
    {
        return Ok(());
    }
    let aside = root.join(files::TEMP_PREFIX);
    fs_err::rename(only, &aside)?;
    for child in files::children(&aside)? {
        fs_err::rename(&child, root.join(files::name(&child)))?;
    }
    fs_err::remove_dir(aside)?;
    check_links(root)
}
