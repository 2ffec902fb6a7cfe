//! When each step of a run began, and how long it took.

use std::sync::{LazyLock, Mutex};
use std::time::Instant;

use serde::Serialize;

use super::jobs;

#[derive(Clone, Serialize)]
pub struct Step {
    pub step: String,
    /// The variant, file or destination. It may be empty.
    pub subject: String,
    /// In seconds since the run began.
    pub start: f64,
    pub seconds: f64,
}

static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static STEPS: Mutex<Option<Vec<Step>>> = Mutex::new(None);

/// Until this is called, steps only run.
pub fn record() {
    LazyLock::force(&START);
    *jobs::lock(&STEPS) = Some(Vec::new());
}

pub fn elapsed() -> f64 {
    START.elapsed().as_secs_f64()
}

pub fn step<T>(step: impl ToString, subject: &str, work: impl FnOnce() -> T) -> T {
    let (start, result) = (elapsed(), work());
    if let Some(steps) = jobs::lock(&STEPS).as_mut() {
        steps.push(Step { step: step.to_string(), subject: subject.to_owned(), start, seconds: elapsed() - start });
    }
    result
}

/// The steps that have ended, by their start, if they are being recorded.
pub fn steps() -> Option<Vec<Step>> {
    let mut steps = jobs::lock(&STEPS).clone()?;
    steps.sort_by(|a, b| a.start.total_cmp(&b.start));
    Some(steps)
}
