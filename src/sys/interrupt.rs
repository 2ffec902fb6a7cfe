//! The state that a run shares with its signal handler: whether it was interrupted, and what must then be removed.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};

use super::jobs;

/// Set on Ctrl-C or SIGTERM.
pub(super) static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// Every temporary file and directory that exists now.
pub(super) static TEMP_PATHS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// Locks and returns the set of temporary paths. The clean-up after an interruption waits until the guard is dropped.
///
/// If the run has already been interrupted, this blocks until the signal handler ends the process.
pub fn hold() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    let guard = jobs::lock(&TEMP_PATHS);
    if !INTERRUPTED.load(Ordering::SeqCst) {
        return guard;
    }
    drop(guard);
    loop {
        std::thread::park();
    }
}

/// Returns immediately, unless the run was interrupted. It then blocks until the signal handler ends the process.
pub fn checkpoint() {
    drop(hold());
}
