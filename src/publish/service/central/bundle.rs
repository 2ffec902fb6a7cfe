//! The bundle that Maven Central takes: what it must contain, and how it is written.
//!
//! A module is one version of one Maven artifact: a POM and its jars.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail};
use serde::de::IgnoredAny;

use crate::archive::deflate::Stream;
use crate::archive::streams::Streams;
use crate::archive::{Content, Entry, Time, zip};
use crate::formats::maven::repository::layout::{MavenFile, MavenModule};
use crate::manifest::ArtifactKind;
use crate::store::repository::ReleaseFile;
use crate::store::sidecar::SIGNATURE;
use crate::store::sign::Signer;
use crate::sys::error::Help;
use crate::sys::{text, xml};

/// What a free organisation may publish in a month, on average.
const MONTHLY_BYTES: u64 = 80_000_000;
const MONTHLY_FILES: usize = 1000;
/// Each jar and POM comes with three checksums and a signature.
const FILES_PER_ARTIFACT: usize = 5;

/// The elements directly below a POM's root, by name.
type PomElements = HashMap<String, IgnoredAny>;

/// An element that Central requires in every POM.
#[derive(Debug)]
struct RequiredElement {
    name: &'static str,
    /// The key of `[core]` in `matrix.toml` that puts this element in the generated POM, unless it is always there.
    core_key: Option<&'static str>,
}

const REQUIRED_ELEMENTS: [RequiredElement; 6] = [
    RequiredElement { name: "name", core_key: None },
    RequiredElement { name: "description", core_key: None },
    RequiredElement { name: "url", core_key: Some("repository") },
    RequiredElement { name: "licenses", core_key: Some("license") },
    RequiredElement { name: "developers", core_key: Some("authors") },
    RequiredElement { name: "scm", core_key: Some("repository") },
];

/// Fails if Central would refuse a module that consists of these files.
pub fn check_module(module: &MavenModule, files: &[&ReleaseFile<'_>]) -> Result<()> {
    if module.is_snapshot() {
        let error = anyhow!("the bundle API does not accept a SNAPSHOT");
        return Err(error.help("send it to the snapshot repository, as a destination of the kind `maven`"));
    }
    let missing = match files.iter().find(|file| file.artifact.kind == ArtifactKind::Pom) {
        Some(pom) => {
            let kinds: Vec<ArtifactKind> = files.iter().map(|file| file.artifact.kind).collect();
            [missing_elements(&xml::read(&pom.path)?), missing_jars(&kinds)].concat()
        }
        None => vec!["a POM".to_owned()],
    };
    if !missing.is_empty() {
        bail!("{} is missing what Central requires: {}", module.artifact, missing.join(", "));
    }
    Ok(())
}

/// Describes the required elements that a POM does not have.
fn missing_elements(pom: &PomElements) -> Vec<String> {
    // A parent POM may supply them all.
    if pom.contains_key("parent") {
        return Vec::new();
    }
    let mut missing = Vec::new();
    for RequiredElement { name, core_key } in REQUIRED_ELEMENTS {
        if pom.contains_key(name) {
            continue;
        }
        missing.push(match core_key {
            Some(key) => format!("<{name}> (`{key}` in [core])"),
            None => format!("<{name}>"),
        });
    }
    missing
}

/// Describes the jars that must accompany a module's main jar, and are not among `kinds`.
fn missing_jars(kinds: &[ArtifactKind]) -> Vec<String> {
    let mut missing = Vec::new();
    if kinds.contains(&ArtifactKind::Jar) || kinds.contains(&ArtifactKind::Aar) {
        if !kinds.contains(&ArtifactKind::Sources) {
            missing.push("a sources jar".to_owned());
        }
        if !kinds.contains(&ArtifactKind::Javadoc) {
            missing.push("a javadoc jar".to_owned());
        }
    }
    missing
}

/// Fails if the files together are larger than `limit` bytes.
pub fn check_size(files: &[&ReleaseFile<'_>], limit: u64) -> Result<()> {
    let size: u64 = files.iter().map(|file| file.artifact.size).sum();
    if size > limit {
        let error = anyhow!("the bundle is {}, over the limit of {}", text::size(size), text::size(limit));
        return Err(error.help("send the large variants elsewhere with `variants`"));
    }
    Ok(())
}

/// Warns if these files alone use up a free organisation's monthly allowance, or are a nightly, which soon would.
pub fn allowance_warning(files: &[&ReleaseFile<'_>], is_nightly: bool) -> Option<String> {
    let size: u64 = files.iter().map(|file| file.artifact.size).sum();
    let count = files.len() * FILES_PER_ARTIFACT;
    if size <= MONTHLY_BYTES && count <= MONTHLY_FILES && !is_nightly {
        return None;
    }
    Some(format!(
        "Central allows a free organisation about 80 MB, 1,000 files and 7 releases a month, and this {} has {} in \
         {count} files. Send large variants and nightlies to a `maven` or `s3` destination",
        if is_nightly { "nightly" } else { "release" },
        text::size(size)
    ))
}

/// Writes a zip into `scratch_dir` that has the files, their checksums and their signatures in Maven's layout.
pub fn write(files: &[&ReleaseFile<'_>], signer: &Signer, scratch_dir: &Path) -> Result<PathBuf> {
    let streams = Streams::new(scratch_dir.to_owned(), None);
    let mut entries = Vec::new();
    for file in files {
        let path = MavenFile::of(file)?.path(None);
        entries.push(streams.file(&path, &file.path)?);
        for checksum in file.checksums()? {
            entries.push(Entry::bytes(checksum.path(&path), checksum.text.as_str())?);
        }
        let signature = Stream::of_bytes(signer.sign(file)?)?;
        entries.push(Entry { name: format!("{path}.{SIGNATURE}"), content: Content::File(signature) });
    }
    let bundle = scratch_dir.join("bundle.zip");
    zip::of(&entries, Time::from_environment()?)?.create(&bundle)?;
    Ok(bundle)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn missing_from(elements: &str) -> Vec<String> {
        missing_elements(&quick_xml::de::from_str(&format!("<project>{elements}</project>")).unwrap())
    }

    #[test]
    fn a_pom_without_a_parent_needs_every_element() {
        let missing = missing_from("<name>a</name><url>b</url><licenses/><developers><description/></developers>");
        assert_eq!(missing, ["<description>", "<scm> (`repository` in [core])"]);
        assert!(missing_from("<parent/>").is_empty());
    }

    #[test]
    fn only_a_module_with_a_jar_needs_sources_and_javadoc() {
        assert_eq!(missing_jars(&[ArtifactKind::Pom, ArtifactKind::Jar, ArtifactKind::Sources]), ["a javadoc jar"]);
        assert!(missing_jars(&[ArtifactKind::Pom]).is_empty());
    }
}
