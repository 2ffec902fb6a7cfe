//! Ends a run on Ctrl-C or SIGTERM: its children are stopped, and what was being written is removed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::{files, jobs};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);
static UNFINISHED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

/// While this is held, an interruption waits. Once one has begun, this never returns.
pub fn hold() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    let guard = jobs::lock(&UNFINISHED);
    if !INTERRUPTED.load(Ordering::SeqCst) {
        return guard;
    }
    drop(guard);
    loop {
        std::thread::park();
    }
}

/// A file or folder that is removed when this is dropped, or the run is interrupted.
pub struct Unfinished(PathBuf);

impl Unfinished {
    pub fn new(create: impl FnOnce() -> std::io::Result<PathBuf>) -> std::io::Result<Self> {
        let mut unfinished = hold();
        let path = create()?;
        unfinished.insert(path.clone());
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Unfinished {
    fn drop(&mut self) {
        let _ = files::remove(&self.0);
        hold().remove(&self.0);
    }
}

/// `end` is given the signal once all is tidy, and ends the process.
pub fn watch(end: fn(i32)) -> Result<()> {
    // Set in the handler itself, so that a child that the same Ctrl-C has ended is never taken for a failed one.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        let Some(signal) = signals.forever().next() else { return };
        let unfinished = jobs::lock(&UNFINISHED);
        stop_descendants();
        // Twice, as another thread may have been about to create a file in one.
        unfinished.iter().chain(unfinished.iter()).for_each(|path| drop(files::remove(path)));
        end(signal);
    });
    Ok(())
}

/// Each running process with its parent.
fn processes() -> Vec<(i32, i32)> {
    let read = |dir: PathBuf| {
        let stat = fs_err::read_to_string(dir.join("stat")).ok()?;
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        fields.next().filter(|state| *state != "Z")?;
        Some((files::name(&dir).parse().ok()?, fields.next()?.parse().ok()?))
    };
    files::children(Path::new("/proc")).unwrap_or_default().into_iter().filter_map(read).collect()
}

fn stop_descendants() {
    let (own, start) = (std::process::id() as i32, Instant::now());
    // Remembered across rounds, as a child that ends hands its own children to init.
    let mut family = BTreeSet::from([own]);
    while start.elapsed() < Duration::from_secs(5) {
        let running = processes();
        while let Some((child, _)) = running.iter().find(|(id, parent)| family.contains(parent) && !family.contains(id))
        {
            family.insert(*child);
        }
        family.retain(|id| running.iter().any(|(alive, _)| alive == id));
        if family.len() <= 1 {
            return;
        }
        let signal = if start.elapsed() < Duration::from_secs(2) { Signal::TERM } else { Signal::KILL };
        for id in family.iter().filter(|id| **id != own).filter_map(|id| Pid::from_raw(*id)) {
            let _ = kill_process(id, signal);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
