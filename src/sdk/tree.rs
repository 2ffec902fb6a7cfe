//! A directory of the cache, with a receipt that lists its files so that any damage to them is noticed.
//!
//! The receipt holds each file's size and CRC-32. To avoid reading every file on every run, files get a fixed
//! modification time, and a file is read only if its timestamps show that it was touched since the last check.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::layout;
use crate::archive::unpack::check_links;
use crate::os;
use crate::sys::crc::SizeAndCrc;
use crate::sys::license::LicenseFile;
use crate::sys::{files, json};

/// The receipt's file name, at the top of its tree.
const RECEIPT: &str = ".receipt.json";
/// The modification time that every file gets, so that `stat` shows whether it was written since. It is 2000-01-01.
const FIXED_TIME: u64 = 946_684_800;

/// A directory of the cache that was found complete and undamaged.
#[derive(Debug)]
pub struct CacheTree {
    pub root: PathBuf,
    receipt: Receipt,
}

/// Every file and symlink of a tree, by its path below the root.
#[derive(Debug, Serialize, Deserialize)]
struct Receipt {
    items: BTreeMap<PathBuf, ReceiptItem>,
}

/// What a receipt says about one file or symlink.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct ReceiptItem {
    /// The checksum of a file. A symlink has none.
    file: Option<SizeAndCrc>,
    /// The name of the package that it came from. It is empty for a link of [`layout`].
    package: String,
}

/// A file's ctime: when it was last written, linked or given a new modification time. Without one, files are read.
type ChangeTime = Option<(i64, i64)>;

/// How a file or symlink compares with its item in the receipt.
#[derive(Clone, Copy, Debug)]
enum ItemState {
    /// `stat` alone shows that it is intact.
    Untouched,
    /// It had to be read, and is intact.
    Verified,
    /// It is missing or different.
    Damaged,
}

/// A file or symlink that one package contributes to a merged tree.
#[derive(Debug)]
struct MergeSource<'a> {
    package_root: &'a Path,
    item: &'a ReceiptItem,
}

impl CacheTree {
    /// Opens the tree at `root`. Returns `None` if the receipt is unreadable, or if anything that it lists is missing
    /// or changed. Extra files and the targets of symlinks are not checked.
    pub(super) fn open(root: &Path) -> Option<Self> {
        let receipt_path = root.join(RECEIPT);
        // The receipt's own change time says when the tree was last found intact.
        let last_checked = os::file_facts(&receipt_path.metadata().ok()?).changed;
        let receipt: Receipt = json::read(&receipt_path).ok()?;
        let mut has_read_files = false;
        for (path, item) in &receipt.items {
            match check_item(&root.join(path), item, last_checked) {
                ItemState::Untouched => {}
                ItemState::Verified => has_read_files = true,
                ItemState::Damaged => return None,
            }
        }
        if has_read_files {
            // This moves the receipt's change time past that of the files, so the next run does not reread them.
            set_fixed_time(&receipt_path);
        }
        Some(Self { root: root.to_owned(), receipt })
    }

    /// Checks whether a tree was made at `root`. It may have been damaged since.
    pub(super) fn exists(root: &Path) -> bool {
        root.join(RECEIPT).is_file()
    }

    /// Writes a receipt that lists everything in `root` as coming from `package`, and gives each file the fixed time.
    pub(super) fn write_receipt(root: &Path, package: &str) -> Result<()> {
        let mut items = BTreeMap::new();
        for path in files::walk(root)? {
            let full_path = root.join(&path);
            let mut item = ReceiptItem { file: None, package: package.to_owned() };
            if !full_path.is_symlink() {
                item.file = Some(SizeAndCrc::of_file(&full_path)?);
                set_fixed_time(&full_path);
            }
            items.insert(path, item);
        }
        json::write(&root.join(RECEIPT), &Receipt { items })
    }

    /// Makes the empty directory `root` a tree of hard links to the packages' files, with the links of [`layout`].
    ///
    /// Where two packages have the same path, the later one wins. A path is skipped if a directory is already there, or
    /// if it is a symlink below another symlink. Fails if any symlink points outside `root`.
    pub(super) fn merge(packages: &[Self], root: &Path) -> Result<()> {
        let mut sources = BTreeMap::new();
        for package in packages {
            for (path, item) in &package.receipt.items {
                sources.insert(path, MergeSource { package_root: &package.root, item });
            }
        }
        // Symlinks come last, so that no file is written through one.
        let regular_files = sources.iter().filter(|(_, source)| !source.is_symlink());
        let symlinks = sources.iter().filter(|(_, source)| source.is_symlink());
        let mut items = BTreeMap::new();
        for (&path, source) in regular_files.chain(symlinks) {
            let is_blocked = (source.is_symlink() && is_below_symlink(root, path)) || root.join(path).is_dir();
            if !is_blocked {
                source.place(path, root)?;
                items.insert(path.clone(), source.item.clone());
            }
        }
        check_links(root)?;
        for link in layout::link_target(root)? {
            items.insert(link, ReceiptItem { file: None, package: String::new() });
        }
        json::write(&root.join(RECEIPT), &Receipt { items })
    }

    /// Returns the names of its libraries, up to the first dot.
    pub(super) fn library_names(&self) -> BTreeSet<String> {
        let in_lib_dir =
            |path: &&PathBuf| path.parent().is_some_and(|dir| dir.ends_with("lib") || dir.ends_with("lib64"));
        let names = self.receipt.items.keys().filter(in_lib_dir).map(|path| files::name(path));
        let libraries = names.filter(|name| name.ends_with(".a") || name.contains(".so"));
        libraries.filter_map(|name| Some(name.split_once('.')?.0.to_owned())).collect()
    }

    /// Returns the name of the package that the file at this canonical path came from, if it is in this tree.
    pub(super) fn package_of(&self, file: &Path) -> Option<&str> {
        Some(&self.receipt.items.get(file.strip_prefix(&self.root).ok()?)?.package)
    }

    /// Returns the licence texts of the package that `file` came from, named `<package>/<name>`.
    ///
    /// A file outside this tree has none.
    pub(super) fn licenses_of(&self, file: &Path) -> Result<Vec<LicenseFile>> {
        let Some(package) = self.package_of(&os::canonicalize(file)?) else { return Ok(Vec::new()) };
        let dir = license_dir(&self.root, package);
        let mut licenses = Vec::new();
        for name in files::walk(&dir)? {
            licenses.push(LicenseFile { name: format!("{package}/{}", name.display()), path: dir.join(name) });
        }
        Ok(licenses)
    }
}

impl MergeSource<'_> {
    fn is_symlink(&self) -> bool {
        self.item.file.is_none()
    }

    /// Puts the package's file or symlink at the same `path` below `root`. A file is copied if it cannot be linked.
    fn place(&self, path: &Path, root: &Path) -> Result<()> {
        let from = self.package_root.join(path);
        let to = root.join(path);
        fs_err::create_dir_all(to.parent().unwrap_or(root))?;
        if self.is_symlink() {
            os::symlink(fs_err::read_link(&from)?, &to)?;
        } else if fs_err::hard_link(&from, &to).is_err() {
            files::copy(&from, &to)?;
        }
        Ok(())
    }
}

/// Returns the directory of the tree at `root` in which the licence texts of `package` are gathered.
pub(super) fn license_dir(root: &Path, package: &str) -> PathBuf {
    root.join(".licenses").join(package)
}

/// Checks whether any of the directories between `root` and the relative `path` is a symlink.
fn is_below_symlink(root: &Path, path: &Path) -> bool {
    path.ancestors().skip(1).any(|dir| root.join(dir).is_symlink())
}

/// Compares the file or symlink at `path` with its receipt item.
///
/// A file is read only if it was touched since `last_checked`. If it is intact, its fixed time is restored.
fn check_item(path: &Path, item: &ReceiptItem, last_checked: ChangeTime) -> ItemState {
    let Ok(metadata) = path.symlink_metadata() else { return ItemState::Damaged };
    let Some(expected) = item.file else {
        return if metadata.is_symlink() { ItemState::Untouched } else { ItemState::Damaged };
    };
    if metadata.len() != expected.size {
        return ItemState::Damaged;
    }
    let facts = os::file_facts(&metadata);
    let has_fixed_time = facts.modified.0.unsigned_abs() == FIXED_TIME;
    if has_fixed_time && facts.changed < last_checked {
        return ItemState::Untouched;
    }
    // A file that was copied, restored or linked since has other times, and may still be intact.
    if SizeAndCrc::of_file(path).ok() != Some(expected) {
        return ItemState::Damaged;
    }
    if !has_fixed_time {
        set_fixed_time(path);
    }
    ItemState::Verified
}

/// Gives a file the fixed time. In another user's cache this fails, and the file is then read in full on each check.
fn set_fixed_time(path: &Path) {
    if let Ok(file) = fs_err::File::open(path) {
        let _ = file.file().set_modified(UNIX_EPOCH + Duration::from_secs(FIXED_TIME));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Makes the tree `dir/name`, with a licence and a `lib/file` that both contain its name.
    fn package(dir: &Path, name: &str) -> CacheTree {
        let root = fs_err::canonicalize(dir).unwrap().join(name);
        files::write(&root.join("lib/file"), name).unwrap();
        files::write(&license_dir(&root, name).join("LICENSE"), name).unwrap();
        crate::os::symlink("file", root.join("lib/link")).unwrap();
        CacheTree::write_receipt(&root, name).unwrap();
        CacheTree::open(&root).unwrap()
    }

    #[test]
    fn a_receipt_stores_size_and_crc_as_an_array() {
        let dir = files::private_temp_dir().unwrap();
        let tree = package(dir.path(), "123456789");
        let stored: serde_json::Value = json::read(&tree.root.join(RECEIPT)).unwrap();
        // This is the check value in the definition of CRC-32.
        assert_eq!(stored["items"]["lib/file"]["file"], serde_json::json!([9, 0xCBF4_3926_u32]));
        assert!(stored["items"]["lib/link"]["file"].is_null());
    }

    #[test]
    fn a_rewritten_file_is_damage_only_if_its_contents_differ() {
        let dir = files::private_temp_dir().unwrap();
        let root = package(dir.path(), "kit").root;
        fs_err::write(root.join("lib/file"), "kit").unwrap();
        assert!(CacheTree::open(&root).is_some());
        fs_err::write(root.join("lib/file"), "kat").unwrap();
        assert!(CacheTree::open(&root).is_none());
    }

    #[test]
    fn a_file_in_place_of_a_symlink_is_damage() {
        let dir = files::private_temp_dir().unwrap();
        let root = package(dir.path(), "kit").root;
        files::copy(&root.join("lib/file"), &root.join("lib/link")).unwrap();
        assert!(CacheTree::open(&root).is_none());
    }

    #[test]
    fn the_later_package_wins_a_merge_and_its_licence_goes_with_its_file() {
        let dir = files::private_temp_dir().unwrap();
        let packages = [package(dir.path(), "first"), package(dir.path(), "second")];
        let root = packages[0].root.with_file_name("merged");
        fs_err::create_dir(&root).unwrap();
        CacheTree::merge(&packages, &root).unwrap();

        let merged = CacheTree::open(&root).unwrap();
        assert_eq!(fs_err::read_to_string(root.join("lib/link")).unwrap(), "second");
        let expected = LicenseFile { name: "second/LICENSE".to_owned(), path: root.join(".licenses/second/LICENSE") };
        assert_eq!(merged.licenses_of(&root.join("lib/link")).unwrap(), [expected]);
        assert!(merged.licenses_of(&packages[0].root.join("lib/file")).unwrap().is_empty());
    }
}
