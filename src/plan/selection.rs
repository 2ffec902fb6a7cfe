//! Selects variants by the patterns that users type, and explains a pattern that selects none.
//!
//! A dropped variant is one that only earlier releases have, because `prune` removed its CUDA or cuDNN version.

use super::platform::Platform;
use super::retirement::Dropped;
use super::variant::Variant;
use crate::model::variant_name::VariantGlob;
use crate::sys::error::{ConfigError, Location};
use crate::sys::text;

/// The platforms that `--platform` selects.
#[derive(Clone, Copy, Debug)]
pub enum Platforms {
    One(Platform),
    All,
}

impl Platforms {
    pub fn contains(self, platform: Platform) -> bool {
        match self {
            Self::One(own) => own == platform,
            Self::All => true,
        }
    }
}

/// The variants that a pattern may name.
#[derive(Clone, Copy, Debug)]
pub struct Choices<'a> {
    pub variants: &'a [Variant],
    pub dropped: &'a [Dropped],
}

impl<'a> Choices<'a> {
    /// Returns the variants on `platforms` that any of the patterns matches, or with no patterns all of them.
    ///
    /// Each pattern must match a variant there, and the result is never empty.
    pub fn select(self, patterns: &[String], platforms: Platforms) -> Result<Vec<&'a Variant>, ConfigError> {
        let mut globs = Vec::new();
        for typed in patterns {
            globs.push(self.command_line_glob(typed, platforms)?);
        }
        let mut selected: Vec<&Variant> = self.variants.iter().collect();
        selected.retain(|variant| platforms.contains(variant.platform));
        if !globs.is_empty() {
            selected.retain(|variant| globs.iter().any(|glob| variant.matches(glob)));
        }
        if selected.is_empty() {
            return Err(on_other_platforms("the matrix has no variant", self.variants.iter()));
        }
        Ok(selected)
    }

    /// Parses a pattern of `--variant`, which must match a variant that can be built for `platforms`.
    fn command_line_glob(self, typed: &str, platforms: Platforms) -> Result<VariantGlob, ConfigError> {
        let glob = VariantGlob::new(typed)?;
        let matching: Vec<&Variant> = self.variants.iter().filter(|variant| variant.matches(&glob)).collect();
        if matching.iter().any(|variant| platforms.contains(variant.platform)) {
            return Ok(glob);
        }
        if !matching.is_empty() {
            return Err(on_other_platforms(&format!("`{typed}` is not built"), matching.into_iter()));
        }
        match self.dropped.iter().find(|dropped| glob.matches_name(&dropped.name)) {
            Some(dropped) => Err(ConfigError::new(format!("{} {}", dropped.name, dropped.reason()))
                .help("build it from that release's sources")),
            None => Err(self.no_match(typed)),
        }
    }

    /// Parses a pattern in `matrix.toml`. It must match a current or a dropped variant, so `prune` never breaks one.
    pub fn config_glob(self, typed: &str) -> Result<VariantGlob, ConfigError> {
        let glob = VariantGlob::new(typed)?;
        let matches_current = self.variants.iter().any(|variant| variant.matches(&glob));
        if matches_current || self.dropped.iter().any(|dropped| glob.matches_name(&dropped.name)) {
            return Ok(glob);
        }
        Err(self.no_match(typed))
    }

    /// Parses the patterns of a `variants` key, each by [`Self::config_glob`].
    pub fn filter(self, patterns: &[Located]) -> Result<Vec<VariantGlob>, ConfigError> {
        patterns.iter().map(|typed| self.config_glob(&typed.text).map_err(|error| error.at(&typed.at))).collect()
    }

    /// Builds the error for a pattern that matches nothing. For a prefix such as `gpu`, it suggests the glob `gpu-*`.
    fn no_match(self, typed: &str) -> ConfigError {
        let error = ConfigError::new(format!("no variant matches `{typed}`"));
        let family = format!("{}-*", typed.trim().trim_end_matches('-'));
        if VariantGlob::new(&family).is_ok_and(|glob| self.variants.iter().any(|variant| variant.matches(&glob))) {
            return error.help(format!("did you mean `'{family}'`?"));
        }
        error.suggest(typed, text::unique(self.variants.iter().map(|variant| &variant.name)))
    }
}

/// Returns the error for variants that exist, but not on the selected platform.
fn on_other_platforms<'a>(problem: &str, variants: impl Iterator<Item = &'a Variant>) -> ConfigError {
    let platforms = text::join(text::unique(variants.map(|variant| variant.platform)), " or ");
    ConfigError::new(format!("{problem} for this platform"))
        .help(format!("pass --platform {platforms}, or list it in `platform`"))
}

/// A text from `matrix.toml` that can only be checked later, with the place that an error will point at.
#[derive(Clone, Debug)]
pub struct Located {
    pub text: String,
    pub at: Location,
}

/// Values by variant pattern, as in `[image] base` and `[ci] gpu-runner`.
#[derive(Debug)]
pub struct ByVariant<T>(Vec<(VariantGlob, T)>);

impl<T> ByVariant<T> {
    /// Parses a table whose keys are patterns, each by [`Choices::config_glob`].
    pub fn new<'k>(table: impl IntoIterator<Item = (&'k str, T)>, choices: Choices<'_>) -> Result<Self, ConfigError> {
        let mut entries = Vec::new();
        for (typed, value) in table {
            entries.push((choices.config_glob(typed)?, value));
        }
        Ok(Self(entries))
    }

    /// Returns the value of the most specific pattern that matches `variant`.
    pub fn get(&self, variant: &Variant) -> Option<&T> {
        let matching = self.0.iter().filter(|(glob, _)| variant.matches(glob));
        matching.max_by_key(|(glob, _)| glob.specificity()).map(|(_, value)| value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::Plan;
    use crate::plan::test_util::{names, plan, variant};
    use crate::sys::error::Diagnostic;

    const ARM: Platforms = Platforms::One(Platform::LinuxAarch64);

    fn matrix() -> Plan {
        plan("[matrix]\nbackend = ['cpu', 'gpu']\ncuda = [10.1, 12.9]\nplatform = ['linux-x86_64', 'linux-aarch64']")
    }

    fn help(pattern: &str, platforms: Platforms) -> Vec<String> {
        Diagnostic::from(matrix().select(&[pattern.to_owned()], platforms).unwrap_err()).help
    }

    #[test]
    fn patterns_and_the_platform_narrow_the_matrix() {
        let plan = matrix();
        assert_eq!(names(plan.select(&[], ARM).unwrap()), ["cpu"]);
        assert_eq!(names(plan.select(&["cu129".to_owned()], Platforms::All).unwrap()), ["gpu-cu129"]);
    }

    #[test]
    fn a_backend_suggests_the_glob_of_its_variants_rather_than_a_similar_name() {
        assert_eq!(help("gpu", Platforms::All), ["did you mean `'gpu-*'`?"]);
        assert_eq!(help("cpo", Platforms::All), ["did you mean `cpu`?"]);
    }

    #[test]
    fn a_variant_of_another_platform_names_that_platform() {
        assert_eq!(help("gpu-*", ARM), ["pass --platform linux-x86_64, or list it in `platform`"]);
    }

    #[test]
    fn the_most_specific_pattern_of_a_table_wins() {
        let plan = matrix();
        let table = ByVariant::new([("gpu-cu101", 3), ("*", 1), ("gpu-*", 2)], plan.choices()).unwrap();
        let values = ["cpu", "gpu-cu129", "gpu-cu101"].map(|name| table.get(variant(&plan, name)).copied());
        assert_eq!(values, [Some(1), Some(2), Some(3)]);
    }
}
