//! The one timestamp that archives record, so that they are reproducible.

use anyhow::Result;

use crate::sys::env;
use crate::sys::error::ConfigError;

/// 1980-01-01 in seconds since 1970: the earliest date that a zip can record.
const EARLIEST: i64 = 315_532_800;
/// 2107-12-31 in seconds since 1970: the latest date that a zip can record.
const LATEST: i64 = 4_354_732_800;

/// The modification time of every member of every archive.
#[derive(Clone, Copy, Debug)]
pub struct Time(pub jiff::Timestamp);

impl Time {
    /// Reads `SOURCE_DATE_EPOCH`. Without it, the time is the earliest that a zip can record.
    pub fn from_environment() -> Result<Self> {
        Self::parse(&env::var("SOURCE_DATE_EPOCH").unwrap_or_default())
    }

    /// Parses a value of `SOURCE_DATE_EPOCH`, and clamps it to the range that a zip can record.
    pub(super) fn parse(text: &str) -> Result<Self> {
        let number = text.trim();
        let seconds = if number.is_empty() { Ok(EARLIEST) } else { number.parse::<i64>() };
        let Ok(seconds) = seconds else {
            return Err(ConfigError::new(format!("SOURCE_DATE_EPOCH is `{text}`, which is not a valid time"))
                .help("give whole seconds since 1970, as `git log -1 --format=%ct` prints them")
                .into());
        };
        Ok(Self(jiff::Timestamp::from_second(seconds.clamp(EARLIEST, LATEST))?))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::error::Diagnostic;

    #[test]
    fn a_time_is_moved_into_the_range_of_a_zip() {
        let parsed = |text| Time::parse(text).unwrap().0.to_string();
        assert_eq!(parsed(" "), "1980-01-01T00:00:00Z");
        assert_eq!(parsed("-5"), "1980-01-01T00:00:00Z");
        assert_eq!(parsed("1000000000\n"), "2001-09-09T01:46:40Z");
        assert_eq!(parsed("99999999999"), "2107-12-31T00:00:00Z");
    }

    #[test]
    fn a_date_in_place_of_seconds_is_a_config_error() {
        let error = Diagnostic::of(&Time::parse("2024-01-01").unwrap_err());
        assert!(error.is_config_error);
        assert_eq!(error.message, "SOURCE_DATE_EPOCH is `2024-01-01`, which is not a valid time");
    }
}
