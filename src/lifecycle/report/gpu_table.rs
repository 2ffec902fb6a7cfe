//! The report's table of GPUs, and of the variant that each gets with each driver.
//!
//! A variant is one build of the library, such as `gpu-cu129`. A GPU "gets" the one that is chosen at run time on a
//! host with that GPU.

use serde::Serialize;

use crate::lifecycle::gpus;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::known_values::KnownGpu;
use crate::plan::variant::Variant;
use crate::sys::version::NumericVersion;

/// Consecutive GPUs of one generation that get the same variants.
#[derive(Debug, Serialize)]
pub struct GpuRow<'a> {
    generation: String,
    /// Their compute capabilities, as in `3.0, 3.5`.
    capabilities: String,
    /// What they get, with the newest driver first.
    steps: Vec<DriverStep<'a>>,
}

/// The variant that a GPU gets from one driver version on.
#[derive(Debug, PartialEq, Serialize)]
struct DriverStep<'a> {
    driver: NumericVersion,
    variant: &'a VariantName,
    /// Whether the variant is deprecated. Only such a variant has a `notice`, the warning that its users see.
    deprecated: bool,
}

/// Returns the rows for all known GPUs, the oldest first. A matrix without GPU variants has none.
pub fn rows(plan: &Plan) -> Vec<GpuRow<'_>> {
    let variants: Vec<&Variant> = plan.variants.iter().filter(|variant| variant.needs.gpu.is_some()).collect();
    if variants.is_empty() {
        return Vec::new();
    }
    let mut rows: Vec<GpuRow<'_>> = Vec::new();
    for gpu in plan.known_values.gpus() {
        let steps = driver_steps(&variants, &gpu);
        match rows.last_mut() {
            Some(row) if row.generation == gpu.generation && row.steps == steps => {
                row.capabilities += &format!(", {}", gpu.capability);
            }
            _ => rows.push(GpuRow { generation: gpu.generation, capabilities: gpu.capability.to_string(), steps }),
        }
    }
    rows
}

/// Returns the variant that `gpu` gets from each driver version on, with the newest driver first.
fn driver_steps<'a>(variants: &[&'a Variant], gpu: &KnownGpu) -> Vec<DriverStep<'a>> {
    let mut steps = Vec::new();
    for range in gpus::driver_ranges(variants, gpu).into_iter().rev() {
        let variant = range.variant;
        let deprecated = variant.notice.is_some();
        steps.push(DriverStep { driver: range.oldest_driver, variant: &variant.name, deprecated });
    }
    steps
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::test_util::plan;

    #[test]
    fn gpus_share_a_row_only_if_their_generation_and_their_variants_are_the_same() {
        let plan = plan("[matrix]\nbackend = 'gpu'\ncuda = [10.1, 11.8]");
        let rows = rows(&plan);
        let capabilities: Vec<&str> = rows[..3].iter().map(|row| row.capabilities.as_str()).collect();
        assert_eq!(capabilities, ["3.0", "3.5, 3.7", "5.0, 5.2"]);
        let variants: Vec<&str> = rows[1].steps.iter().map(|step| step.variant.as_str()).collect();
        assert_eq!(variants, ["gpu-cu118", "gpu-cu101"]);
    }

    #[test]
    fn a_matrix_without_gpu_variants_has_no_rows() {
        assert!(rows(&plan("")).is_empty());
    }
}
