//! Prints results to stdout, and progress and errors to stderr. Secrets are hidden, and a closed pipe is not an error.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::sys::error::Diagnostic;
use crate::sys::progress::{self, Meter, Observer};
use crate::sys::timings::{self, Timing};
use crate::sys::{env, jobs, json, secrets};

/// The smallest transfer that gets a progress bar. A smaller one is over before a bar could be read.
const SMALLEST_WITH_BAR: u64 = 4 << 20;

/// How much progress is shown.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Verbosity {
    Quiet,
    Normal,
    Verbose,
}

/// The colour of the word that starts a line. Each value is its ANSI code.
#[derive(Clone, Copy, Debug)]
enum Color {
    Plain = 0,
    Red = 31,
    Green = 32,
    Yellow = 33,
}

/// Shows progress events on stderr.
#[derive(Debug)]
struct Terminal {
    verbosity: Verbosity,
    bars: MultiProgress,
    /// The warnings so far. Several variants often give the same one, and it is shown once.
    warnings: Mutex<BTreeSet<String>>,
}

/// Starts showing progress events.
pub fn start(verbosity: Verbosity) {
    let target =
        if verbosity == Verbosity::Quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    let bars = MultiProgress::with_draw_target(target);
    progress::set_observer(Terminal { verbosity, bars, warnings: Mutex::default() });
}

/// Prints a line on stderr that starts with `lead`, which is coloured on a terminal.
fn print_with_lead(color: Color, lead: &str, text: &str) {
    let mut stderr = std::io::stderr();
    let text = secrets::redact(text);
    let _ = if stderr.is_terminal() && env::var("NO_COLOR").is_none() {
        writeln!(stderr, "\x1b[1;{}m{lead}\x1b[0m {text}", color as u8)
    } else {
        writeln!(stderr, "{lead} {text}")
    };
}

/// Prints an error with its help.
pub fn error(error: &Diagnostic) {
    print_with_lead(Color::Red, "error:", &error.render());
}

/// Prints one of several errors, with a blank line after it.
pub fn one_of_several_errors(error: &Diagnostic) {
    print_with_lead(Color::Red, "error:", &(error.render() + "\n"));
}

impl Observer for Terminal {
    fn status(&self, verb: &str, subject: &str) {
        if self.verbosity >= Verbosity::Normal {
            self.bars.suspend(|| print_with_lead(Color::Green, &format!("{verb:>12}"), subject));
        }
    }

    fn detail(&self, text: &str) {
        if self.is_verbose() {
            self.bars.suspend(|| print_with_lead(Color::Plain, "", text));
        }
    }

    fn is_verbose(&self) -> bool {
        self.verbosity == Verbosity::Verbose
    }

    fn warn(&self, text: &str) {
        let is_new = jobs::lock(&self.warnings).insert(text.to_owned());
        if is_new {
            self.bars.suspend(|| print_with_lead(Color::Yellow, "warning:", text));
        }
    }

    /// Returns a callback that advances a progress bar. It does nothing for a transfer of small or unknown size.
    fn meter(&self, name: &str, total: Option<u64>) -> Meter {
        if let Some(total) = total
            && total >= SMALLEST_WITH_BAR
            && let Ok(style) = ProgressStyle::with_template("{bar:24} {bytes:>11}/{total_bytes:<11} {wide_msg}")
        {
            let bar = ProgressBar::new(total).with_style(style).with_message(name.to_owned());
            let bar = self.bars.add(bar.with_finish(ProgressFinish::AndClear));
            return Box::new(move |count| bar.inc(count));
        }
        Box::new(|_| ())
    }
}

/// Prints a line of a command's result.
pub fn line(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", secrets::redact(text.as_ref()));
}

/// A command's JSON document, with the field that `--timings` adds to any of them.
#[derive(Debug, Serialize)]
struct WithTimings<'a, T> {
    #[serde(flatten)]
    body: &'a T,
    #[serde(skip_serializing_if = "Option::is_none")]
    timings: Option<Vec<Timing>>,
}

/// Prints a command's result as a JSON document.
pub fn json(body: &impl Serialize) -> Result<()> {
    let timings = timings::so_far().map(|recording| recording.steps);
    let _ = std::io::stdout().write_all(json::to_text(&WithTimings { body, timings })?.as_bytes());
    Ok(())
}

/// Prints a table of a command's result, without the columns whose cells are all empty.
pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    line(format_table(header, rows));
}

/// Aligns rows in columns below a header. A column that is empty in every row is left out.
pub fn format_table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows: Vec<[String; N]> = rows.into_iter().collect();
    let used_columns: Vec<usize> = (0..N).filter(|&column| rows.iter().any(|row| !row[column].is_empty())).collect();
    rows.insert(0, header.map(str::to_owned));
    let mut lines = vec![String::new(); rows.len()];
    for column in used_columns {
        let width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
        for (line, row) in lines.iter_mut().zip(&rows) {
            *line += &format!("{:<width$}   ", row[column]);
        }
    }
    let trimmed: Vec<&str> = lines.iter().map(|line| line.trim_end()).collect();
    trimmed.join("\n")
}

/// Returns the text, or `none` if it is empty.
pub fn or_none(text: String) -> String {
    if text.is_empty() { "none".to_owned() } else { text }
}
