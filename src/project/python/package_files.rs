//! Finds the files of the project's own Python packages, and gives each its path in the wheel.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use walkdir::WalkDir;

use super::pyproject::{FILE_NAME, MaturinGlob, Pyproject};
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::normalize;
use crate::plan::python::{ModuleName, PythonPackage};
use crate::project::core::Core;
use crate::project::git::{Git, Tracking};
use crate::sys::error::ConfigError;
use crate::sys::{files, progress, text};

/// The directories that may hold Python code, and are not packages for users.
const NOT_PACKAGES: [&str; 9] =
    ["bench", "benches", "benchmarks", "doc", "docs", "examples", "scripts", "test", "tests"];
/// The files at the top of a project that are not modules for users.
const NOT_MODULES: [&str; 3] = ["conftest.py", "noxfile.py", "setup.py"];
/// The extensions of compiled files, which have no place in a wheel that is the same for all platforms.
const COMPILED: [&str; 4] = ["so", "pyd", "dylib", "dll"];

/// Returns the files of the package, by their paths in the wheel.
pub(super) fn find(plan: &Plan, package: &PythonPackage, core: &Core) -> Result<BTreeMap<String, PathBuf>> {
    let pyproject = &core.pyproject;
    let mut found = BTreeMap::new();
    let mut ignored = Vec::new();
    if let Some(source) = &package.source {
        let is_project_root = *source == plan.settings.root || source == pyproject.dir();
        for top in top_level(source, is_project_root, package.module.as_ref(), pyproject)? {
            for path in files_below(&top)? {
                found.insert(name_in(source, &path)?, path);
            }
        }
        if found.is_empty() {
            let error = ConfigError::new(format!("there is no Python package in {}", files::display(source)));
            let error = match &plan.settings.python.source {
                Some(given) => error.at(&given.at),
                None => error,
            };
            return Err(error
                .help("`source` in [wheel] is the directory that contains the package's directory")
                .into());
        }
        // As with maturin, the wheel is then that of a clean clone.
        let git = Git::read(&plan.settings.root);
        ignored = remove(&mut found, package.module.as_ref(), |_, path| git.tracking(path) == Tracking::Ignored);
    }
    if let Some(module) = &package.module {
        add_stub(&mut found, module, pyproject, core);
    }
    apply_maturin_settings(&mut found, plan, package, pyproject)?;
    ignored.retain(|name| !found.contains_key(name));
    if !ignored.is_empty() {
        progress::warn(format!(
            "the wheel leaves out files that git ignores: {}; to ship one, commit it, or add it to `include` in \
             [tool.maturin]",
            text::short_list(ignored)
        ));
    }
    leave_out_compiled(&mut found, package.module.as_ref());
    Ok(found)
}

/// Returns whether there is a module or a stub in `dir`, or in a directory not far below it.
pub(super) fn has_python_code(dir: &Path) -> bool {
    WalkDir::new(dir).max_depth(3).into_iter().flatten().any(|entry| is_python(entry.path()))
}

fn is_python(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "py" || extension == "pyi")
}

/// Returns the packages and modules that are directly in `source`.
///
/// The root of a project has other things too. There, only the extension's own package counts, and those that maturin
/// is told of, or else the directories with an `__init__.py`.
fn top_level(
    source: &Path,
    is_project_root: bool,
    module: Option<&ModuleName>,
    pyproject: &Pyproject,
) -> Result<Vec<PathBuf>> {
    let mut chosen = Vec::new();
    for path in files::children(source)? {
        let name = files::name(&path);
        let is_named =
            module.is_some_and(|module| module.top() == name) || pyproject.tool.maturin.python_packages.contains(&name);
        let is_importable = ModuleName::parse(name.trim_end_matches("-stubs")).is_ok_and(|name| name.is_top_level());
        let is_wanted = if !path.is_dir() {
            !is_project_root && is_python(&path) && !NOT_MODULES.contains(&name.as_str()) && !name.starts_with("test_")
        } else if !is_importable || NOT_PACKAGES.contains(&name.as_str()) || path.join("pyvenv.cfg").exists() {
            is_named
        } else if is_project_root {
            is_named || (module.is_none() && path.join("__init__.py").is_file())
        } else {
            is_named || has_python_code(&path)
        };
        if is_wanted {
            chosen.push(path);
        }
    }
    Ok(chosen)
}

/// Returns `top` if it is a file, and otherwise the files below it, without caches and the files of git and editors.
fn files_below(top: &Path) -> Result<Vec<PathBuf>> {
    let is_source = |path: &Path| {
        let name = files::name(path);
        let is_cache = name == "__pycache__" || name.ends_with(".pyc") || path.join("CACHEDIR.TAG").exists();
        !is_cache && !name.starts_with(".git") && name != ".DS_Store" && !name.ends_with('~') && !name.ends_with(".swp")
    };
    let mut found = Vec::new();
    for entry in WalkDir::new(top).follow_links(true).into_iter().filter_entry(|entry| is_source(entry.path())) {
        let entry = entry?;
        if entry.file_type().is_file() {
            found.push(entry.into_path());
        }
    }
    Ok(found)
}

fn name_in(dir: &Path, path: &Path) -> Result<String> {
    let name = path.strip_prefix(dir)?.to_str();
    Ok(name.with_context(|| format!("the name of {} is not valid UTF-8", files::display(path)))?.to_owned())
}

/// Removes compiled files, such as the one that `maturin develop` leaves, which Python would prefer to any variant.
fn leave_out_compiled(found: &mut BTreeMap<String, PathBuf>, module: Option<&ModuleName>) {
    let compiled = remove(found, module, |name, _| is_compiled(name));
    if !compiled.is_empty() {
        progress::warn(format!(
            "the loader's wheel is the same for all platforms, so it leaves out {}; have the core's build install \
             what it needs",
            text::short_list(compiled)
        ));
    }
}

/// Removes the unwanted files, and returns the names of those that may be missed: all but earlier builds of `module`.
fn remove(
    found: &mut BTreeMap<String, PathBuf>,
    module: Option<&ModuleName>,
    is_unwanted: impl Fn(&str, &Path) -> bool,
) -> Vec<String> {
    let mut names: Vec<String> =
        found.iter().filter(|(name, path)| is_unwanted(name, path)).map(|(name, _)| name.clone()).collect();
    for name in &names {
        found.remove(name);
    }
    names.retain(|name| !is_build_of(module, name));
    names
}

fn is_compiled(name: &str) -> bool {
    name.contains(".so.") || name.rsplit_once('.').is_some_and(|(_, extension)| COMPILED.contains(&extension))
}

/// Returns whether the file `name` is an earlier build of the extension module.
fn is_build_of(module: Option<&ModuleName>, name: &str) -> bool {
    let stem = |module: &ModuleName| format!("{}.", module.import_name().replace('.', "/"));
    is_compiled(name) && module.is_some_and(|module| name.starts_with(&stem(module)))
}

/// Adds `<module>.pyi` from the project's root to a module that has no package of its own, as maturin does.
fn add_stub(found: &mut BTreeMap<String, PathBuf>, module: &ModuleName, pyproject: &Pyproject, core: &Core) {
    let name = module.top();
    if !module.is_top_level() || found.keys().any(|path| path.starts_with(&format!("{name}/"))) {
        return;
    }
    let dirs = core.builder.krate().map(|krate| krate.dir.as_path()).into_iter().chain([pyproject.dir()]);
    if let Some(stub) =
        dirs.map(|dir| dir.join(format!("{name}.pyi"))).find(|path| path.is_absolute() && path.is_file())
    {
        found.insert(format!("{name}/__init__.pyi"), stub);
    }
}

/// Applies `include`, `exclude` and `data` of `[tool.maturin]`.
fn apply_maturin_settings(
    found: &mut BTreeMap<String, PathBuf>,
    plan: &Plan,
    package: &PythonPackage,
    pyproject: &Pyproject,
) -> Result<()> {
    let maturin = &pyproject.tool.maturin;
    let dir = pyproject.dir();
    // A glob starts at the project's root or at its Python sources.
    let bases: Vec<&Path> = text::unique(package.source.as_deref().into_iter().chain([dir]));
    let generated = "the loader's wheel is the same for all variants, so it has nothing that a build writes: write the \
        file before the release, or have the module offer its contents";
    if maturin.include.iter().any(MaturinGlob::is_generated) {
        return Err(ConfigError::new(format!("`include` in {FILE_NAME} has `from`, which is not supported"))
            .help(generated)
            .into());
    }
    for glob in maturin.include.iter().filter_map(MaturinGlob::for_wheels) {
        let mut matches = Vec::new();
        for base in &bases {
            matches.extend(files::glob(base, glob).with_context(|| format!("`{glob}` in {FILE_NAME}"))?);
        }
        if matches.is_empty() {
            progress::warn(format!("no file matches `{glob}` of `include` in {FILE_NAME}; {generated}"));
        }
        for path in matches {
            let path = files::without_dots(&path);
            let holder = bases.iter().find(|base| path.starts_with(base));
            let holder = holder.with_context(|| format!("`{glob}` in {FILE_NAME} leads out of the project"))?;
            found.insert(name_in(holder, &path)?, path);
        }
    }
    for glob in maturin.exclude.iter().filter_map(MaturinGlob::for_wheels) {
        let pattern = glob::Pattern::new(glob.trim_matches('/')).with_context(|| format!("`{glob}` in {FILE_NAME}"))?;
        let is_match = |path: &Path| {
            let is_anywhere = !glob.trim_end_matches('/').contains('/');
            let mut relative = bases.iter().filter_map(|base| path.strip_prefix(base).ok()).flat_map(Path::ancestors);
            relative.any(|it| pattern.matches_path(it) || (is_anywhere && pattern.matches(&files::name(it))))
        };
        found.retain(|_, path| !is_match(path));
    }

    let by_default = package.module.as_ref().map(|module| format!("{}.data", module.as_str()));
    if let Some(data) = maturin.data.clone().or(by_default).filter(|_| pyproject.uses_maturin()) {
        let name = normalize(plan.names.name(Format::Wheel)).replace('-', "_");
        let data = dir.join(data);
        for path in if data.is_dir() { files_below(&data)? } else { Vec::new() } {
            found.insert(format!("{name}-{}.data/{}", plan.versions.python, name_in(&data, &path)?), path);
        }
    }
    Ok(())
}
