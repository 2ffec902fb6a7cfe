//! Limits how much runs at once: a thread pool for the tool's own work, and a job server for builds and tests.

use std::process::Command;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};

/// The job server keeps its tokens in a pipe, which may have room for no more than this.
const MOST_TOKENS: usize = 4096;
/// The largest pool. Idle threads search each other's queues for work, which takes minutes with thousands of them.
const MOST_THREADS: usize = 256;

static POOL: Mutex<Option<Arc<rayon::ThreadPool>>> = Mutex::new(None);
static SERVER: Mutex<Option<jobserver::Client>> = Mutex::new(None);

/// Starts a run with `threads` threads, or one for each core, and forgets the limits of any earlier run.
pub fn start(threads: Option<usize>) -> Result<()> {
    // Rayon reads 0 as one thread for each core.
    let threads = threads.map_or(0, |count| count.min(MOST_THREADS));
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().context("cannot start threads")?;
    *lock(&POOL) = Some(Arc::new(pool));
    *lock(&SERVER) = None;
    Ok(())
}

/// Calls `work` in the run's thread pool. Rayon's iterators and `join` obey `-j` only inside such a call.
pub fn in_pool<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    let pool = lock(&POOL).clone();
    match pool {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Returns the number of threads that the tool's own work may use.
pub fn threads() -> usize {
    match lock(&POOL).as_ref() {
        Some(pool) => pool.current_num_threads(),
        None => rayon::current_num_threads(),
    }
}

/// Starts a GNU make job server, so that from now on at most `count` builds and tests run at once.
pub fn serve(count: usize) -> Result<()> {
    let server = jobserver::Client::new(count.clamp(1, MOST_TOKENS)).context("cannot start the job server")?;
    *lock(&SERVER) = Some(server);
    Ok(())
}

/// Returns whether make or Cargo started this process under a job server of its own.
pub fn is_inherited() -> bool {
    let names_a_server = |name: &str| std::env::var(name).is_ok_and(|flags| flags.contains("--jobserver"));
    names_a_server("CARGO_MAKEFLAGS") || names_a_server("MAKEFLAGS")
}

/// Waits for a free job slot, which is given back when the token is dropped. Without a job server there is no wait.
///
/// A thread that holds a token must not wait for a second one, as that could deadlock.
pub fn token() -> Result<Option<jobserver::Acquired>> {
    let Some(server) = lock(&SERVER).clone() else { return Ok(None) };
    Ok(Some(server.acquire().context("the job server has failed")?))
}

/// Makes a Cargo command, and the build scripts that it starts, take a token for each job after their first.
pub fn share_with(cargo: &mut Command) {
    if let Some(server) = lock(&SERVER).as_ref() {
        server.configure(cargo);
    }
}

/// Locks a mutex, and ignores poisoning: a panic in another thread ends the run anyway.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// How much [`in_order`] does at once.
#[derive(Clone, Copy, Debug)]
pub struct Concurrency {
    pub threads: usize,
    /// How many items the threads may be ahead of the consumer. This bounds the memory that results take.
    pub read_ahead: usize,
}

/// Runs `work` on each item in several threads, and hands the results to `consume` in the order of the items.
///
/// The work stops when `consume` returns, even if items are left.
pub fn in_order<T, U: Send, R>(
    items: impl Iterator<Item = T> + Send,
    concurrency: Concurrency,
    work: impl Fn(T) -> U + Sync,
    consume: impl FnOnce(&mut dyn Iterator<Item = U>) -> R,
) -> R {
    // Each item gets a channel of its own for its result. The receiving ends are queued in the order of the items,
    // so reading them in turn restores that order, whichever thread finishes first.
    let (queue_sender, queue) = sync_channel(concurrency.read_ahead);
    let backlog = Mutex::new(Some(Backlog { items, queue: queue_sender }));
    let worker = || {
        while let Some(task) = next_task(&backlog) {
            // Sending fails once the consumer has returned.
            if task.result.send(work(task.item)).is_err() {
                break;
            }
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..concurrency.threads.max(1) {
            scope.spawn(worker);
        }
        let mut results = queue.into_iter().map_while(|result: Receiver<U>| result.recv().ok());
        consume(&mut results)
    })
}

/// The items that no thread has taken yet, and the queue in which each must reserve the place of its result.
#[derive(Debug)]
struct Backlog<I, U> {
    items: I,
    queue: SyncSender<Receiver<U>>,
}

/// An item, and where its result goes.
#[derive(Debug)]
struct Task<T, U> {
    item: T,
    result: SyncSender<U>,
}

/// Takes the next item and reserves its place in the queue, as one step. It waits while the queue is full.
///
/// When the items run out or the consumer has gone, the backlog is dropped, which closes the queue.
fn next_task<I: Iterator, U>(backlog: &Mutex<Option<Backlog<I, U>>>) -> Option<Task<I::Item, U>> {
    let mut slot = lock(backlog);
    // The backlog is put back only on success, so either early return below drops it.
    let mut backlog = slot.take()?;
    let item = backlog.items.next()?;
    let (sender, receiver) = sync_channel(1);
    backlog.queue.send(receiver).ok()?;
    *slot = Some(backlog);
    Some(Task { item, result: sender })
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
        let concurrency = Concurrency { threads: 5, read_ahead: 8 };
        let results: Vec<u64> = in_order(0.., concurrency, work, |results| results.take(100).collect());
        assert_eq!(results, (0..100).collect::<Vec<_>>());
        assert!(begun.into_inner() <= 108);
    }
}
