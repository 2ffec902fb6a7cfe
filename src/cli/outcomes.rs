//! Shows what became of each variant.

use anyhow::{Result, anyhow};
use serde_json::{Value, json};

use super::output;
use super::shared::Shared;
use crate::config::matrix::Format;
use crate::package::manifest::{Kind, Manifest};
use crate::pipeline::Outcome;
use crate::sys::error::ConfigError;
use crate::sys::{files, text};

pub fn to_json(outcomes: &[Outcome<'_>]) -> Value {
    let one = |outcome: &Outcome<'_>| {
        json!({
            "name": outcome.variant.name,
            "platform": outcome.variant.platform,
            "stage": outcome.built.as_ref().map(|(stage, _)| files::display(&stage.dir)),
            "fresh": outcome.built.is_some() && outcome.seconds.is_none(),
            "tests": outcome.evidence.as_ref().map(|evidence| evidence.verdict),
            "evidence": outcome.evidence,
            "error": outcome.error.as_ref().map(|error| format!("{error:#}")),
        })
    };
    outcomes.iter().map(one).collect()
}

pub fn table(outcomes: &[Outcome<'_>], manifest: Option<&Manifest>) {
    let platforms = text::unique(outcomes.iter().map(|outcome| outcome.variant.platform));
    let row = |outcome: &Outcome<'_>| {
        let variant = outcome.variant;
        let build = match (&outcome.built, outcome.seconds) {
            (None, _) => "FAILED".to_owned(),
            (_, None) => "fresh".to_owned(),
            (_, Some(seconds)) => format!("{seconds:.1} s"),
        };
        let stopped = (outcome.built.is_some() && outcome.error.is_some()).then(|| "STOPPED".to_owned());
        let tests = outcome
            .evidence
            .as_ref()
            .map(|evidence| evidence.summary())
            .or(stopped)
            .or(manifest.map(|_| "untested".to_owned()));
        let own = manifest.iter().flat_map(|it| &it.artifacts).filter(|it| it.is_of(variant) && it.kind != Kind::Sbom);
        let formats: Vec<Format> = text::unique(own.map(|artifact| artifact.kind.format()));
        let stage = outcome.built.as_ref().filter(|_| manifest.is_none()).map(|(stage, _)| files::display(&stage.dir));
        let platform = Some(variant.platform.to_string()).filter(|_| platforms.len() > 1);
        [
            variant.name.clone(),
            platform.unwrap_or_default(),
            build,
            tests.unwrap_or_default(),
            text::join(formats, " "),
            stage.unwrap_or_default(),
        ]
    };
    output::table(["variant", "platform", "build", "tests", "packages", "stage"], outcomes.iter().map(row));
}

/// Shows the outcomes, and fails if any variant did.
pub fn finish(shared: &Shared, outcomes: &[Outcome<'_>]) -> Result<()> {
    let failed: Vec<_> =
        outcomes.iter().filter_map(|outcome| Some((&outcome.variant.name, outcome.error.as_ref()?))).collect();
    for (name, error) in &failed {
        output::error(&format!("{name}: {error:#}\n"));
    }
    if shared.json {
        output::json(&json!({ "variants": to_json(outcomes) }))?;
    } else {
        table(outcomes, None);
    }
    let message = format!("failed: {}", text::join(failed.iter().map(|(name, _)| name), ", "));
    match failed.iter().filter(|(_, error)| error.is::<ConfigError>()).count() {
        _ if failed.is_empty() => Ok(()),
        count if count == outcomes.len() => Err(ConfigError::new(message).into()),
        _ => Err(anyhow!(message)),
    }
}

/// Goes on in silence unless a variant has failed.
pub fn stop_on_failure(shared: &Shared, outcomes: &[Outcome<'_>]) -> Result<()> {
    if outcomes.iter().any(|outcome| outcome.error.is_some()) { finish(shared, outcomes) } else { Ok(()) }
}
