//! Guesses from the names of a crate's Cargo features which of them turn on which backend: CUDA, cuDNN or MKL.

use cargo_metadata::Package;

use std::collections::BTreeMap;

use crate::project::dependencies::Features;
use crate::project::python::pyproject::Maturin;

/// How many levels of features that turn on others are followed. The limit also ends a cycle.
const MOST_LEVELS: usize = 16;

/// A crate's `[features]` table: each feature, and what it turns on.
type FeatureTable = BTreeMap<String, Vec<String>>;

/// What a feature turns on, in terms of the built-in axis values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum FeatureKind {
    Cudnn,
    Gpu,
    Mkl,
}

impl FeatureKind {
    /// Guesses the kind from the words of a feature's name. A feature that turns something off, such as `no-cuda`, has
    /// no kind.
    fn of(feature: &str) -> Option<Self> {
        let lower_case = feature.to_lowercase();
        let words: Vec<&str> = lower_case.split(|c: char| !c.is_ascii_alphabetic()).collect();
        let has_any = |wanted: &[&str]| words.iter().any(|word| wanted.contains(word));
        if has_any(&["no", "without", "disable"]) {
            None
        } else if has_any(&["cudnn"]) {
            Some(Self::Cudnn)
        } else if has_any(&["cuda", "gpu", "nvidia"]) {
            Some(Self::Gpu)
        } else if has_any(&["mkl"]) {
            Some(Self::Mkl)
        } else {
            None
        }
    }
}

/// The features that every variant is built with.
#[derive(Debug)]
pub(super) struct CommonFeatures {
    pub all: Features,
    /// Whether `[core]` has to list them, as the project's own settings would turn a backend on.
    pub must_be_listed: bool,
}

impl CommonFeatures {
    /// Takes the backends out of a package's default features and, for an extension module, out of `maturin`'s.
    pub fn of(package: &Package, maturin: Option<&Maturin>) -> Self {
        let table = &package.features;
        let mut asked = maturin.map(Maturin::features).unwrap_or_default();
        if maturin.is_some_and(|maturin| maturin.all_features) {
            asked.extend(table.keys().cloned());
        }
        let mut all = Features { default: true, named: without_backends(table, &asked) };
        let mut must_be_listed = all.named.len() < asked.len();
        if maturin.is_some_and(|maturin| maturin.no_default_features) {
            all.default = false;
        } else if let Some(defaults) = defaults_without_backends(table) {
            all.default = false;
            must_be_listed |= !defaults.is_empty();
            all.named.extend(defaults.into_iter().map(str::to_owned));
        }
        Self { all, must_be_listed }
    }
}

/// Returns the most likely feature of this kind. It prefers a name that contains `cuda`, then a feature that is more
/// than an optional dependency, then the shortest name.
pub(super) fn best_feature(features: &FeatureTable, kind: FeatureKind) -> Option<&str> {
    let candidates = features.keys().map(String::as_str).filter(|name| FeatureKind::of(name) == Some(kind));
    candidates.min_by_key(|name| (!name.contains("cuda"), is_implicit(features, name), name.len()))
}

/// Checks whether the feature `name` only stands for the optional dependency of that name.
fn is_implicit(features: &FeatureTable, name: &str) -> bool {
    features[name] == [format!("dep:{name}")]
}

/// Returns the default features that turn on no backend, or `None` if that is all of them, so that the defaults can
/// stay on.
fn defaults_without_backends(features: &FeatureTable) -> Option<Vec<&str>> {
    let defaults = features.get("default")?;
    let mut kept: Vec<&str> = defaults.iter().map(String::as_str).collect();
    kept.retain(|name| !turns_on_backend(features, name, MOST_LEVELS));
    if kept.len() < defaults.len() { Some(kept) } else { None }
}

/// Returns those of the features `named` that turn on no backend.
fn without_backends(features: &FeatureTable, named: &[String]) -> Vec<String> {
    named.iter().filter(|name| !turns_on_backend(features, name, MOST_LEVELS)).cloned().collect()
}

/// Checks whether the feature `name` is a backend's, or turns one on through at most `levels` levels of other features.
fn turns_on_backend(features: &FeatureTable, name: &str, levels: usize) -> bool {
    if FeatureKind::of(name).is_some() {
        return true;
    }
    let Some(turned_on) = features.get(name) else { return false };
    levels > 0 && turned_on.iter().any(|other| turns_on_backend(features, other, levels - 1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn table(text: &str) -> FeatureTable {
        toml::from_str(text).unwrap()
    }

    #[test]
    fn a_kind_is_recognised_by_a_complete_word_unless_it_is_negated() {
        assert_eq!(FeatureKind::of("use-NVIDIA"), Some(FeatureKind::Gpu));
        assert_eq!(FeatureKind::of("cuda12"), Some(FeatureKind::Gpu));
        assert_eq!(FeatureKind::of("cuda_cudnn"), Some(FeatureKind::Cudnn));
        assert_eq!(FeatureKind::of("intel-mkl"), Some(FeatureKind::Mkl));
        assert_eq!(FeatureKind::of("wgpu"), None);
        assert_eq!(FeatureKind::of("no-cuda"), None);
    }

    #[test]
    fn the_best_feature_names_cuda_is_explicit_and_is_short() {
        let features = table("gpu = []\ncuda = ['dep:cuda']\nwith-cuda = []\ncuda-debugging = []");
        assert_eq!(best_feature(&features, FeatureKind::Gpu), Some("with-cuda"));
        assert_eq!(best_feature(&features, FeatureKind::Mkl), None);
    }

    #[test]
    fn a_default_feature_is_left_out_if_it_leads_to_a_backend() {
        let features = table("default = ['std', 'fast']\nstd = []\nfast = ['blas']\nblas = ['mkl']\nmkl = []");
        assert_eq!(defaults_without_backends(&features), Some(vec!["std"]));
        assert_eq!(defaults_without_backends(&table("default = ['cuda']\ncuda = []")), Some(Vec::new()));
    }

    #[test]
    fn defaults_without_a_backend_stay_on_even_if_they_form_a_cycle() {
        assert_eq!(defaults_without_backends(&table("default = ['a']\na = ['b']\nb = ['a']")), None);
        assert_eq!(defaults_without_backends(&table("cuda = []")), None);
    }
}
