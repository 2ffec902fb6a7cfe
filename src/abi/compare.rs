//! Decides which changes to a C API break the programs that were built against it, and which versions may do so.
//!
//! The baseline is the recorded API of an earlier version. The `binary_form` of a type or member is what a compiled
//! program depends on: everything except `const` and the names of fields.

use std::collections::BTreeSet;

use semver::Version;
use serde::Serialize;

use super::api::Api;
use super::ctype::{Layout, SymbolType, TypeKind, TypeMember, TypeName, UNNAMED};
use crate::plan::version::abi_series;
use crate::sys::error::Diagnostic;
use crate::sys::text;

/// How an API differs from its baseline. This is the document that `abi check --json` prints.
#[derive(Debug, Serialize)]
pub struct Comparison {
    /// The version that the baseline describes.
    pub baseline: Version,
    /// The version that is being checked.
    pub version: Version,
    /// One line for each change that can break an existing program.
    pub breaks: Vec<String>,
    /// One line for each new symbol, type or member that cannot break an existing program.
    pub additions: Vec<String>,
    /// Whether the step between the versions gives the library a new SONAME, and so allows breaks.
    pub breaks_allowed: bool,
}

/// Lists the differences between the baseline `old` and the current API `new`.
pub fn compare(old: &Api, new: &Api) -> Comparison {
    let mut comparison = Comparison::between(&old.version, &new.version);
    comparison.compare_symbols(old, new);
    comparison.compare_types(old, new);
    comparison
}

/// Lists the symbols of the baseline `old` that are not among the `exports` of `version`, whose types are unknown.
pub fn compare_exports(old: &Api, version: &Version, exports: &BTreeSet<String>) -> Comparison {
    let removed = old.symbols.keys().filter(|name| !exports.contains(*name));
    Comparison {
        breaks: removed.map(|name| format!("{name} is removed")).collect(),
        ..Comparison::between(&old.version, version)
    }
}

impl Comparison {
    /// Returns a comparison of two versions that has found no difference yet.
    fn between(baseline: &Version, version: &Version) -> Self {
        // An ABI series is the major version, or `0.MINOR` before 1.0.
        let starts_new_series = version > baseline && abi_series(version) != abi_series(baseline);
        Self {
            baseline: baseline.clone(),
            version: version.clone(),
            breaks: Vec::new(),
            additions: Vec::new(),
            breaks_allowed: starts_new_series,
        }
    }

    /// Joins the comparisons of several variants with one baseline.
    pub fn merge(comparisons: Vec<Self>) -> Option<Self> {
        comparisons.into_iter().reduce(|first, other| Self {
            breaks: text::unique([first.breaks, other.breaks].concat()),
            additions: text::unique([first.additions, other.additions].concat()),
            ..first
        })
    }

    /// Returns an error that lists the breaks, unless there are none or the new version allows them.
    pub fn check(&self) -> Result<(), Diagnostic> {
        if self.breaks.is_empty() || self.breaks_allowed {
            return Ok(());
        }
        let baseline = &self.baseline;
        let next = next_breaking_version(baseline);
        let heading = format!("version {} breaks the C API of {baseline}:", self.version);
        let help = format!(
            "undo that, or release it as {next}. If {baseline} was never published, run `xtask-dist abi update`"
        );
        Err(Diagnostic::list(heading, self.breaks.iter().map(Diagnostic::new).collect()).help(help))
    }

    /// Records removed and retyped symbols as breaks, and new symbols as additions.
    fn compare_symbols(&mut self, old: &Api, new: &Api) {
        for (name, old_type) in &old.symbols {
            match new.symbols.get(name) {
                None => self.breaks.push(format!("{name} is removed")),
                Some(new_type) if is_compatible(old_type, new_type) => {}
                Some(new_type) => self.breaks.push(format!("{name} was `{old_type}`, and is `{new_type}`")),
            }
        }
        for name in new.symbols.keys() {
            if !old.symbols.contains_key(name) {
                self.additions.push(name.clone());
            }
        }
    }

    /// Records the structs, unions and enums that were removed, resized or added, and the changes to their members.
    fn compare_types(&mut self, old: &Api, new: &Api) {
        for (name, old_layout) in &old.types {
            let Some(new_layout) = new.types.get(name) else {
                self.breaks.push(format!("{name} is no longer defined"));
                continue;
            };
            if new_layout.size != old_layout.size {
                self.breaks.push(format!("{name} had {} bytes, and has {}", old_layout.size, new_layout.size));
            }
            self.find_changed_members(name, old_layout, new_layout);
            self.find_new_members(name, old_layout, new_layout);
        }
        for name in new.types.keys() {
            if !old.types.contains_key(name) {
                self.additions.push(name.to_string());
            }
        }
    }

    /// Records the members of a type that moved, changed or went away. A field that was only renamed is fine.
    fn find_changed_members(&mut self, name: &TypeName, old: &Layout, new: &Layout) {
        for member in &old.members {
            // Match by name first: if two fields of the same type swap places, only their names show the change.
            if member.name() != UNNAMED
                && let Some(successor) = find_by_name(new, member.name())
            {
                if successor.binary_form() != member.binary_form() {
                    self.breaks.push(format!("{name} had `{member}`, and has `{successor}`"));
                }
            } else if !has_equivalent(new, member) {
                self.breaks.push(format!("{name} no longer has `{member}`"));
            }
        }
    }

    /// Records the members that a type has gained: as breaks for a struct, and as additions for a union or enum.
    fn find_new_members(&mut self, name: &TypeName, old: &Layout, new: &Layout) {
        for member in &new.members {
            if find_by_name(old, member.name()).is_some() || has_equivalent(old, member) {
                continue;
            }
            let change = format!("{name} has the new `{member}`");
            match name.kind {
                // A struct's new field may lie in what was padding, which old callers leave unset.
                TypeKind::Struct => self.breaks.push(change),
                TypeKind::Union | TypeKind::Enum => self.additions.push(change),
            }
        }
    }
}

/// Returns whether a program that was built when a symbol had the type `old` still works with the type `new`.
fn is_compatible(old: &SymbolType, new: &SymbolType) -> bool {
    match (old, new) {
        // No header declared the symbol in the baseline, so no type was promised.
        (SymbolType::Undeclared, _) => true,
        (SymbolType::Declared(_), SymbolType::Undeclared) => false,
        (SymbolType::Declared(old), SymbolType::Declared(new)) => old.binary_form() == new.binary_form(),
    }
}

fn find_by_name<'a>(layout: &'a Layout, name: &str) -> Option<&'a TypeMember> {
    layout.members.iter().find(|member| member.name() == name)
}

/// Returns whether `layout` has a member that differs from `member` only in `const` and in the names of fields.
fn has_equivalent(layout: &Layout, member: &TypeMember) -> bool {
    let wanted = member.binary_form();
    layout.members.iter().any(|candidate| candidate.binary_form() == wanted)
}

/// Returns the first version after `version` that may break its API. Before 1.0, each minor version may.
fn next_breaking_version(version: &Version) -> Version {
    if version.major == 0 { Version::new(0, version.minor + 1, 0) } else { Version::new(version.major + 1, 0, 0) }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BASELINE: &str = r#"
        format = 1
        version = "1.2.3"
        [symbols]
        add = "fn(*char, int) -> int"
        hidden = "undeclared"
        [types]
        "enum mode" = { size = 4, members = ["CPU = 0", "GPU = 1"] }
        "struct bits" = { size = 4, members = ["low @ bits 0+3: int"] }
        "struct outer" = { size = 8, members = ["_ @ 0: union { inner @ 0: long }"] }
        "struct view" = { size = 24, members = ["rank @ 0: int", "flags @ 4: int", "data @ 8: *float"] }
        "union any" = { size = 8, members = ["real @ 0: double"] }
    "#;

    /// Compares the baseline with a copy in which `from` is replaced by `to`.
    fn edited(from: &str, to: &str) -> Comparison {
        assert!(BASELINE.contains(from), "{from}");
        compare(&toml::from_str(BASELINE).unwrap(), &toml::from_str(&BASELINE.replace(from, to)).unwrap())
    }

    #[track_caller]
    fn assert_changes(from: &str, to: &str, breaks: &[&str], additions: &[&str]) {
        let comparison = edited(from, to);
        assert_eq!(comparison.breaks, breaks);
        assert_eq!(comparison.additions, additions);
    }

    /// Compares two versions, of which the second has lost a symbol.
    fn breaking_step(from: &str, to: &str) -> Comparison {
        let old = toml::from_str(&BASELINE.replace("1.2.3", from)).unwrap();
        let new = toml::from_str(&BASELINE.replace("1.2.3", to).replace("hidden =", "#")).unwrap();
        compare(&old, &new)
    }

    #[test]
    fn const_and_the_names_of_fields_are_not_part_of_the_abi() {
        assert_changes("*char", "const *const char", &[], &[]);
        assert_changes("data @ 8: *float", "values @ 8: *const float", &[], &[]);
        assert_changes("inner @ 0: long", "renamed @ 0: const long", &[], &[]);
    }

    #[test]
    fn a_symbol_may_be_added_but_not_removed_or_changed() {
        assert_changes("add =", "sum =", &["add is removed"], &["sum"]);
        for changed in ["fn(*char, long) -> int", "fn(*char) -> int", "fn(*char, int) -> void", "undeclared"] {
            let expected = format!("add was `fn(*char, int) -> int`, and is `{changed}`");
            assert_changes("fn(*char, int) -> int", changed, &[&expected], &[]);
        }
    }

    #[test]
    fn an_undeclared_symbol_may_get_any_type_but_must_stay() {
        assert_changes("undeclared", "fn() -> int", &[], &[]);
        assert_changes("hidden =", "#", &["hidden is removed"], &[]);
    }

    #[test]
    fn a_type_may_be_added_but_not_removed_or_resized() {
        assert_changes("union any", "struct any", &["union any is no longer defined"], &["struct any"]);
        assert_changes("size = 24", "size = 32", &["struct view had 24 bytes, and has 32"], &[]);
    }

    #[test]
    fn a_field_may_not_move_change_or_go() {
        assert_changes("@ 8", "@ 16", &["struct view had `data @ 8: *float`, and has `data @ 16: *float`"], &[]);
        assert_changes("*float", "*int", &["struct view had `data @ 8: *float`, and has `data @ 8: *int`"], &[]);
        assert_changes("0+3", "0+4", &["struct bits had `low @ bits 0+3: int`, and has `low @ bits 0+4: int`"], &[]);
        assert_changes(r#""flags @ 4: int","#, "", &["struct view no longer has `flags @ 4: int`"], &[]);
        assert_changes("0: long", "0: int", &["struct outer no longer has `_ @ 0: union { inner @ 0: long }`"], &[]);
    }

    #[test]
    fn two_fields_of_one_type_may_not_swap_places() {
        let breaks = [
            "struct view had `rank @ 0: int`, and has `rank @ 4: int`",
            "struct view had `flags @ 4: int`, and has `flags @ 0: int`",
        ];
        assert_changes(r#""rank @ 0: int", "flags @ 4: int""#, r#""flags @ 0: int", "rank @ 4: int""#, &breaks, &[]);
    }

    #[test]
    fn a_new_member_breaks_a_struct_but_not_a_union_or_an_enum() {
        assert_changes("*float", r#"*float", "extra @ 16: int"#, &["struct view has the new `extra @ 16: int`"], &[]);
        assert_changes("double", r#"double", "small @ 0: int"#, &[], &["union any has the new `small @ 0: int`"]);
        assert_changes("GPU = 1", r#"GPU = 1", "TPU = 2"#, &[], &["enum mode has the new `TPU = 2`"]);
    }

    #[test]
    fn a_constant_keeps_both_its_value_and_its_name() {
        assert_changes("GPU = 1", "GPU = 2", &["enum mode had `GPU = 1`, and has `GPU = 2`"], &[]);
        assert_changes("GPU", "CUDA", &["enum mode no longer has `GPU = 1`"], &["enum mode has the new `CUDA = 1`"]);
    }

    #[test]
    fn only_a_step_up_to_a_new_soname_allows_a_break() {
        for (from, to) in [("1.2.3", "2.0.0"), ("1.2.3", "2.0.0-rc.1"), ("0.3.1", "0.4.0"), ("0.9.0", "1.0.0")] {
            assert_eq!(breaking_step(from, to).check(), Ok(()), "{from} to {to}");
        }
        for (from, to) in [
            ("1.2.3", "1.2.3"),
            ("1.2.3", "1.2.4"),
            ("1.2.3", "1.3.0"),
            ("0.3.1", "0.3.2"),
            ("2.0.0-rc.1", "2.0.0"),
            ("2.0.0", "1.9.0"),
            ("0.4.0", "0.3.0"),
        ] {
            assert!(breaking_step(from, to).check().is_err(), "{from} to {to}");
        }
        assert_eq!(edited("1.2.3", "1.2.4").check(), Ok(()));
    }

    #[test]
    fn the_error_lists_the_breaks_and_names_the_version_that_would_allow_them() {
        let error = breaking_step("1.2.3", "1.3.0").check().unwrap_err();
        assert_eq!(error.to_string(), "version 1.3.0 breaks the C API of 1.2.3:\n- hidden is removed");
        assert!(error.help[0].contains("release it as 2.0.0. If 1.2.3 was never published"));
        assert!(!error.is_config_error);
        assert!(breaking_step("0.3.1", "0.3.2").check().unwrap_err().help[0].contains("release it as 0.4.0."));
    }
}
