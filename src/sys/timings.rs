//! Records when each step of a run began and how long it took, for `--timings`.

use std::sync::Mutex;
use std::time::Instant;

use serde::Serialize;

use super::jobs;

/// One step that has ended. This is also its public JSON form.
#[derive(Clone, Debug, Serialize)]
pub struct Timing {
    pub step: String,
    /// The variant, file or destination that the step was about. It may be empty.
    pub subject: String,
    /// When it began, in seconds since the start of the run.
    pub start: f64,
    pub seconds: f64,
}

/// The steps of a run so far.
#[derive(Clone, Debug)]
pub struct Recording {
    pub began: Instant,
    pub steps: Vec<Timing>,
}

static RECORDING: Mutex<Option<Recording>> = Mutex::new(None);

/// Starts a new recording. Without a recording, steps run but are not timed.
pub fn start() {
    *jobs::lock(&RECORDING) = Some(Recording { began: Instant::now(), steps: Vec::new() });
}

/// Runs `work`, and records it as a step if a recording is under way.
pub fn step<T>(step: impl ToString, subject: &str, work: impl FnOnce() -> T) -> T {
    let began = Instant::now();
    let result = work();
    if let Some(recording) = jobs::lock(&RECORDING).as_mut() {
        recording.steps.push(Timing {
            step: step.to_string(),
            subject: subject.to_owned(),
            start: began.duration_since(recording.began).as_secs_f64(),
            seconds: began.elapsed().as_secs_f64(),
        });
    }
    result
}

/// Returns a copy of the recording, if one is under way, with its steps sorted by their start.
pub fn so_far() -> Option<Recording> {
    let mut recording = jobs::lock(&RECORDING).clone()?;
    recording.steps.sort_by(|a, b| a.start.total_cmp(&b.start));
    Some(recording)
}

/// Ends the recording, so that a later run in this process has none unless it asks.
pub fn stop() {
    *jobs::lock(&RECORDING) = None;
}
