//! The date arithmetic of the support policy, and the JSON form of its dates.

use jiff::Span;
use jiff::civil::Date;
use serde::{Serialize, Serializer};

use crate::sys::error::ConfigError;

/// Returns the same day of the month, `months` later. If that month is too short, returns its last day.
pub fn months_after(date: Date, months: u32) -> Result<Date, ConfigError> {
    match Span::new().try_months(months).and_then(|span| date.checked_add(span)) {
        Ok(later) => Ok(later),
        Err(_) => Err(ConfigError::new(format!("{months} months after {date} is past the end of the calendar"))
            .help("set fewer months in [support]")),
    }
}

/// Serializes a date as `2019-06-19`, and its absence as null.
pub fn serialize<S: Serializer>(date: &Option<Date>, serializer: S) -> Result<S::Ok, S::Error> {
    date.map(|date| date.to_string()).serialize(serializer)
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;

    #[test]
    fn a_day_that_the_later_month_lacks_becomes_its_last() {
        assert_eq!(months_after(date(2019, 8, 31), 6).unwrap(), date(2020, 2, 29));
    }

    #[test]
    fn too_many_months_are_an_error() {
        for months in [120_000, u32::MAX] {
            let error = months_after(date(2019, 1, 1), months).unwrap_err();
            assert!(error.to_string().contains("past the end of the calendar"), "{error}");
        }
    }
}
