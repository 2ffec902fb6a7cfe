//! Turns one combination of values into a variant: overlays, `extends`, `when` and components.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::merged::Merged;
use super::needs::Needs;
use super::pattern::{Allowed, allowed};
use super::platform::Platform;
use super::variant::{Part, Variant};
use crate::config::catalog::{Axis, Catalog};
use crate::config::definition::Definition;
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

/// The folder of `variants/` that defines the tool's own helpers, and is no axis.
pub const TOOLS: &str = "tool";
/// What `when` can ask about besides the axes: the platform that builds, and the variant's glibc floor.
const FACTS: [&str; 2] = ["host", "glibc"];

pub fn title(axis: &str, value: &str) -> String {
    match axis {
        "cuda" => format!("CUDA {value}"),
        "cudnn" => format!("cuDNN {value}"),
        _ => format!("{axis} {value}"),
    }
}

/// A value that `[matrix]` lists, with what can be known of it before it is combined.
pub struct Listed<'a> {
    pub axis: &'a str,
    pub value: &'a str,
    pub at: Location,
    /// The values that it extends, then itself.
    pub bases: Vec<&'a str>,
    pub uses: Vec<&'a str>,
    pub requires: Vec<Allowed<'a>>,
    label: String,
    /// One for each base.
    merged: Vec<Merged<'a>>,
    definitions: &'a Axis,
}

impl<'a> Listed<'a> {
    pub fn new(catalog: &'a Catalog, axis: &'a str, value: &'a str, at: Location) -> Result<Self, ConfigError> {
        let definitions = catalog.axis(axis, &at)?;
        let mut bases = Vec::new();
        collect_bases(definitions, axis, &mut vec![value], &mut bases)?;
        let (mut uses, mut requires, mut merged) = (Vec::new(), Vec::new(), Vec::new());
        for base in &bases {
            uses.extend(definitions.last(base, |it| &it.uses).into_iter().flatten().map(String::as_str));
            let mut own = BTreeMap::new();
            for layer in definitions.layers(base) {
                own.extend(
                    allowed(&layer.definition.requires, catalog, &layer.origin)?.into_iter().map(|it| (it.axis, it)),
                );
                check_when(&layer.definition, catalog, &layer.origin)?;
            }
            // To go with some values of an axis is to be multiplied by it.
            uses.extend(own.keys());
            requires.extend(own.into_values());
            merged.push(Merged::new(definitions, base, catalog));
        }
        Ok(Self { axis, value, at, bases, uses, requires, label: definitions.label(value), merged, definitions })
    }

    pub fn key(&self) -> (&'a str, &'a str) {
        (self.axis, self.value)
    }

    pub fn title(&self) -> String {
        title(self.axis, self.value)
    }

    fn parts(&self, facts: &[(&str, &str)]) -> Vec<Part> {
        let part = |(base, merged): (&&str, &Merged<'_>)| Part {
            axis: self.axis.to_owned(),
            value: (*base).to_owned(),
            definition: merged.given(facts),
        };
        self.bases.iter().zip(&self.merged).map(part).collect()
    }
}

/// `path` leads from the listed value to the one whose bases are wanted.
fn collect_bases<'a>(
    axis: &'a Axis,
    name: &str,
    path: &mut Vec<&'a str>,
    bases: &mut Vec<&'a str>,
) -> Result<(), ConfigError> {
    let value = path[path.len() - 1];
    if let Some(layer) = axis.layers(value).filter(|layer| layer.definition.extends.is_some()).last() {
        for typed in layer.definition.extends.iter().flatten() {
            let at = layer.origin.source.at(typed.span());
            let base = axis.value(name, typed.get_ref(), &at)?;
            if path.contains(&base) {
                return Err(ConfigError::new(format!("`{base}` extends itself"))
                    .at(&at)
                    .help("remove one `extends` of the circle"));
            }
            if !bases.contains(&base) {
                path.push(base);
                collect_bases(axis, name, path, bases)?;
                path.pop();
            }
        }
    }
    bases.push(value);
    Ok(())
}

fn check_when(definition: &Definition, catalog: &Catalog, origin: &Location) -> Result<(), ConfigError> {
    for (name, cases) in definition.when.iter().filter(|(name, _)| !FACTS.contains(&name.get_ref().as_str())) {
        allowed(&[(name.clone(), cases.keys().cloned().collect())].into(), catalog, origin)?;
    }
    Ok(())
}

pub fn tool(catalog: &Catalog, name: &str, host: Platform) -> Part {
    let merged = catalog.axes.get(TOOLS).map(|axis| Merged::new(axis, name, catalog));
    let definition = merged.map(|merged| merged.given(&[("host", host.names().name)])).unwrap_or_default();
    Part { axis: TOOLS.to_owned(), value: name.to_owned(), definition }
}

/// `values` starts with the platform.
pub fn variant(values: &[&Listed<'_>], host: Platform) -> Result<Variant, ConfigError> {
    let platform = values[0].value.parse().map_err(|message: String| ConfigError::new(message).at(&values[0].at))?;
    let mut facts: Vec<(&str, &str)> =
        values.iter().flat_map(|it| it.bases.iter().map(|base| (it.axis, *base))).collect();
    facts.push(("host", host.names().name));
    let mut parts: Vec<Part> = values[1..].iter().flat_map(|listed| listed.parts(&facts)).collect();

    // The sysroot follows the highest glibc floor of the platform and the SDKs.
    let own_floor = values[0].definitions.last(values[0].value, |it| &it.glibc);
    let floor = parts.iter().filter_map(|part| part.definition.glibc.as_ref()).chain(own_floor).max();
    let floor = floor.map(ToString::to_string).unwrap_or_default();
    facts.push(("glibc", &floor));
    parts.splice(0..0, values[0].parts(&facts));

    let labels = labels(values, &parts);
    let name = name(&labels);
    if !name.starts_with(|c: char| c.is_ascii_alphanumeric())
        || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    {
        let error = ConfigError::new(format!("`{name}` cannot name a variant")).at(&values[values.len() - 1].at);
        return Err(error.help("give its values a `label` of letters, digits, `.`, `_` and `-`"));
    }
    add_components(&mut parts, &name)?;
    let axes = values[1..].iter().map(|listed| (listed.axis.to_owned(), listed.value.to_owned())).collect();
    let labels = labels.into_iter().map(|(axis, label)| (axis.to_owned(), label.to_owned())).collect();
    Ok(Variant { needs: Needs::of(platform, &parts), name, platform, axes, labels, parts, notice: None })
}

/// Each axis's label. A value that another names as its default adds none.
fn labels<'a>(values: &[&'a Listed<'_>], parts: &[Part]) -> Vec<(&'a str, &'a str)> {
    let is_default = |it: &Listed<'_>| {
        parts.iter().any(|part| part.definition.defaults.get(it.axis).is_some_and(|value| value == it.value))
    };
    values.iter().map(|listed| (listed.axis, if is_default(listed) { "" } else { listed.label.as_str() })).collect()
}

/// A label may give another axis's a place inside itself, as `gpu-{cuda}-mkl` does.
fn name(labels: &[(&str, &str)]) -> String {
    let words: Vec<&str> = labels.iter().flat_map(|(_, label)| label.split('-')).collect();
    let placed: Vec<&str> = words.iter().filter_map(|word| word.strip_prefix('{')?.strip_suffix('}')).collect();
    let label_of = |axis: &str| labels.iter().find(|(name, _)| *name == axis).map_or("", |(_, label)| label);
    let own = labels.iter().filter(|(axis, _)| !placed.contains(axis)).flat_map(|(_, label)| label.split('-'));
    let filled = own.map(|word| word.strip_prefix('{').and_then(|word| word.strip_suffix('}')).map_or(word, label_of));
    text::join(filled.filter(|word| !word.is_empty()), "-")
}

/// Any value may ask for a component, and the value that defines it then brings it.
fn add_components(parts: &mut [Part], variant: &str) -> Result<(), ConfigError> {
    let wanted = text::unique(parts.iter().flat_map(|part| part.definition.components.iter().flatten()).cloned());
    for name in &wanted {
        let Some(part) = parts.iter_mut().find(|part| part.definition.component.contains_key(name)) else {
            if parts.iter().any(|part| part.definition.path.is_some() || part.definition.url.is_some()) {
                continue;
            }
            let known = text::join(parts.iter().flat_map(|part| part.definition.component.keys()), ", ");
            let known = if known.is_empty() { "none".to_owned() } else { known };
            return Err(ConfigError::new(format!("the SDK of {variant} has no component `{name}` (it has: {known})"))
                .help(
                    "ask for it only on the values that have it, or give this toolkit the `path` of a full install",
                ));
        };
        let definition = Arc::make_mut(&mut part.definition);
        let component = definition.component[name].clone();
        fn add<T>(list: &mut Option<Vec<T>>, more: Option<Vec<T>>) {
            list.get_or_insert_default().extend(more.into_iter().flatten());
        }
        if definition.path.is_none() && definition.url.is_none() {
            add(&mut definition.packages, component.packages);
        }
        add(&mut definition.tools, component.tools);
        add(&mut definition.runtime_libs, component.runtime_libs);
        add(&mut definition.wheels, component.wheels);
        add(&mut definition.wheel_dirs, component.wheel_dirs);
        definition.env.extend(component.env);
        (definition.cc, definition.cxx) =
            (component.cc.or(definition.cc.take()), component.cxx.or(definition.cxx.take()));
    }
    Ok(())
}
