//! The project's own Python package in the loader's wheel, with a module in the place of its extension.
//!
//! The loader is the generated package that picks the best installed variant, which is one build of the native library.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use serde::Serialize;

use super::names::{loader_module, variant_module};
use crate::archive::Entry;
use crate::formats::packer::Packer;
use crate::formats::variants_in;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::python::ModuleName;
use crate::sys::error::Help;
use crate::sys::{files, template};

/// The values of the templates `wheel/extension*.py`.
#[derive(Debug, Serialize)]
struct ExtensionValues<'a> {
    loader: String,
    /// The last part of the extension's name.
    module: &'a str,
}

/// Adds the files of the project's package, if it has one, to the `entries` of the loader's wheel.
pub fn add_entries(packer: &Packer<'_>, entries: &mut Vec<Entry>) -> Result<()> {
    let Some(sources) = &packer.sources.python else { return Ok(()) };
    let own_names: BTreeSet<&str> = sources.files.keys().map(String::as_str).collect();
    check_no_collision(packer.plan, &own_names)?;
    for (name, path) in &sources.files {
        let streams = &packer.streams;
        entries.push(if files::is_executable(path) {
            streams.program(name, path)?
        } else {
            streams.file(name, path)?
        });
    }
    if let Some(module) = packer.plan.extension() {
        entries.extend(extension_entries(packer.plan, module, &own_names)?);
    }
    Ok(())
}

/// Fails if a generated package has the name of one of the project's, or of another generated one.
fn check_no_collision(plan: &Plan, own_names: &BTreeSet<&str>) -> Result<()> {
    let mut taken: BTreeSet<&str> = own_names.iter().filter_map(|name| name.split(['/', '.']).next()).collect();
    taken.extend(plan.extension().map(ModuleName::top));
    let loader = loader_module(plan);
    if !taken.insert(&loader) {
        let error = anyhow!("the project's package `{loader}` has the name of the generated loader");
        return Err(error.help("rename it, or set another `name` in [wheel]"));
    }
    for variant in variants_in(plan, Format::Wheel) {
        let name = variant_module(plan, variant);
        if taken.contains(name.as_str()) {
            let error = anyhow!("the package of the variant {} would be `{name}`, which is taken", variant.name);
            return Err(error.help("set another `variant-name` in [wheel]"));
        }
    }
    Ok(())
}

/// Returns the module that stands for the extension and, if the project has no package around it, that package.
fn extension_entries(plan: &Plan, module: &ModuleName, own_names: &BTreeSet<&str>) -> Result<Vec<Entry>> {
    let values = ExtensionValues { loader: loader_module(plan), module: module.last() };
    let render = |name: String, source: &str| Entry::bytes(name, template::render(source, &values)?);
    let stem = module.import_name().replace('.', "/");
    if let Some(own) =
        [format!("{stem}.py"), format!("{stem}/__init__.py")].iter().find(|it| own_names.contains(it.as_str()))
    {
        let error = anyhow!("{own} has the name of the extension module `{}`", module.as_str());
        return Err(error.help("rename or remove it; to give the module types, name the file .pyi"));
    }
    let mut entries = vec![render(format!("{stem}.py"), "wheel/extension.py")?];

    let top = module.top();
    let lacks = |file: &str| !own_names.contains(format!("{top}/{file}").as_str());
    if module.is_top_level() && lacks("__init__.py") {
        entries.push(render(format!("{top}/__init__.py"), "wheel/extension_init.py")?);
        if lacks("__main__.py") {
            entries.push(render(format!("{top}/__main__.py"), "wheel/extension_main.py")?);
        }
        if !lacks("__init__.pyi") && lacks("py.typed") {
            entries.push(Entry::bytes(format!("{top}/py.typed"), "")?);
        }
    }
    Ok(entries)
}
