//! The classifier jar of a variant, and the Java loader with its POM.

use anyhow::{Context, Result};
use serde_json::json;

use super::javac;
use crate::archive::{Blob, Entry, zip};
use crate::formats::loader_table::{dropped, rows};
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::sbom;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::plan::names::identifier;
use crate::plan::variant::Variant;
use crate::stage::JNI_PROBE;
use crate::sys::digest::Sha256;
use crate::sys::{template, text};

pub fn of_variant(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Vec<Artifact>> {
    let (names, info) = (&packer.plan.names, &one.stage.info);
    let classifier = names.variant_name(Format::Jar, one.variant);
    let (folder, bundled) = (format!("META-INF/native/{}/{classifier}", info.name), packer.bundled(Format::Jar, one)?);
    let mut entries = packer.libraries(&folder, &[[one.shared_library()].as_slice(), &bundled].concat())?;
    let describe = |entry: &Entry| {
        let plain = &entry.stream().context("a library is no file")?.plain;
        anyhow::Ok(
            json!({ "name": entry.name.rsplit('/').next(), "size": plain.size(), "digest": plain.sha256()?.short() }),
        )
    };
    let files = entries.iter().map(describe).collect::<Result<Vec<_>>>()?;
    let probe = Some(one.stage.dir.join(JNI_PROBE)).filter(|path| path.is_file());
    let probe = probe.map(|path| packer.streams.program(format!("{folder}/libprobe.so"), &path)).transpose()?;
    let values = json!({
        "version": packer.plan.versions.maven,
        "tests": one.verdict,
        "library": info.audit.soname,
        "digest": Sha256::of_value(&files)?.short(),
        "files": files,
        "probe": probe.as_ref().map(describe).transpose()?,
        "runtime": info.runtime,
        "sdk_variables": one.variant.settings.sdk_variables,
    });
    entries.extend(probe);
    entries.push(Entry::bytes(format!("{folder}/{}", sbom::FILE), sbom::text(packer, one)?)?);
    entries.push(Entry::bytes(
        format!("{folder}/variant.properties"),
        template::render("maven/variant.properties", &values)?,
    )?);
    entries.extend(packer.licenses(&format!("{folder}/licenses"), one, &bundled)?);
    let mut attributes = vec![
        ("Automatic-Module-Name", format!("{}.{}", names.java_package, identifier(&classifier))),
        ("Implementation-Title", format!("{} ({})", names.name(Format::Jar), one.note())),
        ("Native-Variant", info.variant.to_string()),
        ("Native-Tests", one.verdict.to_string()),
    ];
    attributes
        .extend(one.variant.notice.as_ref().map(|notice| ("Native-Deprecated", format!("{} {notice}", info.variant))));
    Ok(vec![write(packer, ArtifactKind::Jar, Some(one.variant), Some(&classifier), &attributes, entries)?])
}

pub fn loader(packer: &Packer<'_>) -> Result<Vec<Artifact>> {
    let (core, names, version) = (&packer.core, &packer.plan.names, &packer.plan.versions.maven);
    let (artifact, package) = (names.name(Format::Jar), &names.java_package);
    let sources = javac::sources(packer.plan)?;
    let compiled = javac::compile(packer, &sources)?;
    let tree = |folder: &str| -> Result<Vec<Entry>> {
        let entries = packer.streams.tree("", &compiled.join(folder))?;
        Ok(entries.into_iter().map(|entry| Entry { name: entry.name[1..].to_owned(), ..entry }).collect())
    };

    let rows = rows(packer.plan, Format::Jar, |variant| names.variant_name(Format::Jar, variant));
    let coordinates = crate::formats::maven::loader_coordinates(packer.plan).to_string();
    let release = template::render(
        "maven/release.properties",
        &json!({ "version": version, "coordinates": coordinates, "rows": rows, "dropped": dropped(packer.plan) }),
    )?;
    let folder = format!("META-INF/native/{}", packer.plan.name);
    let mut entries = tree(javac::CLASSES)?;
    entries.push(Entry::bytes(format!("{folder}/release.properties"), release)?);
    entries.extend(packer.core_licenses(&format!("{folder}/licenses"))?);
    let attributes = [
        ("Automatic-Module-Name", package.clone()),
        ("Implementation-Title", artifact.to_owned()),
        ("Main-Class", format!("{package}.NativeLoader")),
        ("Enable-Native-Access", "ALL-UNNAMED".to_owned()),
    ];
    // Maven would fill in a `${…}` of the user's text.
    let inert = |text: &String| text.replace("${", "$ {");
    let pom = json!({
        "group": names.group,
        "artifact": artifact,
        "version": version,
        "description": inert(&core.description),
        "repository": core.repository.as_ref().map(inert),
        "license": core.license.as_ref().map(inert),
        "authors": core.authors.iter().map(inert).collect::<Vec<_>>(),
        "classifiers": rows.iter().map(|row| &row["package"]).collect::<Vec<_>>(),
    });
    let pom = template::render("maven/pom.xml", &pom)?;
    let sources = sources.into_iter().map(|(name, source)| Entry::bytes(name, source)).collect::<Result<_>>()?;
    Ok(vec![
        write(packer, ArtifactKind::Jar, None, None, &attributes, entries)?,
        write(packer, ArtifactKind::Sources, None, Some("sources"), &[], sources)?,
        write(packer, ArtifactKind::Javadoc, None, Some("javadoc"), &[], tree(javac::JAVADOC)?)?,
        packer.create(
            ArtifactKind::Pom,
            None,
            coordinates,
            &format!("{artifact}-{version}.pom"),
            &Blob::bytes(pom).into(),
        )?,
    ])
}

fn write(
    packer: &Packer<'_>,
    kind: ArtifactKind,
    variant: Option<&Variant>,
    classifier: Option<&str>,
    attributes: &[(&str, String)],
    mut entries: Vec<Entry>,
) -> Result<Artifact> {
    let (names, version) = (&packer.plan.names, &packer.plan.versions.maven);
    let own = [("Manifest-Version", "1.0".to_owned()), ("Implementation-Version", version.clone())];
    let manifest = text::join(own.iter().chain(attributes).map(|(key, value)| manifest_line(key, value)), "") + "\r\n";
    // A jar that is read as a stream must start with its manifest.
    entries.insert(0, Entry::bytes("META-INF/MANIFEST.MF", manifest)?);
    let file = text::join([names.name(Format::Jar), version].into_iter().chain(classifier), "-") + ".jar";
    let coordinates = text::join(
        [crate::formats::maven::loader_coordinates(packer.plan).to_string().as_str()].into_iter().chain(classifier),
        ":",
    );
    packer.create(kind, variant, coordinates, &file, &zip::of(&entries, packer.time)?)
}

/// A line holds 72 bytes, and goes on after a space.
fn manifest_line(key: &str, value: &str) -> String {
    let (mut line, mut used) = (String::new(), 0);
    for c in format!("{key}: {}", text::one_line(value)).chars() {
        if used + c.len_utf8() > 70 {
            line += "\r\n ";
            used = 1;
        }
        line.push(c);
        used += c.len_utf8();
    }
    line + "\r\n"
}
