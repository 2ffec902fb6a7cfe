//! The `list` command.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::model::format::Format;
use crate::model::variant_name::VariantName;
use crate::plan::Plan;
use crate::plan::needs::Needs;
use crate::plan::platform::Platform;
use crate::plan::retirement::SUPPORTED_AXES;
use crate::plan::variant::Variant;

/// The JSON document of `list`.
#[derive(Debug, Serialize)]
struct ListJson<'a> {
    name: &'a str,
    version: &'a semver::Version,
    variants: Vec<ListedVariant<'a>>,
}

/// One variant, in the table and in the JSON document.
#[derive(Debug, Serialize)]
struct ListedVariant<'a> {
    name: &'a VariantName,
    platform: Platform,
    /// The Maven classifier of the variant's jar.
    classifier: String,
    /// Its value on each axis. `cuda` and `cudnn` are always there, and null if they do not apply.
    axes: BTreeMap<&'a str, Option<&'a str>>,
    /// A short description of each of its SDKs.
    sdks: Vec<String>,
    needs: &'a Needs,
}

impl<'a> ListedVariant<'a> {
    fn new(plan: &Plan, variant: &'a Variant) -> Self {
        let mut axes = BTreeMap::from(SUPPORTED_AXES.map(|axis| (axis, None)));
        for (axis, value) in &variant.axes {
            axes.insert(axis.as_str(), Some(value.as_str()));
        }
        Self {
            name: &variant.name,
            platform: variant.platform,
            classifier: plan.names.variant_name(Format::Jar, variant),
            axes,
            sdks: variant.values.iter().filter_map(|value| value.sdk_summary()).collect(),
            needs: &variant.needs,
        }
    }

    fn into_row(self) -> [String; 4] {
        [self.name.to_string(), self.platform.to_string(), self.classifier, self.sdks.join(", ")]
    }
}

/// Shows the selected variants.
pub fn run(shared: &Shared) -> Result<()> {
    let project = shared.project()?;
    let plan = &project.plan;
    let variants: Vec<ListedVariant<'_>> =
        shared.variants(&project)?.into_iter().map(|variant| ListedVariant::new(plan, variant)).collect();
    if shared.json {
        return output::json(&ListJson { name: &plan.name, version: &plan.versions.semver, variants });
    }
    output::table(["variant", "platform", "classifier", "SDKs"], variants.into_iter().map(ListedVariant::into_row));
    Ok(())
}
