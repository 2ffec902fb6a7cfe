//! Reads TOML as people type it, and reports mistakes with errors that say what to do.

use std::ops::Range;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::deserializer::{Mismatch, MismatchKind, Node};
use crate::sys::error::{ConfigError, Source};

/// The help for a value's keys that are written directly under `[variants]` or `[variants.NAME]`.
const VALUE_TABLE_HELP: &str = "write [variants.AXIS.VALUE], for example [variants.backend.cpu]";

/// Parses a whole file into `T`.
pub fn parse<T: DeserializeOwned>(source: &Arc<Source>) -> Result<T, ConfigError> {
    let mut table = DeTable::parse(&source.text).map_err(|error| explain_syntax(&error, source))?;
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

/// Turns a TOML syntax error into an error at its position, with help if its line shows a common mistake.
fn explain_syntax(error: &toml::de::Error, source: &Arc<Source>) -> ConfigError {
    let span = error.span().unwrap_or(0..0);
    let line = line_at(&source.text, span.start);
    let error = with_typing_help(error.message().trim(), source, span);
    if typing_help(line).is_none() && has_backslash_in_double_quotes(line) {
        return error.help("a backslash in double quotes starts an escape; write a path with `/`, or in single quotes");
    }
    error
}

fn has_backslash_in_double_quotes(line: &str) -> bool {
    // Every second piece is between an opening and a closing quote.
    line.split('"').skip(1).step_by(2).any(|quoted| quoted.contains('\\'))
}

/// Turns a value that does not fit its type into an error at that value, with help.
fn explain(mismatch: Mismatch, source: &Arc<Source>) -> ConfigError {
    let message = mismatch.to_string();
    let span = mismatch.span.unwrap_or(0..0);
    let location = source.at(span.clone());
    let error = ConfigError::new(&message).at(&location);
    let key = mismatch.path.last().map_or("", String::as_str);
    match mismatch.kind {
        MismatchKind::UnknownKey { typed, expected } | MismatchKind::UnknownValue { typed, expected } => {
            error.suggest(&typed, expected)
        }
        MismatchKind::MissingKey("core") => ConfigError::new("there is no [core] table")
            .at(&location)
            .help("add a [core] table, or run `xtask-dist init`"),
        MismatchKind::MissingKey(_) => error.help("add it"),
        MismatchKind::TableInsteadOfList if key == "components" => {
            error.help("to define a component, write `component` without the s; `components` lists the ones to use")
        }
        MismatchKind::NotAList if key.ends_with("command") => {
            error.help(r#"write a list with one string for each word, such as ["sh", "run.sh"]"#)
        }
        MismatchKind::NotAList | MismatchKind::TableInsteadOfList => {
            error.help(r#"write it as a list, such as ["a", "b"]"#)
        }
        MismatchKind::NotATable => explain_not_a_table(&mismatch.path).at(&location),
        MismatchKind::QuotedBoolean => error.help("write it without quotes"),
        MismatchKind::Other(_) => with_typing_help(&message, source, span),
    }
}

/// Makes the error for a value at `path` that is not a table. In `[variants]`, the header usually lacks a name.
fn explain_not_a_table(path: &[String]) -> ConfigError {
    let path: Vec<&str> = path.iter().map(String::as_str).collect();
    match path[..] {
        ["variants", axis] => {
            ConfigError::new(format!("`{axis}` is read as the name of an axis, so it must be a table"))
                .help(VALUE_TABLE_HELP)
        }
        ["variants", axis, value] => {
            let message = format!("`{value}` is read as a value of the axis `{axis}`, so it must be a table");
            ConfigError::new(message).help(VALUE_TABLE_HELP)
        }
        _ => ConfigError::new("expected a table").help("write its keys below a [header], or as { key = value }"),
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
            ("headers = 'a.h'", r#"help: write it as a list, such as ["a", "b"]"#),
            ("test-command = 'sh t.sh'", "one string for each word"),
            ("[variants.backend.cpu.components.fast]", "write `component` without the s"),
            (r#"crate = "C:\Users\x""#, "write a path with `/`, or in single quotes"),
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
    fn keys_of_a_value_are_refused_if_the_header_lacks_the_axis_or_the_value() {
        let cases = [
            ("[variants.cpu]\ncpu-features = ['avx2']", "`cpu-features` is read as a value of the axis `cpu`"),
            ("[variants.backend]\nrustflags = []", "`rustflags` is read as a value of the axis `backend`"),
            ("[variants.cpu]\npriority = 1", "`priority` is read as a value of the axis `cpu`"),
            ("[variants]\nfeatures = ['a']", "`features` is read as the name of an axis"),
        ];
        for (table, expected) in cases {
            let error = error_of(&format!("[core]\n{table}"));
            assert!(error.contains("matrix.toml:3:") && error.contains(expected), "{error}");
            assert!(error.contains("help: write [variants.AXIS.VALUE]"), "{error}");
        }
    }

    #[test]
    fn a_list_is_never_read_as_a_table() {
        for text in ["core = []", "sdk = ['a']\n[core]", "[core]\n[variants.backend.gpu.when.cuda]\nfeatures = ['a']"] {
            assert!(error_of(text).contains("expected a table"), "{text}");
        }
    }

    #[test]
    fn an_empty_file_and_a_quoted_boolean_get_their_own_help() {
        assert!(error_of("").contains("help: add a [core] table, or run `xtask-dist init`"));
        assert!(error_of("[core]\n[wheel]\nenabled = 'false'").contains("help: write it without quotes"));
    }

    #[test]
    fn only_a_newer_format_asks_for_an_upgrade() {
        assert!(error_of("format = 2\n[core]").contains("help: upgrade xtask-dist"));
        assert!(error_of("format = 0\n[core]").contains("help: write `format = 1`"));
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
