//! Reads what a published package says of itself in its SBOM: whose it is, and whether it passed its tests.

use std::path::Path;

use anyhow::Result;
use semver::Version;
use serde::Deserialize;

use crate::archive::zip;
use crate::plan::variant::VariantId;
use crate::stage::evidence::Verdict;
use crate::store::StoreDir;
use crate::sys::files;

/// The identity of a variant's package.
#[derive(Debug)]
pub struct Label {
    /// The name of the native library.
    pub name: String,
    pub version: Version,
    pub variant: VariantId,
    pub tests: Verdict,
}

/// The part of a CycloneDX document that describes its subject.
#[derive(Debug, Deserialize)]
struct Document {
    metadata: Metadata,
}

#[derive(Debug, Deserialize)]
struct Metadata {
    component: Subject,
}

#[derive(Debug, Deserialize)]
struct Subject {
    name: String,
    version: Version,
    properties: Vec<Property>,
}

#[derive(Debug, Deserialize)]
struct Property {
    name: String,
    value: String,
}

impl Label {
    /// Parses an SBOM. Returns `None` if this tool did not write it.
    pub fn of_sbom(bytes: &[u8]) -> Option<Self> {
        let subject = serde_json::from_slice::<Document>(bytes).ok()?.metadata.component;
        let property = |name: &str| {
            let found = subject.properties.iter().find(|property| property.name == format!("xtask-dist:{name}"));
            found.map(|property| property.value.as_str())
        };
        let variant =
            VariantId { platform: property("platform")?.parse().ok()?, name: property("variant")?.parse().ok()? };
        let tests = parse_verdict(property("tests")?)?;
        Some(Self { name: subject.name, version: subject.version, variant, tests })
    }

    /// Reads the SBOM inside a jar or a wheel. Returns `None` if it has none of this tool's.
    pub fn of_zip(path: &Path) -> Option<Self> {
        let text = zip::read_text(path, |member| member.ends_with("/sbom.cdx.json")).ok()??;
        Self::of_sbom(text.as_bytes())
    }

    /// Downloads a jar or a wheel whose name does not tell enough, and reads its SBOM.
    pub fn of_stored_zip(dir: &StoreDir<'_>, path: &str) -> Result<Option<Self>> {
        let temp = files::private_temp_dir()?;
        let copy = temp.path().join("package");
        dir.download(path, &copy)?;
        Ok(Self::of_zip(&copy))
    }
}

/// Parses a verdict as packages spell it.
pub fn parse_verdict(text: &str) -> Option<Verdict> {
    serde_json::from_value(text.into()).ok()
}
