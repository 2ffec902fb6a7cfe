//! `list`

use anyhow::Result;
use serde::Serialize;

use super::output;
use super::shared::Shared;
use crate::config::matrix::Format;
use crate::plan::needs::Needs;
use crate::plan::platform::Platform;
use crate::plan::variant::{Part, Variant};
use crate::sys::text;

#[derive(Serialize)]
struct Listing<'a> {
    name: &'a str,
    version: &'a semver::Version,
    variants: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: &'a str,
    platform: Platform,
    classifier: String,
    /// `backend`, `cuda` and `cudnn` are always there, and null where they do not apply.
    axes: std::collections::BTreeMap<&'a str, Option<&'a str>>,
    sdks: Vec<String>,
    needs: &'a Needs,
}

fn sdks(variant: &Variant) -> Vec<String> {
    let describe =
        |part: &Part| match (&part.definition.path, part.definition.packages.as_deref().and_then(<[_]>::first)) {
            (Some(path), _) => Some(format!("{} at {path}", part.title())),
            (None, Some(first)) if part.axis == "backend" => Some(text::join(first.text().split(' ').take(2), " ")),
            (None, first) => {
                (first.is_some() || part.definition.url.is_some() || part.definition.runtime_libs.is_some())
                    .then(|| part.title())
            }
        };
    variant.parts.iter().filter(|part| !part.is_platform()).filter_map(describe).collect()
}

pub fn run(shared: &Shared) -> Result<()> {
    let project = shared.project()?;
    let mut rows = Vec::new();
    for variant in shared.variants(&project)? {
        let own = variant.axes.iter().map(|(axis, value)| (axis.as_str(), Some(value.as_str())));
        rows.push(Row {
            name: &variant.name,
            platform: variant.platform,
            classifier: project.plan.names.variant_name(Format::Jar, variant),
            axes: [("cuda", None), ("cudnn", None)].into_iter().chain(own).collect(),
            sdks: sdks(variant),
            needs: &variant.needs,
        });
    }
    if shared.json {
        return output::json(&Listing {
            name: &project.config.core.name,
            version: &project.plan.versions.semver,
            variants: rows,
        });
    }
    let cells = |row: Row<'_>| [row.name.to_owned(), row.platform.to_string(), row.classifier, row.sdks.join(", ")];
    output::table(["variant", "platform", "classifier", "SDKs"], rows.into_iter().map(cells));
    Ok(())
}
