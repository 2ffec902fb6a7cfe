//! Runs the team's own frontend builds, and takes their wheels, jars and POMs into the release.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use serde::Deserialize;

use crate::archive::Blob;
use crate::formats::packer::Packer;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::plan::names::normalize;
use crate::plan::settings::Frontend;
use crate::sys::file_digest::Stat;
use crate::sys::text_file;
use crate::sys::{files, process, progress, text, timings};

/// The coordinates of a POM. The group and version may be its parent's.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Pom {
    group_id: Option<String>,
    artifact_id: String,
    version: Option<String>,
    parent: Option<Box<Pom>>,
}

pub fn build_all(packer: &Packer<'_>, natives: &[Artifact]) -> Result<Vec<Artifact>> {
    let mut all: Vec<Artifact> = Vec::new();
    for table in &packer.plan.settings.frontends {
        let name = &table.name;
        progress::status("Building", format!("the frontend {name}"));
        let built = timings::step("frontend", name, || build(packer, table));
        for artifact in built.with_context(|| format!("cannot build the frontend {name}"))? {
            if natives.iter().any(|native| native.coordinates == artifact.coordinates) {
                bail!(
                    "the frontend {name} makes {}, which is a native package's name\nhelp: rename it",
                    artifact.coordinates
                );
            }
            all.push(Artifact { frontend: Some(name.clone()), ..artifact });
        }
    }
    Ok(all)
}

fn build(packer: &Packer<'_>, table: &Frontend) -> Result<Vec<Artifact>> {
    let (plan, root, out) = (packer.plan, &packer.plan.settings.root, files::private_temp_dir()?);
    let (names, versions) = (&plan.names, &plan.versions);
    let held = |format| plan.variants.iter().filter(move |variant| names.holds(format, variant));
    let variables = [
        ("VERSION", versions.semver.to_string()),
        ("PYTHON_VERSION", versions.python.clone()),
        ("MAVEN_VERSION", versions.maven.clone()),
        ("WHEEL", names.name(Format::Wheel).to_owned()),
        ("EXTRAS", text::unique(held(Format::Wheel).map(|variant| normalize(&variant.name))).join(",")),
        ("MAVEN", crate::formats::maven::loader_coordinates(plan).to_string()),
        ("CLASSIFIERS", text::join(held(Format::Jar).map(|variant| names.variant_name(Format::Jar, variant)), ",")),
        ("IMAGE", names.name(Format::Image).to_owned()),
        ("PACKAGES", packer.dir.display().to_string()),
        ("OUT", out.path().display().to_string()),
    ];
    let matches = |pattern: &String| match pattern.strip_prefix("{out}/") {
        Some(below) => files::glob(out.path(), below),
        None => files::glob(root, pattern),
    };
    let before = table.artifacts.iter().map(matches).collect::<Result<Vec<_>>>()?.concat();
    let before: Vec<_> = before.into_iter().map(|path| (Stat::of(&path), path)).collect();
    let mut command =
        process::command(table.command.iter().map(|word| word.replace("{out}", &out.path().to_string_lossy())))?;
    command.current_dir(root).envs(variables.map(|(name, value)| (format!("XTASK_DIST_{name}"), value)));
    process::run(command.env("SOURCE_DATE_EPOCH", packer.time.0.as_second().to_string()))?;

    let mut paths = Vec::new();
    for pattern in &table.artifacts {
        // A file that the command left alone is an earlier release's, unless it is a POM or named for this one.
        let is_current = |path: &PathBuf| {
            let name = files::name(path);
            let named = [&versions.python, &versions.maven]
                .iter()
                .any(|it| name.contains(&format!("-{it}-")) || name.contains(&format!("-{it}.")));
            named || name == "pom.xml" || !before.contains(&(Stat::of(path), path.clone()))
        };
        let found: Vec<PathBuf> = matches(pattern)?.into_iter().filter(is_current).collect();
        if found.is_empty() {
            bail!(
                "its command made no file that matches `{pattern}`\nhelp: globs are relative to matrix.toml, or start with {{out}}/"
            );
        }
        paths.extend(found);
    }
    let paths = text::unique(paths);
    let poms = paths.iter().filter(|path| is_pom(path)).map(|path| coordinates_of(path)).collect::<Result<Vec<_>>>()?;
    paths.iter().map(|path| adopt(packer, path, &poms)).collect()
}

fn is_pom(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "pom" || extension == "xml")
}

fn coordinates_of(path: &Path) -> Result<[String; 3]> {
    let pom: Pom = quick_xml::de::from_str(&text_file::read(path)?.text)
        .with_context(|| format!("{} is no POM", files::display(path)))?;
    let parent = pom.parent.unwrap_or_default();
    let parts = [pom.group_id.or(parent.group_id), Some(pom.artifact_id), pom.version.or(parent.version)]
        .map(|part| part.unwrap_or_default().trim().to_owned());
    if !parts.iter().all(|part| {
        part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    }) {
        bail!(
            "{} has the coordinates `{}`\nhelp: give a POM with its group, artifact and version written out",
            files::display(path),
            parts.join(":")
        );
    }
    Ok(parts)
}

fn adopt(packer: &Packer<'_>, path: &Path, poms: &[[String; 3]]) -> Result<Artifact> {
    let name = files::name(path);
    let (kind, coordinates, name) = if is_pom(path) {
        let parts = coordinates_of(path)?;
        (ArtifactKind::Pom, parts.join(":"), format!("{}-{}.pom", parts[1], parts[2]))
    } else if let Some(stem) = name.strip_suffix(".jar") {
        let of_pom = |parts: &[String; 3]| match stem.strip_prefix(&format!("{}-{}", parts[1], parts[2]))? {
            "" => Some(parts.join(":")),
            rest => Some(format!("{}:{}", parts.join(":"), rest.strip_prefix('-')?)),
        };
        let coordinates = poms.iter().find_map(of_pom);
        let coordinates = coordinates.with_context(|| {
            format!(
                "{name} has no POM\nhelp: list one in `artifacts`, and name the jar ARTIFACT-VERSION[-CLASSIFIER].jar"
            )
        })?;
        let kind = [(":sources", ArtifactKind::Sources), (":javadoc", ArtifactKind::Javadoc)]
            .into_iter()
            .find(|(ending, _)| coordinates.ends_with(ending));
        (kind.map_or(ArtifactKind::Jar, |(_, kind)| kind), coordinates, name)
    } else if let (Some(_), [distribution, version, _, _, _, ..]) =
        (name.strip_suffix(".whl"), &name.split('-').collect::<Vec<_>>()[..])
    {
        (ArtifactKind::Wheel, format!("{}=={version}", normalize(distribution)), name.clone())
    } else {
        bail!("{name} is no wheel, jar or POM\nhelp: narrow the glob in `artifacts`");
    };
    packer.create(kind, None, coordinates, &name, &Blob::file(path)?.into())
}
