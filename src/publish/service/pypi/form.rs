//! The form that a Python index's upload API takes: a wheel, and its metadata as separate fields.

use anyhow::Result;

use crate::formats::wheel::repository::wheels;
use crate::net::http::Field;
use crate::store::repository::ReleaseFile;

/// What one request to the upload API sends.
#[derive(Debug)]
pub struct UploadForm<'a> {
    metadata: Vec<TextField>,
    wheel: Option<&'a ReleaseFile<'a>>,
}

/// A field of the form that is not a file. Several may have the same name.
#[derive(Debug)]
struct TextField {
    name: String,
    value: String,
}

impl TextField {
    fn new(name: &str, value: &str) -> Self {
        Self { name: name.to_owned(), value: value.to_owned() }
    }
}

impl<'a> UploadForm<'a> {
    /// Makes a form without a wheel, which is used to check the credentials.
    pub fn empty() -> Self {
        Self { metadata: Vec::new(), wheel: None }
    }

    /// Makes the form that uploads a wheel.
    pub fn for_wheel(wheel: &'a ReleaseFile<'a>) -> Result<Self> {
        let mut metadata = metadata_fields(&wheels::metadata(wheel)?);
        metadata.push(TextField::new("filetype", "bdist_wheel"));
        metadata.push(TextField::new("pyversion", python_tag(&wheel.artifact.file_name())));
        metadata.push(TextField::new("sha256_digest", &wheel.artifact.sha256.to_string()));
        Ok(Self { metadata, wheel: Some(wheel) })
    }

    /// Returns all the fields with their names, in the order in which they are sent.
    pub fn fields(&self) -> Vec<(String, Field)> {
        let mut fields = Vec::new();
        for TextField { name, value } in &self.metadata {
            fields.push((name.clone(), Field::Text(value.clone())));
        }
        if let Some(wheel) = self.wheel {
            fields.push(("content".to_owned(), Field::File(wheel.artifact.file_name(), wheel.blob.clone())));
        }
        // These come last, because pypiserver accepts a truncated form that has them, and keeps half a wheel forever.
        fields.push(("protocol_version".to_owned(), Field::Text("1".to_owned())));
        fields.push((":action".to_owned(), Field::Text("file_upload".to_owned())));
        fields
    }
}

/// Turns a `METADATA` file into a field for each header, and a `description` with its body.
fn metadata_fields(metadata: &str) -> Vec<TextField> {
    let metadata = metadata.replace("\r\n", "\n");
    let (headers, body) = metadata.split_once("\n\n").unwrap_or((&metadata, ""));
    // A line that starts with whitespace continues the header above it.
    let unfolded = headers.replace("\n ", " ").replace("\n\t", " ");
    let mut fields = Vec::new();
    for line in unfolded.lines() {
        if let Some((header, value)) = line.split_once(':') {
            fields.push(TextField::new(&field_name(header), value.trim()));
        }
    }
    fields.push(TextField::new("description", body));
    fields
}

/// Returns the upload API's name for a metadata header.
fn field_name(header: &str) -> String {
    let name = header.to_lowercase().replace('-', "_");
    match name.as_str() {
        "classifier" => "classifiers".to_owned(),
        "project_url" => "project_urls".to_owned(),
        _ => name,
    }
}

/// Returns the Python tag of a wheel, whose name ends in `-PYTHON-ABI-PLATFORM.whl`.
fn python_tag(file_name: &str) -> &str {
    file_name.rsplit('-').nth(2).unwrap_or("py3")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn headers_get_the_names_of_the_upload_api() {
        let metadata = "Requires-Python: >=3.8\r\nClassifier: A :: B\r\nProject-URL: Home, https://example.org\r\n\
            License: one\r\n\ttwo\r\n\r\nNote: text\r\n";
        let fields = metadata_fields(metadata);
        let lines: Vec<String> = fields.iter().map(|field| format!("{}={}", field.name, field.value)).collect();
        let expected = [
            "requires_python=>=3.8",
            "classifiers=A :: B",
            "project_urls=Home, https://example.org",
            "license=one two",
            "description=Note: text\n",
        ];
        assert_eq!(lines, expected);
    }

    #[test]
    fn the_python_tag_is_found_with_or_without_a_build_tag() {
        assert_eq!(python_tag("demo-1.0-cp312-abi3-manylinux_2_17_x86_64.whl"), "cp312");
        assert_eq!(python_tag("demo-1.0-7-py2.py3-none-any.whl"), "py2.py3");
    }
}
