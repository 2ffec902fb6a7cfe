//! The report's chart of support periods. Every position in it is a percentage of the chart's width.
//!
//! A [`Standing`] holds the state and the dates of one CUDA or cuDNN version. A version is first supported, then due
//! (the policy no longer keeps it), then deprecated (it has a removal date), and finally dropped.

use anyhow::Result;
use jiff::civil::Date;
use serde::Serialize;

use crate::lifecycle::policy::{Standing, SupportState};

const LEFT_EDGE: f64 = 0.0;
const RIGHT_EDGE: f64 = 100.0;
/// Every year is drawn as long as a leap year, so that no day lies past the start of the next.
const DAYS_IN_YEAR: f64 = 366.0;
/// A chart of more years than this labels only some of them.
const MOST_YEAR_LABELS: u16 = 16;

/// A chart with a row of bars for each toolkit version.
#[derive(Debug, Serialize)]
pub struct Timeline<'a> {
    rows: Vec<TimelineRow<'a>>,
    years: Vec<YearLabel>,
    /// The position of the line that marks the report's date.
    today: f64,
}

/// One version in the chart.
#[derive(Debug, Serialize)]
struct TimelineRow<'a> {
    title: String,
    standing: &'a Standing,
    bars: Vec<TimelineBar>,
}

/// The period that a version spends in one state.
#[derive(Debug, Serialize)]
struct TimelineBar {
    kind: SupportState,
    left: f64,
    width: f64,
}

/// The mark at the start of a year.
#[derive(Debug, Serialize)]
struct YearLabel {
    year: i16,
    left: f64,
}

impl<'a> Timeline<'a> {
    /// Lays out the chart for the standings of `today`.
    pub fn new(standings: &'a [Standing], today: Date) -> Result<Self> {
        let scale = YearScale::covering(standings, today);
        let mut rows = Vec::new();
        for standing in standings {
            rows.push(TimelineRow { title: standing.title(), standing, bars: bars(standing, today, scale) });
        }
        Ok(Self { rows, years: scale.labels()?, today: scale.position(today) })
    }
}

/// The calendar years that the chart spans.
#[derive(Clone, Copy, Debug)]
struct YearScale {
    first: i16,
    last: i16,
}

impl YearScale {
    /// Returns the years that contain today and every date of the standings, and one more year at the end.
    fn covering(standings: &[Standing], today: Date) -> Self {
        let mut earliest = today;
        let mut latest = today;
        for standing in standings {
            let dates = [standing.released, standing.due, standing.deprecated, standing.removal, standing.dropped];
            for date in dates.into_iter().flatten() {
                earliest = earliest.min(date);
                latest = latest.max(date);
            }
        }
        Self { first: earliest.year(), last: (latest.year() + 1).min(Date::MAX.year()) }
    }

    /// Returns the position of `date`, as a percentage of the chart's width.
    fn position(self, date: Date) -> f64 {
        let years_from_start = f64::from(date.year() - self.first) + f64::from(date.day_of_year() - 1) / DAYS_IN_YEAR;
        RIGHT_EDGE * years_from_start / f64::from(self.last - self.first + 1)
    }

    /// Returns evenly spaced year labels, at most [`MOST_YEAR_LABELS`] of them.
    fn labels(self) -> Result<Vec<YearLabel>> {
        let years_per_label = usize::from(self.last.abs_diff(self.first) / MOST_YEAR_LABELS + 1);
        let mut labels = Vec::new();
        for year in (self.first..=self.last).step_by(years_per_label) {
            labels.push(YearLabel { year, left: self.position(Date::new(year, 1, 1)?) });
        }
        Ok(labels)
    }
}

/// Returns a version's bars: one while it is supported, and one while it is due or deprecated. An empty bar is left
/// out.
fn bars(standing: &Standing, today: Date, scale: YearScale) -> Vec<TimelineBar> {
    let is_due = standing.state == SupportState::Due;
    // If no rule gives a date, the version is known to be due only from today.
    let end_of_support = if is_due { Some(standing.due.unwrap_or(today).min(today)) } else { standing.deprecated };

    let start = standing.released.map_or(LEFT_EDGE, |date| scale.position(date));
    let end = last_day(standing, today).map_or(RIGHT_EDGE, |date| scale.position(date));
    let middle = end_of_support.map_or(end, |date| scale.position(date)).min(end);

    let mut bars = Vec::new();
    if start < middle {
        bars.push(TimelineBar { kind: SupportState::Supported, left: start, width: middle - start });
    }
    if middle < end {
        let kind = if is_due { SupportState::Due } else { SupportState::Deprecated };
        bars.push(TimelineBar { kind, left: middle, width: end - middle });
    }
    bars
}

/// Returns the day on which a version's bars end, if that is known.
fn last_day(standing: &Standing, today: Date) -> Option<Date> {
    match standing.state {
        SupportState::Supported => standing.due,
        SupportState::Due => None,
        // A version that is past its removal date is still built until it is dropped.
        SupportState::Deprecated => standing.removal.map(|removal| removal.max(today)),
        SupportState::Dropped => standing.dropped,
    }
}

#[cfg(test)]
mod tests {
    use jiff::civil::date;

    use super::*;
    use crate::lifecycle::test_util::{OLD_TOOLKITS, TODAY, standings};
    use crate::plan::test_util::plan;

    fn describe(bar: &TimelineBar) -> String {
        format!("{} {:.0}-{:.0}", bar.kind, bar.left, bar.left + bar.width)
    }

    #[test]
    fn bars_run_from_the_release_through_each_state() {
        let support = "[support]\nlatest-minor = true\n\
            [support.cuda.'9.2']\ndeprecated = 2019-01-01\nremoval = 2019-02-01";
        let standings = standings(&plan(&format!("{OLD_TOOLKITS}{support}")));
        let timeline = Timeline::new(&standings, TODAY).unwrap();
        // The chart spans 2017 to 2020, so a year is 25 wide, and 2019-06-19 lies at 61.5.
        assert_eq!(timeline.years.iter().map(|label| label.left).collect::<Vec<_>>(), [0.0, 25.0, 50.0, 75.0]);
        let row = |index: usize| timeline.rows[index].bars.iter().map(describe).collect::<Vec<_>>();
        assert_eq!(row(0), ["supported 17-33", "due 33-100"]);
        assert_eq!(row(1), ["supported 33-50", "deprecated 50-62"]);
        assert_eq!(row(3), ["supported 52-100"]);
    }

    #[test]
    fn a_chart_up_to_the_end_of_the_calendar_has_few_labels() {
        let standings = standings(&plan(OLD_TOOLKITS));
        assert_eq!(Timeline::new(&standings, date(9999, 12, 31)).unwrap().years.len(), 16);
    }
}
