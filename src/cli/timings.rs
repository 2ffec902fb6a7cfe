//! `--timings`

use std::io::Write;

use super::output;
use crate::sys::timings::{self, Timing};

const BAR: usize = 30;
/// A shorter step would show as taking no time.
const SHORTEST: f64 = 0.005;

/// Timings overlap, so each is drawn at its place in the run.
pub fn show() {
    let Some(timings::Recording { began, mut steps }) = timings::so_far() else { return };
    let total = began.elapsed().as_secs_f64();
    steps.retain(|step| step.seconds >= SHORTEST);
    steps.push(Timing { step: "total".to_owned(), subject: String::new(), start: 0.0, seconds: total });
    let column = |seconds: f64| (seconds / total * BAR as f64).round() as usize;
    let row = |Timing { step, subject, start, seconds }: Timing| {
        let (from, to) = (column(start).min(BAR - 1), column(start + seconds));
        let bar = if to > from { "#".repeat(to - from) } else { "|".to_owned() };
        [step, format!("{start:7.2} s"), format!("{seconds:7.2} s"), " ".repeat(from) + &bar, subject]
    };
    let table = output::columns(["step", "    start", "     time", "", "of"], steps.into_iter().map(row));
    let _ = writeln!(std::io::stderr(), "\n{table}");
}
