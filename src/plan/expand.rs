//! Multiplies the listed values into variants, and explains each value that ends up in none.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use super::pattern::{Allowed, allowed};
use super::platform::Platform;
use super::resolve::{self, Listed, TOOLS, title};
use super::variant::Variant;
use crate::config::Config;
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

const LIMIT: usize = 10_000;
/// Bounds the work on a matrix that `exclude` thins out only at its last axis.
const STEP_LIMIT: usize = 100 * LIMIT;
/// The order of labels in a name. A project's own axes follow, by the alphabet.
const ORDER: [&str; 6] = ["platform", "backend", "cuda", "cudnn", "sm", "linkage"];

/// Why a combination is no variant.
#[derive(Clone)]
enum Refusal<'a> {
    Unmet { by: &'a Listed<'a>, wanted: &'a Allowed<'a>, found: Option<&'a Listed<'a>> },
    Excluded(&'a Location),
}

struct Walk<'a> {
    axes: &'a [Vec<Listed<'a>>],
    excludes: &'a [(Vec<Allowed<'a>>, Location)],
    /// Axes that multiply only the values that name them in `uses`.
    dependent: BTreeSet<&'a str>,
    found: Vec<Vec<&'a Listed<'a>>>,
    refusals: HashMap<(&'a str, &'a str), Refusal<'a>>,
    steps: usize,
}

pub fn variants(config: &Config, host: Platform) -> Result<Vec<Variant>, ConfigError> {
    let axes = listed(config, host)?;
    let exclude =
        |rule| Ok((allowed(toml::Spanned::get_ref(rule), &config.catalog, &config.at(rule))?, config.at(rule)));
    let excludes = config.file.matrix.exclude.iter().map(exclude).collect::<Result<Vec<_>, ConfigError>>()?;
    let layers =
        config.catalog.axes.values().flat_map(|axis| axis.values().into_iter().flat_map(|value| axis.layers(value)));
    let dependent = layers.flat_map(|layer| layer.definition.uses.iter().flatten()).map(String::as_str).collect();
    let mut walk =
        Walk { axes: &axes, excludes: &excludes, dependent, found: Vec::new(), refusals: HashMap::new(), steps: 0 };
    walk.step(0, &mut Vec::new())?;

    let used: BTreeSet<_> = walk.found.iter().flatten().map(|listed| listed.key()).collect();
    // A later axis's value is the more exact thing to blame, and an earlier one may be unused only through it.
    let unused = || axes.iter().flatten().filter(|listed| !used.contains(&listed.key()));
    let direct = unused().find(|listed| match walk.refusals.get(&listed.key()) {
        Some(Refusal::Unmet { by, found, .. }) => {
            by.key() == listed.key() || found.is_some_and(|it| it.key() == listed.key())
        }
        _ => false,
    });
    if let Some(listed) = direct.or_else(|| unused().next_back()) {
        return Err(walk.explain(listed, config));
    }

    let variants = walk.found.iter().map(|values| resolve::variant(values, host));
    let variants = variants.collect::<Result<Vec<_>, _>>()?;
    let mut taken = HashMap::new();
    for variant in &variants {
        if let Some(other) = taken.insert((variant.platform, super::names::normalise(&variant.name)), variant) {
            let describe =
                |it: &Variant| text::join(it.axes.iter().map(|(axis, value)| format!("{axis} {value}")), ", ");
            let message = format!(
                "two variants have the same name once it is normalised: `{}` and `{}`",
                other.name, variant.name
            );
            return Err(ConfigError::new(message).help(format!(
                "one is {}; the other is {}. Give them different `label`s",
                describe(other),
                describe(variant)
            )));
        }
    }
    Ok(variants)
}

/// The values of `[matrix]`, an axis at a time, in the order of their labels.
fn listed(config: &Config, host: Platform) -> Result<Vec<Vec<Listed<'_>>>, ConfigError> {
    let catalog = &config.catalog;
    let mut axes: BTreeMap<&str, Vec<Listed<'_>>> = BTreeMap::new();
    for (name, typed) in &config.file.matrix.axes {
        let (at, name) = (config.at(name), name.get_ref().as_str());
        let axis = catalog.axis(name, &at)?;
        if typed.is_empty() || name == TOOLS {
            return Err(ConfigError::new(format!("`{name}` lists nothing to build"))
                .at(&at)
                .help("list a value, or remove the line"));
        }
        let values = axes.entry(name).or_default();
        for typed in typed {
            let (at, typed) = (config.at(typed), typed.get_ref());
            if name == "platform" && Platform::is_reserved(typed) {
                typed.parse::<Platform>().map_err(|message| ConfigError::new(message).at(&at))?;
            }
            let value = axis.value(name, typed, &at)?;
            if values.iter().all(|listed| listed.value != value) {
                values.push(Listed::new(catalog, name, value, at)?);
            }
        }
    }
    for (name, default) in [("platform", host.names().name), ("backend", "cpu")] {
        if !axes.contains_key(name) {
            axes.insert(name, vec![Listed::new(catalog, name, default, config.at(&config.file.core))?]);
        }
    }
    check_overlays(config)?;
    let mut axes: Vec<_> = axes.into_iter().collect();
    axes.sort_by_key(|(name, _)| ORDER.iter().position(|known| known == name).unwrap_or(ORDER.len()));
    Ok(axes.into_iter().map(|(_, values)| values).collect())
}

/// An overlay on a misspelt axis or value would define a new one, and silently change nothing.
fn check_overlays(config: &Config) -> Result<(), ConfigError> {
    let listed = &config.file.matrix.axes;
    for (name, axis) in &config.catalog.axes {
        let typed: Vec<_> =
            listed.iter().filter(|(it, _)| it.get_ref() == name).flat_map(|(_, values)| values).collect();
        let is_listed = |value: &str| typed.iter().any(|typed| axis.find(typed.get_ref()) == Some(value));
        let built_in: Vec<&str> = axis.values().into_iter().filter(|value| axis.is_built_in(value)).collect();
        for value in axis.values().into_iter().filter(|value| !axis.is_built_in(value) && !is_listed(value)) {
            let Some(layer) = axis.layers(value).last() else { continue };
            let near = |typed: &str, known: &str| {
                strsim::damerau_levenshtein(&typed.to_lowercase(), known) <= 1 + known.len() / 6
            };
            let mut other_axes = config.catalog.axes.keys().filter(|other| *other != name);
            if built_in.is_empty() && typed.is_empty() && other_axes.any(|other| near(name, other)) {
                let others = config.catalog.axes.keys().filter(|other| *other != name);
                return Err(ConfigError::new(format!("unknown axis `{name}`")).at(&layer.origin).suggest(name, others));
            }
            let is_word = value.starts_with(|c: char| c.is_ascii_alphabetic());
            if is_word && built_in.iter().any(|known| near(value, known)) {
                let error = ConfigError::new(format!(
                    "unknown {name} `{value}`: it is neither built in nor listed in [matrix]"
                ));
                return Err(error.at(&layer.origin).suggest(value, &built_in));
            }
        }
    }
    Ok(())
}

impl<'a> Walk<'a> {
    fn step(&mut self, depth: usize, chosen: &mut Vec<&'a Listed<'a>>) -> Result<(), ConfigError> {
        self.steps += 1;
        if self.found.len() > LIMIT || self.steps > STEP_LIMIT {
            return Err(ConfigError::new(format!("the matrix has more than the limit of {LIMIT} variants"))
                .help("list fewer values, or split it into several files"));
        }
        if let Some(refusal) = self.refusal(chosen, &self.axes[depth..]) {
            for listed in chosen.iter() {
                self.refusals.entry(listed.key()).or_insert_with(|| refusal.clone());
            }
            return Ok(());
        }
        let Some(values) = self.axes.get(depth) else {
            self.found.push(chosen.clone());
            return if self.found.len() > LIMIT { self.step(depth, chosen) } else { Ok(()) };
        };
        let axis = values[0].axis;
        if self.dependent.contains(axis) && !chosen.iter().any(|listed| listed.uses.contains(&axis)) {
            return self.step(depth + 1, chosen);
        }
        for listed in values {
            chosen.push(listed);
            self.step(depth + 1, chosen)?;
            chosen.pop();
        }
        Ok(())
    }

    /// Judges what is chosen so far, while the axes in `rest` are still open.
    fn refusal(&self, chosen: &[&'a Listed<'a>], rest: &[Vec<Listed<'_>>]) -> Option<Refusal<'a>> {
        let on = |axis: &str| chosen.iter().copied().find(|listed| listed.axis == axis);
        for by in chosen {
            for wanted in &by.requires {
                let found = on(wanted.axis);
                let met = match found {
                    Some(found) => found.bases.iter().any(|base| wanted.values.contains(base)),
                    None => rest.iter().any(|values| values[0].axis == wanted.axis),
                };
                if !met {
                    return Some(Refusal::Unmet { by, wanted, found });
                }
            }
        }
        let holds = |rule: &Allowed<'_>| on(rule.axis).is_some_and(|listed| rule.values.contains(&listed.value));
        self.excludes.iter().find(|(rules, _)| rules.iter().all(holds)).map(|(_, at)| Refusal::Excluded(at))
    }

    fn explain(&self, listed: &Listed<'a>, config: &Config) -> ConfigError {
        let (name, remove) = (listed.title(), format!("remove \"{}\"", listed.value));
        let either = |axis: &str, values: &[&str]| {
            (
                format!("needs {}", title(axis, &values.join(" or "))),
                values.last().map(|value| format!("add \"{value}\" to `{axis}`, or ")),
            )
        };
        match self.refusals.get(&listed.key()) {
            Some(Refusal::Excluded(at)) => ConfigError::new(format!("{name} is in no variant"))
                .at(at)
                .label("this excludes it")
                .help(format!("narrow this rule, or {remove}")),
            Some(Refusal::Unmet { by, wanted, found }) => {
                let message = match found {
                    Some(found) => format!("{} has no build for {}", by.title(), found.title()),
                    None => format!("{} needs the `{}` axis", by.title(), wanted.axis),
                };
                let (label, add) = if by.key() == listed.key() || wanted.axis != listed.axis {
                    either(wanted.axis, &wanted.values)
                } else {
                    let takes_it = |value: &&str| {
                        let other = Listed::new(&config.catalog, by.axis, value, by.at.clone());
                        other.is_ok_and(|it| {
                            it.requires
                                .iter()
                                .all(|rule| rule.axis != listed.axis || rule.values.contains(&listed.value))
                        })
                    };
                    let others = config.catalog.axes.get(by.axis).map(|axis| axis.values()).unwrap_or_default();
                    either(by.axis, &others.into_iter().filter(takes_it).collect::<Vec<_>>())
                };
                let label = if add.is_some() { label } else { "in no variant".to_owned() };
                ConfigError::new(message).at(&listed.at).label(label).help(add.unwrap_or_default() + &remove)
            }
            None => {
                let backends = config.catalog.axes.get("backend").map(|axis| axis.values()).unwrap_or_default();
                let uses_it = |value: &&str| {
                    Listed::new(&config.catalog, "backend", value, listed.at.clone())
                        .is_ok_and(|it| it.uses.contains(&listed.axis))
                };
                let (label, add) = either("backend", &backends.into_iter().filter(uses_it).rev().collect::<Vec<_>>());
                ConfigError::new(format!("{name} is in no variant, as no listed backend uses `{}`", listed.axis))
                    .at(&listed.at)
                    .label(label)
                    .help(add.unwrap_or_default() + &remove)
            }
        }
    }
}
