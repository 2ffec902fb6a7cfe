//! Finds dead guards: the `#if` and `#elif` directives that test a toolkit's version, and have the same result in
//! every GPU variant.

mod directives;
mod expression;
mod macro_env;
mod number;
mod redefinitions;
mod scan;
mod source_files;

use std::path::Path;

use anyhow::Result;

use self::macro_env::MacroEnvs;
use self::redefinitions::Redefinitions;
pub use self::scan::{DeadGuard, LineRange};
use crate::plan::Plan;
use crate::plan::variant::Variant;

/// Finds the dead guards in the sources below `dir`, considering only the GPU variants among `variants`.
///
/// The output directory `out` is not searched.
pub fn find(plan: &Plan, out: &Path, dir: &Path, variants: &[&Variant]) -> Result<Vec<DeadGuard>> {
    let files = source_files::read_all(dir, &source_files::foreign_dirs(plan, out))?;
    // The values of the toolkits' macros, for each variant and compiler pass.
    let envs = MacroEnvs::of(variants)?;
    // The toolkit macros that the sources change themselves, whose values are then unknown.
    let redefinitions = Redefinitions::new(&files, &envs);
    Ok(files.iter().flat_map(|file| scan::dead_guards(file, &envs, &redefinitions)).collect())
}
