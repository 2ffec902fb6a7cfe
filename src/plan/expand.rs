//! Multiplies the listed values into variants, and explains each value that ends up in none.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::axis_value::title;
use super::listed::{self, ListedAxis, ListedValue};
use super::names::normalize;
use super::pattern::{Allowed, allowed};
use super::platform::Platform;
use super::resolve;
use super::variant::Variant;
use crate::config::Config;
use crate::config::catalog::Catalog;
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

/// The most variants that a matrix may have.
const VARIANT_LIMIT: usize = 10_000;
/// The most partial combinations that are tried. It bounds a matrix that `exclude` thins out only at its last axis.
const STEP_LIMIT: usize = 100 * VARIANT_LIMIT;

/// Every variant of the matrix, on every platform.
pub fn variants(config: &Config, host: Platform) -> Result<Vec<Variant>, ConfigError> {
    let axes = listed::axes(config, host)?;
    let mut excludes = Vec::new();
    for rule in &config.file.matrix.exclude.0 {
        let at = config.at(rule);
        excludes.push(ExcludeRule { conditions: allowed(&rule.value, &config.catalog, &at)?, at });
    }
    let mut search = Search::new(&axes, &excludes, &config.catalog);
    search.extend(0, &mut Vec::new())?;
    if let Some(unused) = search.unused_value() {
        return Err(search.explain(unused));
    }
    let mut variants = Vec::new();
    for combination in &search.combinations {
        variants.push(resolve::variant(combination, host, &config.catalog)?);
    }
    check_distinct_names(&variants)?;
    Ok(variants)
}

/// One rule of `exclude`. It removes the combinations that meet all of its conditions.
#[derive(Debug)]
struct ExcludeRule<'a> {
    conditions: Vec<Allowed<'a>>,
    at: Location,
}

/// Identifies a listed value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct ListedKey<'a> {
    axis: &'a str,
    value: &'a str,
}

fn key<'a>(listed: &ListedValue<'a>) -> ListedKey<'a> {
    ListedKey { axis: listed.axis, value: listed.value }
}

/// Why a combination is not a variant.
#[derive(Clone, Copy, Debug)]
enum Refusal<'a> {
    Unmet(UnmetRequirement<'a>),
    /// The rule of `exclude` at this place removes it.
    Excluded(&'a Location),
}

/// A `requires` that a combination does not meet.
#[derive(Clone, Copy, Debug)]
struct UnmetRequirement<'a> {
    /// The value that has the requirement.
    by: &'a ListedValue<'a>,
    wanted: &'a Allowed<'a>,
    /// The combination's value on the wanted axis, if it has one.
    found: Option<&'a ListedValue<'a>>,
}

/// A depth-first search that picks one value from each axis in turn, and abandons a branch once it is refused.
#[derive(Debug)]
struct Search<'a> {
    axes: &'a [ListedAxis<'a>],
    excludes: &'a [ExcludeRule<'a>],
    catalog: &'a Catalog,
    /// The axes that some definition names in `uses`. They multiply only the values that name them.
    dependent_axes: BTreeSet<&'a str>,
    /// The complete combinations so far.
    combinations: Vec<Vec<&'a ListedValue<'a>>>,
    /// For each value, why the first refused combination with it was refused.
    refusals: HashMap<ListedKey<'a>, Refusal<'a>>,
    steps: usize,
}

impl<'a> Search<'a> {
    fn new(axes: &'a [ListedAxis<'a>], excludes: &'a [ExcludeRule<'a>], catalog: &'a Catalog) -> Self {
        let used_axes = catalog.layers().flat_map(|layer| layer.definition.uses.iter().flatten());
        let dependent_axes = used_axes.map(|axis| axis.value.as_str()).collect();
        Self { axes, excludes, catalog, dependent_axes, combinations: Vec::new(), refusals: HashMap::new(), steps: 0 }
    }

    /// Finds the combinations that start with `chosen`, whose values are from the axes before `depth`.
    fn extend(&mut self, depth: usize, chosen: &mut Vec<&'a ListedValue<'a>>) -> Result<(), ConfigError> {
        self.steps += 1;
        if self.steps > STEP_LIMIT {
            return Err(too_many_variants());
        }
        if let Some(refusal) = self.refusal(chosen, &self.axes[depth..]) {
            for listed in chosen.iter() {
                self.refusals.entry(key(listed)).or_insert(refusal);
            }
            return Ok(());
        }
        let Some(axis) = self.axes.get(depth) else {
            if self.combinations.len() == VARIANT_LIMIT {
                return Err(too_many_variants());
            }
            self.combinations.push(chosen.clone());
            return Ok(());
        };
        let is_used = chosen.iter().any(|listed| listed.uses.contains(&axis.name));
        if self.dependent_axes.contains(axis.name) && !is_used {
            return self.extend(depth + 1, chosen);
        }
        for listed in &axis.values {
            chosen.push(listed);
            self.extend(depth + 1, chosen)?;
            chosen.pop();
        }
        Ok(())
    }

    /// Why no combination that starts with `chosen` can be a variant, if so. The `open` axes have no value yet.
    fn refusal(&self, chosen: &[&'a ListedValue<'a>], open: &[ListedAxis<'_>]) -> Option<Refusal<'a>> {
        let value_on = |axis: &str| chosen.iter().copied().find(|listed| listed.axis == axis);
        for &by in chosen {
            for wanted in &by.requires {
                let found = value_on(wanted.axis);
                let can_be_met = match found {
                    Some(found) => found.bases.iter().any(|base| wanted.values.contains(base)),
                    None => open.iter().any(|axis| axis.name == wanted.axis),
                };
                if !can_be_met {
                    return Some(Refusal::Unmet(UnmetRequirement { by, wanted, found }));
                }
            }
        }
        let is_met = |rule: &Allowed<'_>| value_on(rule.axis).is_some_and(|listed| rule.values.contains(&listed.value));
        let rule = self.excludes.iter().find(|rule| rule.conditions.iter().all(is_met))?;
        Some(Refusal::Excluded(&rule.at))
    }

    /// The listed value to blame, if any is in no combination.
    ///
    /// One such value can leave others unused too. So a value that takes part in an unmet requirement is preferred,
    /// and otherwise one on the last axis, as that is the most specific.
    fn unused_value(&self) -> Option<&'a ListedValue<'a>> {
        let used: HashSet<ListedKey<'_>> = self.combinations.iter().flatten().map(|listed| key(listed)).collect();
        let mut unused: Vec<&ListedValue<'_>> = self.axes.iter().flat_map(|axis| &axis.values).collect();
        unused.retain(|listed| !used.contains(&key(listed)));
        for &listed in &unused {
            if let Some(Refusal::Unmet(unmet)) = self.refusals.get(&key(listed))
                && (key(unmet.by) == key(listed) || unmet.found.map(key) == Some(key(listed)))
            {
                return Some(listed);
            }
        }
        unused.pop()
    }

    /// The error for a value that is in no combination.
    fn explain(&self, unused: &ListedValue<'a>) -> ConfigError {
        match self.refusals.get(&key(unused)) {
            Some(Refusal::Excluded(at)) => ConfigError::new(format!("{} is in no variant", unused.title()))
                .at(at)
                .label("this excludes it")
                .help(format!("narrow this rule, or remove \"{}\"", unused.value)),
            Some(Refusal::Unmet(unmet)) => self.explain_unmet(unused, unmet),
            // It was never tried, so its axis is a dependent one that no listed value uses.
            None => {
                let mut backends = self.known_values("backend", unused, |backend| backend.uses.contains(&unused.axis));
                backends.reverse();
                let message =
                    format!("{} is in no variant, as no listed backend uses `{}`", unused.title(), unused.axis);
                needs_one_of(message, unused, "backend", &backends)
            }
        }
    }

    fn explain_unmet(&self, unused: &ListedValue<'a>, unmet: &UnmetRequirement<'a>) -> ConfigError {
        let UnmetRequirement { by, wanted, found } = *unmet;
        let message = match found {
            Some(found) => format!("{} has no build for {}", by.title(), found.title()),
            None => format!("{} needs the `{}` axis", by.title(), wanted.axis),
        };
        if key(by) == key(unused) || wanted.axis != unused.axis {
            return needs_one_of(message, unused, wanted.axis, &wanted.values);
        }
        // Another value refuses the unused one, so the fix is a different value on that other's axis.
        let accepts_it = |other: &ListedValue<'_>| {
            other.requires.iter().all(|rule| rule.axis != unused.axis || rule.values.contains(&unused.value))
        };
        needs_one_of(message, unused, by.axis, &self.known_values(by.axis, unused, accepts_it))
    }

    /// The known values of `axis`, listed or not, that pass `test` and so could go with `unused`.
    fn known_values(
        &self,
        axis: &'a str,
        unused: &ListedValue<'a>,
        test: impl Fn(&ListedValue<'a>) -> bool,
    ) -> Vec<&'a str> {
        let mut values = self.catalog.axes.get(axis).map(|axis| axis.values()).unwrap_or_default();
        values.retain(|value| {
            ListedValue::new(self.catalog, axis, value, unused.at.clone()).is_ok_and(|other| test(&other))
        });
        values
    }
}

fn too_many_variants() -> ConfigError {
    ConfigError::new(format!("the matrix has more than the limit of {VARIANT_LIMIT} variants"))
        .help("list fewer values, or split it into several files")
}

/// An error at `unused`, which would be in a variant if `axis` listed one of `values`. The last of them is suggested.
fn needs_one_of(message: String, unused: &ListedValue<'_>, axis: &str, values: &[&str]) -> ConfigError {
    let error = ConfigError::new(message).at(&unused.at);
    match values.last() {
        Some(value) => error
            .label(format!("needs {}", title(axis, &values.join(" or "))))
            .help(format!("add \"{value}\" to `{axis}`, or remove \"{}\"", unused.value)),
        None => error.label("in no variant").help(format!("remove \"{}\"", unused.value)),
    }
}

/// Refuses two variants of one platform whose names a package index would take for the same.
fn check_distinct_names(variants: &[Variant]) -> Result<(), ConfigError> {
    let mut seen = HashMap::new();
    for variant in variants {
        if let Some(other) = seen.insert((variant.platform, normalize(&variant.name)), variant) {
            let message = format!(
                "two variants have the same name once it is normalised: `{}` and `{}`",
                other.name, variant.name
            );
            let help =
                format!("one is {}; the other is {}. Give them different `label`s", describe(other), describe(variant));
            return Err(ConfigError::new(message).help(help));
        }
    }
    Ok(())
}

/// A variant's values, such as `backend gpu, cuda 10.1`.
fn describe(variant: &Variant) -> String {
    text::join(variant.axes.iter().map(|(axis, value)| format!("{axis} {value}")), ", ")
}

#[cfg(test)]
mod tests {
    use crate::plan::test_util::{names, plan, plan_error};

    #[test]
    fn an_axis_multiplies_only_the_values_that_use_it() {
        let plan =
            plan("[matrix]\nbackend = ['cpu', 'mkl', 'gpu']\ncuda = [10.1, 12.9]\nlinkage = ['static', 'dynamic']");
        assert_eq!(names(&plan.variants), ["cpu", "mkl", "mkl-dynamic", "gpu-cu101", "gpu-cu129"]);
    }

    #[test]
    fn impossible_and_excluded_combinations_fall_out() {
        let plan = plan(
            "[matrix]
            backend = ['gpu', 'gpu-mkl']
            cuda = [10.1, 12.9]
            cudnn = [7, 9]
            exclude = { backend = 'gpu-mkl', cuda = '>=12' }",
        );
        assert_eq!(names(&plan.variants), ["gpu-cu101", "gpu-cu129", "gpu-cu101-mkl"]);
    }

    #[test]
    fn a_value_in_no_variant_is_explained_with_what_to_add() {
        let cases = [
            ("backend = 'gpu'\ncuda = [10.1, 12.9]\ncudnn = 7", "add \"9\" to `cudnn`, or remove \"12.9\""),
            ("backend = 'gpu'\ncuda = 10.1\ncudnn = [7, 9]", "add \"13.0\" to `cuda`, or remove \"9\""),
            ("cuda = 10.1", "add \"gpu\" to `backend`, or remove \"10.1\""),
            ("backend = ['cpu', 'mkl']\nexclude = { backend = 'mkl' }", "narrow this rule, or remove \"mkl\""),
        ];
        for (lines, help) in cases {
            let error = plan_error(&format!("[matrix]\n{lines}"));
            assert!(error.ends_with(help), "{error}");
        }
    }

    #[test]
    fn a_cycle_of_extends_is_refused() {
        let error =
            plan_error("[matrix]\nbackend = 'one'\n[variants.backend]\none.extends = ['two']\ntwo.extends = ['one']");
        assert!(error.contains("`one` extends itself"), "{error}");
    }
}
