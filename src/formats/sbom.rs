//! A variant's bill of materials in CycloneDX: its crates, SDK packages and compilers, with their licences.

use anyhow::Result;
use serde_json::{Value, json};

use crate::archive::Blob;
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::sdk::pins::Pin;
use crate::stage::{Ingredient, IngredientKind};
use crate::sys::license;

/// Its name inside a package.
pub const FILE: &str = "sbom.cdx.json";

pub fn of_variant(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Artifact> {
    let name = format!("{}.cdx.json", packer.plan.names.variant_name(Format::Archive, one.variant));
    packer.create(ArtifactKind::Sbom, Some(one.variant), name.clone(), &name, &Blob::bytes(text(packer, one)?).into())
}

/// It has no time and no serial number, so that the same build gives the same bytes.
pub fn text(packer: &Packer<'_>, one: &Tested<'_>) -> Result<String> {
    let (info, core) = (&one.stage.info, &packer.core);
    let mut components: Vec<Value> = info.ingredients.iter().map(ingredient).collect();
    components.extend(info.pins.sdk.iter().chain(&info.pins.sysroot).map(|pin| package(pin, "library")));
    components.extend(
        info.pins.tools.iter().filter(|pin| !info.pins.sdk.contains(pin)).map(|pin| package(pin, "application")),
    );
    components.extend(
        info.pins.paths.keys().map(|name| component("library", &format!("installed/{name}"), name, None, None)),
    );
    components.sort_by_key(|component| component["bom-ref"].to_string());
    components.dedup_by_key(|component| component["bom-ref"].to_string());

    let mut subject = component(
        "library",
        &one.stage.id().to_string(),
        &info.name,
        Some(&info.version.to_string()),
        core.license.as_deref(),
    );
    subject["description"] = json!(core.description);
    subject["hashes"] = json!([{ "alg": "SHA-256", "content": info.files.get(&format!("lib/{}", info.audit.soname)) }]);
    let properties = [
        ("variant", info.variant.to_string()),
        ("platform", info.platform.to_string()),
        ("tests", one.verdict.to_string()),
    ];
    subject["properties"] = properties
        .iter()
        .map(|(name, value)| json!({ "name": format!("xtask-dist:{name}"), "value": value }))
        .collect();
    let needed: Vec<&Value> = components.iter().filter(|it| it["type"] == "library").map(|it| &it["bom-ref"]).collect();
    let document = json!({
        "bomFormat": "CycloneDX",
        "specVersion": "1.6",
        "version": 1,
        "dependencies": [{ "ref": subject["bom-ref"], "dependsOn": needed }],
        "metadata": { "component": subject, "tools": { "components": [{ "type": "application", "name": "xtask-dist" }] } },
        "components": components,
    });
    Ok(serde_json::to_string_pretty(&document)? + "\n")
}

/// An application only builds the library, and is no part of it.
fn component(kind: &str, reference: &str, name: &str, version: Option<&str>, license: Option<&str>) -> Value {
    let mut component = json!({ "type": kind, "bom-ref": reference, "name": name });
    let license = license.map(|it| {
        license::spdx_expression(it).map_or(json!([{ "license": { "name": it } }]), |it| json!([{ "expression": it }]))
    });
    let optional = [
        ("version", version.map(Value::from)),
        ("licenses", license),
        ("purl", reference.starts_with("pkg:").then(|| json!(reference))),
        ("scope", (kind == "application").then(|| json!("excluded"))),
    ];
    for (key, value) in optional.into_iter().filter_map(|(key, value)| Some((key, value?))) {
        component[key] = value;
    }
    component
}

fn ingredient(it: &Ingredient) -> Value {
    let (kind, ecosystem) =
        if it.kind == IngredientKind::Crate { ("library", "cargo") } else { ("application", "generic") };
    let purl = format!("pkg:{ecosystem}/{}@{}", it.name, it.version.replace('+', "%2B"));
    component(kind, &purl, &it.name, Some(&it.version), it.license.as_deref())
}

fn package(pin: &Pin, kind: &str) -> Value {
    let mut component = match (pin.package(), &pin.file_name().rsplitn(3, '-').collect::<Vec<_>>()[..]) {
        (Some(package), [build, version, name]) => {
            let (build, subdir) = (
                build.trim_end_matches(".conda").trim_end_matches(".tar.bz2"),
                package.file.split('/').next().unwrap_or_default(),
            );
            let purl = format!("pkg:conda/{name}@{version}?build={build}&channel={}&subdir={subdir}", package.channel);
            component(kind, &purl, name, Some(version), package.license.as_deref())
        }
        _ => component(kind, &format!("archive/{}", pin.name()), pin.file_name(), None, None),
    };
    component["hashes"] = json!([{ "alg": "SHA-256", "content": pin.sha256() }]);
    component
}
