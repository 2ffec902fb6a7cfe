//! The settings that are the same for all variants, and that depend on neither the core's name nor its version.
//!
//! The core is the native library that is released. A destination is a place to publish to, and a loader is a generated
//! package that picks a variant at run time.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::ci::CiSettings;
use super::core::CoreSettings;
use super::destination::DestinationSettings;
use super::python::PythonSettings;
use super::retirement::SUPPORTED_AXES;
use crate::config::Config;
use crate::config::matrix::AxisList;
use crate::config::support::{AxisSupportTable, SupportTable};
use crate::sys::digest::Sha256;
use crate::sys::error::{ConfigError, Source};

/// The tables of `matrix.toml` other than the matrix and the formats, checked and with their defaults filled in.
#[derive(Debug)]
pub struct Settings {
    /// The directory of `matrix.toml`, with symlinks resolved. Relative paths start here.
    pub root: PathBuf,
    pub matrix_file: MatrixText,
    /// The path of `matrix.lock`.
    pub lock_path: PathBuf,
    /// A digest that changes with any text that defines the matrix.
    pub fingerprint: Sha256,
    pub core: CoreSettings,
    pub python: PythonSettings,
    /// A URL or a directory that holds the conda channels, in place of the public host.
    pub sdk_mirror: Option<String>,
    /// The conda channel of a package spec that names none.
    pub sdk_channel: String,
    /// The `[publish]` tables, sorted by name. The built-in `local` is not among them.
    pub destinations: Vec<DestinationSettings>,
    /// How published files are signed, if they are.
    pub signing: Option<Signing>,
    pub frontends: Vec<Frontend>,
    pub ci: CiSettings,
    /// The support policy of each axis that has one.
    policies: BTreeMap<&'static str, SupportPolicy>,
}

/// `matrix.toml` as a text, for `prune`, which edits it in place.
#[derive(Debug)]
pub struct MatrixText {
    pub path: PathBuf,
    pub source: Arc<Source>,
    /// Where each line of `[matrix]` is in the text.
    pub lists: Vec<ListSpans>,
}

/// Where one axis's list of values is written.
#[derive(Debug)]
pub struct ListSpans {
    pub axis: String,
    /// The span of the key.
    pub key: Range<usize>,
    pub items: Vec<ItemSpan>,
}

/// Where one value of a list is written.
#[derive(Debug)]
pub struct ItemSpan {
    /// The value that is meant, however it is spelt there.
    pub value: String,
    pub span: Range<usize>,
}

/// The settings of `[sign]`.
#[derive(Debug)]
pub struct Signing {
    /// The gpg key that signs. Without one, gpg's default key does.
    pub key: Option<String>,
}

/// One of the project's own packages, which is built on top of the loaders and published with them.
#[derive(Debug)]
pub struct Frontend {
    pub name: String,
    /// The program that builds it, and its arguments.
    pub command: Vec<String>,
    /// Globs of the wheels, jars and POMs that the command makes.
    pub artifacts: Vec<String>,
}

/// The rules that decide how long the versions of one axis are kept. A rule that is `None` does not apply.
#[derive(Clone, Copy, Debug, Default)]
pub struct SupportPolicy {
    /// How many major versions are kept.
    pub majors: Option<u32>,
    /// Whether only the newest minor version of each major is kept.
    pub latest_minor: bool,
    /// For how many months a version is kept after the next one is released.
    pub transition_months: Option<u32>,
    /// How many months lie between a version's deprecation and its removal.
    pub notice_months: Option<u32>,
}

impl Settings {
    pub fn new(config: &Config) -> Result<Self, ConfigError> {
        let file = &config.file;
        let mut destinations = Vec::new();
        for (name, table) in &file.publish {
            destinations.push(DestinationSettings::new(config, &name.value, table, &config.at(name))?);
        }
        let mut frontends = Vec::new();
        for (name, table) in &file.frontend {
            frontends.push(Frontend {
                name: name.clone(),
                command: table.command.clone(),
                artifacts: table.artifacts.clone(),
            });
        }
        let policies = [&file.support.cuda, &file.support.cudnn].map(|axis| SupportPolicy::new(axis, &file.support));
        Ok(Self {
            root: config.root.clone(),
            matrix_file: MatrixText {
                path: config.path.clone(),
                source: Arc::clone(&config.source),
                lists: file.matrix.axes.iter().map(|list| ListSpans::new(config, list)).collect(),
            },
            lock_path: config.path.with_extension("lock"),
            fingerprint: config.fingerprint(),
            core: CoreSettings::new(config)?,
            python: PythonSettings::new(config)?,
            sdk_mirror: file.sdk.mirror.clone(),
            sdk_channel: file.sdk.channel.clone().unwrap_or_else(|| "conda-forge".to_owned()),
            ci: CiSettings::new(config, &destinations)?,
            destinations,
            signing: file.sign.as_ref().map(|table| Signing { key: table.key.clone() }),
            frontends,
            policies: SUPPORTED_AXES.into_iter().zip(policies).collect(),
        })
    }

    /// Returns the support policy of `axis`. An axis other than `cuda` and `cudnn` gets a policy with no rules.
    pub fn policy(&self, axis: &str) -> SupportPolicy {
        self.policies.get(axis).copied().unwrap_or_default()
    }

    /// Returns the destination that `--to` or `--from` names, which may be `local`.
    pub fn destination(&self, name: &str) -> Result<DestinationSettings, ConfigError> {
        let local = DestinationSettings::local();
        let all = || self.destinations.iter().chain([&local]);
        match all().find(|destination| destination.name == name) {
            Some(destination) => Ok(destination.clone()),
            None => Err(ConfigError::new(format!("matrix.toml has no [publish.{name}]"))
                .suggest(name, all().map(|destination| &destination.name))),
        }
    }
}

impl ListSpans {
    /// Records the spans of one line of `[matrix]`. Aliases are resolved, and an unknown value is kept as it was typed.
    fn new(config: &Config, list: &AxisList) -> Self {
        let axis = config.catalog.axes.get(&list.axis.value);
        let mut items = Vec::new();
        for typed in &list.values {
            let value = axis.and_then(|axis| axis.find(&typed.value)).unwrap_or(&typed.value);
            items.push(ItemSpan { value: value.to_owned(), span: typed.span.clone() });
        }
        Self { axis: list.axis.value.clone(), key: list.axis.span.clone(), items }
    }
}

impl SupportPolicy {
    /// Takes each rule from the axis's own table, or else from the top level of `[support]`.
    fn new(axis: &AxisSupportTable, shared: &SupportTable) -> Self {
        Self {
            majors: axis.majors.or(shared.majors),
            latest_minor: axis.latest_minor.or(shared.latest_minor).unwrap_or(false),
            transition_months: axis.transition_months.or(shared.transition_months),
            notice_months: axis.notice_months.or(shared.notice_months),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::plan::test_util::plan;

    #[test]
    fn an_axis_overrides_the_shared_policy_rule_by_rule() {
        let settings = plan("[support]\nmajors = 2\nnotice-months = 6\n[support.cudnn]\nmajors = 1").settings;
        assert_eq!(settings.policy("cuda").majors, Some(2));
        assert_eq!(settings.policy("cudnn").majors, Some(1));
        assert_eq!(settings.policy("cudnn").notice_months, Some(6));
    }
}
