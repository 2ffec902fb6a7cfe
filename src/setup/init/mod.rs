//! Reads a crate, and writes a first `matrix.toml` that releases it.
//!
//! The core is the crate whose library is released.

mod crate_files;
mod features;
mod gated_exports;
mod needs;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{Metadata, Package};
use serde::Serialize;

use self::crate_files::{display_relative, has_extension, header_globs};
use self::features::{FeatureKind, best_feature, defaults_without_backends};
use self::needs::BuildNeeds;
use crate::host;
use crate::plan::known_values::KnownValues;
use crate::project::dependencies::Features;
use crate::project::{cargo, cbindgen};
use crate::sys::error::ConfigError;
use crate::sys::{files, license, progress, template};

/// What the template of `matrix.toml` is filled in with. Paths are relative to that file.
#[derive(Debug, Serialize)]
struct MatrixValues<'a> {
    /// The directory of the crate that is released.
    crate_dir: String,
    /// The directories of the other crates with a C API, which are offered in comments.
    other_crate_dirs: Vec<String>,
    /// Globs of the public headers.
    headers: Vec<String>,
    /// Whether `Cargo.toml` names a licence.
    has_license: bool,
    has_license_file: bool,
    gpu_feature: Option<&'a str>,
    cudnn_feature: Option<&'a str>,
    mkl_feature: Option<&'a str>,
    /// The cuDNN version that goes with the CUDA version.
    cudnn_version: Option<&'a str>,
    /// Whether the build script writes the headers with cbindgen.
    uses_cbindgen: bool,
    /// The exports that exist only with each backend's feature.
    gpu_exports: BTreeSet<String>,
    cudnn_exports: BTreeSet<String>,
    mkl_exports: BTreeSet<String>,
    needs: &'a BuildNeeds,
    /// The default features that turn on no backend, or `None` if that is all of them.
    defaults_without_backends: Option<Vec<&'a str>>,
}

/// A crate with a library, which could be the core.
#[derive(Debug)]
struct LibraryCrate<'a> {
    package: &'a Package,
    /// The directory of its `Cargo.toml`.
    dir: &'a Path,
    /// The directory of its library's sources.
    source_dir: &'a Path,
    /// Whether its sources export any symbol under a C name.
    has_c_api: bool,
    /// Whether it is built as a `cdylib` or a `staticlib`.
    is_c_library: bool,
}

/// Writes a matrix to `path`, or else to `matrix.toml`, for the crate in that directory, and returns its absolute path.
///
/// It never replaces a file.
pub fn write_matrix(path: Option<&Path>) -> Result<PathBuf> {
    let path = std::path::absolute(path.unwrap_or(Path::new("matrix.toml")))?;
    if path.symlink_metadata().is_ok() {
        let error = ConfigError::new(format!("{} already exists", files::display(&path)));
        return Err(error.help("edit it, or move it away first").into());
    }
    let root = fs_err::canonicalize(path.parent().unwrap_or(&path))?;
    files::write(&path, draft(&root)?)?;
    Ok(path)
}

/// Returns the text of a matrix in the directory `root`, for the most likely of the crates in or below it.
fn draft(root: &Path) -> Result<String> {
    if !root.join("Cargo.toml").is_file() {
        let help = "run this in the crate's directory. For a non-Cargo project, write matrix.toml by hand, with \
            `command` in [core]";
        return Err(ConfigError::new(format!("there is no Cargo.toml in {}", root.display())).help(help).into());
    }
    let metadata = cargo::metadata(root)?;
    let libraries = find_libraries(&metadata, root);
    let Some((core, others)) = libraries.split_first() else {
        return Err(ConfigError::new("no crate here has a library").help("add src/lib.rs, with the C API").into());
    };
    // A C library without such symbols of its own passes on those of its dependencies.
    if !core.has_c_api && (!core.is_c_library || core.package.dependencies.is_empty()) {
        let name = &core.package.name;
        progress::warn(format!(
            "{name} seems to have no C API yet; mark its functions `#[unsafe(no_mangle)] pub extern \"C\"`"
        ));
    }
    render_matrix(core, others, root, metadata.workspace_root.as_std_path())
}

/// Fills in the template for a matrix in `root` that releases `core`.
fn render_matrix(
    core: &LibraryCrate<'_>,
    others: &[LibraryCrate<'_>],
    root: &Path,
    workspace: &Path,
) -> Result<String> {
    let paths = crate_files::list(core.dir);
    let features = &core.package.features;
    let cudnn_feature = best_feature(features, FeatureKind::Cudnn);
    let known_values = KnownValues::built_in()?;
    let gpu_feature = best_feature(features, FeatureKind::Gpu).or(cudnn_feature);
    let mkl_feature = best_feature(features, FeatureKind::Mkl);
    let plain_defaults = defaults_without_backends(features);
    let with = |more: &[Option<&str>]| {
        let named = plain_defaults.iter().flatten().chain(more.iter().flatten());
        Features { default: plain_defaults.is_none(), named: named.map(|name| (*name).to_owned()).collect() }
    };
    let has_kernels = paths.iter().any(|path| has_extension(path, "cu"));
    let variants = [&with(&[]), &with(&[gpu_feature, cudnn_feature])];
    let needs = BuildNeeds::of(core.package, variants, has_kernels, &known_values, host::platform()?);
    let gated = |feature: Option<&str>| {
        feature.map(|feature| gated_exports::of_feature(core.source_dir, feature)).unwrap_or_default()
    };
    let alternatives = others.iter().filter(|other| other.has_c_api);
    let values = MatrixValues {
        crate_dir: display_relative(core.dir, root),
        other_crate_dirs: alternatives.map(|other| display_relative(other.dir, root)).collect(),
        headers: header_globs(&paths, core.dir, root),
        has_license: core.package.license.is_some() || core.package.license_file.is_some(),
        has_license_file: !license::nearest_files(&[core.dir, workspace, root])?.is_empty(),
        gpu_feature,
        cudnn_feature,
        mkl_feature,
        cudnn_version: needs.cuda_version.as_ref().and_then(|version| known_values.default_cudnn(version)),
        uses_cbindgen: cbindgen::is_used_by(core.package),
        gpu_exports: gated(gpu_feature),
        cudnn_exports: gated(cudnn_feature),
        mkl_exports: gated(mkl_feature),
        needs: &needs,
        defaults_without_backends: plain_defaults.clone(),
    };
    template::render("setup/matrix.toml", &values)
}

/// Returns the workspace's crates in or below `root` that have a library, with the most likely core first.
///
/// A C API counts most, then being built as a C library, then being in `root` itself. The name breaks a tie.
fn find_libraries<'a>(metadata: &'a Metadata, root: &'a Path) -> Vec<LibraryCrate<'a>> {
    let mut libraries = Vec::new();
    for package in &metadata.packages {
        let dir = package.manifest_path.as_std_path().parent().unwrap_or(root);
        if let Some(library) = cargo::library(package)
            && dir.starts_with(root)
        {
            let source_dir = library.src_path.as_std_path().parent().unwrap_or(dir);
            let has_c_api = crate_files::has_c_api(source_dir);
            let is_c_library = library.is_cdylib() || library.is_staticlib();
            libraries.push(LibraryCrate { package, dir, source_dir, has_c_api, is_c_library });
        }
    }
    // `false` sorts first, so each condition is negated.
    libraries.sort_by_key(|found| (!found.has_c_api, !found.is_c_library, found.dir != root, &found.package.name));
    libraries
}
