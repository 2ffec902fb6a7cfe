//! Finds the GPUs and drivers that are worse off once some variants are gone.
//!
//! A GPU "gets" the variant that is chosen at run time on a host with that GPU. A retired variant is one that is being
//! deprecated or dropped, and its successor is the remaining variant that its users are advised to move to.

use serde::Serialize;

use super::gpus::driver_ranges;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::known_values::KnownGpu;
use crate::plan::retirement;
use crate::plan::variant::Variant;
use crate::sys::version::NumericVersion;

/// What the owners of each GPU lose. This is also its public JSON form.
#[derive(Debug, Default, Serialize)]
pub struct GpuLosses {
    /// The GPUs that no longer get a GPU variant with any driver.
    pub lost_gpus: Vec<KnownGpu>,
    /// The GPUs that need a newer driver than before.
    pub lost_drivers: Vec<LostDrivers>,
    /// The GPUs whose variant is retired, and that cannot run its successor.
    pub moved_gpus: Vec<MovedGpu>,
}

/// A range of drivers with which some GPUs no longer get a GPU variant.
#[derive(Debug, Serialize)]
pub struct LostDrivers {
    pub gpus: Vec<KnownGpu>,
    /// The oldest driver that worked before.
    pub from: NumericVersion,
    /// The oldest driver that still works.
    pub below: NumericVersion,
}

/// A GPU that cannot run the successor of its variant.
#[derive(Debug, Serialize)]
pub struct MovedGpu {
    pub gpu: KnownGpu,
    /// The variant that it gets instead.
    pub variant: VariantName,
}

impl GpuLosses {
    /// Compares what each known GPU gets from all of the plan's variants with what it gets from the `remaining` ones.
    pub fn new(plan: &Plan, retired: &[&Variant], remaining: &[&Variant]) -> Self {
        let all: Vec<&Variant> = plan.variants.iter().collect();
        let mut losses = Self::default();
        for gpu in plan.known_values.gpus() {
            // Each list says which variant the GPU gets from which driver version on, with the oldest driver first.
            let before = driver_ranges(&all, &gpu);
            let after = driver_ranges(remaining, &gpu);
            // The last range says what the GPU gets with a current driver.
            if let (Some(old), Some(new)) = (before.last(), after.last())
                && retired.iter().any(|variant| variant.name == old.variant.name)
                && successor(old.variant, remaining).is_some_and(|successor| !runs_on(successor, &gpu))
            {
                losses.moved_gpus.push(MovedGpu { gpu: gpu.clone(), variant: new.variant.name.clone() });
            }
            // The first range has the oldest driver with which the GPU gets any variant.
            match (before.first(), after.first()) {
                (Some(_), None) => losses.lost_gpus.push(gpu),
                (Some(old), Some(new)) if old.oldest_driver < new.oldest_driver => {
                    losses.add_lost_drivers(gpu, &old.oldest_driver, &new.oldest_driver);
                }
                _ => {}
            }
        }
        losses
    }

    /// Records that `gpu` loses a range of drivers. GPUs that lose the same range share an entry.
    fn add_lost_drivers(&mut self, gpu: KnownGpu, from: &NumericVersion, below: &NumericVersion) {
        match self.lost_drivers.iter_mut().find(|range| range.from == *from && range.below == *below) {
            Some(range) => range.gpus.push(gpu),
            None => self.lost_drivers.push(LostDrivers { gpus: vec![gpu], from: from.clone(), below: below.clone() }),
        }
    }
}

/// Returns the variant that users of `retired` are advised to move to: the closest remaining GPU variant for the same
/// platform, preferably with newer toolkits. Variants that are already deprecated, and so have a `notice`, are skipped.
pub fn successor<'a>(retired: &Variant, remaining: &[&'a Variant]) -> Option<&'a Variant> {
    retirement::successor(retired, remaining.iter().copied().filter(|variant| variant.notice.is_none()))
}

/// Checks whether `variant` runs on `gpu` with some driver.
fn runs_on(variant: &Variant, gpu: &KnownGpu) -> bool {
    !driver_ranges(&[variant], gpu).is_empty()
}
