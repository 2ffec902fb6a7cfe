//! What a frontend's build is told about our jars, and how its own jars and POMs are recognised.
//!
//! A frontend is a package of the project's own, such as its Java API. It depends on the loader, the generated jar that
//! picks a variant of the native library and loads it.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;

use super::pack::loader_coordinates;
use crate::formats::frontend::FrontendPackage;
use crate::formats::variants_in;
use crate::manifest::ArtifactKind;
use crate::manifest::coordinates::{Coordinates, MavenCoordinates};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::version::is_maven_prerelease;
use crate::sys::error::Help;
use crate::sys::process::Env;
use crate::sys::{files, text, xml};

/// The elements of a POM that give its coordinates. The group and the version may be its parent's.
#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct FrontendPom {
    group_id: Option<String>,
    artifact_id: String,
    version: Option<String>,
    parent: Option<Box<FrontendPom>>,
}

/// Returns the environment variables that a frontend's build uses to depend on the loader and the variants.
pub fn environment(plan: &Plan) -> Env {
    let variants = variants_in(plan, Format::Jar);
    let classifiers = variants.iter().map(|variant| plan.names.variant_name(Format::Jar, variant));
    Env::from([
        ("XTASK_DIST_MAVEN_VERSION".to_owned(), plan.versions.maven.clone()),
        ("XTASK_DIST_MAVEN".to_owned(), loader_coordinates(plan).to_string()),
        ("XTASK_DIST_CLASSIFIERS".to_owned(), text::join(classifiers, ",")),
    ])
}

/// Returns whether a file may belong to this release even if the frontend's build did not rewrite it.
///
/// That is the case if its name has this release's version, or if it is a `pom.xml`, which is a source file.
pub fn is_named_for_release(plan: &Plan, file_name: &str) -> bool {
    let Some((stem, "jar" | "pom" | "xml")) = file_name.rsplit_once('.') else { return false };
    let Some((_, rest)) = stem.rsplit_once(&format!("-{}", plan.versions.maven)) else { return file_name == "pom.xml" };
    match rest.strip_prefix('-') {
        // A number is a build number or a snapshot's time, and so part of another version.
        Some(suffix) => !is_maven_prerelease(suffix) && !suffix.starts_with(|c: char| c.is_ascii_digit()),
        None => rest.is_empty(),
    }
}

/// Identifies the POMs and the jars among `paths`. Each jar must be named after one of the POMs.
pub fn identify(paths: &[PathBuf]) -> Result<Vec<FrontendPackage>> {
    let mut packages = Vec::new();
    let mut poms = Vec::new();
    for path in paths {
        if path.extension().is_some_and(|extension| extension == "pom" || extension == "xml") {
            let pom: FrontendPom = xml::read(path).context("cannot read its POM")?;
            let coordinates = pom.coordinates();
            check_written_out(&coordinates, path)?;
            packages.push(FrontendPackage {
                path: path.clone(),
                kind: ArtifactKind::Pom,
                coordinates: Coordinates::Maven(coordinates.clone()),
                file_name: format!("{}.pom", coordinates.file_stem()),
                needed_pom: pom.parent.map(|parent| Coordinates::Maven(parent.coordinates())),
            });
            poms.push(coordinates);
        }
    }
    // `front-1.0-jre.jar` is the jar of version `1.0-jre` if that has a POM, and only otherwise a classifier of `1.0`.
    poms.sort_by_key(|pom| std::cmp::Reverse(pom.file_stem().len()));
    for path in paths {
        packages.extend(identify_jar(path, &poms)?);
    }
    Ok(packages)
}

impl FrontendPom {
    fn coordinates(&self) -> MavenCoordinates {
        let parent = self.parent.as_deref();
        let group = self.group_id.as_ref().or_else(|| parent?.group_id.as_ref());
        let version = self.version.as_ref().or_else(|| parent?.version.as_ref());
        MavenCoordinates {
            group: text::or_empty(group).trim().to_owned(),
            artifact: self.artifact_id.trim().to_owned(),
            version: text::or_empty(version).trim().to_owned(),
            classifier: None,
        }
    }
}

/// Fails unless the coordinates of the POM at `path` are plain names, since nothing here resolves Maven's properties.
fn check_written_out(coordinates: &MavenCoordinates, path: &Path) -> Result<()> {
    for part in [&coordinates.group, &coordinates.artifact, &coordinates.version] {
        if !text::is_plain_name(part) || part.starts_with('_') {
            let error = anyhow!("{} has the coordinates `{coordinates}`", files::display(path));
            return Err(error.help("give a POM with its group, artifact and version written out"));
        }
    }
    Ok(())
}

/// Identifies a jar by the first of `poms` that its name matches, and fails if none does. Other files give `None`.
fn identify_jar(path: &Path, poms: &[MavenCoordinates]) -> Result<Option<FrontendPackage>> {
    let file_name = files::name(path);
    let Some(stem) = file_name.strip_suffix(".jar") else { return Ok(None) };
    let Some(by_name) = poms.iter().find_map(|pom| jar_coordinates(stem, pom)) else {
        let error = anyhow!("{file_name} has no POM");
        return Err(error.help("list one in `artifacts`, and name the jar ARTIFACT-VERSION[-CLASSIFIER].jar"));
    };
    let coordinates = with_whole_version(by_name, path);
    let kind = match coordinates.classifier.as_deref() {
        Some("sources") => ArtifactKind::Sources,
        Some("javadoc") => ArtifactKind::Javadoc,
        _ => ArtifactKind::Jar,
    };
    let needed_pom = Some(Coordinates::Maven(MavenCoordinates { classifier: None, ..coordinates.clone() }));
    let coordinates = Coordinates::Maven(coordinates);
    Ok(Some(FrontendPackage { path: path.to_owned(), kind, coordinates, file_name, needed_pom }))
}

/// Corrects the coordinates of a jar whose apparent classifier is the rest of its version, as in `front-1.0-rc.1.jar`.
fn with_whole_version(by_name: MavenCoordinates, jar: &Path) -> MavenCoordinates {
    let Some(suffix) = &by_name.classifier else { return by_name };
    let whole = format!("{}-{suffix}", by_name.version);
    let recorded = recorded_version(jar, &by_name);
    let is_recorded = recorded.is_some_and(|version| version != by_name.version && whole.starts_with(&version));
    if is_recorded || is_maven_prerelease(suffix) {
        MavenCoordinates { version: whole, classifier: None, ..by_name }
    } else {
        by_name
    }
}

/// Returns the version that Maven wrote into a jar of this group and artifact. Other build tools write none.
fn recorded_version(jar: &Path, coordinates: &MavenCoordinates) -> Option<String> {
    let mut archive = zip::ZipArchive::new(fs_err::File::open(jar).ok()?).ok()?;
    let member = format!("META-INF/maven/{}/{}/pom.properties", coordinates.group, coordinates.artifact);
    let mut properties = String::new();
    archive.by_name(&member).ok()?.read_to_string(&mut properties).ok()?;
    properties.lines().find_map(|line| line.strip_prefix("version=")).map(str::to_owned)
}

/// Returns a jar's coordinates if `stem`, its name without `.jar`, is the `ARTIFACT-VERSION[-CLASSIFIER]` of `pom`.
fn jar_coordinates(stem: &str, pom: &MavenCoordinates) -> Option<MavenCoordinates> {
    let rest = stem.strip_prefix(&pom.file_stem())?;
    if rest.is_empty() {
        return Some(pom.clone());
    }
    let classifier = rest.strip_prefix('-')?;
    // The manifest uses these as separators in coordinates, so it could not be parsed if a classifier had them.
    if classifier.contains(':') || classifier.contains("==") {
        return None;
    }
    Some(pom.clone().with_classifier(classifier))
}

#[cfg(test)]
mod tests {
    use super::*;

    const POM: &str =
        "<project><groupId>org.example</groupId><artifactId>front</artifactId><version>1.0</version></project>";

    /// Identifies a `pom.xml` with this text and files with these names, and gives a line for each package.
    fn identified(pom: &[u8], file_names: &[&str]) -> Result<Vec<String>> {
        let dir = files::private_temp_dir()?;
        let mut paths = vec![dir.path().join("pom.xml")];
        files::write(&paths[0], pom)?;
        paths.extend(file_names.iter().map(|name| dir.path().join(name)));
        let packages = identify(&paths)?;
        Ok(packages.iter().map(|found| format!("{:?} {} {}", found.kind, found.coordinates, found.file_name)).collect())
    }

    #[test]
    fn jars_take_their_coordinates_from_the_pom_and_their_kind_from_the_classifier() {
        let file_names = ["front-1.0.jar", "front-1.0-sources.jar", "front-1.0-with-deps.jar", "front.whl"];
        assert_eq!(
            identified(POM.as_bytes(), &file_names).unwrap(),
            [
                "Pom org.example:front:1.0 front-1.0.pom",
                "Jar org.example:front:1.0 front-1.0.jar",
                "Sources org.example:front:1.0:sources front-1.0-sources.jar",
                "Jar org.example:front:1.0:with-deps front-1.0-with-deps.jar",
            ]
        );
    }

    #[test]
    fn a_prerelease_is_a_version_of_its_own_and_not_a_classifier() {
        let found = identified(POM.as_bytes(), &["front-1.0-rc.1.jar", "front-1.0-dev.jar"]).unwrap();
        assert_eq!(found[1], "Jar org.example:front:1.0-rc.1 front-1.0-rc.1.jar");
        assert_eq!(found[2], "Jar org.example:front:1.0:dev front-1.0-dev.jar");
    }

    #[test]
    fn a_jar_that_matches_no_pom_is_refused() {
        for name in ["front-1.0.1.jar", "other-1.0.jar", "front-1.0-a:b.jar"] {
            assert_eq!(identified(POM.as_bytes(), &[name]).unwrap_err().to_string(), format!("{name} has no POM"));
        }
    }

    #[test]
    fn a_pom_may_inherit_from_its_parent_and_be_in_latin_1() {
        let pom = b"<?xml version='1.0' encoding='ISO-8859-1'?><project><name>Ren\xe9</name>\
            <parent><groupId>org.example</groupId><artifactId>all</artifactId><version>2.0</version></parent>\
            <artifactId> front </artifactId></project>";
        assert_eq!(identified(pom, &[]).unwrap(), ["Pom org.example:front:2.0 front-2.0.pom"]);
    }

    #[test]
    fn a_version_that_is_a_property_is_refused() {
        let error = identified(POM.replace("1.0", "${revision}").as_bytes(), &[]).unwrap_err();
        assert!(error.to_string().ends_with("has the coordinates `org.example:front:${revision}`"));
    }
}
