//! The source files of a loader, which are generated from a directory of `templates/`.
//!
//! A loader is the small Python or Java package that picks the best installed variant for a machine and loads it.

use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::archive::Entry;
use crate::sys::{files, template};

/// One generated source file of a loader.
#[derive(Debug)]
pub struct LoaderSource {
    /// Its path in the loader's package.
    pub name: String,
    pub text: String,
}

/// Renders every template in `templates/<template_dir>`, and names the results `<package_dir>/<template's name>`.
pub fn render(template_dir: &str, package_dir: &str, values: &impl Serialize) -> Result<Vec<LoaderSource>> {
    let mut sources = Vec::new();
    for file_name in template::names(template_dir) {
        let text = template::render(&format!("{template_dir}/{file_name}"), values)?;
        sources.push(LoaderSource { name: format!("{package_dir}/{file_name}"), text });
    }
    Ok(sources)
}

/// Writes the sources as files below `dir`.
pub fn write(sources: &[LoaderSource], dir: &Path) -> Result<()> {
    for source in sources {
        files::write(&dir.join(&source.name), &source.text)?;
    }
    Ok(())
}

/// Turns the sources into the entries of a package.
pub fn into_entries(sources: Vec<LoaderSource>) -> Result<Vec<Entry>> {
    sources.into_iter().map(|source| Entry::bytes(source.name, source.text)).collect()
}
