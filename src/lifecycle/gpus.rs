//! Which variant each generation of GPUs gets, by driver.

use crate::host::{Host, rule};
use crate::model::gpu::ComputeCapability;
use crate::plan::known_values::KnownGpu;
use crate::plan::variant::Variant;
use crate::sys::text;
use crate::sys::version::NumericVersion;

/// The GPU variant that a host gets from each driver on, the oldest driver first. The host lacks nothing else.
pub fn by_driver<'a>(variants: &[&'a Variant], gpu: ComputeCapability) -> Vec<(NumericVersion, &'a Variant)> {
    let variants: Vec<&Variant> = variants.iter().copied().filter(|variant| variant.needs.gpu.is_some()).collect();
    let mut drivers: Vec<&NumericVersion> =
        variants.iter().flat_map(|it| &it.needs.gpu).flat_map(|gpu| [&gpu.native_driver, &gpu.ptx_driver]).collect();
    drivers.sort();
    drivers.dedup();
    let best = |driver: &NumericVersion| {
        let host = Host {
            platform: variants.iter().map(|variant| variant.platform).min()?,
            glibc: variants.iter().map(|variant| variant.needs.glibc.clone()).max(),
            cpu_features: text::unique(variants.iter().flat_map(|variant| variant.needs.cpu_features.clone())),
            driver: Some(driver.clone()),
            gpus: vec![Some(gpu)],
        };
        Some((driver.clone(), *rule::choose(variants.iter().copied(), &host).fitting.first()?))
    };
    let mut steps: Vec<_> = drivers.into_iter().filter_map(best).collect();
    steps.dedup_by(|later, earlier| later.1.name == earlier.1.name);
    steps
}

/// `Kepler (3.0, 3.5)`, `Maxwell (5.0)`
pub fn named(gpus: &[KnownGpu]) -> String {
    let generations = gpus.chunk_by(|a, b| a.generation == b.generation);
    text::join(
        generations.map(|gpus| {
            format!("{} ({})", gpus[0].generation, text::join(gpus.iter().map(|gpu| gpu.capability), ", "))
        }),
        ", ",
    )
}
