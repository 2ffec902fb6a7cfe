//! One variant on one platform, and the definitions that it is made of.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::needs::Needs;
use super::platform::Platform;
use crate::config::definition::{Arch, Definition};
use crate::sys::error::ConfigError;
use crate::sys::text;

pub struct Variant {
    pub name: String,
    pub platform: Platform,
    pub axes: BTreeMap<String, String>,
    pub labels: BTreeMap<String, String>,
    /// The platform, then each value after those that it extends.
    pub parts: Vec<Part>,
    pub needs: Needs,
    /// If it is deprecated, a sentence that says so and lacks only its name.
    pub notice: Option<String>,
}

/// A value's definition as it holds for one variant.
pub struct Part {
    pub axis: String,
    pub value: String,
    pub definition: Arc<Definition>,
}

impl Part {
    pub fn title(&self) -> String {
        super::resolve::title(&self.axis, &self.value)
    }

    /// The table of `matrix.toml` that overlays it.
    pub fn table(&self) -> String {
        let quote = if self.value.contains('.') { "\"" } else { "" };
        format!("[variants.{}.{quote}{}{quote}]", self.axis, self.value)
    }

    pub fn is_platform(&self) -> bool {
        self.axis == "platform"
    }
}

pub fn glob(typed: &str) -> Result<glob::Pattern, ConfigError> {
    glob::Pattern::new(&typed.trim().to_lowercase())
        .map_err(|error| ConfigError::new(format!("`{typed}` is no glob: {}", error.msg)))
}

/// As `Variant::matches`, for a variant of which only the name is known.
pub fn name_matches(name: &str, glob: &glob::Pattern) -> bool {
    let short = name.split_once('-').map_or(name, |(_, rest)| rest);
    [name, short, &short.replace('-', "")].iter().any(|name| glob.matches(&name.to_lowercase()))
}

/// The value of the longest glob that matches the variant.
pub fn most_exact<'a, T>(table: &'a [(glob::Pattern, T)], variant: &Variant) -> Option<&'a T> {
    let matching = table.iter().filter(|(glob, _)| variant.matches(glob));
    matching.max_by_key(|(glob, _)| glob.as_str().replace('*', "").len()).map(|(_, value)| value)
}

/// The architectures to build for: those of the `sm` value, or else of all values.
pub(super) fn archs(parts: &[Part]) -> Vec<Arch> {
    let one = parts.iter().any(|part| part.axis == "sm");
    let parts = parts.iter().filter(|part| !one || part.axis == "sm");
    let mut archs = text::unique(parts.flat_map(|part| part.definition.archs.iter().flatten().copied()));
    archs.sort();
    archs
}

impl Variant {
    /// The name of its stage, and of all else that one platform's build owns.
    pub fn id(&self) -> String {
        format!("{}-{}", self.platform, self.name)
    }

    pub fn has(&self, axis: &str, value: &str) -> bool {
        if axis == "platform" {
            self.platform.names().name == value
        } else {
            self.axes.get(axis).is_some_and(|own| own == value)
        }
    }

    /// Whether `glob` matches its name or, with a toolkit, its short forms `cu101-mkl` and `cu101mkl`.
    pub fn matches(&self, glob: &glob::Pattern) -> bool {
        let name = self.name.to_lowercase();
        let short = self.labels.get("cuda").and_then(|label| name.find(label.as_str())).map(|at| &name[at..]);
        glob.matches(&name) || short.is_some_and(|short| glob.matches(short) || glob.matches(&short.replace('-', "")))
    }

    /// A list key, added up across the parts.
    pub fn all<'a, T: 'a>(
        &'a self,
        key: impl Fn(&'a Definition) -> &'a Option<Vec<T>> + 'a,
    ) -> impl Iterator<Item = &'a T> {
        self.parts.iter().flat_map(move |part| key(&part.definition).iter().flatten())
    }

    /// A single key, as the last part that sets it has it.
    pub fn last<'a, T>(&'a self, key: impl Fn(&'a Definition) -> &'a Option<T>) -> Option<(&'a T, &'a Part)> {
        self.parts.iter().rev().find_map(|part| Some((key(&part.definition).as_ref()?, part)))
    }

    pub fn archs(&self) -> Vec<Arch> {
        archs(&self.parts)
    }

    pub fn runtime_libs(&self) -> Vec<&str> {
        text::unique(self.all(|it| &it.runtime_libs).map(|name| name.0.as_str()))
    }

    pub fn runtime_env(&self) -> BTreeMap<String, String> {
        self.variables(|it| &it.runtime_env)
    }

    pub fn image_env(&self) -> BTreeMap<String, String> {
        self.variables(|it| &it.image_env)
    }

    fn variables(&self, key: fn(&Definition) -> &BTreeMap<String, String>) -> BTreeMap<String, String> {
        let expand =
            |part: &Part, (name, text): (&String, &String)| (name.clone(), text.replace("{value}", &part.value));
        self.parts.iter().flat_map(|part| key(&part.definition).iter().map(move |pair| expand(part, pair))).collect()
    }

    /// The variables that name an SDK's folder. Loaders look below them too.
    pub fn sdk_variables(&self) -> Vec<&str> {
        let pairs = self.parts.iter().flat_map(|part| &part.definition.env);
        text::unique(pairs.filter(|(_, value)| *value == "{sdk}").map(|(name, _)| name.as_str()))
    }
}
