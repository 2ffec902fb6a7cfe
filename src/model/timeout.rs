//! A time limit, as `matrix.toml` gives it.

use std::time::Duration;

use jiff::SignedDuration;
use serde::Deserialize;

/// A length of time that is written with its unit, such as `90s`, `10m` or `1h 30m`.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Timeout(pub Duration);

impl TryFrom<String> for Timeout {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.trim().parse::<SignedDuration>() {
            Ok(length) if length.as_millis() > 0 => Ok(Self(length.unsigned_abs())),
            _ => {
                Err(format!("`{text}` is not a valid time limit: write it with a unit, as \"90s\", \"10m\" or \"2h\""))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_needs_a_unit_and_must_be_positive() {
        let seconds = |text: &str| Timeout::try_from(text.to_owned()).ok().map(|limit| limit.0.as_secs_f64());
        assert_eq!(["10m", "1h 30m", "2 seconds", "1.5s"].map(seconds), [600.0, 5400.0, 2.0, 1.5].map(Some));
        assert_eq!(["600", "0s", "-1m", "soon", ""].map(seconds), [None; 5]);
    }
}
