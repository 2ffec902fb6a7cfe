//! Finds out whether a crate can use a procedural macro that might see which variant it runs for.
//!
//! A macro is blind if the machine code of its crate and of all that it links calls nothing but parts of Rust's own
//! libraries that only compute. What it writes then follows from what it is given. Any other may read anything.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::assembly;
use super::call::Call;
use super::outputs::{REACH, RECORD};
use crate::binary::objects::{self, ObjectFile};
use crate::sys::{files, json};

/// The functions of C that compiled Rust calls by itself.
const HARMLESS_C: &str = "_GLOBAL_OFFSET_TABLE_ _Unwind_Resume __tls_get_addr bcmp memcmp memcpy memmove memset \
                          rust_eh_personality strlen";
/// How the paths below `std` start that lead to no variable, file or process.
const HARMLESS_STD: &str = "alloc:: collections:: hash:: io::error:: panic:: panicking:: process::abort sync:: \
                            sys::random:: sys::sync:: sys::thread_local:: thread::";

/// What a crate's dependents get through it.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    /// Whether that includes a macro that is not blind. It may be one that a dependency exports again.
    pub may_see_variant: bool,
    /// Whether it includes a macro that may write assembly which reads a file.
    pub may_assemble_files: bool,
    /// The rlibs that a macro would link, or `None` if some are not known.
    libraries: Option<BTreeSet<PathBuf>>,
}

impl Reach {
    /// Returns what a call gets through its dependencies.
    pub fn of_call(call: &Call) -> Self {
        let mut all = Self { libraries: call.target.is_none().then(BTreeSet::new), ..Self::default() };
        for given in &call.externs {
            let unknown = Self { may_see_variant: true, ..Self::default() };
            let reach = json::read(&given.path.with_extension(REACH)).unwrap_or(unknown);
            all.may_see_variant |= reach.may_see_variant;
            // A crate is stored only if it has no such assembly.
            let is_stored = given.path.with_extension(RECORD).exists();
            all.may_assemble_files |=
                reach.may_assemble_files || !is_stored && assembly::is_in_file(&given.path).unwrap_or(true);
            all.libraries = all.libraries.zip(reach.libraries).map(|(ours, theirs)| &ours | &theirs);
        }
        all
    }

    /// Notes this reach of a library's call for the dependents of its `rlib`.
    pub fn write_for_library(&self, rlib: &Path) -> Result<()> {
        let libraries = self.libraries.as_ref().map(|others| others | &BTreeSet::from([rlib.to_owned()]));
        json::write(&rlib.with_extension(REACH), &Self { libraries, ..*self })
    }

    /// Notes for the dependents of the macro at `path` whether it is blind.
    pub fn write_for_macro(path: &Path, is_blind: bool) -> Result<()> {
        let reach = Self { may_see_variant: !is_blind, libraries: Some(BTreeSet::new()), ..Self::default() };
        json::write(&path.with_extension(REACH), &reach)
    }

    /// Returns whether the macro of a call with this reach is blind. `object` has the code of its own crate.
    pub fn is_blind(&self, object: &Path) -> Result<bool> {
        let Some(libraries) = &self.libraries else { return Ok(false) };
        for rlib in libraries {
            let bytes = files::map(rlib)?;
            let members = objects::members(&bytes)?;
            if !members.iter().all(|member| member.name.starts_with("lib.rmeta") || only_computes(member)) {
                return Ok(false);
            }
        }
        Ok(only_computes(&ObjectFile { name: String::new(), bytes: &files::map(object)? }))
    }
}

fn only_computes(object: &ObjectFile<'_>) -> bool {
    object.imports().is_some_and(|names| names.iter().all(|name| is_harmless(name)))
}

/// Any crate but `std` is either looked at too or, like `core` and `alloc`, cannot reach the system.
fn is_harmless(symbol: &str) -> bool {
    let Ok(demangled) = rustc_demangle::try_demangle(symbol) else {
        return symbol.is_empty() || HARMLESS_C.split(' ').any(|name| name == symbol);
    };
    let name = format!("{demangled:#}");
    let is_allowed = |path: &str| HARMLESS_STD.split(' ').any(|start| path.starts_with(start));
    // `Span::local_file` gives a path in the work directory.
    name.split("std::").skip(1).all(is_allowed) && !name.contains("local_file")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_computes_is_harmless() {
        for symbol in ["memcpy", "_ZN4core3fmt5write17h0123456789abcdefE", "_RNvNtNtCs1_3std6thread7current7current"] {
            assert!(is_harmless(symbol), "{symbol}");
        }
        for symbol in ["getenv", "environ", "_ZN3std3env4_var17h0123456789abcdefE", "_RNvNtCs1_3std2fs4read"] {
            assert!(!is_harmless(symbol), "{symbol}");
        }
    }
}
