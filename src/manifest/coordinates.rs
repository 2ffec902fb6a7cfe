//! Coordinates: the name by which a client, such as pip or Maven, requests an artifact.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use crate::sys::text::serde_as_text;

/// The name of an artifact in its own ecosystem. The manifest stores it as one string.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Coordinates {
    /// The name of a plain file, such as an archive.
    File(String),
    /// `group:artifact:version[:classifier]`
    Maven(MavenCoordinates),
    /// `name==version`
    Wheel { name: String, version: String },
    /// `repository:tag`
    Image { repository: String, tag: String },
}

/// The coordinates of a file in a Maven repository, without its extension.
#[derive(Clone, Debug, PartialEq)]
pub struct MavenCoordinates {
    pub group: String,
    pub artifact: String,
    pub version: String,
    pub classifier: Option<String>,
}

impl MavenCoordinates {
    /// Returns the coordinates of the file with this classifier, in the same version of the same artifact.
    pub fn with_classifier(self, classifier: &str) -> Self {
        Self { classifier: Some(classifier.to_owned()), ..self }
    }

    /// Returns the name of the file without its extension: `artifact-version[-classifier]`.
    pub fn file_stem(&self) -> String {
        let Self { artifact, version, .. } = self;
        match &self.classifier {
            Some(classifier) => format!("{artifact}-{version}-{classifier}"),
            None => format!("{artifact}-{version}"),
        }
    }
}

impl FromStr for Coordinates {
    type Err = String;

    /// Parses any of the four forms. No name contains `=` or `:`, so these separators identify the form.
    fn from_str(text: &str) -> Result<Self, String> {
        if let Some((name, version)) = text.split_once("==") {
            return Ok(Self::Wheel { name: name.to_owned(), version: version.to_owned() });
        }
        let parts: Vec<&str> = text.split(':').collect();
        match parts[..] {
            [file] => Ok(Self::File(file.to_owned())),
            [repository, tag] => Ok(Self::Image { repository: repository.to_owned(), tag: tag.to_owned() }),
            [group, artifact, version] | [group, artifact, version, _] => Ok(Self::Maven(MavenCoordinates {
                group: group.to_owned(),
                artifact: artifact.to_owned(),
                version: version.to_owned(),
                classifier: parts.get(3).map(|classifier| (*classifier).to_owned()),
            })),
            _ => Err(format!("`{text}` are not valid coordinates")),
        }
    }
}

impl fmt::Display for Coordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File(name) => f.write_str(name),
            Self::Maven(coordinates) => coordinates.fmt(f),
            Self::Wheel { name, version } => write!(f, "{name}=={version}"),
            Self::Image { repository, tag } => write!(f, "{repository}:{tag}"),
        }
    }
}

impl fmt::Display for MavenCoordinates {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}:{}", self.group, self.artifact, self.version)?;
        match &self.classifier {
            Some(classifier) => write!(f, ":{classifier}"),
            None => Ok(()),
        }
    }
}

serde_as_text!(Coordinates);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_is_recognised_and_printed_as_it_was_read() {
        let parse = |text: &str| {
            let coordinates: Coordinates = text.parse().unwrap();
            assert_eq!(coordinates.to_string(), text);
            coordinates
        };
        assert!(matches!(parse("demo-1.0.0-linux-x86_64-cpu.tar.gz"), Coordinates::File(_)));
        assert!(matches!(parse("demo-native==1!2.0"), Coordinates::Wheel { .. }));
        assert!(matches!(parse("demo-runtime:1.0.0-cpu"), Coordinates::Image { .. }));
        assert!(matches!(
            parse("org.example:demo:1.0.0"),
            Coordinates::Maven(MavenCoordinates { classifier: None, .. })
        ));
        assert!(matches!(parse("org.example:demo:1.0.0:sources"), Coordinates::Maven(_)));
    }

    #[test]
    fn coordinates_with_too_many_parts_are_refused() {
        assert!("org.example:demo:jar:1.0.0:sources".parse::<Coordinates>().is_err());
    }
}
