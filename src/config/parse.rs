//! Reads TOML as people type it, and turns the parser's complaints into errors that say what to do.

use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeTable, DeValue, Deserializer};

use crate::sys::error::{ConfigError, Source};

pub fn parse<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T, ConfigError> {
    let mut table = DeTable::parse(&source.text).map_err(|error| explain(&error, source))?;
    tidy_table(table.get_mut(), "", source)?;
    T::deserialize(Deserializer::from(table)).map_err(|error| explain(&error, source))
}

/// Tables whose every value is a list, so that one item may stand without brackets.
const TABLES_OF_LISTS: [&str; 3] = ["matrix", "exclude", "requires"];

fn tidy_table(table: &mut DeTable<'_>, name: &str, source: &Arc<Source>) -> Result<(), ConfigError> {
    join_dotted_versions(table, source)?;
    for (key, value) in table.iter_mut() {
        tidy_value(value, key.get_ref(), source)?;
        if TABLES_OF_LISTS.contains(&name) && !value.get_ref().is_array() {
            *value = Spanned::new(value.span(), DeValue::Array([value.clone()].into_iter().collect()));
        }
    }
    Ok(())
}

/// Numbers and dates become the text that was typed, so that `10.10` is never read as 10.1.
fn tidy_value(value: &mut Spanned<DeValue<'_>>, name: &str, source: &Arc<Source>) -> Result<(), ConfigError> {
    let span = value.span();
    match value.get_mut() {
        DeValue::Table(table) => tidy_table(table, name, source)?,
        DeValue::Array(items) => items.iter_mut().try_for_each(|item| tidy_value(item, name, source))?,
        scalar @ (DeValue::Integer(_) | DeValue::Float(_) | DeValue::Datetime(_)) => {
            *scalar = DeValue::String(source.text.get(span).unwrap_or_default().to_owned().into());
        }
        DeValue::String(_) | DeValue::Boolean(_) => {}
    }
    Ok(())
}

/// TOML reads `[variants.cuda.10.1]` as a table `1` in a table `10`. It means `"10.1"`.
fn join_dotted_versions(table: &mut DeTable<'_>, source: &Arc<Source>) -> Result<(), ConfigError> {
    let numeric = |key: &str| key.bytes().all(|byte| byte.is_ascii_digit());
    let majors: Vec<_> = table.keys().filter(|key| numeric(key.get_ref())).cloned().collect();
    for major in majors {
        let Some(DeValue::Table(inner)) = table.get_mut(&major).map(Spanned::get_mut) else { continue };
        let minors: Vec<_> = inner.keys().filter(|key| numeric(key.get_ref())).cloned().collect();
        let moved: Vec<_> = minors.into_iter().filter_map(|minor| Some((inner.remove(&minor)?, minor))).collect();
        if inner.is_empty() && !moved.is_empty() {
            table.remove(&major);
        }
        for (value, minor) in moved {
            let joined = format!("{}.{}", major.get_ref(), minor.get_ref());
            if table.insert(Spanned::new(minor.span(), joined.clone().into()), value).is_some() {
                let error = ConfigError::new(format!("the table `{joined}` is given twice"));
                return Err(error.at(&source.at(minor.span())).help("merge the two"));
            }
        }
    }
    Ok(())
}

fn explain(error: &toml::de::Error, source: &Arc<Source>) -> ConfigError {
    let message = error.message().trim();
    let at = source.at(error.span().unwrap_or(0..0));
    let mut quoted = message.split('`').skip(1).step_by(2);
    let line = source.text.get(..at.span.start).map_or(0, |before| before.rfind('\n').map_or(0, |index| index + 1));
    let line = source.text[line..].lines().next().unwrap_or_default();
    let unknown =
        |what: &str, typed: &str, known| ConfigError::new(format!("unknown {what} `{typed}`")).suggest(typed, known);
    let invalid = match quoted.next() {
        Some(typed) if message.starts_with("unknown field") => unknown("key", typed, quoted),
        Some(typed) if message.starts_with("unknown variant") => unknown("value", typed, quoted),
        Some(key) if message.starts_with("missing field") => {
            ConfigError::new(format!("`{key}` is missing")).help("add it")
        }
        _ if message.ends_with("expected a sequence") => {
            ConfigError::new("expected a list").help("put it in [brackets]")
        }
        _ if line.contains(['“', '”', '‘', '’']) => {
            ConfigError::new(message).help("type straight quotes, not curly ones")
        }
        _ if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) => {
            ConfigError::new(message).help("this line holds a no-break or invisible space; retype it")
        }
        _ if line.trim_start().starts_with("```") => {
            ConfigError::new(message).help("remove the Markdown fence around the file")
        }
        _ if message.contains("invalid float") => {
            ConfigError::new(message).help("put a version of three parts in quotes")
        }
        _ => ConfigError::new(message),
    };
    invalid.at(&at)
}
