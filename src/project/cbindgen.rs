//! Finds the headers of a crate that has cbindgen write them, and whose matrix names none.

use std::path::Path;

use anyhow::Result;
use cargo_metadata::{DependencyKind, Package};

use super::cargo::Crate;
use super::sources::Header;
use crate::sys::{files, progress};

const EXTENSIONS: [&str; 2] = ["h", "hpp"];
/// The directories of a crate whose headers are not its API.
const PRIVATE_DIRS: [&str; 6] = ["benches", "dist", "examples", "tests", "third_party", "vendor"];
/// How many levels of directories are searched.
const SEARCH_DEPTH: usize = 4;

/// Returns whether a crate's build script runs cbindgen.
pub fn is_used_by(package: &Package) -> bool {
    package.dependencies.iter().any(|used| used.name == "cbindgen" && used.kind == DependencyKind::Build)
}

/// Returns the headers that are in the build script's `out_dir` and in `crate_dir` after a build.
///
/// There are none if the crate does not use cbindgen. A header is named by its path below the nearest `include`.
pub fn headers(krate: &Crate, crate_dir: &Path, out_dir: Option<&Path>) -> Result<Vec<Header>> {
    if !is_used_by(&krate.package) {
        return Ok(Vec::new());
    }
    let mut headers: Vec<Header> = Vec::new();
    let script = krate.package.targets.iter().find(|target| target.is_custom_build());
    let script = script.and_then(|target| fs_err::read_to_string(&target.src_path).ok()).unwrap_or_default();
    for dir in out_dir.into_iter().chain([crate_dir]) {
        let walk = walkdir::WalkDir::new(dir).min_depth(1).max_depth(SEARCH_DEPTH).sort_by_file_name();
        for entry in walk.into_iter().filter_entry(|entry| may_hold_api(entry.path())) {
            let path = entry?.into_path();
            if EXTENSIONS.iter().any(|extension| path.extension() == Some(extension.as_ref())) {
                let base = path.ancestors().take_while(|base| *base != dir).find(|base| base.ends_with("include"));
                let name = path.strip_prefix(base.or(path.parent()).unwrap_or(dir))?.to_owned();
                if headers.iter().all(|header| header.name != name) {
                    headers.push(Header { name, path });
                }
            }
        }
    }
    // Others may belong to C code of the crate. A script that puts the name together names none.
    if headers.iter().any(|header| script.contains(&files::name(&header.path))) {
        headers.retain(|header| script.contains(&files::name(&header.path)));
    }
    if headers.is_empty() {
        progress::warn(
            "the crate uses cbindgen, but no header of it was found; set `headers` in [core], or `headers = []`",
        );
    }
    Ok(headers)
}

fn may_hold_api(path: &Path) -> bool {
    let name = files::name(path);
    !name.starts_with('.') && !PRIVATE_DIRS.contains(&name.as_str()) && !path.join("Cargo.toml").exists()
}
