//! Ends a run on Ctrl-C or SIGTERM: stops its child processes, and removes what was being written.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::Result;
use rustix::process::{Pid, Signal, kill_process};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::interrupt::{INTERRUPTED, TEMP_PATHS};
use super::{files, jobs};

/// How long a child has to obey SIGTERM before it gets SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The longest total wait for the children to exit.
const DEADLINE: Duration = Duration::from_secs(5);

/// Installs the signal handlers, once for the process. After the clean-up, `exit` is called with the signal.
pub fn watch(exit: fn(i32)) -> Result<()> {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);
    if IS_WATCHING.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    // The flag is set in the handler itself, so that a child that the same Ctrl-C ended is not reported as failed.
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    let mut signals = signal_hook::iterator::Signals::new([SIGINT, SIGTERM])?;
    std::thread::spawn(move || {
        if let Some(signal) = signals.forever().next() {
            clean_up_and_exit(signal, exit);
        }
    });
    Ok(())
}

/// Stops all descendant processes, removes the temporary paths, and calls `exit`.
fn clean_up_and_exit(signal: i32, exit: fn(i32)) {
    // The lock is held until the exit, so no new temporary path can appear.
    let temp_paths = jobs::lock(&TEMP_PATHS);
    stop_descendants();
    // Twice, because another thread may have been about to create a file in one of the directories.
    for _ in 0..2 {
        for path in temp_paths.iter() {
            let _ = files::remove(path);
        }
    }
    exit(signal);
}

/// A running process.
#[derive(Debug)]
struct Process {
    id: i32,
    parent: i32,
}

impl Process {
    /// Reads a directory of `/proc`. A zombie, or a directory that is not a process's, gives `None`.
    fn read(dir: &Path) -> Option<Self> {
        let id = files::name(dir).parse().ok()?;
        let stat = fs_err::read_to_string(dir.join("stat")).ok()?;
        // The line is `pid (name) state ppid ...`, and the name may contain anything.
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        if fields.next()? == "Z" {
            return None;
        }
        let parent = fields.next()?.parse().ok()?;
        Some(Self { id, parent })
    }

    fn all() -> Vec<Self> {
        let dirs = files::children(Path::new("/proc")).unwrap_or_default();
        dirs.iter().filter_map(|dir| Self::read(dir)).collect()
    }
}

/// Signals all descendants of this process until none is left, or the deadline has passed.
fn stop_descendants() {
    let own_id = std::process::id() as i32;
    let start = Instant::now();
    // This process and its descendants. The set is kept between rounds, because when a child exits, init adopts its
    // children, and they can no longer be found by their parent.
    let mut family = BTreeSet::from([own_id]);
    while start.elapsed() < DEADLINE {
        let running = Process::all();
        // Add the children of known members, then their children, and so on.
        while let Some(child) =
            running.iter().find(|process| family.contains(&process.parent) && !family.contains(&process.id))
        {
            family.insert(child.id);
        }
        family.retain(|id| running.iter().any(|process| process.id == *id));
        // Only this process is left.
        if family.len() <= 1 {
            return;
        }
        let signal = if start.elapsed() < GRACE_PERIOD { Signal::TERM } else { Signal::KILL };
        for &id in &family {
            if id != own_id
                && let Some(pid) = Pid::from_raw(id)
            {
                let _ = kill_process(pid, signal);
            }
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
