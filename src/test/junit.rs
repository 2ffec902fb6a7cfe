//! The results as JUnit XML, which CI services show.

use anyhow::Result;
use serde_json::json;

use super::runner::{Case, Outcome};
use crate::sys::template;

pub fn render(name: &str, cases: &[Case]) -> Result<String> {
    let count = |outcomes: &[Outcome]| cases.iter().filter(|case| outcomes.contains(&case.outcome)).count();
    let (failures, skipped) = (count(&[Outcome::Failed]), count(&[Outcome::Ignored, Outcome::NoDevice]));
    template::render("junit.xml", &json!({ "name": name, "cases": cases, "failures": failures, "skipped": skipped }))
}
