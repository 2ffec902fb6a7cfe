//! The names by which Python knows the loader and the variants.

use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::identifier;
use crate::plan::variant::Variant;

/// The extra of a variant's wheel that installs the vendor's wheels of the SDK.
pub const SDK_EXTRA: &str = "sdk";

/// Returns the name by which the loader is imported.
pub fn loader_module(plan: &Plan) -> String {
    plan.names.python_module.clone()
}

/// Returns the name by which the loader imports a variant.
pub fn variant_module(plan: &Plan, variant: &Variant) -> String {
    identifier(&plan.names.variant_name(Format::Wheel, variant))
}
