//! Files, processes and signals on Windows.

use std::fs::{File, Metadata};
use std::io;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use signal_hook::consts::SIGINT;
use windows_sys::Win32::Foundation::{ERROR_SHARING_VIOLATION, FILETIME, INVALID_HANDLE_VALUE};
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{
    GetProcessTimes, OpenProcess, PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_TERMINATE, TerminateProcess,
};

use super::{FileFacts, Firmness, Process};

/// What stands between the directories of a search path such as PATH.
pub const PATH_SEPARATOR: &str = ";";
/// The usual name of Python, and the directory of a virtual environment that has its programs.
pub const PYTHON: &str = "python";
pub const VENV_PROGRAMS: &str = "Scripts";

/// Resolves symlinks, and avoids the prefix `\\?\`, which few programs accept.
pub fn canonicalize(path: impl AsRef<Path>) -> io::Result<PathBuf> {
    Ok(dunce::simplified(&fs_err::canonicalize(path)?).to_owned())
}

/// Copies the file `target`, since making a symlink needs a privilege.
pub fn symlink(target: impl AsRef<Path>, link: impl AsRef<Path>) -> io::Result<()> {
    let link = link.as_ref();
    fs_err::copy(link.with_file_name("").join(target), link).map(drop)
}

pub fn file_facts(metadata: &Metadata) -> FileFacts {
    let since_1970 = |time: io::Result<SystemTime>| {
        let duration = time.ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok()).unwrap_or_default();
        (duration.as_secs().cast_signed(), duration.subsec_nanos().into())
    };
    FileFacts {
        device: 0,
        inode: 0,
        links: 1,
        accessed: since_1970(metadata.accessed()),
        modified: since_1970(metadata.modified()),
        changed: None,
    }
}

/// Returns the permission bits of an executable, as any file may be run.
pub fn mode(_metadata: &Metadata) -> u32 {
    0o755
}

pub fn set_mode(_path: &Path, _mode: u32) -> io::Result<()> {
    Ok(())
}

pub fn use_default_permissions(_builder: &mut tempfile::Builder<'_, '_>) {}

/// Writes a relative path as packages and stored formats do.
pub fn with_slashes(path: PathBuf) -> PathBuf {
    path.to_string_lossy().replace('\\', "/").into()
}

/// Fails. Only a build needs it.
pub fn set_times(_path: &Path, _accessed: i64, _modified: Option<SystemTime>) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

pub fn clone_file(_original: &fs_err::File, _copy: &fs_err::File) -> bool {
    false
}

/// Does not tell. Only a build needs it.
pub fn free_space(_dir: &Path) -> Option<u64> {
    None
}

/// Waits for the lock of `dir`: a file in it that only one process can open, and that is gone once it is closed.
pub fn lock_dir(dir: &Path, lock_file: &str) -> io::Result<Option<File>> {
    const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
    let mut options = File::options();
    options.write(true).create(true).share_mode(0).custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    // Access is also denied for the moment in which the last holder's file is being deleted.
    let mut denials = 0;
    loop {
        match options.open(dir.join(lock_file)) {
            Ok(file) => return Ok(Some(file)),
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION.cast_signed()) => {}
            Err(error) if error.kind() == io::ErrorKind::PermissionDenied && denials < 20 => denials += 1,
            Err(error) => return Err(io::Error::new(error.kind(), format!("cannot lock {}: {error}", dir.display()))),
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// Returns `true`, as only an attempt would tell.
pub fn is_writable(_path: &Path) -> bool {
    true
}

pub fn user_id() -> u32 {
    0
}

pub fn own_program() -> PathBuf {
    std::env::current_exe().unwrap_or_default()
}

/// Does nothing: a process counts as a group of its own, and its children are found by their parent.
pub fn lead_group(_command: &mut Command) {}

/// Fails. Only `debug` needs it.
pub fn replace_process(_command: &mut Command) -> io::Error {
    io::ErrorKind::Unsupported.into()
}

/// Lists the running processes.
pub fn processes() -> Vec<Process> {
    // SAFETY: the call takes no pointer.
    let snapshot = unsafe { CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0) };
    if snapshot == INVALID_HANDLE_VALUE {
        return Vec::new();
    }
    // SAFETY: the handle is valid, and nothing else closes it.
    let snapshot = unsafe { OwnedHandle::from_raw_handle(snapshot) };
    let mut entry = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..PROCESSENTRY32W::default() };
    let mut found = Vec::new();
    // SAFETY: the entry states its own size.
    let mut has_entry = unsafe { Process32FirstW(snapshot.as_raw_handle(), &mut entry) } != 0;
    while has_entry {
        let id = entry.th32ProcessID;
        // A process keeps the id of its parent after that has ended, and a later process may then get this id.
        let times = start_time(entry.th32ParentProcessID).zip(start_time(id));
        let has_parent = times.is_some_and(|(of_parent, own)| of_parent <= own);
        found.push(Process { id, parent: if has_parent { entry.th32ParentProcessID } else { 0 }, group: id });
        // SAFETY: as above.
        has_entry = unsafe { Process32NextW(snapshot.as_raw_handle(), &mut entry) } != 0;
    }
    found
}

fn open_process(id: u32, rights: u32) -> Option<OwnedHandle> {
    // SAFETY: the call takes no pointer.
    let handle = unsafe { OpenProcess(rights, 0, id) };
    // SAFETY: a handle that is not null is valid, and nothing else closes it.
    (!handle.is_null()).then(|| unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// Returns when a process was started, as a pair that compares like the time.
fn start_time(id: u32) -> Option<(u32, u32)> {
    let process = open_process(id, PROCESS_QUERY_LIMITED_INFORMATION)?;
    let mut times = [FILETIME::default(); 4];
    let [start, exit, kernel, user] = &mut times;
    // SAFETY: the handle is open, and each pointer is to a time of its own.
    let is_known = unsafe { GetProcessTimes(process.as_raw_handle(), start, exit, kernel, user) } != 0;
    is_known.then_some((start.dwHighDateTime, start.dwLowDateTime))
}

/// Does not tell.
pub fn has_variable(_id: u32, _assignment: &str) -> bool {
    false
}

/// Ends a process at once, as a console program cannot be asked. It is no error if it has ended already.
pub fn end_process(id: u32, _firmness: Firmness) {
    if let Some(process) = open_process(id, PROCESS_TERMINATE) {
        // SAFETY: the handle is open.
        unsafe { TerminateProcess(process.as_raw_handle(), 1) };
    }
}

/// Catches Ctrl-C from now on, and returns a function that waits for it and returns its number.
pub fn catch_interruptions() -> io::Result<impl FnOnce() -> i32 + Send> {
    let is_caught = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register(SIGINT, Arc::clone(&is_caught))?;
    Ok(move || {
        while !is_caught.load(Ordering::SeqCst) {
            std::thread::sleep(Duration::from_millis(50));
        }
        SIGINT
    })
}

/// Loads a DLL, and looks beside it for those that it needs.
///
/// # Safety
///
/// It runs the library's constructors.
pub unsafe fn open_library(path: &Path) -> Result<libloading::Library, libloading::Error> {
    use libloading::os::windows::{LOAD_WITH_ALTERED_SEARCH_PATH, Library};
    // SAFETY: the caller vouches for the library.
    unsafe { Library::load_with_flags(path, LOAD_WITH_ALTERED_SEARCH_PATH) }.map(Into::into)
}
