//! The C archive of a variant, and the archive of its debug symbols.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use serde_json::json;

use super::tree_hash;
use crate::archive::Entry;
use crate::archive::tar::Tar;
use crate::formats::packer::Packer;
use crate::formats::packer::Tested;
use crate::formats::sbom;
use crate::manifest::Artifact;
use crate::manifest::ArtifactKind;
use crate::model::format::Format;
use crate::sys::{files, json};

pub fn of_variant(packer: &Packer<'_>, one: &Tested<'_>) -> Result<Vec<Artifact>> {
    let (top, info) = (packer.plan.names.variant_name(Format::Archive, one.variant), &one.stage.info);
    let bundled = packer.bundled(Format::Archive, one)?;
    let about = json!({
        "name": info.name,
        "version": info.version,
        "variant": info.variant,
        "platform": info.platform,
        "tests": one.verdict,
        "deprecated": one.variant.notice.as_ref().map(|notice| format!("{} {notice}", info.variant)),
        "needs": info.needs,
        "runtime_libs": info.runtime.libraries.iter().map(|it| &it.name).collect::<Vec<_>>(),
        "runtime_env": info.runtime.env,
    });
    let mut entries = vec![Entry::bytes(format!("{top}/variant.json"), json::to_text(&about)?)?];
    entries.push(Entry::bytes(format!("{top}/{}", sbom::FILE), sbom::text(packer, one)?)?);
    entries.extend(development_files(packer, &top, one)?);
    entries.extend(packer.libraries(&format!("{top}/lib"), &bundled)?);
    entries.extend(packer.licenses(&format!("{top}/licenses"), one, &bundled)?);

    let write = |kind: ArtifactKind, name: String, entries: Vec<Entry>| {
        let pieces = Tar::new(&with_folders(entries, 0), packer.time)?.gzip();
        packer.create(kind, Some(one.variant), name.clone(), &name, &pieces)
    };
    let (tree_sha1, archive) = rayon::join(
        || tree_hash::of(&entries),
        || write(ArtifactKind::Archive, format!("{top}.tar.gz"), entries.clone()),
    );
    let mut artifacts = vec![Artifact { tree_sha1: Some(tree_sha1?), ..archive? }];
    // The same top folder, so that both unpack into one.
    let symbols = packer.streams.tree(&format!("{top}/debug"), &one.stage.dir.join("debug"))?;
    if !symbols.is_empty() {
        artifacts.push(write(ArtifactKind::Debug, format!("{top}-debug.tar.gz"), symbols)?);
    }
    Ok(artifacts)
}

/// The stage's `lib/` and `include/`, below `top`.
pub fn development_files(packer: &Packer<'_>, top: &str, one: &Tested<'_>) -> Result<Vec<Entry>> {
    let (info, mut entries) =
        (&one.stage.info, packer.streams.tree(&format!("{top}/include"), &one.stage.dir.join("include"))?);
    for path in files::walk(&one.stage.dir.join("lib"))? {
        let (name, file) = (format!("{top}/lib/{}", path.display()), one.stage.dir.join("lib").join(&path));
        entries.push(if path == Path::new(&info.audit.soname) {
            packer.streams.program(name, &file)?
        } else if path == Path::new(&format!("lib{}.so", info.lib_name)) {
            Entry::link(name, &info.audit.soname)
        } else {
            packer.streams.file(name, &file)?
        });
    }
    Ok(entries)
}

/// Sorts the entries, and adds their folders but for the first `skipped` levels.
pub fn with_folders(mut entries: Vec<Entry>, skipped: usize) -> Vec<Entry> {
    let above = |entry: &Entry| -> Vec<String> {
        entry.name.match_indices('/').skip(skipped).map(|(at, _)| entry.name[..=at].to_owned()).collect()
    };
    let folders: BTreeSet<String> = entries.iter().flat_map(above).collect();
    entries.extend(folders.into_iter().map(Entry::folder));
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    entries.dedup_by(|a, b| a.name == b.name);
    entries
}
