//! Reads TOML as people type it, and reports mistakes with errors that say what to do.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::deserializer::{Mismatch, MismatchKind, Node};
use crate::sys::error::{ConfigError, Source};

/// Parses a whole file into `T`.
pub fn parse<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T, ConfigError> {
    let mut table = DeTable::parse(&source.text)
        .map_err(|error| with_typing_help(error.message().trim(), source, error.span().unwrap_or(0..0)))?;
    join_dotted_versions(table.get_mut(), source)?;
    let document = Spanned::new(table.span(), DeValue::Table(table.into_inner()));
    T::deserialize(Node::new(document, &source.text)).map_err(|mismatch| explain(mismatch, source))
}

/// Renames tables throughout the document, so that `[variants.cuda.10.1]` means `[variants.cuda."10.1"]`.
///
/// TOML itself reads that header as a table `1` inside a table `10`.
fn join_dotted_versions(table: &mut DeTable<'_>, source: &Arc<Source>) -> Result<(), ConfigError> {
    for major in numeric_keys(table) {
        lift_minors(table, &major, source)?;
    }
    for (_, value) in table.iter_mut() {
        if let DeValue::Table(inner) = value.get_mut() {
            join_dotted_versions(inner, source)?;
        }
    }
    Ok(())
}

fn numeric_keys<'i>(table: &DeTable<'i>) -> Vec<Spanned<DeString<'i>>> {
    table.keys().filter(|key| key.get_ref().bytes().all(|byte| byte.is_ascii_digit())).cloned().collect()
}

/// Moves each numeric key of `table[major]` up into `table`, as `major.minor`.
fn lift_minors<'i>(
    table: &mut DeTable<'i>,
    major: &Spanned<DeString<'i>>,
    source: &Arc<Source>,
) -> Result<(), ConfigError> {
    let Some(DeValue::Table(inner)) = table.get_mut(major).map(Spanned::get_mut) else { return Ok(()) };
    let mut lifted = DeTable::new();
    for minor in numeric_keys(inner) {
        if let Some(value) = inner.remove(&minor) {
            let joined = format!("{}.{}", major.get_ref(), minor.get_ref());
            lifted.insert(Spanned::new(minor.span(), joined.into()), value);
        }
    }
    // Remove the table `major` if it existed only to hold the minors.
    if inner.is_empty() && !lifted.is_empty() {
        table.remove(major);
    }
    for (key, value) in lifted {
        if table.insert(key.clone(), value).is_some() {
            let error = ConfigError::new(format!("the table `{}` is defined twice", key.get_ref()));
            return Err(error.at(&source.at(key.span())).help("merge the two"));
        }
    }
    Ok(())
}

/// Turns a value that does not fit its type into an error at that value, with help.
fn explain(mismatch: Mismatch, source: &Arc<Source>) -> ConfigError {
    let message = mismatch.to_string();
    let span = mismatch.span.unwrap_or(0..0);
    let error = ConfigError::new(&message).at(&source.at(span.clone()));
    match mismatch.kind {
        MismatchKind::UnknownKey { typed, expected } | MismatchKind::UnknownValue { typed, expected } => {
            error.suggest(&typed, expected)
        }
        MismatchKind::MissingKey(_) => error.help("add it"),
        MismatchKind::NotAList => error.help("put it in [brackets]"),
        MismatchKind::Other(_) => with_typing_help(&message, source, span),
    }
}

/// Makes an error at `span`, with help if its line shows a common typing or pasting mistake.
fn with_typing_help(message: &str, source: &Arc<Source>, span: Range<usize>) -> ConfigError {
    let help = typing_help(line_at(&source.text, span.start));
    let error = ConfigError::new(message).at(&source.at(span));
    match help {
        Some(help) => error.help(help),
        None => error,
    }
}

fn typing_help(line: &str) -> Option<&'static str> {
    if line.contains(['“', '”', '‘', '’']) {
        Some("type straight quotes, not curly ones")
    } else if line.contains(['\u{a0}', '\u{200b}', '\u{feff}']) {
        Some("this line contains a no-break or invisible space; retype it")
    } else if line.trim_start().starts_with("```") {
        Some("remove the Markdown fence around the file")
    } else if line.split(['=', '[', ']', ',', '{', '}']).any(is_bare_long_version) {
        Some("put a version of three parts in quotes")
    } else {
        None
    }
}

/// Returns whether `word` is a version such as `10.1.243` without quotes, which TOML treats as a malformed number.
fn is_bare_long_version(word: &str) -> bool {
    let word = word.trim();
    word.starts_with(|c: char| c.is_ascii_digit()) && word.matches('.').count() >= 2 && !word.contains(['"', '\''])
}

/// Returns the line of `text` that contains the byte at `offset`.
fn line_at(text: &str, offset: usize) -> &str {
    let before = text.get(..offset).unwrap_or_default();
    let start = before.rfind('\n').map_or(0, |index| index + 1);
    text[start..].lines().next().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use crate::config::Config;
    use crate::sys::error::Diagnostic;

    fn error_of(text: &str) -> String {
        Diagnostic::of(&Config::from_text(text).unwrap_err()).render()
    }

    #[test]
    fn numbers_keep_the_digits_that_were_typed_and_lone_values_become_lists() {
        let config = Config::from_text("[core]\n[matrix]\ncuda = [10.10, 9]\ncudnn = 7").unwrap();
        let typed = |axis: usize| -> Vec<&str> {
            config.file.matrix.axes[axis].values.iter().map(|typed| typed.value.as_str()).collect()
        };
        assert_eq!(typed(0), ["10.10", "9"]);
        assert_eq!(typed(1), ["7"]);
    }

    #[test]
    fn a_dotted_version_in_a_header_is_one_key() {
        let config = Config::from_text("[core]\n[variants.cuda.10.1]\npriority = 3").unwrap();
        assert_eq!(config.catalog.axes["cuda"].last("10.1", |it| &it.priority), Some(&3));
        assert!(error_of("[core]\n[variants.cuda.10.1]\n[variants.cuda.'10.1']").contains("defined twice"));
    }

    #[test]
    fn each_mistake_is_reported_at_its_line_with_help() {
        let cases = [
            ("smoek = 'x'", "help: did you mean `smoke`?"),
            ("headers = 'a.h'", "help: put it in [brackets]"),
            ("name = “demo”", "help: type straight quotes"),
            ("name =\u{a0}'demo'", "invisible space"),
            ("version = 1.2.3", "help: put a version of three parts in quotes"),
            ("```", "Markdown fence"),
            ("[publish.a]", "`kind` is missing"),
        ];
        for (line, expected) in cases {
            let error = error_of(&format!("[core]\n{line}"));
            assert!(error.contains("matrix.toml:2:") && error.contains(expected), "{error}");
        }
    }

    #[test]
    fn tables_with_open_keys_still_point_at_a_misspelt_one() {
        let cases = [
            ("[matrix]\nbackend = 'cpu'\nexlude = []", "did you mean `exclude`?"),
            ("[support.cuda]\nmajors = 1\nnotice-month = 1", "did you mean `notice-months`?"),
            ("[support]\nmajors = 1\nnotice-months = -1", "`-1` is not a whole number"),
        ];
        for (table, expected) in cases {
            let error = error_of(&format!("[core]\n{table}"));
            assert!(error.contains("matrix.toml:4:") && error.contains(expected), "{error}");
        }
    }
}
