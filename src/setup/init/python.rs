//! Recognises a crate that is a Python extension module, and reads maturin's settings for it.

use std::path::{Path, PathBuf};

use anyhow::Result;
use cargo_metadata::{DependencyKind, Package};
use serde::Serialize;

use super::crate_files::display_relative;
use crate::project::cargo;
use crate::project::python::pyproject::{FILE_NAME, Pyproject};
use crate::project::python::{self, PYO3_CRATES};
use crate::sys::files;

/// The keys of `[wheel]` for an extension module.
#[derive(Debug, Serialize)]
pub(super) struct ExtensionValues {
    distribution: String,
    module: String,
    source: Option<String>,
}

/// Reads the `pyproject.toml` in `dir`, or returns an empty one if there is none.
pub(super) fn read_pyproject(dir: &Path) -> Result<Pyproject> {
    let path = dir.join(FILE_NAME);
    if path.is_file() { Pyproject::read(&path) } else { Ok(Pyproject::default()) }
}

/// Returns the directory of the crate that maturin builds, if it builds this project.
pub(super) fn maturin_crate_dir(pyproject: &Pyproject) -> Option<PathBuf> {
    if !pyproject.uses_maturin() {
        return None;
    }
    let usual = ["Cargo.toml", "rust/Cargo.toml"];
    let manifests = pyproject.tool.maturin.manifest_path.as_deref().into_iter().chain(usual);
    let manifest = manifests.map(|path| pyproject.dir().join(path)).find(|path| path.is_file())?;
    Some(files::without_dots(manifest.parent()?))
}

impl ExtensionValues {
    /// Returns the keys for a matrix in `root`, if `package` is an extension module. It is one if maturin builds it
    /// with PyO3, or if it always uses PyO3 and has no C API.
    pub fn of(package: &Package, has_c_api: bool, pyproject: &Pyproject, root: &Path) -> Result<Option<Self>> {
        let mut pyo3 = package.dependencies.iter().filter(|dependency| {
            dependency.kind == DependencyKind::Normal && PYO3_CRATES.contains(&dependency.name.as_str())
        });
        let is_extension = match pyproject.tool.maturin.bindings.as_deref() {
            Some(bindings) => PYO3_CRATES.contains(&bindings),
            None => pyo3.any(|dependency| pyproject.uses_maturin() || (!dependency.optional && !has_c_api)),
        };
        let Some(library) =
            cargo::library(package).filter(|it| is_extension && (it.is_cdylib() || pyproject.uses_maturin()))
        else {
            return Ok(None);
        };
        let module = python::maturin_module(pyproject, &library.name.replace('-', "_"))?;
        Ok(Some(Self {
            distribution: pyproject.project.name.clone().unwrap_or_else(|| package.name.to_string()),
            source: python::maturin_source(pyproject, &module).map(|dir| display_relative(&dir, root)),
            module: module.as_str().to_owned(),
        }))
    }
}
