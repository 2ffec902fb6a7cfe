//! How much runs at once: one job server for all builds and tests, and threads that keep their results in order.

use std::process::Command;
use std::sync::mpsc::sync_channel;
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use anyhow::{Context, Result};

/// A pipe holds the tokens, and may have room for no more.
const MOST: usize = 4096;

static SERVER: OnceLock<jobserver::Client> = OnceLock::new();

/// From now on at most `count` jobs run at once. The first limit of a process stays.
pub fn serve(count: usize) -> Result<()> {
    let server = jobserver::Client::new(count.clamp(1, MOST)).context("cannot start the job server")?;
    SERVER.get_or_init(|| server);
    Ok(())
}

/// Whether make or Cargo has started this process under a job server of its own.
pub fn is_inherited() -> bool {
    ["CARGO_MAKEFLAGS", "MAKEFLAGS"].iter().any(|name| std::env::var(name).is_ok_and(|it| it.contains("--jobserver")))
}

/// Waits for leave to run one job, which lasts until the token is dropped. Who holds one must not wait for another.
pub fn token() -> Result<Option<jobserver::Acquired>> {
    SERVER.get().map(jobserver::Client::acquire).transpose().context("the job server has failed")
}

/// Has Cargo, and the build scripts that it starts, take a token for each job but their first.
pub fn share_with(cargo: &mut Command) {
    SERVER.get().inspect(|server| server.configure(cargo));
}

/// A lock that a panic of another thread, which ends the run anyway, does not spoil.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs `work` on each item in `threads` threads, while `consume` is given the results in the items' order.
/// The work gets at most `ahead` items ahead of `consume`, and ends when that returns.
pub fn in_order<T, U: Send, R>(
    items: impl Iterator<Item = T> + Send,
    (threads, ahead): (usize, usize),
    work: impl Fn(T) -> U + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = U>) -> R,
) -> R {
    let (places, queue) = sync_channel(ahead);
    let source = Mutex::new(Some((items, places)));
    // An item is taken together with its place in the queue, which closes after the last.
    let next = || {
        let mut source = lock(&source);
        let (mut items, places) = source.take()?;
        let (item, (result, place)) = (items.next()?, sync_channel(1));
        places.send(place).ok()?;
        *source = Some((items, places));
        Some((item, result))
    };
    std::thread::scope(|scope| {
        for _ in 0..threads.max(1) {
            scope.spawn(|| std::iter::from_fn(next).try_for_each(|(item, result)| result.send(work(item)).ok()));
        }
        consume(&mut queue.into_iter().map_while(|place| place.recv().ok()))
    })
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn results_keep_their_order_and_the_work_stops_with_its_consumer() {
        let begun = AtomicUsize::new(0);
        let work = |item: u64| {
            begun.fetch_add(1, Ordering::Relaxed);
            std::thread::sleep(std::time::Duration::from_micros(item * 7919 % 1000));
            item
        };
        let results: Vec<u64> = in_order(0.., (5, 8), work, |results| results.take(100).collect());
        assert_eq!(results, (0..100).collect::<Vec<_>>());
        assert!(begun.into_inner() <= 108);
    }
}
