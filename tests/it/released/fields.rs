//! Describes JSON documents by their fields and types, so that a snapshot holds no value that depends on the machine.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

/// Fields that hold one of a few fixed values. Scripts compare against those, so they are listed in place of the type.
const ENUMERATIONS: [&str; 12] =
    ["action", "axis", "call", "evidence", "format", "kind", "level", "result", "schema", "state", "tests", "verdict"];

/// What was seen at one path, such as `.variants[].name`.
#[derive(Default)]
struct Field {
    types: BTreeSet<String>,
    /// How many values had this path.
    count: usize,
    /// How many of those were objects.
    objects: usize,
}

/// Returns a line for each path in the documents, with every type that occurs there.
///
/// A field that some objects leave out is also marked `absent`, which is not the same as `null`.
pub fn fields(documents: &[Value]) -> String {
    let mut seen = BTreeMap::new();
    for document in documents {
        record(&mut seen, &[], document);
    }
    let mut lines = Vec::new();
    for (path, field) in &seen {
        let Some((last, parent)) = path.split_last() else { continue };
        let mut types: Vec<&str> = field.types.iter().map(String::as_str).collect();
        if last != "[]" && field.count < seen[parent].objects {
            types.push("absent");
        }
        lines.push(format!("{}: {}", path.concat(), types.join(" | ")));
    }
    lines.join("\n")
}

/// Adds a value and everything in it to `seen`. Each step of a path is either `.key` or `[]`.
fn record(seen: &mut BTreeMap<Vec<String>, Field>, path: &[String], value: &Value) {
    let field = seen.entry(path.to_vec()).or_default();
    field.count += 1;
    field.types.insert(type_name(path, value));
    match value {
        Value::Object(members) => {
            field.objects += 1;
            for (key, member) in members {
                record(seen, &extended(path, format!(".{key}")), member);
            }
        }
        Value::Array(items) => {
            for item in items {
                record(seen, &extended(path, "[]".to_owned()), item);
            }
        }
        _ => {}
    }
}

fn extended(path: &[String], step: String) -> Vec<String> {
    let mut longer = path.to_vec();
    longer.push(step);
    longer
}

fn type_name(path: &[String], value: &Value) -> String {
    let key = path.last().and_then(|step| step.strip_prefix('.'));
    let is_enumeration = key.is_some_and(|key| ENUMERATIONS.contains(&key));
    let name = match value {
        Value::String(_) | Value::Number(_) if is_enumeration => return value.to_string(),
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    name.to_owned()
}
