//! The runtime image of a variant, as one tar that is both an OCI layout and what `docker load` reads.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};

use crate::archive::tar::{self, Tar};
use crate::archive::{Blob, Entry};
use crate::elf::{Dynamic, policy};
use crate::formats::archive::pack::{development_files, with_folders};
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::sbom;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::net::oci::{self, Annotations, Descriptor, Index, Manifest};
use crate::sdk::base::{self, BaseImage};
use crate::stage::suite::{self, SMOKE_SHARED};
use crate::sys::digest::Sha256;
use crate::sys::disk_cache;
use crate::sys::file_digest;
use crate::sys::{files, text};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub fn of_variant(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Vec<Artifact>> {
    let (names, platform) = (&packer.plan.names, one.variant.platform);
    let (name, tag) = (names.name(Format::Image), names.variant_name(Format::Image, one.variant));
    let pinned = |reference| {
        Ok::<_, anyhow::Error>((
            reference,
            packer.lock.image(reference, platform).context("the lock has no pin for its base")?,
        ))
    };
    let base = names.base_image(one.variant).map(pinned).transpose()?;
    let base = base.map(|(reference, digest)| base::fetch(reference, digest, platform, packer.cache)).transpose()?;

    // Our files keep to a folder of their own, so that no layer touches a folder or link of the base.
    let home = format!("opt/{}", packer.plan.name);
    let mut layers = Vec::new();
    if base.is_none() {
        layers.push(("glibc", glibc(packer, one)?));
    }
    let libraries = sdk_libraries(packer, one, base.as_ref())?;
    if !libraries.is_empty() {
        let licenses = packer.sdk_licenses(&format!("{home}/licenses"), one.sdk, &libraries)?;
        layers.push((
            "the SDK's libraries",
            with_folders([packer.libraries(&format!("{home}/lib"), &libraries)?, licenses].concat(), 1),
        ));
    }
    let mut own = development_files(packer, &home, one)?;
    own.retain(|entry| !entry.name.ends_with(".a") && !entry.name.contains("/lib/cmake/"));
    own.extend(packer.licenses(&format!("{home}/licenses"), one, &[])?);
    own.push(Entry::bytes(format!("{home}/{}", sbom::FILE), sbom::text(packer, one)?)?);
    let smoke = suite::smoke(one.stage, SMOKE_SHARED);
    own.extend(smoke.as_ref().map(|path| packer.streams.program(format!("{home}/bin/smoke"), path)).transpose()?);
    layers.push(("the library", with_folders(own, 1)));

    let annotations = annotations(packer, one, base.as_ref());
    let mut config = base.as_ref().map_or(json!({}), |base| base.config.clone());
    configure(&mut config, packer, one, &home, &annotations);
    if smoke.is_some() {
        config["config"]["Cmd"] = json!([format!("/{home}/bin/smoke")]);
    }
    let (mut members, mut descriptors) = (BTreeMap::new(), Vec::new());
    for base::BaseLayer { descriptor: layer, blob } in base.iter().flat_map(|base| &base.layers) {
        members.insert(oci::blob_path(layer.sha256()?), blob.clone().into());
        descriptors.push(Descriptor { media_type: oci_layer_type(&layer.media_type)?, ..layer.clone() });
    }
    for (what, entries) in layers {
        let layer = Tar::new(&entries, packer.time)?;
        let (plain, gzip) = (layer.plain(), layer.gzip());
        let (diff_id, digest) = rayon::join(|| plain.sha256(), || gzip.sha256());
        let (digest, size) = (digest?, gzip.size());
        push(&mut config["rootfs"]["diff_ids"], json!(format!("sha256:{}", diff_id?)));
        if base.as_ref().is_none_or(|base| base.config["history"].is_array()) {
            push(
                &mut config["history"],
                json!({ "created": packer.time.0.to_string(), "created_by": format!("xtask-dist: {what}") }),
            );
        }
        members.insert(oci::blob_path(digest), gzip);
        descriptors.push(Descriptor::new(&format!("{}+gzip", oci::LAYER), digest, size));
    }

    let mut add = |media_type: &str, bytes: Vec<u8>| {
        members.insert(oci::blob_path(Sha256::of(&bytes)), Blob::bytes(bytes.as_slice()).into());
        Descriptor::of(media_type, &bytes)
    };
    let manifest = Manifest::new(add(oci::CONFIG, serde_json::to_vec(&config)?), descriptors, annotations);
    let mut entry = add(oci::MANIFEST, serde_json::to_vec(&manifest)?).on(platform.names().oci).tagged(&tag);
    let reference = format!("{name}:{tag}");
    // Setting the parser up takes longer than all else in a run that has nothing to do.
    let qualify = || Ok(reference.parse::<oci_spec::distribution::Reference>()?.whole());
    let qualified = disk_cache::get_or_compute(&("qualified", &reference, *file_digest::THIS_PROGRAM), qualify)?;
    entry.annotations.insert("io.containerd.image.name".to_owned(), qualified);
    let path = |blob: &Descriptor| blob.sha256().map(oci::blob_path);
    let layers = manifest.layers.iter().map(path).collect::<Result<Vec<_>>>()?;
    let for_docker = json!([{ "Config": path(&manifest.config)?, "RepoTags": [reference], "Layers": layers }]);
    members.insert("manifest.json".to_owned(), Blob::bytes(for_docker.to_string()).into());
    members.insert(
        "index.json".to_owned(),
        Blob::bytes(serde_json::to_vec(&Index::new(vec![entry], Annotations::new()))?).into(),
    );
    members.insert("oci-layout".to_owned(), Blob::bytes(oci::LAYOUT).into());
    let file = format!("{name}-{tag}-{platform}.tar");
    Ok(vec![packer.create(
        ArtifactKind::Image,
        Some(one.variant),
        reference,
        &file,
        &tar::stored(members, packer.time)?,
    )?])
}

fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

/// Docker's types name the same bytes, and a manifest may not mix the two families.
fn oci_layer_type(media_type: &str) -> Result<String> {
    match media_type.strip_prefix("application/vnd.docker.image.rootfs.diff.tar") {
        Some(compression) => Ok(oci::LAYER.to_owned() + &compression.replace('.', "+")),
        None if media_type.starts_with(oci::LAYER) => Ok(media_type.to_owned()),
        None => bail!("its base has a layer of the type {media_type}, which cannot be passed on"),
    }
}

/// The default base: the dynamic loader and libraries of the sysroot that the variant was linked against.
fn glibc(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Vec<Entry>> {
    let sysroot = one.sdk.sysroot(one.variant.settings.sysroot.as_deref());
    let sysroot = sysroot.context("its platform has no sysroot to take glibc from\nhelp: set `base` in [image]")?;
    let loader = one.variant.platform.names().loader;
    let places = policy::GLIBC.iter().map(|name| format!("lib64/{name}")).chain([loader.to_owned()]);
    let source = |place: &str| fs_err::canonicalize(sysroot.join("lib64").join(files::name(place.as_ref()))).ok();
    let libraries: Vec<(String, PathBuf)> =
        places.filter_map(|place| source(&place).map(|path| (place, path))).collect();
    let mut entries =
        libraries.iter().map(|(place, path)| packer.streams.program(place, path)).collect::<Result<Vec<_>>>()?;
    entries.extend(packer.sdk_licenses("usr/share/licenses", one.sdk, &libraries[..libraries.len().min(1)])?);
    Ok(with_folders(entries, 0))
}

/// The SDK's run-time libraries, and all else beyond glibc that they and ours need: a base may lack libstdc++.
fn sdk_libraries(packer: &Packer<'_>, one: &Tested<'_>, base: Option<&BaseImage>) -> Result<Vec<(String, PathBuf)>> {
    let runtime = &one.stage.info.runtime;
    let mut found = packer.bundled(Format::Image, one)?;
    let mut unread: Vec<PathBuf> =
        found.iter().map(|(_, path)| path.clone()).chain([one.stage.shared_library()]).collect();
    while let Some(path) = unread.pop() {
        for name in Dynamic::read(&path)?.needed {
            let is_declared =
                runtime.host_libraries.contains(&name) || runtime.libraries.iter().any(|it| it.name == name);
            if is_declared || policy::is_glibc(&name) || found.iter().any(|(known, _)| *known == name) {
                continue;
            }
            match one.sdk.library(&name) {
                Some(path) => {
                    unread.push(path.clone());
                    found.push((name, path));
                }
                None if base.is_some() => {}
                None => bail!(
                    "{} needs {name}, which no SDK has\nhelp: add its package, or set `base` in [image] to one that has it",
                    files::name(&path)
                ),
            }
        }
    }
    Ok(found)
}

fn annotations(packer: &Packer<'_>, one: &Tested<'_>, base: Option<&BaseImage>) -> Annotations {
    let core = &packer.core;
    let standard = [
        ("title", Some(packer.plan.name.clone())),
        ("version", Some(packer.plan.versions.semver.to_string())),
        ("description", Some(format!("{} ({})", core.description, one.note()))),
        ("authors", Some(core.authors.join(", ")).filter(|authors| !authors.is_empty())),
        ("licenses", core.license.clone()),
        ("source", core.repository.clone()),
        ("base.name", base.map(|base| base.reference.clone())),
        ("base.digest", base.map(|base| format!("sha256:{}", base.digest))),
    ];
    let standard =
        standard.into_iter().filter_map(|(key, value)| Some((format!("org.opencontainers.image.{key}"), value?)));
    let own = [("variant", one.variant.name.to_string()), ("tests", one.verdict.to_string())];
    let notice = one.variant.notice.as_ref().map(|notice| ("deprecated", format!("{} {notice}", one.variant.name)));
    standard.chain(own.into_iter().chain(notice).map(|(key, value)| (format!("xtask-dist.{key}"), value))).collect()
}

/// Adds to the base's configuration, whose user, entry point and other variables stay.
fn configure(config: &mut Value, packer: &Packer<'_>, one: &Tested<'_>, home: &str, labels: &Annotations) {
    config["architecture"] = json!(one.variant.platform.names().oci);
    config["os"] = json!("linux");
    config["created"] = json!(packer.time.0.to_string());
    config["rootfs"]["type"] = json!("layers");
    let inherited =
        config["config"]["Env"].as_array().into_iter().flatten().filter_map(|pair| pair.as_str()?.split_once('='));
    let mut env: BTreeMap<String, String> =
        inherited.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
    for (name, ours, default) in [("PATH", "bin", Some(DEFAULT_PATH)), ("LD_LIBRARY_PATH", "lib", None)] {
        let theirs = env.remove(name).or(default.map(str::to_owned));
        env.insert(name.to_owned(), text::join([format!("/{home}/{ours}")].into_iter().chain(theirs), ":"));
    }
    // The loaders of a frontend that starts from this image then need no variant's package.
    env.insert(
        format!("{}_LIBRARY", packer.plan.names.env_prefix),
        format!("/{home}/lib/{}", one.stage.info.audit.soname),
    );
    env.extend(one.stage.info.runtime.env.clone());
    env.extend(one.variant.settings.image_env.clone());
    config["config"]["Env"] = env.iter().map(|(name, value)| format!("{name}={value}")).collect();
    for (key, value) in labels {
        config["config"]["Labels"][key] = json!(value);
    }
}
