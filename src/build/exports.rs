//! Which symbols are the core's API.

use std::collections::BTreeSet;

use anyhow::{Result, bail};
use glob::Pattern;

use crate::elf::objects::Member;

/// Whether a person, rather than a compiler, chose the name.
fn is_plain(name: &str) -> bool {
    let made_up = ["_ZN", "_R", "__rust", "rust_eh_", "rust_begin_unwind", "rust_panic", "__rdl_", "__rg_"];
    !made_up.iter().any(|start| name.starts_with(start)) && name.chars().all(|c| c.is_alphanumeric() || c == '_')
}

/// What `patterns` choose among `defined`. Each must match something.
pub fn matching<'a>(patterns: &[Pattern], defined: impl IntoIterator<Item = &'a String>) -> Result<BTreeSet<String>> {
    let chosen: BTreeSet<String> =
        defined.into_iter().filter(|name| patterns.iter().any(|it| it.matches(name))).cloned().collect();
    let missing: Vec<&str> =
        patterns.iter().filter(|it| !chosen.iter().any(|name| it.matches(name))).map(Pattern::as_str).collect();
    if !missing.is_empty() {
        bail!(
            "`exports` lists what the library does not define: {}\nhelp: define it in every variant (in Rust, as a \
             `#[unsafe(no_mangle)] pub extern \"C\" fn`), or remove it from the list",
            missing.join(", ")
        );
    }
    Ok(chosen)
}

/// With no patterns, the plain names that the crate `own` defines, or with no crate all plain names.
pub fn of_archive(
    members: &[&Member<'_>],
    patterns: Option<&[Pattern]>,
    own: Option<&str>,
) -> Result<BTreeSet<String>> {
    let is_own = |member: &Member<'_>| {
        own.is_none_or(|name| member.name.ends_with(".rcgu.o") && member.name.split(['-', '.']).next() == Some(name))
    };
    let globals =
        members.iter().filter(|member| patterns.is_some() || is_own(member)).flat_map(|member| member.globals());
    let visible = globals.filter(|global| global.visible).map(|global| global.name);
    // The names of C++ and Rust are exported only by a pattern that spells their start.
    let asked =
        |name: &str| patterns.is_some_and(|all| all.iter().any(|it| !it.as_str().starts_with('*') && it.matches(name)));
    let defined: BTreeSet<String> = visible.filter(|name| is_plain(name) || asked(name)).collect();
    match patterns {
        Some(patterns) if !patterns.is_empty() => matching(patterns, &defined),
        None if !defined.is_empty() => Ok(defined),
        _ => bail!(
            "the core exports nothing\nhelp: mark its C API `#[unsafe(no_mangle)] pub extern \"C\"`, or list symbols of its \
             dependencies or C code in `exports`"
        ),
    }
}
