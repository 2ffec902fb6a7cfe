//! Files and folders that are whole or absent: written aside, then renamed, under locks.

use std::fs::{Permissions, TryLockError};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result};

use super::interrupt::{self, Unfinished};
use super::progress;

/// Names everything that is being written, so that what a killed run left can be told apart.
pub const ASIDE: &str = ".aside-";

fn parent(path: &Path) -> Result<&Path> {
    let parent = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    fs_err::create_dir_all(parent)?;
    Ok(parent)
}

/// Creates `path` with what `fill` writes. On failure the old file stays.
pub fn write_with<T>(path: &Path, fill: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<T> {
    let failed = || format!("cannot write {}", shown(path));
    let (mut builder, parent) = (tempfile::Builder::new(), parent(path)?);
    builder.prefix(ASIDE).permissions(Permissions::from_mode(0o666));
    // The file is opened once: ext4 would take a second, truncating open as a reason to flush it on closing.
    let mut file = None;
    let aside = Unfinished::new(|| {
        let (opened, path) = builder.tempfile_in(parent)?.keep()?;
        file = Some(opened);
        Ok(path)
    });
    let (aside, file) = (aside.with_context(failed)?, file.with_context(failed)?);
    let mut writer = BufWriter::with_capacity(64 << 10, file);
    let value = fill(&mut writer).with_context(failed)?;
    writer.flush().with_context(failed)?;
    fs_err::rename(aside.path(), path).with_context(failed)?;
    Ok(value)
}

/// Writes `path`, unless it already holds these bytes.
pub fn write(path: &Path, bytes: impl AsRef<[u8]>) -> Result<()> {
    if fs_err::read(path).is_ok_and(|old| old == bytes.as_ref()) {
        return Ok(());
    }
    write_with(path, |writer| Ok(writer.write_all(bytes.as_ref())?))
}

/// Copies a file, with its permissions, into a folder that may not exist yet.
pub fn copy(from: &Path, to: &Path) -> Result<()> {
    parent(to)?;
    remove(to)?;
    fs_err::copy(from, to)?;
    Ok(())
}

/// Makes `to` another name of the file `from`, in place of what it named. It fails across file systems.
pub fn link(from: &Path, to: &Path) -> Result<()> {
    let aside = dir_beside(to)?;
    fs_err::hard_link(from, aside.path().join("new"))?;
    Ok(fs_err::rename(aside.path().join("new"), to)?)
}

/// An empty folder on the same file system as `path`, removed when dropped.
pub fn dir_beside(path: &Path) -> Result<Unfinished> {
    dir_in(parent(path)?)
}

/// An empty temporary folder that only this user can read, removed when dropped.
pub fn scratch() -> Result<Unfinished> {
    let dir = dir_in(&std::env::temp_dir())?;
    fs_err::set_permissions(dir.path(), Permissions::from_mode(0o700))?;
    Ok(dir)
}

fn dir_in(parent: &Path) -> Result<Unfinished> {
    let dir = Unfinished::new(|| Ok(tempfile::Builder::new().prefix(ASIDE).tempdir_in(parent)?.keep()));
    dir.with_context(|| format!("cannot create a folder in {}", shown(parent)))
}

/// Creates the folder `path` with what `fill` puts there. On failure the old folder stays.
pub fn write_dir<T>(path: &Path, fill: impl FnOnce(&Path) -> Result<T>) -> Result<T> {
    let aside = dir_beside(path)?;
    let new = aside.path().join("new");
    fs_err::create_dir(&new)?;
    let value = fill(&new)?;
    let _both_renames = interrupt::hold();
    if path.symlink_metadata().is_ok() {
        fs_err::rename(path, aside.path().join("old"))?;
    }
    fs_err::rename(new, path)?;
    Ok(value)
}

/// Removes a file, link or folder, if there is one.
pub fn remove(path: &Path) -> Result<()> {
    match path.symlink_metadata() {
        Ok(meta) if meta.is_dir() => fs_err::remove_dir_all(path)?,
        Ok(_) => fs_err::remove_file(path)?,
        Err(_) => {}
    }
    Ok(())
}

/// Removes what killed runs left in `dir`. The caller holds the lock that covers it.
pub fn sweep(dir: &Path) -> Result<()> {
    children(dir)?.iter().filter(|path| name(path).starts_with(ASIDE)).try_for_each(|path| remove(path))
}

/// The entries of a folder, sorted. A missing folder has none.
pub fn children(dir: &Path) -> Result<Vec<PathBuf>> {
    if !dir.is_dir() {
        return Ok(Vec::new());
    }
    let mut paths = fs_err::read_dir(dir)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// The files and links below `root`, relative to it and sorted. A missing folder has none.
pub fn walk(root: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    if root.is_dir() {
        for entry in walkdir::WalkDir::new(root).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            if !entry.file_type().is_dir() {
                found.push(entry.path().strip_prefix(root)?.to_owned());
            }
        }
    }
    Ok(found)
}

/// The files that `pattern` matches below `root`, whose own name is never read as a pattern.
pub fn glob(root: &Path, pattern: &str) -> Result<Vec<PathBuf>> {
    let full = Path::new(&glob::Pattern::escape(&root.to_string_lossy())).join(pattern);
    let paths = glob::glob(&full.to_string_lossy())?.collect::<Result<Vec<_>, _>>()?;
    Ok(paths.into_iter().filter(|path| path.is_file()).collect())
}

pub fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// Whether `path` can only name something below the folder that it is joined to.
pub fn is_below(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
}

pub fn is_executable(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

pub fn make_executable(path: &Path) -> Result<()> {
    if !is_executable(path) {
        fs_err::set_permissions(path, Permissions::from_mode(0o755))?;
    }
    Ok(())
}

/// A path as messages show it: relative to the working folder when it lies below it.
pub fn shown(path: &Path) -> String {
    let here = std::env::current_dir().unwrap_or_default();
    let relative = path.strip_prefix(here).ok().filter(|relative| !relative.as_os_str().is_empty());
    relative.unwrap_or(path).display().to_string()
}

/// An advisory lock. The kernel frees it when the process ends, however that happens.
pub struct Lock {
    file: std::fs::File,
}

impl Lock {
    pub fn exclusive(path: &Path, what: &str) -> Result<Self> {
        Self::take(path, what, std::fs::File::try_lock, std::fs::File::lock)
    }

    pub fn shared(path: &Path, what: &str) -> Result<Self> {
        Self::take(path, what, std::fs::File::try_lock_shared, std::fs::File::lock_shared)
    }

    fn take(
        path: &Path,
        what: &str,
        attempt: fn(&std::fs::File) -> Result<(), TryLockError>,
        wait: fn(&std::fs::File) -> io::Result<()>,
    ) -> Result<Self> {
        parent(path)?;
        let file = fs_err::OpenOptions::new().create(true).read(true).append(true).open(path)?.into_file();
        if attempt(&file).is_err() {
            progress::status("Waiting", format!("for another run to finish with {what}"));
            wait(&file).with_context(|| format!("cannot lock {}", shown(path)))?;
        }
        Ok(Self { file })
    }

    /// Turns a shared lock into an exclusive one.
    pub fn upgrade(&self, what: &str) -> Result<()> {
        if self.file.try_lock().is_err() {
            progress::status("Waiting", format!("for other runs to finish with {what}"));
            self.file.lock()?;
        }
        Ok(())
    }
}

/// Maps a file that nothing else writes while the map lives.
pub fn map(path: &Path) -> Result<memmap2::Mmap> {
    let file = fs_err::File::open(path)?;
    // SAFETY: only stage, cache and build files are mapped. The locks of the run cover them, and
    // the tool replaces files by renaming, which leaves a map intact.
    unsafe { memmap2::Mmap::map(file.file()) }.with_context(|| format!("cannot read {}", shown(path)))
}
