//! The kinds of place that a release can be published to, and their size limits.

use schemars::JsonSchema;
use serde::Deserialize;

use super::format::Format;

/// A directory, a Maven repository, Maven Central, a Python index, an OCI registry, a bucket, or GitHub Releases.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
#[schemars(inline)]
pub enum DestinationKind {
    Dir,
    Maven,
    Central,
    Pypi,
    Oci,
    S3,
    Github,
}

impl DestinationKind {
    /// Returns the formats that a destination of this kind can hold.
    pub fn formats(self) -> Vec<Format> {
        match self {
            Self::Dir | Self::S3 => Format::all().collect(),
            Self::Maven | Self::Central => vec![Format::Jar],
            Self::Pypi => vec![Format::Wheel],
            Self::Oci => vec![Format::Image],
            Self::Github => vec![Format::Archive],
        }
    }

    /// Returns whether this kind stores arbitrary files, and so can also hold stages (the build output of variants).
    pub fn holds_plain_files(self) -> bool {
        matches!(self, Self::Dir | Self::S3)
    }
}

/// A number of bytes, written as `104857600`, `100 MiB` or `1.5GB`.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct ByteSize(pub u64);

impl TryFrom<String> for ByteSize {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let unit_start = text.find(char::is_alphabetic).unwrap_or(text.len());
        let (number, unit) = text.split_at(unit_start);
        if let Ok(number) = number.trim().replace('_', "").parse::<f64>()
            && number > 0.0
            && let Some(unit) = bytes_per_unit(unit.trim())
        {
            return Ok(Self((number * unit) as u64));
        }
        Err(format!("`{text}` is not a valid size: write it as \"100 MiB\" or \"1 GB\""))
    }
}

fn bytes_per_unit(unit: &str) -> Option<f64> {
    match unit.to_ascii_lowercase().as_str() {
        "" | "b" => Some(1.0),
        "kb" => Some(1e3),
        "mb" => Some(1e6),
        "gb" => Some(1e9),
        "kib" => Some(1024.0),
        "mib" => Some(1024.0 * 1024.0),
        "gib" => Some(1024.0 * 1024.0 * 1024.0),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_take_decimal_and_binary_units() {
        let bytes = |text: &str| ByteSize::try_from(text.to_owned()).ok().map(|size| size.0);
        assert_eq!(bytes("104_857_600"), Some(104_857_600));
        assert_eq!(bytes("100 MiB"), Some(104_857_600));
        assert_eq!(bytes("1.5gb"), Some(1_500_000_000));
        for text in ["large", "0", "-1 MB", "1 TB"] {
            assert_eq!(bytes(text), None, "{text}");
        }
    }
}
