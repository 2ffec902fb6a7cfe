//! The jar of one variant: its libraries, and a properties file that describes them to the loader.
//!
//! The loader is the Java package that picks a variant for the machine, and extracts and loads its libraries. The stage
//! is the directory with the variant's built files.

use anyhow::{Context, Result};
use serde::Serialize;

use super::pack::{Jar, JarAttribute, loader_coordinates, native_dir};
use crate::archive::Entry;
use crate::formats::packer::{Packer, Tested};
use crate::formats::sbom;
use crate::manifest::{Artifact, ArtifactKind};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::identifier;
use crate::stage::evidence::Verdict;
use crate::stage::{JNI_PROBE, Runtime};
use crate::sys::digest::Sha256;
use crate::sys::template;

/// The values of `templates/maven/variant.properties`.
#[derive(Debug, Serialize)]
struct VariantPropertiesValues<'a> {
    version: &'a str,
    tests: Verdict,
    /// The SONAME of the variant's own library.
    library: &'a str,
    /// The digest of `files`, which names the directory that the loader extracts them into.
    digest: String,
    files: Vec<ExtractedFile>,
    /// The library through which the loader queries the driver and the SDK, if the variant has one.
    probe: Option<ExtractedFile>,
    runtime: &'a Runtime,
    /// The environment variables that may name an SDK's directory.
    sdk_variables: &'a [String],
}

/// A library that the loader extracts from the jar.
///
/// A list of these is hashed as JSON, so the names and the order of the fields affect the bytes of the jar.
#[derive(Debug, Serialize)]
struct ExtractedFile {
    /// The start of its SHA-256 digest.
    digest: String,
    name: String,
    size: u64,
}

impl ExtractedFile {
    fn new(entry: &Entry) -> Result<Self> {
        let stream = entry.stream().with_context(|| format!("{} is not a regular file", entry.name))?;
        let file_name = entry.name.rsplit('/').next().unwrap_or_default();
        Ok(Self { digest: stream.plain.sha256()?.short(), name: file_name.to_owned(), size: stream.plain.size() })
    }
}

/// Writes a variant's jar.
pub fn write(packer: &Packer<'_>, tested: &Tested<'_>) -> Result<Artifact> {
    let classifier = packer.plan.names.variant_name(Format::Jar, tested.variant);
    let dir = format!("{}/{classifier}", native_dir(&tested.stage.info.name));
    let jar = Jar {
        kind: ArtifactKind::Jar,
        variant: Some(tested.variant),
        coordinates: loader_coordinates(packer.plan).with_classifier(&classifier),
        attributes: attributes(packer.plan, tested, &classifier),
        entries: entries(packer, tested, &dir)?,
    };
    jar.write(packer)
}

/// Collects the files of a variant's jar, all below `dir`.
fn entries(packer: &Packer<'_>, tested: &Tested<'_>, dir: &str) -> Result<Vec<Entry>> {
    // These are the SDK's run-time libraries. The list is empty unless jars are configured to bundle them.
    let bundled = packer.bundled_libraries(Format::Jar, tested)?;
    let mut libraries = Vec::new();
    for file in tested.runtime_files(&bundled) {
        let name = file.name.strip_prefix("lib/").unwrap_or(&file.name);
        libraries.push(packer.runtime_entry(format!("{dir}/{name}"), &file)?);
    }
    let probe_path = tested.stage.dir.join(JNI_PROBE);
    let mut probe = None;
    if probe_path.is_file() {
        probe = Some(packer.streams.program(format!("{dir}/libprobe.so"), &probe_path)?);
    }
    let properties = properties_text(packer.plan, tested, &libraries, probe.as_ref())?;

    let mut entries = libraries;
    entries.extend(probe);
    entries.push(sbom::entry(dir, packer.core, tested)?);
    entries.push(Entry::bytes(format!("{dir}/variant.properties"), properties)?);
    entries.extend(packer.variant_licenses(&format!("{dir}/licenses"), tested, &bundled)?);
    Ok(entries)
}

/// Returns the text of `variant.properties`, which tells the loader what to extract and how to load it.
fn properties_text(plan: &Plan, tested: &Tested<'_>, libraries: &[Entry], probe: Option<&Entry>) -> Result<String> {
    let files = libraries.iter().map(ExtractedFile::new).collect::<Result<Vec<_>>>()?;
    let values = VariantPropertiesValues {
        version: &plan.versions.maven,
        tests: tested.verdict,
        library: tested.stage.info.audit.soname.as_deref().unwrap_or_default(),
        digest: Sha256::of_value(&files)?.short(),
        files,
        probe: probe.map(ExtractedFile::new).transpose()?,
        runtime: &tested.stage.info.runtime,
        sdk_variables: &tested.variant.settings.sdk_variables,
    };
    template::render("maven/variant.properties", &values)
}

/// Returns the attributes for the `MANIFEST.MF` of a variant's jar.
fn attributes(plan: &Plan, tested: &Tested<'_>, classifier: &str) -> Vec<JarAttribute> {
    let names = &plan.names;
    let mut attributes = vec![
        JarAttribute::new("Automatic-Module-Name", format!("{}.{}", names.java_package, identifier(classifier))),
        JarAttribute::new("Implementation-Title", format!("{} ({})", names.name(Format::Jar), tested.note())),
        JarAttribute::new("Native-Variant", tested.stage.info.variant.as_str()),
        JarAttribute::new("Native-Tests", tested.verdict.to_string()),
    ];
    if let Some(deprecation) = tested.deprecation() {
        attributes.push(JarAttribute::new("Native-Deprecated", deprecation));
    }
    attributes
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The `runtime` of a `stage.json`.
    const RUNTIME: &str = r#"{
        "libraries": [{ "name": "liba.so.1", "linked": true }, { "name": "libb.so.2", "linked": false }],
        "host_libraries": [],
        "env": { "MODE": "fast" },
        "checks": [{
            "check": { "title": "A", "library": "liba", "call": "pointer", "units": [["1000", "10"]] },
            "soname": "liba.so.1",
            "version": "1.2"
        }]
    }"#;

    #[test]
    fn the_properties_say_what_to_extract_and_what_to_load() {
        let file = |name: &str| ExtractedFile { digest: "d1".to_owned(), name: name.to_owned(), size: 7 };
        let values = VariantPropertiesValues {
            version: "1.5.0",
            tests: Verdict::Untested,
            library: "libdemo.so.1",
            digest: "d0".to_owned(),
            files: vec![file("libdemo.so.1")],
            probe: Some(file("libprobe.so")),
            runtime: &serde_json::from_str(RUNTIME).unwrap(),
            sdk_variables: &["A_HOME".to_owned()],
        };
        let text = template::render("maven/variant.properties", &values).unwrap();
        let properties: Vec<&str> = text.lines().filter(|line| !line.starts_with('#')).collect();
        assert_eq!(
            properties.join(" "),
            "version=1.5.0 tests=untested library=libdemo.so.1 files=libdemo.so.1 digest=d0 size.libdemo.so.1=7 \
             probe=d1 size.libprobe.so=7 runtime=liba.so.1,libb.so.2 linked=liba.so.1 hostLibraries= \
             sdkVariables=A_HOME env.MODE=fast liba.so.1.title=A liba.so.1.function= liba.so.1.call=pointer \
             liba.so.1.units=1000/10 liba.so.1.version=1.2"
        );
    }

    #[test]
    fn the_json_that_names_the_extraction_directory_is_stable() {
        let file = ExtractedFile::new(&Entry::bytes("META-INF/native/libdemo.so.1", "a\n").unwrap()).unwrap();
        assert_eq!(
            serde_json::to_string(&file).unwrap(),
            r#"{"digest":"87428fc522803d31065e","name":"libdemo.so.1","size":2}"#
        );
    }
}
