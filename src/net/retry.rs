//! Tries again what failed for a reason that may pass, a bounded number of times.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use crate::sys::progress;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// A cut or stalled connection, a busy server, or a lost race.
#[derive(Debug)]
pub struct Transient {
    pub message: String,
    /// How long the server asked to be left alone.
    pub after: Option<Duration>,
}

impl Transient {
    pub fn error(message: impl Into<String>) -> anyhow::Error {
        Self { message: message.into(), after: None }.into()
    }
}

impl fmt::Display for Transient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Transient {}

pub(super) fn setting(variable: &str, default: u32) -> u32 {
    std::env::var(variable).ok().and_then(|text| text.trim().parse().ok()).unwrap_or(default)
}

/// `attempt` is told how many attempts came before it.
pub fn retry<T>(mut attempt: impl FnMut(u32) -> Result<T>) -> Result<T> {
    let retries = setting("XTASK_DIST_HTTP_RETRIES", 5);
    let mut failures = 0;
    loop {
        let error = match attempt(failures) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(transient) = error.downcast_ref::<Transient>() else { return Err(error) };
        if failures == retries {
            // No longer transient, so that an outer `retry` does not multiply the attempts.
            anyhow::bail!("{error:#} (tried {} times)", failures + 1);
        }
        let pause = transient.after.unwrap_or(FIRST_PAUSE * (1 << failures.min(8))).min(LONGEST_PAUSE);
        progress::status("Retrying", format!("in {:.1} s: {error:#}", pause.as_secs_f32()));
        std::thread::sleep(pause);
        failures += 1;
    }
}
