//! The files of `templates/`, and the filters that keep users' text from becoming markup or code.

use anyhow::{Context, Result};
use include_dir::{Dir, include_dir};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment, UndefinedBehavior};
use serde::Serialize;

use super::{files, text};

static TEMPLATES: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/templates");

/// Renders `templates/<name>` with the fields of `values`. Nothing is escaped unless the template applies a filter.
pub fn render(name: &str, values: &impl Serialize) -> Result<String> {
    let source = TEMPLATES.get_file(name).and_then(|file| file.contents_utf8());
    let source = source.with_context(|| format!("this binary has no template {name}"))?;
    let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).keep_trailing_newline(true).build()?;
    let mut engine = Environment::new();
    engine.set_syntax(syntax);
    engine.set_undefined_behavior(UndefinedBehavior::Strict);
    engine.set_auto_escape_callback(|_| AutoEscape::None);
    engine.add_filter("xml", xml);
    engine.add_filter("line", text::one_line);
    engine.add_filter("json", json);
    engine.add_filter("cmake", cmake);
    engine.add_filter("markdown", markdown);
    engine.add_filter("pkgconfig", pkgconfig);
    engine.add_filter("properties", properties);
    Ok(engine.render_named_str(name, source, Serde(values))?)
}

/// Returns the file names of the templates in `templates/<dir>`, sorted.
pub fn names(dir: &str) -> Vec<String> {
    let Some(dir) = TEMPLATES.get_dir(dir) else { return Vec::new() };
    let mut names: Vec<String> = dir.files().map(|file| files::name(file.path())).collect();
    names.sort();
    names
}

/// Escapes text for XML or HTML. Most control characters are dropped, since XML cannot hold them even as references.
fn xml(text: &str) -> String {
    let allowed: String = text.chars().filter(|&c| is_allowed_in_xml(c)).collect();
    quick_xml::escape::escape(allowed).into_owned()
}

fn is_allowed_in_xml(c: char) -> bool {
    match c {
        '\n' | '\t' => true,
        '\u{fffe}' | '\u{ffff}' => false,
        _ => !c.is_control(),
    }
}

/// Escapes text for a cell of a Markdown table.
fn markdown(text: &str) -> String {
    let mut escaped = String::new();
    for c in text::one_line(text).chars() {
        if "\\`*_[]<>|&~#".contains(c) {
            escaped.push('\\');
        }
        escaped.push(c);
    }
    escaped
}

/// Quotes text as one argument of a CMake command, in which nothing is a variable or an escape.
fn cmake(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('$', "\\$"))
}

/// Quotes text as a JSON string, which is also a valid string in Python, YAML and TOML.
fn json(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

/// Makes text one line of a pkg-config file, in which nothing starts a comment or a variable, or joins the next line.
fn pkgconfig(text: &str) -> String {
    text::one_line(&text.replace('\\', "/")).replace('#', "\\#").replace("${", "$ {")
}

/// Escapes a key or a value of a Java properties file.
fn properties(text: &str) -> String {
    let mut escaped = String::new();
    for unit in text.encode_utf16() {
        match u8::try_from(unit).map(char::from) {
            Ok(c) if c.is_ascii_alphanumeric() || "._-+/,".contains(c) => escaped.push(c),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}
