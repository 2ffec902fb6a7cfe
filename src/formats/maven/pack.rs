//! Writes a jar file: a zip of the given entries, after a `MANIFEST.MF` that describes them.

use anyhow::Result;

use crate::archive::{Entry, zip};
use crate::formats::packer::Packer;
use crate::manifest::coordinates::{Coordinates, MavenCoordinates};
use crate::manifest::{Artifact, ArtifactKind};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::variant::Variant;
use crate::sys::text;

/// The most bytes on a line of `MANIFEST.MF`. The limit is 72, which includes the line break.
const LONGEST_LINE: usize = 70;

/// The contents and the identity of one jar that is to be written.
#[derive(Debug)]
pub struct Jar<'a> {
    pub kind: ArtifactKind,
    /// The variant that it holds. The loader's jars have none.
    pub variant: Option<&'a Variant>,
    pub coordinates: MavenCoordinates,
    /// The attributes of its `MANIFEST.MF`, other than the two versions that every jar gets.
    pub attributes: Vec<JarAttribute>,
    pub entries: Vec<Entry>,
}

/// One attribute of a jar's `MANIFEST.MF`.
#[derive(Debug)]
pub struct JarAttribute {
    name: &'static str,
    value: String,
}

/// Returns the coordinates of the main jar, which has the Java loader. Our other jars add a classifier to them.
pub fn loader_coordinates(plan: &Plan) -> MavenCoordinates {
    MavenCoordinates {
        group: plan.names.group.clone(),
        artifact: plan.names.name(Format::Jar).to_owned(),
        version: plan.versions.maven.clone(),
        classifier: None,
    }
}

/// Returns the directory in a jar where the loader looks for the files of the native library `core_name`.
pub fn native_dir(core_name: &str) -> String {
    format!("META-INF/native/{core_name}")
}

impl Jar<'_> {
    /// Adds `MANIFEST.MF`, and writes the jar as a file of the release.
    pub fn write(self, packer: &Packer<'_>) -> Result<Artifact> {
        let manifest = manifest_text(&self.coordinates.version, &self.attributes);
        // A jar that is read as a stream must start with its manifest.
        let mut entries = vec![Entry::bytes("META-INF/MANIFEST.MF", manifest)?];
        entries.extend(self.entries);
        let file_name = format!("{}.jar", self.coordinates.file_stem());
        let content = zip::of(&entries, packer.time)?;
        packer.create(self.kind, self.variant, Coordinates::Maven(self.coordinates), &file_name, &content)
    }
}

/// Returns the text of `MANIFEST.MF`, which ends in an empty line.
fn manifest_text(version: &str, attributes: &[JarAttribute]) -> String {
    let common = [JarAttribute::new("Manifest-Version", "1.0"), JarAttribute::new("Implementation-Version", version)];
    let lines: String = common.iter().chain(attributes).map(JarAttribute::to_lines).collect();
    lines + "\r\n"
}

impl JarAttribute {
    pub fn new(name: &'static str, value: impl Into<String>) -> Self {
        Self { name, value: value.into() }
    }

    /// Formats the attribute. What does not fit on a line continues on the next, after a space.
    fn to_lines(&self) -> String {
        let mut lines = String::new();
        let mut line_length = 0;
        for c in format!("{}: {}", self.name, text::one_line(&self.value)).chars() {
            if line_length + c.len_utf8() > LONGEST_LINE {
                lines += "\r\n ";
                line_length = 1;
            }
            lines.push(c);
            line_length += c.len_utf8();
        }
        lines + "\r\n"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_manifest_starts_with_its_version_and_no_value_adds_a_line() {
        assert_eq!(
            manifest_text("1.5.0", &[JarAttribute::new("Title", "a\nMain-Class: b")]),
            "Manifest-Version: 1.0\r\nImplementation-Version: 1.5.0\r\nTitle: a Main-Class: b\r\n\r\n"
        );
    }

    #[test]
    fn a_long_attribute_is_wrapped_between_characters() {
        let lines = JarAttribute::new("A", "é".repeat(70)).to_lines();
        assert_eq!(lines, format!("A: {}\r\n {}\r\n ééé\r\n", "é".repeat(33), "é".repeat(34)));
    }
}
