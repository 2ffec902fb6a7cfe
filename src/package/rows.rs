//! The table by which a loader chooses. It depends on the whole matrix, never on what a run builds.

use serde_json::{Value, json};

use crate::config::matrix::Format;
use crate::plan::Plan;
use crate::plan::needs::by_preference;
use crate::plan::variant::Variant;

/// `package` names what holds a variant: its Python module, or its classifier.
pub fn rows(plan: &Plan, format: Format, package: impl Fn(&Variant) -> String) -> Vec<Value> {
    let row = |variant: &Variant| {
        let gpu = variant.needs.gpu.as_ref().map(|gpu| {
            json!({
                "native": gpu.native.iter().map(|arch| arch.0).collect::<Vec<_>>(),
                "ptx": gpu.ptx.map(|arch| arch.0),
                "newest": gpu.newest.map(|arch| arch.0),
                "native_driver": gpu.native_driver,
                "ptx_driver": gpu.ptx_driver,
            })
        });
        json!({
            "name": variant.name,
            "package": package(variant),
            "platform": variant.platform,
            "glibc": variant.needs.glibc,
            "cpu_features": variant.needs.cpu_features,
            "gpu": gpu,
        })
    };
    by_preference(plan.variants.iter().filter(|variant| plan.names.holds(format, variant)))
        .into_iter()
        .map(row)
        .collect()
}
