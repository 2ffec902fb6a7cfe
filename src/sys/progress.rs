//! Progress events. Any module may report them, and the command line decides how they are shown.

use std::io::{self, Read};
use std::sync::{Arc, Mutex};

use super::jobs;

/// Receives the progress events of a run. Each method matches the function of the same name in this module.
pub trait Observer: Send + Sync {
    fn status(&self, verb: &str, subject: &str);
    fn detail(&self, text: &str);
    fn is_verbose(&self) -> bool;
    fn warn(&self, text: &str);
    fn meter(&self, name: &str, total: Option<u64>) -> Meter;
}

/// A callback that is told how many more bytes of a transfer are done. The transfer ends when it is dropped.
pub type Meter = Box<dyn Fn(u64) + Send>;

static OBSERVER: Mutex<Option<Arc<dyn Observer>>> = Mutex::new(None);

/// Sends all events to `observer` from now on. Before the first call they are discarded.
pub fn set_observer(observer: impl Observer + 'static) {
    *jobs::lock(&OBSERVER) = Some(Arc::new(observer));
}

fn observer() -> Option<Arc<dyn Observer>> {
    jobs::lock(&OBSERVER).clone()
}

/// Reports that a step begins, as Cargo does: `Building cpu`.
pub fn status(verb: &str, subject: impl AsRef<str>) {
    if let Some(observer) = observer() {
        observer.status(verb, subject.as_ref());
    }
}

/// Reports something that only `--verbose` shows.
pub fn detail(text: impl AsRef<str>) {
    if let Some(observer) = observer() {
        observer.detail(text.as_ref());
    }
}

/// Returns whether details are shown, so that a caller need not collect any that are not.
pub fn is_verbose() -> bool {
    observer().is_some_and(|observer| observer.is_verbose())
}

/// Reports a warning, which even `--quiet` shows.
pub fn warn(text: impl AsRef<str>) {
    if let Some(observer) = observer() {
        observer.warn(text.as_ref());
    }
}

/// Reports that a transfer of `total` bytes begins.
pub fn meter(name: &str, total: Option<u64>) -> Meter {
    match observer() {
        Some(observer) => observer.meter(name, total),
        None => Box::new(|_| ()),
    }
}

/// A reader that reports how many bytes have been read from it.
pub struct MeteredReader<R> {
    inner: R,
    meter: Meter,
}

impl<R> MeteredReader<R> {
    /// Wraps `inner`, and reports the start of a transfer that is shown as `name`.
    pub fn new(inner: R, name: &str, total: Option<u64>) -> Self {
        Self { inner, meter: meter(name, total) }
    }
}

impl<R: Read> Read for MeteredReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        (self.meter)(count as u64);
        Ok(count)
    }
}
