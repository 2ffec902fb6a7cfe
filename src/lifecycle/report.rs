//! One page on the matrix: test states and sizes, support windows, and what each GPU gets.

use anyhow::Result;
use jiff::civil::Date;
use serde_json::{Value, json};

use super::gpus;
use super::policy::{Standing, State};
use super::test_status::TestStatuses;
use crate::manifest::ArtifactKind;
use crate::plan::Plan;
use crate::plan::axis_value::title;
use crate::plan::known_values::KnownGpu;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::variant::Variant;
use crate::project::core::Core;
use crate::sys::text;

/// What both templates are given.
pub fn values(
    plan: &Plan,
    core: &Core,
    proofs: &TestStatuses<'_>,
    standings: &[Standing],
    today: Date,
) -> Result<Value> {
    Ok(json!({
        "name": plan.name,
        "version": plan.versions.semver,
        "description": core.description,
        "as_of": today.to_string(),
        "grid": grid(plan, proofs),
        "timeline": timeline(standings, today)?,
        "gpus": generations(plan),
    }))
}

/// A row for each pair of toolkit versions, and a column for each backend and platform.
fn grid(plan: &Plan, proofs: &TestStatuses<'_>) -> Value {
    let row_of = |variant: &Variant| {
        text::join(SUPPORTED_AXES.iter().filter_map(|axis| Some(title(axis, variant.axes.get(*axis)?))), ", ")
    };
    let column_of = |variant: &Variant| (variant.axes.get("backend").cloned(), variant.platform);
    let columns = text::unique(plan.variants.iter().map(column_of));
    let entry = |variant: &Variant| {
        let artifacts = proofs
            .artifacts(variant)
            .into_iter()
            .filter(|it| ![ArtifactKind::Debug, ArtifactKind::Sbom].contains(&it.kind));
        let sizes: Vec<Value> =
            artifacts.map(|it| json!({ "format": it.kind.format(), "size": text::size(it.size) })).collect();
        json!({ "name": variant.name, "state": proofs.of(variant), "deprecated": variant.notice.is_some(), "sizes": sizes })
    };
    let row = |name: String| {
        let own: Vec<&Variant> = plan.variants.iter().filter(|variant| row_of(variant) == name).collect();
        let cells: Vec<Vec<Value>> = columns
            .iter()
            .map(|column| own.iter().filter(|it| column_of(it) == *column).map(|it| entry(it)).collect())
            .collect();
        json!({ "title": if name.is_empty() { "No CUDA" } else { &name }, "cells": cells })
    };
    json!({
        "columns": columns.iter().map(|(backend, platform)| json!({ "backend": backend, "platform": platform })).collect::<Vec<_>>(),
        "rows": text::unique(plan.variants.iter().map(row_of)).into_iter().map(row).collect::<Vec<_>>(),
    })
}

/// Places are percentages of the whole span, which is whole years.
fn timeline(standings: &[Standing], today: Date) -> Result<Value> {
    let dates = || {
        standings
            .iter()
            .flat_map(|it| [it.released, it.due, it.deprecated, it.removal, it.dropped])
            .flatten()
            .chain([today])
    };
    let (first, last) =
        (dates().min().unwrap_or(today).year(), dates().max().unwrap_or(today).year().saturating_add(1).min(9999));
    let place = |date: Date| {
        100.0 * (f64::from(date.year() - first) + f64::from(date.day_of_year() - 1) / 366.0)
            / f64::from(last - first + 1)
    };
    let row = |it: &Standing| {
        // Where a rule gives no day, a version is known to be due only from today.
        let due = (it.state == State::Due).then(|| it.due.unwrap_or(today).min(today));
        let end = it
            .dropped
            .or(it.removal.map(|day| day.max(today)))
            .or(it.due.filter(|_| it.state == State::Supported))
            .map_or(100.0, place);
        let turn = due.or(it.deprecated).map_or(end, place).min(end);
        let spans = [
            ("supported", it.released.map_or(0.0, place), turn),
            (if due.is_some() { "due" } else { "deprecated" }, turn, end),
        ];
        let bars = spans
            .iter()
            .filter(|(_, from, to)| from < to)
            .map(|(kind, from, to)| json!({ "kind": kind, "left": from, "width": to - from }));
        Ok(json!({ "title": it.title(), "standing": serde_json::to_value(it)?, "bars": bars.collect::<Vec<_>>() }))
    };
    let step = usize::from(last.abs_diff(first) / 16 + 1);
    let years =
        (first..=last).step_by(step).map(|year| Ok(json!({ "year": year, "left": place(Date::new(year, 1, 1)?) })));
    Ok(
        json!({ "rows": standings.iter().map(row).collect::<Result<Vec<_>>>()?, "years": years.collect::<Result<Vec<_>>>()?, "today": place(today) }),
    )
}

/// GPUs of one generation that fare alike share a row.
fn generations(plan: &Plan) -> Vec<Value> {
    let variants: Vec<&Variant> = plan.variants.iter().filter(|variant| variant.needs.gpu.is_some()).collect();
    let steps = |gpu: &KnownGpu| -> Vec<Value> {
        let newest_first = gpus::by_driver(&variants, gpu.capability).into_iter().rev();
        newest_first.map(|(driver, variant)| json!({ "driver": driver, "variant": variant.name, "deprecated": variant.notice.is_some() })).collect()
    };
    let known: Vec<_> =
        plan.known_values.gpus().into_iter().filter(|_| !variants.is_empty()).map(|gpu| (steps(&gpu), gpu)).collect();
    let alike = known.chunk_by(|a, b| a.0 == b.0 && a.1.generation == b.1.generation);
    alike.map(|it| json!({ "generation": it[0].1.generation, "capabilities": text::join(it.iter().map(|(_, gpu)| gpu.capability), ", "), "steps": it[0].0 })).collect()
}
