//! Reads a crate, and drafts the `matrix.toml` that releases it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::Package;
use serde_json::json;

use crate::plan::known_values::KnownValues;
use crate::sys::error::ConfigError;
use crate::sys::license;
use crate::sys::{files, progress, template, text};

/// The words of a feature's name that make it one of a built-in value's.
const SIGNS: [(&str, &[&str]); 3] = [("cudnn", &["cudnn"]), ("gpu", &["cuda", "gpu", "nvidia"]), ("mkl", &["mkl"])];
/// Folders whose headers are not the API.
const NOT_PUBLIC: [&str; 8] = ["target", "tests", "examples", "benches", "vendor", "third_party", "src", "dist"];

/// `root` is the folder that the file will be in.
pub fn draft(root: &Path) -> Result<String> {
    if !root.join("Cargo.toml").is_file() {
        let error = ConfigError::new(format!("there is no Cargo.toml in {}", root.display()));
        return Err(error
            .help("run this in the crate's folder. A core that is no crate needs `command` in [core], written by hand")
            .into());
    }
    let metadata = crate::project::cargo::metadata(root)?;
    let dir = |package: &Package| package.manifest_path.as_std_path().parent().unwrap_or(root).to_owned();
    let mut libraries: Vec<&Package> = metadata
        .packages
        .iter()
        .filter(|it| crate::project::cargo::library(it).is_some() && dir(it).starts_with(root))
        .collect();
    let is_for_c = |package: &Package| {
        crate::project::cargo::library(package).is_some_and(|it| it.is_cdylib() || it.is_staticlib())
    };
    libraries.sort_by_cached_key(|it| (!has_c_api(it), !is_for_c(it), dir(it) != root, it.name.to_string()));
    let Some((package, others)) = libraries.split_first() else {
        return Err(ConfigError::new("no crate here has a library").help("add src/lib.rs, with the C API").into());
    };
    if !has_c_api(package) {
        progress::warn(format!(
            "{} seems to have no C API yet; mark its functions `#[unsafe(no_mangle)] pub extern \"C\"`",
            package.name
        ));
    }
    let relative = |path: &Path| {
        Some(path.strip_prefix(root).unwrap_or(path).display().to_string())
            .filter(|it| !it.is_empty())
            .unwrap_or(".".to_owned())
    };
    let own = sources(&dir(package));
    let with =
        |extension: &'static str| own.iter().filter(move |path| path.extension().is_some_and(|it| it == extension));
    let is_public = |path: &&PathBuf| {
        !path.strip_prefix(dir(package)).unwrap_or(path).iter().any(|part| NOT_PUBLIC.iter().any(|it| part == *it))
    };
    let mut headers: Vec<&PathBuf> = with("h").filter(is_public).collect();
    let included = |path: &Path| {
        path.ancestors().take_while(|it| *it != root).find(|it| it.ends_with("include")).map(Path::to_owned)
    };
    if headers.iter().any(|path| included(path).is_some()) {
        headers.retain(|path| included(path).is_some());
    }
    let pattern = |path: &&PathBuf| {
        included(path)
            .map_or(glob::Pattern::escape(&relative(path)), |dir| glob::Pattern::escape(&relative(&dir)) + "/**/*.h")
    };

    let [cudnn, gpu, mkl] = SIGNS.map(|(kind, _)| feature_of(package, kind));
    let gpu = gpu.or(cudnn);
    let defaults = package.features.get("default").cloned().unwrap_or_default();
    let plain: Vec<&String> = defaults.iter().filter(|name| !turns_on_backend(package, name, 0)).collect();
    let catalog = KnownValues::built_in()?;
    let cuda = catalog.newest("cuda");
    let values = json!({
        "crate": relative(&dir(package)),
        "others": others.iter().filter(|it| has_c_api(it)).map(|it| relative(&dir(it))).collect::<Vec<_>>(),
        "headers": text::unique(headers.iter().map(pattern)),
        "has_license": package.license.is_some() || package.license_file.is_some(),
        "has_license_file": !license::nearest_files(&[&dir(package), metadata.workspace_root.as_std_path(), root])?.is_empty(),
        "gpu": gpu,
        "cudnn": cudnn,
        "mkl": mkl,
        "cuda_version": cuda,
        "cudnn_version": cuda.and_then(|version| catalog.default_cudnn(version)),
        "has_kernels": with("cu").next().is_some(),
        "plain_defaults": Some(&plain).filter(|plain| plain.len() < defaults.len()),
    });
    template::render("setup/matrix.toml", &values)
}

/// The files of a crate, without those of crates inside it.
fn sources(dir: &Path) -> Vec<PathBuf> {
    let is_foreign = |entry: &walkdir::DirEntry| {
        files::name(entry.path()).starts_with('.')
            || ["Cargo.toml", "CACHEDIR.TAG"].iter().any(|it| entry.path().join(it).exists())
    };
    let entries = walkdir::WalkDir::new(dir)
        .min_depth(1)
        .max_depth(6)
        .sort_by_file_name()
        .into_iter()
        .filter_entry(|entry| !is_foreign(entry));
    entries.flatten().map(walkdir::DirEntry::into_path).collect()
}

fn has_c_api(package: &Package) -> bool {
    let dir = crate::project::cargo::library(package).and_then(|library| library.src_path.parent());
    let rust = dir
        .map(|dir| sources(dir.as_std_path()))
        .unwrap_or_default()
        .into_iter()
        .filter(|path| path.extension().is_some_and(|it| it == "rs"));
    rust.filter_map(|path| fs_err::read_to_string(path).ok())
        .any(|text| text.contains("no_mangle") || text.contains("export_name"))
}

fn kind_of(feature: &str) -> Option<&'static str> {
    let lower = feature.to_lowercase();
    let words: Vec<&str> = lower.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let is_negated = words.iter().any(|word| ["no", "without", "disable"].contains(word));
    SIGNS.iter().find(|(_, signs)| !is_negated && signs.iter().any(|sign| words.contains(sign))).map(|(kind, _)| *kind)
}

/// The plainest of the crate's features of this kind.
fn feature_of<'a>(package: &'a Package, kind: &str) -> Option<&'a String> {
    // One that only stands for an optional dependency comes last.
    let is_implicit = |name: &String| package.features[name] == [format!("dep:{name}")];
    package
        .features
        .keys()
        .filter(|name| kind_of(name) == Some(kind))
        .min_by_key(|name| (!name.contains("cuda"), is_implicit(name), name.len()))
}

fn turns_on_backend(package: &Package, feature: &str, depth: usize) -> bool {
    kind_of(feature).is_some()
        || (depth < 16
            && package.features.get(feature).into_iter().flatten().any(|it| turns_on_backend(package, it, depth + 1)))
}
