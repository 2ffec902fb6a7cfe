//! The wheel of a variant, and the wheel of the Python loader.

use anyhow::Result;
use base64::Engine;
use serde_json::json;

use crate::archive::{Entry, zip};
use crate::formats::loader_table::{dropped, rows};
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::sbom;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::identifier;
use crate::plan::names::normalize;
use crate::plan::variant::Variant;
use crate::sys::license;
use crate::sys::{template, text};

struct Wheel<'a> {
    name: &'a str,
    variant: Option<&'a Variant>,
    platform_tags: Vec<String>,
    summary: String,
    body: String,
    extras: Vec<String>,
    requires: Vec<String>,
    entries: Vec<Entry>,
    /// Named below `licenses/`.
    licenses: Vec<Entry>,
}

pub(super) fn of_variant(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Vec<Artifact>> {
    let (names, version, info) = (&packer.plan.names, &packer.plan.versions.python, &one.stage.info);
    let name = names.variant_name(Format::Wheel, one.variant);
    let (module, bundled) = (identifier(&name), packer.bundled(Format::Wheel, one)?);
    let vendors: Vec<&String> = one.variant.settings.wheels.iter().filter(|_| bundled.is_empty()).collect();
    let values = json!({
        "loader": crate::formats::wheel::loader_module(packer.plan),
        "distribution": name,
        "version": version,
        "tests": one.verdict,
        "library": info.audit.soname,
        "runtime": info.runtime,
        "sdk_variables": one.variant.settings.sdk_variables,
        "wheel_dirs": text::unique(one.variant.settings.wheel_dirs.iter().filter(|_| bundled.is_empty())),
    });
    let mut entries =
        vec![Entry::bytes(format!("{module}/__init__.py"), template::render("wheel/variant.py", &values)?)?];
    entries.extend(packer.streams.tree(&format!("{module}/include"), &one.stage.dir.join("include"))?);
    entries
        .extend(packer.libraries(&format!("{module}/lib"), &[[one.shared_library()].as_slice(), &bundled].concat())?);

    let sbom = format!("{}.dist-info/sboms/{}", file_stem(&name, version), sbom::FILE);
    entries.push(Entry::bytes(sbom, sbom::text(packer, one)?)?);

    let (glibc, arch) = (&info.audit.manylinux, info.platform.names().arch);
    let mut platform_tags = vec![format!("manylinux_{}_{}_{arch}", glibc.part(0), glibc.part(1))];
    // pip before 20.3 knows this policy only by its old name.
    platform_tags.extend((glibc.to_string() == "2.17").then(|| format!("manylinux2014_{arch}")));
    platform_tags.sort();
    let marker = if packer.plan.names.wheel_requires_sdk { "" } else { "; extra == \"sdk\"" };
    let loader = names.name(Format::Wheel);
    let wheel = Wheel {
        name: &name,
        variant: Some(one.variant),
        platform_tags,
        summary: summary(&packer.core.description, &format!(" ({})", one.note())),
        body: format!("The {}. Load it with {loader}.\n\nTests: {}", one.note(), one.verdict),
        extras: (!vendors.is_empty()).then(|| "sdk".to_owned()).into_iter().collect(),
        requires: [format!("{loader}=={version}")]
            .into_iter()
            .chain(vendors.iter().map(|it| format!("{it}{marker}")))
            .collect(),
        entries,
        licenses: packer.licenses("licenses", one, &bundled)?,
    };
    Ok(vec![write(packer, wheel)?])
}

/// Each file of the loader, by its path in the wheel.
pub(super) fn loader_sources(plan: &Plan) -> Result<Vec<(String, String)>> {
    let names = &plan.names;
    let values = json!({
        "name": plan.name,
        "version": plan.versions.python,
        "distribution": names.name(Format::Wheel),
        "env_prefix": names.env_prefix,
        "dropped": dropped(plan),
        "rows": rows(plan, Format::Wheel, |variant| identifier(&names.variant_name(Format::Wheel, variant))),
    });
    let render = |file: String| {
        Ok((
            format!("{}/{file}", crate::formats::wheel::loader_module(plan)),
            template::render(&format!("python/{file}"), &values)?,
        ))
    };
    template::names("python").into_iter().map(render).collect()
}

pub(super) fn loader(packer: &Packer<'_>) -> Result<Artifact> {
    let (names, version) = (&packer.plan.names, &packer.plan.versions.python);
    let held: Vec<&Variant> =
        packer.plan.variants.iter().filter(|variant| names.holds(Format::Wheel, variant)).collect();
    let platforms = text::unique(held.iter().map(|variant| variant.platform));
    let (mut extras, mut requires) = (Vec::new(), Vec::new());
    for variant in &held {
        let extra = normalize(&variant.name);
        // A frontend can then name its extras once for all platforms.
        let everywhere = platforms.iter().all(|platform| packer.plan.variant(&variant.name, *platform).is_some());
        let machine = if everywhere {
            String::new()
        } else {
            format!("platform_machine == \"{}\" and ", variant.platform.names().arch)
        };
        requires
            .push(format!("{}=={version}; {machine}extra == \"{extra}\"", names.variant_name(Format::Wheel, variant)));
        extras.push(extra);
    }
    let (name, extras) = (names.name(Format::Wheel), text::unique(extras));
    let sources = loader_sources(packer.plan)?;
    let wheel = Wheel {
        name,
        variant: None,
        platform_tags: vec!["any".to_owned()],
        summary: summary(&packer.core.description, ""),
        body: format!(
            "{}\n\nThis package loads the best installed variant. Install any of them as extras: {name}[{}]",
            packer.core.description.replace(|c: char| c.is_control() && c != '\n', " "),
            extras.join(",")
        ),
        extras,
        requires: text::unique(requires),
        entries: sources.into_iter().map(|(name, source)| Entry::bytes(name, source)).collect::<Result<_>>()?,
        licenses: packer.core_licenses("licenses")?,
    };
    write(packer, wheel)
}

/// An index takes 512 characters.
fn summary(description: &str, ending: &str) -> String {
    text::one_line(description).chars().take(512_usize.saturating_sub(ending.len())).collect::<String>() + ending
}

/// The start of the names of a distribution's files.
pub fn file_stem(name: &str, version: &str) -> String {
    format!("{}-{version}", normalize(name).replace('-', "_"))
}

fn write(packer: &Packer<'_>, wheel: Wheel<'_>) -> Result<Artifact> {
    let (core, version) = (&packer.core, &packer.plan.versions.python);
    let stem = file_stem(wheel.name, version);
    let values = json!({
        "name": wheel.name,
        "version": version,
        "summary": wheel.summary,
        "body": wheel.body,
        "authors": core.authors,
        "license": core.license,
        "expression": core.license.as_deref().and_then(license::spdx_expression),
        "license_files": wheel.licenses.iter().map(|entry| entry.name.trim_start_matches("licenses/")).collect::<Vec<_>>(),
        "repository": core.repository,
        "deprecated": wheel.variant.is_some_and(|variant| variant.notice.is_some()),
        "extras": wheel.extras,
        "requires": wheel.requires,
    });
    let tags = text::join(wheel.platform_tags.iter().map(|tag| format!("Tag: py3-none-{tag}\n")), "");
    let about =
        format!("Wheel-Version: 1.0\nGenerator: xtask-dist\nRoot-Is-Purelib: {}\n{tags}", wheel.variant.is_none());
    let own = [Entry::bytes("METADATA", template::render("wheel/METADATA", &values)?)?, Entry::bytes("WHEEL", about)?];
    let mut entries = wheel.entries;
    entries.extend(
        wheel
            .licenses
            .into_iter()
            .chain(own)
            .map(|entry| Entry { name: format!("{stem}.dist-info/{}", entry.name), ..entry }),
    );

    let mut rows = String::new();
    for (name, stream) in entries.iter().filter_map(|entry| Some((&entry.name, entry.stream()?))) {
        let name =
            if name.contains([',', '"', '\n']) { format!("\"{}\"", name.replace('"', "\"\"")) } else { name.clone() };
        let digest = base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(stream.plain.sha256()?.bytes());
        rows += &format!("{name},sha256={digest},{}\n", stream.plain.size());
    }
    let record = format!("{stem}.dist-info/RECORD");
    entries.push(Entry::bytes(&record, format!("{rows}{record},,\n"))?);
    let file = format!("{stem}-py3-none-{}.whl", wheel.platform_tags.join("."));
    let coordinates = format!("{}=={version}", wheel.name);
    packer.create(ArtifactKind::Wheel, wheel.variant, coordinates, &file, &zip::of(&entries, packer.time)?)
}
