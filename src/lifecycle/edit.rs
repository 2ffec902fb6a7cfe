//! Writes a prune's steps into the text of `matrix.toml`, and leaves all else as it was.

use std::ops::Range;

use anyhow::{Context, Result};
use serde::Serialize;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::prune::{Action, Request, Step};
use crate::config::Config;
use crate::config::support::AXES;
use crate::plan::Plan;
use crate::plan::retirement::remember;
use crate::plan::variant::Variant;

pub fn edited(config: &Config, plan: &Plan, steps: &[Step], request: &Request) -> Result<String> {
    let mut document: DocumentMut = without_dropped(config, steps).parse()?;
    let date = |date: jiff::civil::Date| {
        Ok::<_, anyhow::Error>(toml_edit::value(date.to_string().parse::<toml_edit::Datetime>()?))
    };
    let mut unrecorded: Vec<&Variant> = plan.variants.iter().collect();
    for step in steps.iter().filter(|step| AXES.contains(&step.axis.as_str())) {
        let typed = config.file.support.records(&step.axis).iter().map(|(typed, _)| typed.get_ref());
        let typed =
            typed.into_iter().find(|typed| is_value(config, &step.axis, typed, &step.version)).unwrap_or(&step.version);
        let record =
            record(&mut document, &step.axis, typed).context("cannot find the place for the record in [support]")?;
        if let Some(removal) = step.removal {
            record.insert("deprecated", date(request.today)?);
            record.insert("removal", date(removal)?);
            continue;
        }
        record.insert("dropped", date(request.today)?);
        record.insert("last-release", toml_edit::value(request.last_release.to_string()));
        let mut variants = Array::new();
        for variant in unrecorded.extract_if(.., |variant| step.takes(variant)).filter_map(remember) {
            variants.push_formatted(variant.serialize(toml_edit::ser::ValueSerializer::new())?.decorated("\n    ", ""));
        }
        if !variants.is_empty() {
            variants.set_trailing_comma(true);
            variants.set_trailing("\n");
            record.insert("variants", Item::Value(Value::Array(variants)));
        }
    }
    Ok(document.to_string())
}

fn is_value(config: &Config, axis: &str, typed: &str, value: &str) -> bool {
    config.catalog.axes.get(axis).and_then(|axis| axis.find(typed)) == Some(value)
}

/// The table of a version's record, however it is written. One that is new goes at the end of the file.
fn record<'a>(document: &'a mut DocumentMut, axis: &str, version: &str) -> Option<&'a mut dyn TableLike> {
    let parts: Vec<&str> = version.split('.').collect();
    let existing =
        |keys: &[&str]| keys.iter().try_fold(document.get("support")?.get(axis)?, |item, key| item.get(key)).map(drop);
    // `[support.cuda.9.2]` is a table in a table.
    let keys = if existing(&[version]).is_none() && existing(&parts).is_some() { parts } else { vec![version] };
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in ["support", axis].into_iter().chain(keys) {
        if !table.contains_key(key) {
            let mut new = Table::new();
            new.set_implicit(true);
            new.set_position(Some(isize::MAX));
            table.insert(key, Item::Table(new));
        }
        table = table.get_mut(key)?.as_table_like_mut()?;
    }
    Some(table)
}

/// The text with each dropped value cut out of its list, and a list that is then empty cut out too.
fn without_dropped(config: &Config, steps: &[Step]) -> String {
    let mut cuts: Vec<Range<usize>> = Vec::new();
    let mut text = config.text().to_owned();
    for (axis, values) in &config.file.matrix.axes {
        let goes = |typed: &str| {
            steps.iter().any(|it| {
                it.action == Action::Drop
                    && it.axis == *axis.get_ref()
                    && is_value(config, &it.axis, typed, &it.version)
            })
        };
        let going: Vec<Range<usize>> =
            values.iter().filter(|typed| goes(typed.get_ref())).map(toml::Spanned::span).collect();
        match going.last().filter(|_| going.len() == values.len()) {
            Some(last) if text[axis.span().end..last.start].contains('[') => {
                cuts.push(axis.span().start..end_of_list(&text, last.end))
            }
            Some(last) => cuts.push(axis.span().start..last.end),
            None => cuts.extend(going),
        }
    }
    cuts.sort_by_key(|cut| std::cmp::Reverse(cut.start));
    for cut in cuts {
        let (before, after) =
            (text[..cut.start].trim_end_matches([' ', '\t']), text[cut.end..].trim_start_matches([' ', '\t']));
        let starts_line = before.ends_with('\n');
        text = match after.strip_prefix(',').map(|rest| rest.trim_start_matches([' ', '\t'])) {
            Some(rest) if starts_line && rest.starts_with('\n') => format!("{before}{}", &rest[1..]),
            Some(rest) if rest.starts_with('\n') => format!("{before}{rest}"),
            Some(rest) => format!("{}{rest}", &text[..cut.start]),
            None if starts_line && after.starts_with('\n') => format!("{before}{}", &after[1..]),
            None => format!("{}{}", before.strip_suffix(',').unwrap_or(&text[..cut.start]), &text[cut.end..]),
        };
    }
    text
}

/// Just past the `]` that follows a list's last value, which comments may stand before.
fn end_of_list(text: &str, mut at: usize) -> usize {
    for line in text[at..].split_inclusive('\n') {
        if let Some(end) = line.split('#').next().and_then(|code| code.find(']')) {
            return at + end + 1;
        }
        at += line.len();
    }
    at
}
