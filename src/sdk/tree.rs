//! A folder of the cache, with a receipt that lets any damage to it be noticed.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use crate::sys::digest::each_chunk;
use crate::sys::license;
use crate::sys::{files, json};

const RECEIPT: &str = ".receipt.json";
/// Where each package's licence texts are gathered, in a folder of its name.
const LICENSES: &str = ".licenses";
/// Every file gets this time, so that `stat` shows whether it was written since.
const TIME: u64 = 946_684_800;

#[derive(Clone, Serialize, Deserialize)]
struct Item {
    /// Size and CRC-32. A link has neither.
    file: Option<(u64, u32)>,
    package: String,
}

#[derive(Serialize, Deserialize)]
struct Receipt {
    items: BTreeMap<PathBuf, Item>,
}

pub struct Tree {
    pub root: PathBuf,
    receipt: Receipt,
}

impl Tree {
    /// The tree at `root`, if all of it is as it was made.
    pub(super) fn open(root: &Path) -> Option<Self> {
        let (path, mut was_read) = (root.join(RECEIPT), false);
        let (checked, receipt) = (changed(&path.metadata().ok()?), json::read::<Receipt>(&path).ok()?);
        for (place, item) in &receipt.items {
            let file = root.join(place);
            let meta = file.symlink_metadata().ok()?;
            match item.file {
                None => meta.is_symlink().then_some(())?,
                Some((size, _)) if meta.len() != size => return None,
                Some(_) if meta.mtime().unsigned_abs() == TIME && changed(&meta) < checked => {}
                // A file that was copied, restored or linked since has other times, and may still be whole.
                Some(expected) => {
                    measure(&file).ok().filter(|found| *found == expected)?;
                    (meta.mtime().unsigned_abs() != TIME).then(|| stamp(&file));
                    was_read = true;
                }
            }
        }
        if was_read {
            stamp(&path);
        }
        Some(Self { root: root.to_owned(), receipt })
    }

    pub(super) fn exists(root: &Path) -> bool {
        root.join(RECEIPT).is_file()
    }

    /// Gathers the licences of a freshly unpacked package, and writes its receipt.
    pub(super) fn seal(root: &Path, package: &str) -> Result<()> {
        let licenses = root.join(LICENSES).join(package);
        for path in files::walk(root)?.into_iter().filter(|path| root.join(path).is_file()) {
            let in_folder = path.iter().any(|part| part == "licenses");
            let name = match path.strip_prefix("info/licenses") {
                Ok(below) => below.to_owned(),
                Err(_) if path.starts_with("info") => continue,
                Err(_) if in_folder || license::is_license_file(&path) || files::name(&path).contains("EULA") => {
                    files::name(&path).into()
                }
                Err(_) => continue,
            };
            if !licenses.join(&name).exists() {
                files::copy(&root.join(&path), &licenses.join(name))?;
            }
        }
        files::remove(&root.join("info"))?;
        Self::record(root, package)
    }

    pub(super) fn record(root: &Path, package: &str) -> Result<()> {
        let mut items = BTreeMap::new();
        for path in files::walk(root)? {
            let full = root.join(&path);
            let file = (!full.is_symlink()).then(|| measure(&full).inspect(|_| stamp(&full))).transpose()?;
            items.insert(path, Item { file, package: package.to_owned() });
        }
        json::write(&root.join(RECEIPT), &Receipt { items })
    }

    /// Hard-links packages into the empty folder `root`. Where two have the same file, the later one wins.
    pub(super) fn merge(packages: &[Self], root: &Path) -> Result<()> {
        let mut sources = BTreeMap::new();
        for package in packages {
            sources.extend(package.receipt.items.iter().map(|(path, item)| (path, (package.root.join(path), item))));
        }
        // Links come last, so that no file is written through one.
        let (regular, links): (Vec<_>, Vec<_>) = sources.into_iter().partition(|(_, (_, item))| item.file.is_some());
        let mut items = BTreeMap::new();
        for (path, (source, item)) in regular.into_iter().chain(links) {
            let target = root.join(path);
            let behind_link =
                item.file.is_none() && path.ancestors().skip(1).any(|above| root.join(above).is_symlink());
            if behind_link || target.is_dir() {
                continue;
            }
            fs_err::create_dir_all(target.parent().unwrap_or(root))?;
            if item.file.is_none() {
                fs_err::os::unix::fs::symlink(fs_err::read_link(&source)?, &target)?;
            } else if fs_err::hard_link(&source, &target).is_err() {
                files::copy(&source, &target)?;
            }
            items.insert(path.clone(), item.clone());
        }
        crate::archive::unpack::check_links(root)?;
        json::write(&root.join(RECEIPT), &Receipt { items })
    }

    /// The licence texts of the package that brought `file`, each with its name below `<package>/`.
    pub fn licenses_of(&self, file: &Path) -> Result<Vec<(String, PathBuf)>> {
        let real = fs_err::canonicalize(file)?;
        let Some(item) = real.strip_prefix(&self.root).ok().and_then(|path| self.receipt.items.get(path)) else {
            return Ok(Vec::new());
        };
        let dir = self.root.join(LICENSES).join(&item.package);
        Ok(files::walk(&dir)?
            .iter()
            .map(|path| (format!("{}/{}", item.package, path.display()), dir.join(path)))
            .collect())
    }
}

fn measure(path: &Path) -> Result<(u64, u32)> {
    let (mut size, mut crc) = (0, crc32fast::Hasher::new());
    each_chunk(fs_err::File::open(path)?, |chunk| {
        size += chunk.len() as u64;
        crc.update(chunk);
    })?;
    Ok((size, crc.finalize()))
}

/// In a cache of another user's this fails, and the file is then read in full each time.
fn stamp(path: &Path) {
    let _ = fs_err::File::open(path).and_then(|file| file.file().set_modified(UNIX_EPOCH + Duration::from_secs(TIME)));
}

/// When the file was last written, stamped or linked. That of a receipt says when its tree was last found whole.
fn changed(meta: &std::fs::Metadata) -> (i64, i64) {
    (meta.ctime(), meta.ctime_nsec())
}
