//! The names by which Python knows the loader and the variants.

use crate::model::format::Format;
use crate::plan::Plan;
use crate::plan::names::identifier;
use crate::plan::variant::Variant;

/// The extra of a variant's wheel that installs the vendor's wheels of the SDK.
pub const SDK_EXTRA: &str = "sdk";

/// Returns the name by which the loader is imported. It ends in `_native` if the project has packages of its own.
pub fn loader_module(plan: &Plan) -> String {
    let name = identifier(plan.names.name(Format::Wheel));
    if plan.python.is_none() || name.ends_with("_native") { name } else { format!("{name}_native") }
}

/// Returns the name by which the loader imports a variant.
pub fn variant_module(plan: &Plan, variant: &Variant) -> String {
    identifier(&plan.names.variant_name(Format::Wheel, variant))
}
