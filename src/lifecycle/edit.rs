//! Writes a prune's steps into the text of `matrix.toml`, and leaves all else as it was.

use std::ops::Range;

use anyhow::{Context, Result};
use serde::Serialize;
use toml_edit::{Array, DocumentMut, Item, Table, TableLike, Value};

use super::prune::{Action, Request, Step};
use crate::plan::Plan;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::retirement::record_of;
use crate::plan::variant::Variant;

pub fn edited(plan: &Plan, steps: &[Step], request: &Request) -> Result<String> {
    let mut document: DocumentMut = without_dropped(plan, steps).parse()?;
    let date = |date: jiff::civil::Date| {
        Ok::<_, anyhow::Error>(toml_edit::value(date.to_string().parse::<toml_edit::Datetime>()?))
    };
    let mut unrecorded: Vec<&Variant> = plan.variants.iter().collect();
    for step in steps.iter().filter(|step| SUPPORTED_AXES.contains(&step.axis.as_str())) {
        let typed = plan
            .retirements
            .iter()
            .find(|it| it.axis == step.axis && it.version == step.version)
            .map_or(&step.version, |it| &it.written_as);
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
        for variant in unrecorded.extract_if(.., |variant| step.takes(variant)).filter_map(record_of) {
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
fn without_dropped(plan: &Plan, steps: &[Step]) -> String {
    let mut cuts: Vec<Range<usize>> = Vec::new();
    let mut text = plan.settings.matrix_file.source.text.clone();
    for list in &plan.settings.matrix_file.lists {
        let values = &list.items;
        let goes = |typed: &str| {
            steps.iter().any(|it| it.action == Action::Drop && it.axis == list.axis && typed == it.version)
        };
        let going: Vec<Range<usize>> =
            values.iter().filter(|typed| goes(&typed.value)).map(|it| it.span.clone()).collect();
        match going.last().filter(|_| going.len() == values.len()) {
            Some(last) if text[list.key.end..last.start].contains('[') => {
                cuts.push(list.key.start..end_of_list(&text, last.end))
            }
            Some(last) => cuts.push(list.key.start..last.end),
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
