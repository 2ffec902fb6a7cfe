//! Decides which symbols the shipped library exports.
//!
//! `patterns` are the globs of `exports` in `[core]`. A C name is a symbol name that no compiler mangled or generated.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use anyhow::{Result, anyhow};
use glob::Pattern;
use serde::Serialize;

use super::declarations::Declared;
use super::job::Job;
use crate::binary::{Dynamic, objects};
use crate::model::symbol_glob::GlobSet;
use crate::sys::error::Help;
use crate::sys::{files, progress, text};

/// The prefixes of the symbols that C++ and Rust compilers generate, by mangling or for their runtimes.
const GENERATED_PREFIXES: [&str; 9] =
    ["_ZN", "_R", "__imp_", "__rust", "rust_eh_", "rust_begin_unwind", "rust_panic", "__rdl_", "__rg_"];
/// The symbols that linkers and start files define in a library that has no version script.
const LINKER_SYMBOLS: [&str; 5] = ["_init", "_fini", "_end", "_edata", "__bss_start"];

/// What Cargo and rustc say about the symbols of a crate.
#[derive(Debug, Serialize)]
pub struct CrateSymbols {
    /// The symbols that Cargo's own `cdylib` would export, which include those of every dependency.
    pub cargo_exports: BTreeSet<String>,
    pub dependencies: Vec<Dependency>,
    /// The directory of Rust's standard library.
    pub rust_libraries: PathBuf,
}

/// A crate that the core depends on.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Dependency {
    pub rlib: PathBuf,
    /// Whether it is the project's own, and not from a registry or a repository.
    pub is_local: bool,
}

/// The symbols that the files of a link line define.
#[derive(Debug)]
pub struct Defined<'a> {
    /// Those of the project and its dependencies that are not hidden.
    pub visible: &'a BTreeSet<String>,
    /// Those of `visible` that are not from a static library.
    pub in_objects: &'a BTreeSet<String>,
    /// Those of the SDK's static libraries.
    pub in_sdk: &'a HashSet<String>,
}

/// Chooses the exports of a library that is about to be linked. Fails if there are none.
///
/// With patterns, they are the matching symbols. Without, they are what the headers declare and the C names of the
/// crate itself or, if there is no crate, all C names.
pub fn choose(
    job: &Job<'_>,
    defined: &Defined<'_>,
    krate: Option<&CrateSymbols>,
    declared: &Declared,
) -> Result<BTreeSet<String>> {
    // `name@@VERSION` is the default version of `name`.
    let plain = |name: &String| name.split("@@").next().unwrap_or(name).to_owned();
    let mut available: BTreeSet<String> = defined.visible.iter().map(plain).collect();
    available.extend(krate.iter().flat_map(|krate| krate.cargo_exports.iter().cloned()));
    if let Some(patterns) = patterns(job) {
        let named_by_hand = krate.map(|krate| &krate.cargo_exports);
        return nonempty(by_patterns(available, named_by_hand, &patterns)?, krate.is_some());
    }
    let is_available = |name: &&String| available.contains(*name) || defined.in_sdk.contains(*name);
    let mut chosen: BTreeSet<String> = declared.in_any_branch.iter().filter(is_available).cloned().collect();
    match krate {
        Some(krate) => chosen.extend(of_crate(job, krate, defined.in_objects, declared)?),
        None => chosen.extend(available.into_iter().filter(|name| is_c_name(name))),
    }
    nonempty(chosen, krate.is_some())
}

/// Returns the symbols that a crate names itself or, if it only re-exports, those of its dependencies.
///
/// Link-time optimisation puts the code of all crates into one object, so the crate's own are those that no dependency
/// has.
fn of_crate(
    job: &Job<'_>,
    krate: &CrateSymbols,
    in_objects: &BTreeSet<String>,
    declared: &Declared,
) -> Result<BTreeSet<String>> {
    let mut own = krate.cargo_exports.clone();
    // Its assembly may define more.
    own.extend(in_objects.iter().filter(|name| is_c_name(name)).cloned());
    let mut of_local_crates = BTreeSet::new();
    for dependency in &krate.dependencies {
        for name in objects::indexed_symbols(&files::map(&dependency.rlib)?)? {
            if own.remove(&name) && dependency.is_local && krate.cargo_exports.contains(&name) {
                of_local_crates.insert(name);
            }
        }
    }
    if own.is_empty() {
        return Ok(krate.cargo_exports.clone());
    }
    if !of_local_crates.is_empty() && declared.in_any_branch.is_empty() {
        progress::warn(format!(
            "{} does not export {}, which other crates of the project define; to choose, set `headers` or `exports` \
             in [core]",
            job.variant.name,
            text::short_list(of_local_crates)
        ));
    }
    Ok(own)
}

/// Returns globs for the C++ namespaces and classes of the headers that have `visible` symbols, and none among
/// `exports`.
pub fn hidden_cxx_api(visible: &BTreeSet<String>, exports: &BTreeSet<String>, declared: &Declared) -> Vec<String> {
    let has = |names: &BTreeSet<String>, prefix: &String| {
        names.range(prefix.clone()..).next().is_some_and(|name| name.starts_with(prefix))
    };
    let mut globs = Vec::new();
    for scope in &declared.cxx_scopes {
        // These start functions, constant member functions, virtual tables and type information.
        let prefixes =
            ["_ZN", "_ZNK", "_ZTVN", "_ZTIN", "_ZTV", "_ZTI"].map(|kind| format!("{kind}{}{scope}", scope.len()));
        if has(visible, &prefixes[0]) && !has(exports, &prefixes[0]) {
            globs.extend(prefixes.iter().filter(|prefix| has(visible, prefix)).map(|prefix| format!("{prefix}*")));
        }
    }
    globs
}

/// Returns the patterns of the variant's exports, or `None` if `[core]` has none.
pub fn patterns(job: &Job<'_>) -> Option<Vec<Pattern>> {
    let common = job.plan.settings.core.exports.as_deref()?;
    // A lone `*` allows any difference between variants, and asks for nothing.
    let extra = job.variant.settings.extra_exports.iter().filter(|pattern| pattern.as_str() != "*");
    Some(common.iter().chain(extra).cloned().collect())
}

/// Returns what a shared library exports, without the symbols that linkers make up.
pub fn of_shared(library: &Dynamic) -> BTreeSet<String> {
    let is_made_up =
        |name: &str| LINKER_SYMBOLS.contains(&name) || name.starts_with("__start_") || name.starts_with("__stop_");
    library.exports.iter().filter(|name| !is_made_up(name)).cloned().collect()
}

/// Adds to `chosen` what the project's own link arguments have made `library` export, as far as the patterns allow.
pub fn with_linkers_own(job: &Job<'_>, mut chosen: BTreeSet<String>, library: &Dynamic) -> BTreeSet<String> {
    let patterns = patterns(job);
    let allowed = patterns.as_ref().map(GlobSet::new);
    for name in of_shared(library) {
        if allowed.as_ref().is_none_or(|allowed| allowed.matches(&name)) {
            chosen.insert(name);
        }
    }
    chosen
}

/// Returns the `symbols` that match `patterns`. Those `named_by_hand` count as C names. Fails if a pattern matches
/// nothing.
fn by_patterns(
    mut symbols: BTreeSet<String>,
    named_by_hand: Option<&BTreeSet<String>>,
    patterns: &[Pattern],
) -> Result<BTreeSet<String>> {
    let is_plain = |name: &String| is_c_name(name) || named_by_hand.is_some_and(|names| names.contains(name));
    // Only a pattern that does not start with `*` exports a mangled name.
    let explicit = GlobSet::new(patterns.iter().filter(|pattern| !pattern.as_str().starts_with('*')));
    symbols.retain(|name| is_plain(name) || explicit.matches(name));
    matching(patterns, &symbols)
}

/// Fails if there are no `exports`, with help for Rust if the core is a crate, and otherwise for C and C++.
fn nonempty(exports: BTreeSet<String>, is_crate: bool) -> Result<BTreeSet<String>> {
    if !exports.is_empty() {
        return Ok(exports);
    }
    Err(anyhow!("the core exports nothing").help(if is_crate {
        "mark its C API `#[unsafe(no_mangle)] pub extern \"C\"`, or list symbols of its dependencies or C code in \
         `exports`"
    } else {
        "give the functions of its C API default visibility, no `static` and, in C++, `extern \"C\"`. If `exports` is \
         set, list them there"
    }))
}

/// Returns whether `name` is a plain C identifier without any of the [`GENERATED_PREFIXES`].
fn is_c_name(name: &str) -> bool {
    let is_generated = GENERATED_PREFIXES.iter().any(|prefix| name.starts_with(prefix));
    !is_generated && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// Returns the `defined` symbols that match any of `patterns`. Fails if a pattern matches nothing.
pub fn matching(patterns: &[Pattern], defined: &BTreeSet<String>) -> Result<BTreeSet<String>> {
    let globs = GlobSet::new(patterns);
    let mut chosen = BTreeSet::new();
    let mut used = HashSet::new();
    for name in defined {
        for pattern in globs.matching(name) {
            used.insert(pattern.as_str());
            chosen.insert(name.clone());
        }
    }
    let unmatched: Vec<&str> = patterns.iter().map(Pattern::as_str).filter(|text| !used.contains(text)).collect();
    if !unmatched.is_empty() {
        let error = anyhow!("`exports` lists what the library does not define: {}", unmatched.join(", "));
        return Err(error.help(
            "write it as `nm` shows it, which for C++ is mangled; or define it, or remove it from the list. If only \
             some variants have it, move it to `extra-exports` of their value",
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
        Ok(Vec::from_iter(by_patterns(SYMBOLS.map(str::to_owned).into(), None, &patterns)?))
    }

    #[test]
    fn a_c_name_is_one_that_no_compiler_made_up() {
        assert_eq!(
            Vec::from_iter(SYMBOLS.into_iter().filter(|name| is_c_name(name))),
            ["demo_add", "demo_sub", "helper"]
        );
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
    fn only_a_crate_that_exports_nothing_gets_advice_for_rust() {
        let help = |is_crate| Diagnostic::of(&nonempty(BTreeSet::new(), is_crate).unwrap_err()).help.join("");
        assert!(help(true).contains("no_mangle"));
        assert!(help(false).contains("default visibility"));
    }
}
