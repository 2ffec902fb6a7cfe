//! The files of `templates/`, and the filters that keep users' text from becoming markup or code.

use std::fmt::Write;

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Renders `templates/<name>`.
pub fn render(name: &str, values: &impl Serialize) -> Result<String> {
    let source = TEMPLATES.get_file(name).and_then(|file| file.contents_utf8());
    let source = source.with_context(|| format!("this binary has no template {name}"))?;
    let mut engine = Environment::new();
    engine
        .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?);
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.add_filter("xml", xml);
    engine.add_filter("line", super::text::one_line);
    engine.add_filter("python", python);
    engine.add_filter("markdown", markdown);
    engine.add_filter("pkgconfig", pkgconfig);
    engine.add_filter("properties", properties);
    Ok(engine.render_named_str(name, source, Serde(values))?)
}

/// The names of the templates in one folder, sorted.
pub fn names(folder: &str) -> Vec<String> {
    let files = TEMPLATES.get_dir(folder).into_iter().flat_map(Dir::files);
    let mut names: Vec<String> = files.map(|file| super::files::name(file.path())).collect();
    names.sort();
    names
}

/// Text for XML or HTML. XML cannot hold most control characters even as references.
fn xml(text: &str) -> String {
    let allowed = |c: &char| !(c.is_control() || matches!(c, '\u{fffe}' | '\u{ffff}')) || matches!(c, '\n' | '\t');
    quick_xml::escape::escape(text.chars().filter(allowed).collect::<String>()).into_owned()
}

/// The text of a table's cell.
fn markdown(text: &str) -> String {
    let escape = |c: char| if "\\`*_[]<>|&~#".contains(c) { format!("\\{c}") } else { c.to_string() };
    super::text::one_line(text).chars().map(escape).collect()
}

fn python(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// One line in which nothing starts a comment or a variable, or joins the next line.
fn pkgconfig(text: &str) -> String {
    super::text::one_line(&text.replace('\\', "/")).replace('#', "\\#").replace("${", "$ {")
}

/// A key or value of a Java properties file.
fn properties(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        let _ = match u8::try_from(unit).map(char::from) {
            Ok(c) if c.is_ascii_alphanumeric() || "._-+/,".contains(c) => write!(escaped, "{c}"),
            _ => write!(escaped, "\\u{unit:04x}"),
        };
    }
    escaped
}
