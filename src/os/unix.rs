//! Files, processes and signals on Linux and macOS.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{SystemTime, UNIX_EPOCH};

pub use fs_err::canonicalize;
pub use fs_err::os::unix::fs::symlink;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT};
use rustix::process::{Pid, Signal};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{FileFacts, Firmness, Process};

/// What stands between the directories of a search path such as PATH.
pub const PATH_SEPARATOR: &str = ":";
/// The usual name of Python, and the directory of a virtual environment that has its programs.
pub const PYTHON: &str = "python3";
pub const VENV_PROGRAMS: &str = "bin";

pub fn file_facts(metadata: &Metadata) -> FileFacts {
    FileFacts {
        device: metadata.dev(),
        inode: metadata.ino(),
        links: metadata.nlink(),
        accessed: (metadata.atime(), metadata.atime_nsec()),
        modified: (metadata.mtime(), metadata.mtime_nsec()),
        changed: Some((metadata.ctime(), metadata.ctime_nsec())),
    }
}

/// Returns a file's permission bits.
pub fn mode(metadata: &Metadata) -> u32 {
    metadata.permissions().mode()
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs_err::set_permissions(path, Permissions::from_mode(mode))
}

/// Makes a temporary file as readable as any other new file, and not only by its owner.
pub fn use_default_permissions(builder: &mut tempfile::Builder<'_, '_>) {
    builder.permissions(Permissions::from_mode(0o666));
}

/// Writes a relative path as packages and stored formats do.
pub fn with_slashes(path: PathBuf) -> PathBuf {
    path
}

/// Sets the access time of a file or symlink, in seconds since 1970, and its modification time if one is given.
pub fn set_times(path: &Path, accessed: i64, modified: Option<SystemTime>) -> io::Result<()> {
    let mut last_modification = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
    if let Some(modified) = modified {
        let since_1970 = modified.duration_since(UNIX_EPOCH).map_err(io::Error::other)?;
        last_modification = since_1970.try_into().map_err(io::Error::other)?;
    }
    let times = Timestamps { last_access: Timespec { tv_sec: accessed, tv_nsec: 0 }, last_modification };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes `copy` share the blocks of `original`, and returns whether the file system can do that.
#[cfg(target_os = "linux")]
pub fn clone_file(original: &fs_err::File, copy: &fs_err::File) -> bool {
    rustix::fs::ioctl_ficlone(copy, original).is_ok()
}

#[cfg(not(target_os = "linux"))]
pub fn clone_file(_original: &fs_err::File, _copy: &fs_err::File) -> bool {
    false
}

/// Returns how many bytes this user may still write to the file system of `dir`.
pub fn free_space(dir: &Path) -> Option<u64> {
    let usage = rustix::fs::statvfs(dir).ok()?;
    Some(usage.f_bavail.saturating_mul(usage.f_frsize))
}

/// Waits for the lock of `dir`, which lasts until the file is closed. Returns `None` if the file system has no locks.
pub fn lock_dir(dir: &Path, _lock_file: &str) -> io::Result<Option<File>> {
    let file = fs_err::File::open(dir)?.into_file();
    Ok(file.lock().is_ok().then_some(file))
}

/// Returns whether this user may write to a file, or create files in a directory.
pub fn is_writable(path: &Path) -> bool {
    rustix::fs::access(path, rustix::fs::Access::WRITE_OK).is_ok()
}

pub fn user_id() -> u32 {
    rustix::process::getuid().as_raw()
}

/// Returns a path of the running program. Linux has one that still leads there after an upgrade.
pub fn own_program() -> PathBuf {
    if cfg!(target_os = "linux") { "/proc/self/exe".into() } else { std::env::current_exe().unwrap_or_default() }
}

/// Makes the command's process lead a group, which its children then belong to.
pub fn lead_group(command: &mut Command) {
    command.process_group(0);
}

/// Replaces this process with the command's. It returns only on failure.
pub fn replace_process(command: &mut Command) -> io::Error {
    command.exec()
}

/// Lists the running processes, without zombies.
#[cfg(target_os = "linux")]
pub fn processes() -> Vec<Process> {
    let read = |entry: fs_err::DirEntry| {
        let id = entry.file_name().to_str()?.parse().ok()?;
        let stat = fs_err::read_to_string(entry.path().join("stat")).ok()?;
        // The line is `pid (name) state ppid pgrp ...`, and the name may contain anything.
        parse_process(id, stat.rsplit(')').next()?)
    };
    fs_err::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
}

#[cfg(not(target_os = "linux"))]
pub fn processes() -> Vec<Process> {
    let mut ps = Command::new("/bin/ps");
    ps.args(["-axo", "pid=,state=,ppid=,pgid="]).stdout(std::process::Stdio::piped());
    let Ok(child) = ps.spawn() else { return Vec::new() };
    let ps_id = child.id();
    let table = child.wait_with_output().map(|output| output.stdout).unwrap_or_default();
    let read = |line: &str| {
        let (id, rest) = line.trim_start().split_once(' ')?;
        parse_process(id.parse().ok()?, rest)
    };
    String::from_utf8_lossy(&table).lines().filter_map(read).filter(|process| process.id != ps_id).collect()
}

/// Reads the state, the parent and the group of the process `id` from the start of `text`. A zombie gives `None`.
fn parse_process(id: u32, text: &str) -> Option<Process> {
    let mut fields = text.split_whitespace();
    if fields.next()?.starts_with('Z') {
        return None;
    }
    Some(Process { id, parent: fields.next()?.parse().ok()?, group: fields.next()?.parse().ok()? })
}

/// Returns whether a process was started with this `NAME=value` in its environment. Only Linux tells.
pub fn has_variable(id: u32, assignment: &str) -> bool {
    let environment = fs_err::read(format!("/proc/{id}/environ")).unwrap_or_default();
    environment.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes())
}

/// Tells a process to end. It is no error if it has already.
pub fn end_process(id: u32, firmness: Firmness) {
    let signal = match firmness {
        Firmness::Ask => Signal::TERM,
        Firmness::Force => Signal::KILL,
    };
    if let Some(pid) = Pid::from_raw(id.cast_signed()) {
        let _ = rustix::process::kill_process(pid, signal);
    }
}

/// Catches Ctrl-C and SIGTERM from now on, and returns a function that waits for one and returns its number.
pub fn catch_interruptions() -> io::Result<impl FnOnce() -> i32 + Send> {
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    Ok(move || signals.forever().next().unwrap_or(SIGINT))
}

/// Loads a shared library, and resolves all its symbols at once.
///
/// # Safety
///
/// It runs the library's constructors.
pub unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    // SAFETY: the caller vouches for the library.
    unsafe { libloading::os::unix::Library::open(Some(path), libloading::os::unix::RTLD_NOW) }.map(Into::into)
}
