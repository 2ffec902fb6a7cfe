//! Decides which symbols the shipped library exports.
//!
//! `patterns` are the globs of `exports` in `[core]`. A C name is a symbol name that no compiler mangled or generated.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow};
use glob::Pattern;

use crate::elf::objects::ObjectFile;
use crate::sys::error::Help;

/// The prefixes of the symbols that C++ and Rust compilers generate, by mangling or for their runtimes.
const GENERATED_PREFIXES: [&str; 8] =
    ["_ZN", "_R", "__rust", "rust_eh_", "rust_begin_unwind", "rust_panic", "__rdl_", "__rg_"];

/// Chooses the exports among the symbols that the `members` of a static library define.
///
/// With `patterns`, the exports are the matching symbols of any member. Without, they are the C names that the crate
/// `core_crate` defines or, if there is no crate, all C names. Hidden symbols are never exported.
pub fn of_archive(
    members: &[&ObjectFile<'_>],
    patterns: Option<&[Pattern]>,
    core_crate: Option<&str>,
) -> Result<BTreeSet<String>> {
    let mut visible = BTreeSet::new();
    for member in members {
        if patterns.is_some() || core_crate.is_none_or(|name| is_object_of_crate(&member.name, name)) {
            visible.extend(member.globals().into_iter().filter(|symbol| symbol.visible).map(|symbol| symbol.name));
        }
    }
    choose(visible, patterns, core_crate)
}

/// Returns whether rustc compiled an archive member, such as `demo-1f2e.demo.3a-cgu.0.rcgu.o`, from the crate.
fn is_object_of_crate(member_name: &str, crate_name: &str) -> bool {
    member_name.ends_with(".rcgu.o") && member_name.split(['-', '.']).next() == Some(crate_name)
}

/// Returns the `symbols` that match `patterns` or, without patterns, all the C names. Fails if there are none.
///
/// `core_crate` only decides whether the error's help is for Rust or for C.
fn choose(
    mut symbols: BTreeSet<String>,
    patterns: Option<&[Pattern]>,
    core_crate: Option<&str>,
) -> Result<BTreeSet<String>> {
    symbols.retain(|name| is_c_name(name) || is_named_explicitly(name, patterns.unwrap_or_default()));
    match patterns {
        Some(patterns) if !patterns.is_empty() => matching(patterns, &symbols),
        None if !symbols.is_empty() => Ok(symbols),
        _ => Err(anyhow!("the core exports nothing").help(how_to_export(core_crate))),
    }
}

/// Returns the help for a core without exports: for Rust if it is a crate, and otherwise for C and C++.
fn how_to_export(core_crate: Option<&str>) -> &'static str {
    if core_crate.is_some() {
        "mark its C API `#[unsafe(no_mangle)] pub extern \"C\"`, or list symbols of its dependencies or C code in \
         `exports`"
    } else {
        "give the functions of its C API default visibility, no `static` and, in C++, `extern \"C\"`. If `exports` is \
         set, list them there"
    }
}

/// Returns whether `name` is a plain C identifier without any of the [`GENERATED_PREFIXES`].
fn is_c_name(name: &str) -> bool {
    let is_generated = GENERATED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    !is_generated && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns whether a pattern that does not start with `*` matches `name`. Only such a pattern exports a mangled name.
fn is_named_explicitly(name: &str, patterns: &[Pattern]) -> bool {
    patterns.iter().any(|pattern| !pattern.as_str().starts_with('*') && pattern.matches(name))
}

/// Returns the `defined` symbols that match any of `patterns`. Fails if a pattern matches nothing.
pub fn matching(patterns: &[Pattern], defined: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let mut chosen = BTreeSet::new();
    let mut unmatched = Vec::new();
    for pattern in patterns {
        let matches: Vec<&String> = defined.iter().filter(|name| pattern.matches(name)).collect();
        if matches.is_empty() {
            unmatched.push(pattern.as_str());
        }
        chosen.extend(matches.into_iter().cloned());
    }
    if !unmatched.is_empty() {
        let error = anyhow!("`exports` lists what the library does not define: {}", unmatched.join(", "));
        return Err(error.help(
            "define it in every variant (in Rust, as a `#[unsafe(no_mangle)] pub extern \"C\" fn`), or remove it from \
             the list",
        ));
    }
    Ok(chosen)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sys::error::Diagnostic;

    const SYMBOLS: [&str; 6] =
        ["demo_add", "demo_sub", "helper", "_ZN4demo3addEv", "rust_eh_personality", "DW.ref.personality"];

    fn exports(patterns: &[&str]) -> Result<Vec<String>> {
        let patterns: Vec<Pattern> = patterns.iter().map(|text| Pattern::new(text).unwrap()).collect();
        Ok(Vec::from_iter(choose(SYMBOLS.map(str::to_owned).into(), Some(&patterns), None)?))
    }

    #[test]
    fn without_patterns_every_c_name_is_exported() {
        let chosen = choose(SYMBOLS.map(str::to_owned).into(), None, None).unwrap();
        assert_eq!(Vec::from_iter(chosen), ["demo_add", "demo_sub", "helper"]);
    }

    #[test]
    fn a_mangled_name_is_exported_only_by_a_pattern_that_spells_its_start() {
        assert_eq!(exports(&["*add*"]).unwrap(), ["demo_add"]);
        assert_eq!(exports(&["_ZN4demo*", "demo_s*"]).unwrap(), ["_ZN4demo3addEv", "demo_sub"]);
    }

    #[test]
    fn every_pattern_that_matches_nothing_is_reported() {
        let error = exports(&["gone", "demo_*", "lost_*"]).unwrap_err();
        assert_eq!(error.to_string(), "`exports` lists what the library does not define: gone, lost_*");
    }

    #[test]
    fn exporting_nothing_is_an_error() {
        assert!(exports(&[]).is_err());
        assert!(choose(["_ZN4demo3addEv".to_owned()].into(), None, None).is_err());
    }

    #[test]
    fn a_crates_objects_are_told_from_those_of_its_dependencies() {
        assert!(is_object_of_crate("demo-1f2e.demo.3a-cgu.0.rcgu.o", "demo"));
        assert!(is_object_of_crate("demo.demo.3a-cgu.0.rcgu.o", "demo"));
        assert!(!is_object_of_crate("demo_sys-1f2e.demo_sys.3a-cgu.0.rcgu.o", "demo"));
        assert!(!is_object_of_crate("demo.o", "demo"));
    }

    #[test]
    fn only_a_crate_that_exports_nothing_gets_advice_for_rust() {
        let help = |core_crate| Diagnostic::of(&of_archive(&[], None, core_crate).unwrap_err()).help.join("");
        assert!(help(Some("demo")).contains("no_mangle"));
        assert!(help(None).contains("default visibility"));
    }
}
