//! Results go to stdout, and progress to stderr. No secret passes, and a closed pipe is no error.

use std::collections::BTreeSet;
use std::io::{IsTerminal, Write};
use std::sync::Mutex;

use anyhow::Result;
use indicatif::{MultiProgress, ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

use crate::sys::progress::{self, Meter, Observer};
use crate::sys::{jobs, json, secrets, timings};

/// A smaller transfer is over before a bar could be read.
const WORTH_A_BAR: u64 = 4 << 20;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Level {
    Quiet,
    Normal,
    Verbose,
}

struct Terminal {
    level: Level,
    bars: MultiProgress,
    warned: Mutex<BTreeSet<String>>,
}

pub fn start(level: Level) {
    let target = if level == Level::Quiet { ProgressDrawTarget::hidden() } else { ProgressDrawTarget::stderr() };
    progress::set_observer(Terminal { level, bars: MultiProgress::with_draw_target(target), warned: Mutex::default() });
}

/// `color` is an ANSI code.
fn say(color: u8, lead: &str, text: &str) {
    let colored = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lead = if colored { format!("\x1b[1;{color}m{lead}\x1b[0m") } else { lead.to_owned() };
    let _ = writeln!(std::io::stderr(), "{lead} {}", secrets::redact(text));
}

pub fn error(text: &str) {
    let help = "\nhelp: the disk is full. `xtask-dist sdk gc` frees the cache; XTASK_DIST_CACHE, --out and TMPDIR name other folders";
    say(31, "error:", &format!("{text}{}", if text.contains("No space left on device") { help } else { "" }));
}

impl Observer for Terminal {
    fn status(&self, verb: &str, subject: &str) {
        if self.level >= Level::Normal {
            self.bars.suspend(|| say(32, &format!("{verb:>12}"), subject));
        }
    }

    fn detail(&self, text: &str) {
        if self.level == Level::Verbose {
            self.bars.suspend(|| say(0, "", text));
        }
    }

    fn warn(&self, text: &str) {
        if jobs::lock(&self.warned).insert(text.to_owned()) {
            self.bars.suspend(|| say(33, "warning:", text));
        }
    }

    fn meter(&self, name: &str, total: Option<u64>) -> Meter {
        let style = ProgressStyle::with_template("{bar:24} {bytes:>11}/{total_bytes:<11} {wide_msg}");
        let (Some(total), Ok(style)) = (total.filter(|total| *total >= WORTH_A_BAR), style) else {
            return Box::new(|_| ());
        };
        let bar = self.bars.add(
            ProgressBar::new(total)
                .with_style(style)
                .with_message(name.to_owned())
                .with_finish(ProgressFinish::AndClear),
        );
        Box::new(move |count| bar.inc(count))
    }
}

pub fn line(text: impl AsRef<str>) {
    let _ = writeln!(std::io::stdout(), "{}", secrets::redact(text.as_ref()));
}

pub fn json(body: &impl serde::Serialize) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Timed<'a, T> {
        #[serde(flatten)]
        body: &'a T,
        #[serde(skip_serializing_if = "Option::is_none")]
        timings: Option<Vec<timings::Timing>>,
    }
    let _ = std::io::stdout()
        .write_all(json::to_text(&Timed { body, timings: timings::so_far().map(|it| it.steps) })?.as_bytes());
    Ok(())
}

pub fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    line(columns(header, rows));
}

/// A column in which no row has anything is left out.
pub fn columns<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut rows: Vec<[String; N]> = rows.into_iter().collect();
    let used: Vec<usize> = (0..N).filter(|column| rows.iter().any(|row| !row[*column].is_empty())).collect();
    rows.insert(0, header.map(str::to_owned));
    let widths: Vec<usize> =
        (0..N).map(|column| rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0)).collect();
    let padded = |row: &[String; N]| {
        used.iter().map(|&column| format!("{:<1$}   ", row[column], widths[column])).collect::<String>()
    };
    crate::sys::text::join(rows.iter().map(|row| padded(row).trim_end().to_owned()), "\n")
}
