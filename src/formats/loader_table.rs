//! The tables by which a loader chooses. They depend on the whole matrix, never on what a run builds.

use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::needs::Needs;
use crate::plan::variant::Variant;
use crate::plan::variant::by_preference;
use serde_json::{Value, json};

/// `package` names what holds a variant: its Python module, or its classifier.
pub fn rows(plan: &Plan, format: Format, package: impl Fn(&Variant) -> String) -> Vec<Value> {
    let variants = by_preference(plan.variants.iter().filter(|variant| plan.names.holds(format, variant)));
    variants
        .into_iter()
        .map(|it| row(&it.name, &package(it), &it.needs, it.notice.as_deref().unwrap_or_default()))
        .collect()
}

pub fn dropped(plan: &Plan) -> Vec<Value> {
    plan.dropped.iter().map(|it| row(&it.name, "", &it.needs, &it.reason())).collect()
}

fn row(name: &str, package: &str, needs: &Needs, notice: &str) -> Value {
    let gpu = needs.gpu.as_ref().map(|gpu| {
        json!({
            "native": gpu.native.iter().map(|arch| arch.0).collect::<Vec<_>>(),
            "ptx": gpu.ptx.map(|arch| arch.0),
            "newest": gpu.newest.map(|arch| arch.0),
            "native_driver": gpu.native_driver,
            "ptx_driver": gpu.ptx_driver,
        })
    });
    json!({
        "name": name,
        "package": package,
        "platform": needs.platform,
        "glibc": needs.glibc,
        "cpu_features": needs.cpu_features,
        "gpu": gpu,
        "notice": notice,
    })
}
