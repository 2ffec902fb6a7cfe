//! Every known axis value: the built-in files, then the project's `variants/`, then `[variants]`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;
use include_dir::{Dir, include_dir};

use super::definition::Definition;
use super::matrix::Overlays;
use super::parse::parse;
use crate::sys::error::{ConfigError, Location, Source};
use crate::sys::files;
use crate::sys::text_file;
use crate::sys::version::NumericVersion;

static BUILT_IN: Dir<'_> = include_dir!("$CARGO_MANIFEST_DIR/variants");

const BUILT_IN_NAME: &str = "<built in>";

/// The file of an axis whose keys every value starts from.
const DEFAULTS: &str = "_defaults";

pub struct Layer {
    pub definition: Definition,
    /// Where it starts. The spans in the definition point into the same file.
    pub origin: Location,
}

#[derive(Default)]
pub struct Axis {
    defaults: Vec<Layer>,
    values: BTreeMap<String, Vec<Layer>>,
}

#[derive(Default)]
pub struct Catalog {
    pub axes: BTreeMap<String, Axis>,
}

impl Catalog {
    pub fn built_in() -> Result<Self> {
        let mut catalog = Self::default();
        for file in BUILT_IN.dirs().flat_map(Dir::files) {
            let name = format!("{BUILT_IN_NAME}/variants/{}", file.path().display());
            let source = Arc::new(Source { name, text: file.contents_utf8().unwrap_or_default().to_owned() });
            catalog.add_file(file.path(), &source)?;
        }
        Ok(catalog)
    }

    pub fn load(root: &Path, overlays: Overlays, matrix: &Arc<Source>) -> Result<Self> {
        let mut catalog = Self::built_in()?;
        for axis in files::children(&root.join("variants"))? {
            for path in files::children(&axis)? {
                if path.extension().is_some_and(|extension| extension == "toml") && !files::name(&path).starts_with('.')
                {
                    catalog.add_file(&path, &text_file::read(&path)?)?;
                }
            }
        }
        for (axis, values) in overlays {
            for (value, definition) in values {
                catalog.add(axis.get_ref(), value.get_ref(), Layer { definition, origin: matrix.at(value.span()) })?;
            }
        }
        Ok(catalog)
    }

    fn add_file(&mut self, path: &Path, source: &Arc<Source>) -> Result<(), ConfigError> {
        let axis = path.parent().map(files::name).unwrap_or_default();
        let value = path.file_stem().unwrap_or_default().to_string_lossy();
        self.add(&axis, &value, Layer { definition: parse(source)?, origin: source.at(0..0) })
    }

    fn add(&mut self, axis: &str, value: &str, layer: Layer) -> Result<(), ConfigError> {
        for name in [axis, value] {
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c)) {
                let error = ConfigError::new(format!("`{name}` cannot name an axis or a value")).at(&layer.origin);
                return Err(error.help("use letters, digits, `.`, `_` and `-`"));
            }
        }
        let axis = self.axes.entry(axis.to_owned()).or_default();
        if value == DEFAULTS {
            axis.defaults.push(layer);
        } else {
            let known = axis.alias(value).unwrap_or(value).to_owned();
            axis.values.entry(known).or_default().push(layer);
        }
        Ok(())
    }

    /// The named axis, or an error at `at` that suggests one.
    pub fn axis(&self, name: &str, at: &Location) -> Result<&Axis, ConfigError> {
        let unknown = || ConfigError::new(format!("unknown axis `{name}`")).at(at).suggest(name, self.axes.keys());
        self.axes.get(name).ok_or_else(unknown)
    }
}

impl Axis {
    /// The values, versions in their order and words by the alphabet.
    pub fn values(&self) -> Vec<&str> {
        let mut values: Vec<&str> = self.values.keys().map(String::as_str).collect();
        values.sort_by_key(|value| value.parse::<NumericVersion>().ok());
        values
    }

    /// What defines `value`, lowest first.
    pub fn layers(&self, value: &str) -> impl Iterator<Item = &Layer> + use<'_> {
        self.defaults.iter().chain(self.values.get(value).into_iter().flatten())
    }

    pub fn is_built_in(&self, value: &str) -> bool {
        let first = self.values.get(value).and_then(|layers| layers.first());
        first.is_some_and(|layer| layer.origin.source.name.starts_with(BUILT_IN_NAME))
    }

    /// The key as the highest layer that has it sets it.
    pub fn last<'a, T>(&'a self, value: &str, key: impl Fn(&'a Definition) -> &'a Option<T>) -> Option<&'a T> {
        self.layers(value).filter_map(|layer| key(&layer.definition).as_ref()).last()
    }

    pub fn label(&self, value: &str) -> String {
        let label = self.last(value, |definition| &definition.label).map_or("{value}", String::as_str);
        label.replace("{value}", &value.replace('.', ""))
    }

    /// The value that `typed` is, or is an alias of.
    fn alias(&self, typed: &str) -> Option<&str> {
        let is_alias = |value: &&String| {
            let aliases = self.last(value, |definition| &definition.aliases);
            aliases.is_some_and(|aliases| aliases.iter().any(|alias| alias == typed))
        };
        self.values
            .get_key_value(typed)
            .map(|(value, _)| value)
            .or_else(|| self.values.keys().find(is_alias))
            .map(String::as_str)
    }

    /// The value that a person means by `typed`: also in capitals, as its label, or as `v10.1`.
    pub fn find(&self, typed: &str) -> Option<&str> {
        let lower = typed.trim().to_lowercase();
        let unprefixed = lower.strip_prefix('v').filter(|rest| rest.parse::<NumericVersion>().is_ok());
        let by_label = || self.values.keys().find(|value| !lower.is_empty() && self.label(value) == lower);
        self.alias(typed)
            .or_else(|| self.alias(unprefixed.unwrap_or(&lower)))
            .or_else(|| by_label().map(String::as_str))
    }

    /// As `find`, with an error at `at` that suggests a value.
    pub fn value(&self, axis: &str, typed: &str, at: &Location) -> Result<&str, ConfigError> {
        self.find(typed).ok_or_else(|| {
            let error = ConfigError::new(format!("unknown {axis} `{typed}`")).at(at);
            let Ok(version) = typed.parse::<NumericVersion>() else { return error.suggest(typed, self.values()) };
            match self.values().into_iter().rfind(|value| value.parse().is_ok_and(|value| version.refines(&value))) {
                Some(value) => error.help(format!("did you mean `{value}`? Its patch release is pinned by `packages`")),
                None => error.help(format!(
                    "use one of {}, or define it in variants/{axis}/{typed}.toml",
                    self.values().join(", ")
                )),
            }
        })
    }
}
