//! Shows the steps of a run on a time line, for `--timings`.

use std::io::Write;

use super::output;
use crate::sys::timings::{self, Timing};

/// The width of the time line, in characters.
const WIDTH: usize = 30;
/// The shortest step that is shown, in seconds. A shorter one would be rounded to zero.
const SHORTEST: f64 = 0.005;

/// Prints the recorded steps on stderr, if any are being recorded.
pub fn show() {
    let Some(recording) = timings::so_far() else { return };
    let total = recording.began.elapsed().as_secs_f64();
    let mut steps = recording.steps;
    steps.retain(|step| step.seconds >= SHORTEST);
    steps.push(Timing { step: "total".to_owned(), subject: String::new(), start: 0.0, seconds: total });
    let rows = steps.into_iter().map(|step| row(step, total));
    let table = output::format_table(["step", "    start", "     time", "", "of"], rows);
    let _ = writeln!(std::io::stderr(), "\n{table}");
}

/// Returns a step's table row. Steps overlap, so each bar is drawn at its position in a run of `total` seconds.
fn row(timing: Timing, total: f64) -> [String; 5] {
    let column = |seconds: f64| (seconds / total * WIDTH as f64).round() as usize;
    let first = column(timing.start).min(WIDTH - 1);
    let end = column(timing.start + timing.seconds);
    let bar = if end > first { "#".repeat(end - first) } else { "|".to_owned() };
    let start = format!("{:7.2} s", timing.start);
    let duration = format!("{:7.2} s", timing.seconds);
    [timing.step, start, duration, " ".repeat(first) + &bar, timing.subject]
}
