//! The environment variables that tune all network clients.

use std::time::Duration;

use crate::sys::env;

const DEFAULT_RETRIES: u32 = 5;
const DEFAULT_TIMEOUT_SECONDS: u32 = 60;

/// Returns how many times a request is repeated after its first attempt.
pub fn retries() -> u32 {
    number("XTASK_DIST_HTTP_RETRIES").unwrap_or(DEFAULT_RETRIES)
}

/// Returns how long a transfer may make no progress. It is at least a second.
pub fn stall_timeout() -> Duration {
    let seconds = number("XTASK_DIST_HTTP_TIMEOUT").unwrap_or(DEFAULT_TIMEOUT_SECONDS);
    Duration::from_secs(seconds.max(1).into())
}

/// Returns the value of an environment variable, or `None` if it is unset or not a number.
fn number(name: &str) -> Option<u32> {
    env::var(name)?.trim().parse().ok()
}
