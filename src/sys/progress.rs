//! Progress events. The command line decides how, and whether, they are shown.

use std::io::{self, Read};
use std::sync::OnceLock;

pub trait Observer: Send + Sync {
    fn status(&self, verb: &str, subject: &str);
    fn detail(&self, text: &str);
    fn warn(&self, text: &str);
    fn transfer(&self, name: &str, total: Option<u64>) -> Meter;
}

/// Is told how many more bytes of a transfer are done. The transfer ends when it is dropped.
pub type Meter = Box<dyn Fn(u64) + Send>;

static OBSERVER: OnceLock<Box<dyn Observer>> = OnceLock::new();

/// The first observer of a process stays.
pub fn observe(observer: impl Observer + 'static) {
    OBSERVER.get_or_init(|| Box::new(observer));
}

pub fn status(verb: &str, subject: impl AsRef<str>) {
    OBSERVER.get().inspect(|observer| observer.status(verb, subject.as_ref()));
}

pub fn detail(text: impl AsRef<str>) {
    OBSERVER.get().inspect(|observer| observer.detail(text.as_ref()));
}

pub fn warn(text: impl AsRef<str>) {
    OBSERVER.get().inspect(|observer| observer.warn(text.as_ref()));
}

pub fn meter(name: &str, total: Option<u64>) -> Meter {
    OBSERVER.get().map_or_else(|| Box::new(|_| ()) as Meter, |observer| observer.transfer(name, total))
}

/// A reader that reports its progress.
pub struct Metered<R> {
    inner: R,
    meter: Meter,
}

impl<R> Metered<R> {
    pub fn new(inner: R, name: &str, total: Option<u64>) -> Self {
        Self { inner, meter: meter(name, total) }
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(buffer)?;
        (self.meter)(count as u64);
        Ok(count)
    }
}
