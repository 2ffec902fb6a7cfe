//! Ends a process's descendants, however many generations there are.

use std::collections::BTreeSet;
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use super::files;

/// How long a process has to obey SIGTERM before it gets SIGKILL.
const GRACE_PERIOD: Duration = Duration::from_secs(2);
/// The longest total wait for the processes to exit.
const DEADLINE: Duration = Duration::from_secs(5);

/// A running process.
#[derive(Debug)]
struct Process {
    id: i32,
    parent: i32,
    group: i32,
}

impl Process {
    /// Reads a directory of `/proc`. A zombie, or a directory that is not a process's, gives `None`.
    fn read(dir: &Path) -> Option<Self> {
        let id = files::name(dir).parse().ok()?;
        let stat = fs_err::read_to_string(dir.join("stat")).ok()?;
        // The line is `pid (name) state ppid pgrp ...`, and the name may contain anything.
        let mut fields = stat.rsplit(')').next()?.split_whitespace();
        if fields.next()? == "Z" {
            return None;
        }
        let parent = fields.next()?.parse().ok()?;
        let group = fields.next()?.parse().ok()?;
        Some(Self { id, parent, group })
    }

    fn all() -> Vec<Self> {
        let dirs = files::children(Path::new("/proc")).unwrap_or_default();
        dirs.iter().filter_map(|dir| Self::read(dir)).collect()
    }

    /// Returns whether the process was started with this `NAME=value` in its environment.
    fn has_variable(&self, assignment: &str) -> bool {
        let environment = fs_err::read(format!("/proc/{}/environ", self.id)).unwrap_or_default();
        environment.split(|byte| *byte == 0).any(|entry| entry == assignment.as_bytes())
    }
}

/// Ends all descendants of this process.
pub fn stop_descendants() {
    let own_id = std::process::id().cast_signed();
    stop(|process| process.parent == own_id);
}

/// Ends the child `leader`, which leads a process group, and everything that it started.
///
/// A daemon leaves both its parent and its group. It is found by `marker`, a `NAME=value` that it has inherited.
pub fn stop_group(leader: u32, marker: &str) {
    stop(|process| process.group == leader.cast_signed() || process.has_variable(marker));
}

/// Signals the processes that `is_chosen` accepts and their descendants, until none is left or the deadline has passed.
fn stop(is_chosen: impl Fn(&Process) -> bool) {
    let start = Instant::now();
    // The set is kept between rounds, because when a process exits, init adopts its children, and they can no longer be
    // found by their parent.
    let mut family = BTreeSet::new();
    while start.elapsed() < DEADLINE {
        let running = Process::all();
        family.extend(running.iter().filter(|process| is_chosen(process)).map(|process| process.id));
        // Add the children of known members, then their children, and so on.
        while let Some(child) =
            running.iter().find(|process| family.contains(&process.parent) && !family.contains(&process.id))
        {
            family.insert(child.id);
        }
        family.retain(|id| running.iter().any(|process| process.id == *id));
        if family.is_empty() {
            return;
        }
        let signal = if start.elapsed() < GRACE_PERIOD { Signal::TERM } else { Signal::KILL };
        for pid in family.iter().copied().filter_map(Pid::from_raw) {
            let _ = kill_process(pid, signal);
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
