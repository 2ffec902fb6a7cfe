//! Recognises the tool's own `manifest.json` and `report.html`, whose names other tools use too.

use std::path::Path;

use anyhow::Result;
use serde_json::Value;

use super::ledger::Ledger;
use super::refuse_collisions;

/// The end of the title of the report's page.
const REPORT_TITLE: &str = ": variants and support</title>";

/// Whose a `manifest.json` is, as far as its contents show.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Author {
    Tool,
    User,
    /// It may be a damaged manifest of the tool's.
    Unknown,
}

/// Fails if the file at `path`, which the report would replace, is the user's.
pub fn claim_report(path: &Path) -> Result<()> {
    let is_ours = match fs_err::read(path) {
        Ok(bytes) => bytes.is_empty() || String::from_utf8_lossy(&bytes).contains(REPORT_TITLE),
        Err(_) => path.symlink_metadata().is_err(),
    };
    if is_ours { Ok(()) } else { refuse_collisions(&[path.to_owned()]) }
}

/// Returns whether something of the user's is at `path`, the manifest's place in the output directory `out`.
pub(super) fn is_foreign_manifest(path: &Path, out: &Path, ledger: &Ledger) -> bool {
    let Ok(bytes) = fs_err::read(path) else { return path.symlink_metadata().is_ok() };
    match author_of_manifest(&bytes) {
        Author::Tool => false,
        Author::User => true,
        Author::Unknown => ledger.files.is_empty() && !was_created_by_tool(out),
    }
}

fn author_of_manifest(bytes: &[u8]) -> Author {
    let Ok(Value::Object(fields)) = serde_json::from_slice(bytes) else { return Author::Unknown };
    let has = |key: &str| fields.contains_key(key);
    if has("schema") && has("variants") && has("artifacts") {
        Author::Tool
    } else if fields.is_empty() || has("schema") || has("artifacts") {
        Author::Unknown
    } else {
        Author::User
    }
}

/// Returns whether `out` has the `.gitignore` that the tool puts in an output directory that it creates.
fn was_created_by_tool(out: &Path) -> bool {
    fs_err::read(out.join(".gitignore")).is_ok_and(|bytes| bytes == b"*\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_is_recognised_by_its_fields() {
        let author = |text: &str| author_of_manifest(text.as_bytes());
        assert_eq!(author(r#"{"schema": 1, "name": "demo", "variants": [], "artifacts": []}"#), Author::Tool);
        assert_eq!(author(r#"{"name": "My app", "version": "1.0.0", "icons": []}"#), Author::User);
        for damaged in ["", "{}", r#"{"schema": 1, "na"#, r#"{"schema": 1}"#] {
            assert_eq!(author(damaged), Author::Unknown, "{damaged}");
        }
    }
}
