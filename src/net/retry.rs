//! Repeats an operation that failed for a temporary reason, a limited number of times.

use std::fmt;
use std::time::Duration;

use anyhow::Result;

use super::settings;
use crate::sys::error::Diagnostic;
use crate::sys::progress;

const FIRST_PAUSE: Duration = Duration::from_millis(200);
/// The pause doubles after each failure, at most this many times.
const MOST_DOUBLINGS: u32 = 8;
/// No pause is longer than this, whatever the server asks for.
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

/// An error that may go away on a retry: a broken or stalled connection, a busy server, or a lost race.
#[derive(Debug)]
pub struct Transient {
    pub message: String,
    /// How long the server asked the client to wait.
    pub retry_after: Option<Duration>,
}

impl Transient {
    /// Makes an error that causes [`retry`] to try again.
    pub fn error(message: impl Into<String>) -> anyhow::Error {
        Self { message: message.into(), retry_after: None }.into()
    }

    /// Returns how long to wait before the next attempt: the time that the server asked for, or else an exponential
    /// backoff based on `earlier_failures`.
    fn pause(&self, earlier_failures: u32) -> Duration {
        let backoff = FIRST_PAUSE * 2_u32.pow(earlier_failures.min(MOST_DOUBLINGS));
        self.retry_after.unwrap_or(backoff).min(LONGEST_PAUSE)
    }
}

impl fmt::Display for Transient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Transient {}

/// Calls `attempt` until it succeeds, fails with an error that is not [`Transient`], or runs out of retries.
///
/// The argument of `attempt` is the number of earlier attempts.
pub fn retry<T>(attempt: impl FnMut(u32) -> Result<T>) -> Result<T> {
    retry_at_most(settings::retries(), attempt)
}

fn retry_at_most<T>(retries: u32, mut attempt: impl FnMut(u32) -> Result<T>) -> Result<T> {
    let mut failures = 0;
    loop {
        let error = match attempt(failures) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        let Some(transient) = error.downcast_ref::<Transient>() else { return Err(error) };
        if failures == retries {
            // Converting the error drops its `Transient` type, so that an outer `retry` does not multiply the attempts.
            let mut last = Diagnostic::of(&error);
            last.message += &format!(" (tried {} times)", failures + 1);
            return Err(last.into());
        }
        let pause = transient.pause(failures);
        progress::status("Retrying", format!("in {:.1} s: {error:#}", pause.as_secs_f32()));
        std::thread::sleep(pause);
        failures += 1;
    }
}

#[cfg(test)]
mod tests {
    use anyhow::anyhow;

    use super::*;

    fn busy(seconds: u64) -> Transient {
        Transient { message: "busy".to_owned(), retry_after: Some(Duration::from_secs(seconds)) }
    }

    #[test]
    fn only_a_transient_error_is_retried() {
        let third_succeeds = |attempt| if attempt < 2 { Err(busy(0).into()) } else { Ok(attempt) };
        assert_eq!(retry_at_most(5, third_succeeds).unwrap(), 2);
        let error = retry_at_most::<()>(5, |attempt| Err(anyhow!("attempt {attempt}"))).unwrap_err();
        assert_eq!(error.to_string(), "attempt 0");
    }

    #[test]
    fn nested_retries_do_not_multiply_the_attempts() {
        let mut attempts = 0;
        let mut always_busy = |_| {
            attempts += 1;
            Err(anyhow!(busy(0)).context("cannot upload"))
        };
        let error = retry_at_most::<()>(2, |_| retry_at_most(2, &mut always_busy)).unwrap_err();
        assert_eq!(error.to_string(), "cannot upload: busy (tried 3 times)");
        assert_eq!(attempts, 3);
    }

    #[test]
    fn the_pause_doubles_unless_the_server_names_one() {
        let reset = Transient { message: "reset".to_owned(), retry_after: None };
        assert_eq!([0, 1, 2, 40].map(|failures| reset.pause(failures).as_millis()), [200, 400, 800, 51_200]);
        assert_eq!(busy(7).pause(3).as_secs(), 7);
        assert_eq!(busy(86_400).pause(0).as_secs(), 120);
    }
}
