//! The sets of variants that users install together, so that the loader always has one to fall back on.

use super::variants_in;
use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::platform::Platform;
use crate::plan::variant::{Variant, by_preference};

/// Returns a platform's variants in a format, the most preferred first.
fn of_platform(plan: &Plan, format: Format, platform: Platform) -> Vec<&Variant> {
    by_preference(variants_in(plan, format).into_iter().filter(|variant| variant.platform == platform))
}

/// Returns the CPU variant of a platform that runs on the most hosts: `cpu`, or else the one that needs the least.
pub fn baseline(plan: &Plan, format: Format, platform: Platform) -> Option<&Variant> {
    let without_gpu = of_platform(plan, format, platform).into_iter().filter(|variant| variant.needs.gpu.is_none());
    without_gpu.min_by_key(|variant| {
        (variant.name.as_str() != "cpu", variant.needs.cpu_features.len(), variant.settings.runtime_libs.len())
    })
}

/// Returns whether `variant` cannot run on every host of its platform with nothing else installed.
fn needs_fallback(plan: &Plan, format: Format, variant: &Variant) -> bool {
    let needs_sdk = !variant.settings.runtime_libs.is_empty() && !plan.names.bundles(format);
    variant.needs.gpu.is_some() || !variant.needs.cpu_features.is_empty() || needs_sdk
}

/// Returns `variant` and, if it does not run everywhere, the [`baseline`] after it.
pub fn with_fallback<'a>(plan: &'a Plan, format: Format, variant: &'a Variant) -> Vec<&'a Variant> {
    let mut variants = vec![variant];
    if needs_fallback(plan, format, variant)
        && let Some(fallback) = baseline(plan, format, variant.platform)
        && fallback.name != variant.name
    {
        variants.push(fallback);
    }
    variants
}

/// Returns a platform's GPU variants, the most preferred first.
pub fn gpu_variants(plan: &Plan, format: Format, platform: Platform) -> Vec<&Variant> {
    of_platform(plan, format, platform).into_iter().filter(|variant| variant.needs.gpu.is_some()).collect()
}

/// Returns a platform's most preferred CPU variant, with its fallback.
pub fn best_for_cpu(plan: &Plan, format: Format, platform: Platform) -> Vec<&Variant> {
    let best = of_platform(plan, format, platform).into_iter().find(|variant| variant.needs.gpu.is_none());
    best.map(|variant| with_fallback(plan, format, variant)).unwrap_or_default()
}
