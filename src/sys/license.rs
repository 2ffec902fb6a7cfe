//! Finds licence files, and reads licence expressions.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{files, text};

/// How the name of a licence file starts, in upper case.
const PREFIXES: [&str; 7] = ["LICENSE", "LICENCE", "UNLICENSE", "COPYING", "COPYRIGHT", "NOTICE", "EULA"];
/// The extensions of source files, which may have such a name too, as `license.rs` does.
const SOURCE_EXTENSIONS: [&str; 7] = [".RS", ".PY", ".C", ".H", ".CPP", ".SH", ".CMAKE"];

/// A licence file that goes into a package.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct LicenseFile {
    /// Its path below the package's `licenses/` directory.
    pub name: String,
    /// Where it is on this machine.
    pub path: PathBuf,
}

/// Returns whether the name of `path` is that of a licence file.
pub fn is_license_file(path: &Path) -> bool {
    let name = files::name(path).to_uppercase();
    let is_source = SOURCE_EXTENSIONS.iter().any(|extension| name.ends_with(extension));
    !is_source && PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

/// Returns the licence files in the first of `dirs` that has any.
pub fn nearest_files(dirs: &[&Path]) -> Result<Vec<PathBuf>> {
    for dir in dirs {
        let mut found = files::children(dir)?;
        found.retain(|path| path.is_file() && is_license_file(path));
        if !found.is_empty() {
            return Ok(found);
        }
    }
    Ok(Vec::new())
}

/// Returns a licence as an SPDX expression, if it is one or an old spelling of one, such as `MIT/Apache-2.0`.
pub fn spdx_expression(license: &str) -> Option<String> {
    let written = text::one_line(license);
    // `canonicalize` gives `None` for an expression that needs no change.
    let expression = spdx::Expression::canonicalize(&written).ok()?.unwrap_or(written);
    spdx::Expression::parse(&expression).ok()?;
    Some(expression)
}
